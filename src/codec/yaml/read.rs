//! Reads a YAML body as Kubernetes does, within the limits that JSON has.

use serde_json::Value;
use serde_saphyr::granit_parser::{Event, Parser, ScalarStyle};
use serde_saphyr::{DuplicateKeyPolicy, NonFiniteFloatPolicy};

use crate::codec::error::{CodecError, MAX_VALUES};
use crate::codec::json;

const MALFORMED: CodecError = CodecError::Malformed("YAML");
/// Aliases repeat text, and no more may come of them than an apiserver takes in a request.
const MOST_TEXT: usize = 3 << 20;

pub fn parse(body: &[u8]) -> Result<Value, CodecError> {
    // JSON is YAML, and most clients send it so.
    match json::value::parse(body) {
        Err(CodecError::Malformed(_)) => {}
        parsed => return parsed,
    }
    let options = serde_saphyr::options! {
        // Kubernetes reads YAML 1.1, in which a mode such as 0644 is octal.
        legacy_octal_numbers: true,
        duplicate_keys: DuplicateKeyPolicy::LastWins,
        non_finite_float_policy: NonFiniteFloatPolicy::AsString,
        budget: serde_saphyr::budget! {
            max_nodes: MAX_VALUES,
            max_total_scalar_bytes: MOST_TEXT,
            max_recorded_anchor_events: MAX_VALUES,
            max_recorded_anchor_bytes: MOST_TEXT,
        },
        with_snippet: false,
    };
    let text = quote_lookalikes(str::from_utf8(body).or(Err(MALFORMED))?);
    serde_saphyr::from_str_with_options(&text, options).or(Err(MALFORMED))
}

/// Quotes what Kubernetes reads as text and our parser would not, such as the commit `123e4567` or the word `nO`.
pub fn quote_lookalikes(yaml: &str) -> String {
    let is_lookalike = |text: &str| {
        let is_keyword = ["yes", "no", "on", "off", "true", "false", "null"].contains(&&*text.to_lowercase());
        let is_mixed_case = text != text.to_uppercase() && text.chars().skip(1).any(char::is_uppercase);
        (is_keyword && is_mixed_case) || text.replace('_', "").parse().is_ok_and(f64::is_infinite)
    };
    let (mut quoted, mut copied) = (String::with_capacity(yaml.len()), 0);
    // A syntax error is left for the real parse to report.
    for (event, span) in Parser::new_from_str(yaml).map_while(Result::ok) {
        if let (Event::Scalar(text, ScalarStyle::Plain, _, None), Some(range)) = (event, span.byte_range())
            && is_lookalike(&text)
            && let Some(before) = yaml.get(copied..range.start).filter(|_| yaml.is_char_boundary(range.end))
        {
            quoted.extend([before, "'", &text, "'"]);
            copied = range.end;
        }
    }
    quoted + &yaml[copied..]
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn scalars_mean_what_they_do_to_kubernetes() {
        let read = parse(b"mode: 0644\nflag: yes\ncommit: 123e4567\nword: nO\na: &a [1]\nb: *a\n");
        assert_eq!(
            read,
            Ok(json!({"mode": 420, "flag": true, "commit": "123e4567", "word": "nO", "a": [1], "b": [1]}))
        );
    }

    #[test]
    fn aliases_cannot_multiply_a_body() {
        let lists = (1..9).map(|n| format!("a{n}: &a{n} [{}]\n", format!("*a{},", n - 1).repeat(9)));
        assert_eq!(parse(("a0: &a0 x\n".to_owned() + &lists.collect::<String>()).as_bytes()), Err(MALFORMED));
        let texts = format!("a: &a {}\nb: [{}]\n", "x".repeat(1 << 16), "*a,".repeat(90));
        assert_eq!(parse(texts.as_bytes()), Err(MALFORMED));
    }
}
