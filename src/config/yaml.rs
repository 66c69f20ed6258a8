//! Errors in a YAML file that an operator wrote.

use serde_saphyr::{Error, UserMessageFormatter};

use crate::error::SetupError;
use crate::files::text::line_with_no_break_space;

pub fn explain(error: &Error, text: &str) -> SetupError {
    if let Some(line) = line_with_no_break_space(text) {
        return SetupError::new(format!("line {line}: has a no-break space"), "replace it with a plain space");
    }
    // A snippet would copy the file's lines into the log.
    match error.without_snippet() {
        Error::SerdeUnknownField { field, expected, location } => {
            let distance = |known: &str| strsim::damerau_levenshtein(&known.to_lowercase(), &field.to_lowercase());
            let nearest = expected.iter().min_by_key(|known| distance(known)).copied().unwrap_or_default();
            let problem = format!("line {}: unknown key {field:?}", location.line());
            SetupError::new(problem, format!("the nearest known key is {nearest:?}"))
        }
        other => SetupError::new(other.render_with_formatter(&UserMessageFormatter), "correct the YAML there"),
    }
}
