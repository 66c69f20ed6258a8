//! The problems of several clusters, with each stated once.

use super::finding::{Check, Finding, Outcome};

const MOST_NAMES: usize = 5;

/// A cluster that has been examined.
pub struct Subject {
    pub name: String,
    /// Its upstream's host and port.
    pub address: Option<String>,
}

/// One problem, in the words that the first of its clusters has for it.
pub struct Problem<'a> {
    pub finding: &'a Finding,
    clusters: Vec<&'a Subject>,
    /// Whether the others' findings have their own names or addresses in place of the first one's.
    varies: bool,
}

/// The failures, and then the warnings.
pub fn problems<'a>(examined: impl Iterator<Item = (&'a Subject, &'a [Finding])>) -> Vec<Problem<'a>> {
    let mut problems = Vec::<Problem>::new();
    for (cluster, findings) in examined {
        for finding in own_problems(findings) {
            match problems.iter_mut().find(|problem| problem.is_shared_by(cluster, finding)) {
                Some(problem) => {
                    problem.varies |= texts(problem.finding) != texts(finding);
                    problem.clusters.push(cluster);
                }
                None => problems.push(Problem { finding, clusters: vec![cluster], varies: false }),
            }
        }
    }
    problems.sort_by_key(|problem| problem.finding.outcome != Outcome::Failure);
    problems
}

/// A vcluster's state already says why its upstream does not answer, so only the first such failure is kept.
fn own_problems(findings: &[Finding]) -> Vec<&Finding> {
    let mut problems: Vec<_> = findings.iter().filter(|finding| finding.is_problem()).collect();
    let mut has_failed = false;
    problems.retain(|finding| finding.check != Check::Upstream || !std::mem::replace(&mut has_failed, true));
    problems
}

impl Problem<'_> {
    /// Such as `200 clusters: a, b, c, d, e and 195 more`.
    pub fn clusters(&self) -> String {
        let names: Vec<_> = self.clusters.iter().take(MOST_NAMES).map(|cluster| cluster.name.as_str()).collect();
        let (names, count) = (names.join(", "), self.clusters.len());
        let more = if count > MOST_NAMES { format!(" and {} more", count - MOST_NAMES) } else { String::new() };
        let example = if self.varies { " (shown for the first)" } else { "" };
        if count == 1 { names } else { format!("{count} clusters: {names}{more}{example}") }
    }

    fn is_shared_by(&self, cluster: &Subject, finding: &Finding) -> bool {
        let (Some(first), Some(last)) = (self.clusters.first(), self.clusters.last()) else { return false };
        if (self.finding.check, self.finding.outcome) != (finding.check, finding.outcome) || last.name == cluster.name {
            return false;
        }
        let own_words: Vec<_> = first.own_words().into_iter().zip(cluster.own_words()).collect();
        texts(self.finding).into_iter().zip(texts(finding)).all(|(ours, theirs)| is_alike(ours, theirs, &own_words))
    }
}

impl Subject {
    /// Its address, its namespace and its name. A part that it lacks is empty.
    fn own_words(&self) -> [&str; 3] {
        let (namespace, name) = crate::config::oidc::split_name(&self.name);
        [self.address.as_deref().unwrap_or_default(), namespace, name]
    }
}

fn texts(finding: &Finding) -> [&str; 3] {
    [&finding.message, finding.fix.as_deref().unwrap_or_default(), finding.manifest.as_deref().unwrap_or_default()]
}

/// Whether two texts differ only where each has its own word of a pair.
fn is_alike(mut ours: &str, mut theirs: &str, pairs: &[(&str, &str)]) -> bool {
    while ours != theirs {
        let after_pairs = pairs.iter().filter_map(|(our, their)| after(our, ours).zip(after(their, theirs)));
        // A name may begin with its namespace, so the longest pair wins.
        let after_pair = after_pairs.min_by_key(|(ours, theirs)| ours.len() + theirs.len());
        let word = first_word(ours);
        let Some(rest) = after_pair.or_else(|| after(word, ours).zip(after(word, theirs))) else { return false };
        (ours, theirs) = rest;
    }
    true
}

/// The rest of `text`, if that begins with `words` and they are not the start of a longer word.
fn after<'a>(words: &str, text: &'a str) -> Option<&'a str> {
    let rest = text.strip_prefix(words).filter(|_| !words.is_empty())?;
    let is_cut = words.ends_with(char::is_alphanumeric) && rest.starts_with(char::is_alphanumeric);
    (!is_cut).then_some(rest)
}

/// A run of letters and digits, or else one character.
fn first_word(text: &str) -> &str {
    match text.char_indices().find(|(_, character)| !character.is_alphanumeric()) {
        Some((0, mark)) => &text[..mark.len_utf8()],
        Some((end, _)) => &text[..end],
        None => text,
    }
}
