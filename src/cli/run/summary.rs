//! What was translated for a command, in a few lines.

use crate::compat::usage::{Need, Translation, Usage};

/// One line for each removed version and its successor. Links are left out, since most programs get them unasked.
pub fn lines(usage: &Usage) -> Vec<String> {
    let translations = usage.translations();
    let of_one_version = translations.chunk_by(|one, next| (one.from, one.to) == (next.from, next.to));
    let mut lines: Vec<_> = of_one_version.filter_map(line).collect();
    if usage.has_seen(Need::PodPriority) {
        lines.push("created pods without their priority and preemptionPolicy".into());
    }
    lines
}

fn line(translations: &[Translation]) -> Option<String> {
    let Translation { from, to, .. } = translations.first()?;
    let resources = translations.iter().map(|translation| translation.resource).collect::<Vec<_>>().join(", ");
    Some(match to {
        Some(to) => format!("translated {resources} from {from} to {to}"),
        None => format!("discarded {resources} of {from}"),
    })
}
