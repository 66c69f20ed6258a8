//! What a search has found and what it has missed, in words.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};

use serde_json::json;

use crate::apiserver::{ApiError, Metadata};
use crate::cli::doctor::finding::{Check, Finding};
use crate::compat::removed_apis::leftovers::{Leftover, Part, Removed};
use crate::telemetry::log::clip;

const CHECK: Check = Check::RemovedApis;
const LONGEST_PATCH: usize = 4096;
const FORBIDDEN: &str = "the upstream does not let this user read them; run `vestibule doctor --identity=passthrough` \
                         with an administrator's kubeconfig";

#[derive(Clone, Copy, Eq, Ord, PartialEq, PartialOrd)]
enum Subject {
    Part(Part),
    Release,
}

pub struct Tally {
    most_listed: usize,
    found: RefCell<BTreeMap<Subject, Sample<Finding>>>,
    /// By the reason.
    unchecked: RefCell<BTreeMap<&'static str, Sample<String>>>,
}

/// The first of many.
struct Sample<T> {
    first: Vec<T>,
    more: usize,
}

impl Tally {
    pub fn new(most_listed: usize) -> Self {
        Self { most_listed, found: RefCell::default(), unchecked: RefCell::default() }
    }

    pub fn add_object(&self, part: Part, resource: &str, object: &Metadata, leftover: &Leftover) {
        let mut target = word(&format!("{resource}/{}", object.name));
        if !object.namespace.is_empty() {
            target = format!("{target} -n {}", word(&object.namespace));
        }
        let patch = json!(leftover.patch).to_string();
        let command = match patch.len() {
            ..=LONGEST_PATCH => format!("kubectl patch {target} --type=json -p {}", word(&patch)),
            _ => format!("name the current versions with: kubectl edit {target}"),
        };
        let (resources, kinds) = (resources(&leftover.named), kinds(&leftover.named));
        let (problem, condition) = match part {
            Part::RoleRules => (format!("grants rights on {resources} that it does not grant on the successor"), ""),
            Part::AdmissionRules => {
                (format!("has a rule for {kinds} that no request matches"), "once it can read the current version: ")
            }
            Part::QuotaLimits => (format!("limits {resources}, of which nothing is counted"), ""),
            Part::ScaleTargets => (format!("refers to {kinds}, which the autoscaler can't find"), ""),
            Part::Owners => (
                format!("is owned by {kinds}, which the garbage collector can't find"),
                "this also deletes it if its owner is gone: ",
            ),
        };
        let object = described(resource, &object.namespace, &object.name);
        self.add(Subject::Part(part), format!("{object} {problem}"), format!("{condition}{command}"));
    }

    pub fn add_release(&self, namespace: &str, release: &str, named: &[&Removed]) {
        let is_discontinued = named.iter().any(|row| row.successors.is_empty());
        let flag = if is_discontinued { " --discard-pod-security-policies" } else { "" };
        let problem = format!(
            "{} has {}, for which Helm finds no match",
            described("the Helm release", namespace, release),
            kinds(named)
        );
        let (release, namespace) = (word(release), word(namespace));
        let fix = format!(
            "with a chart in current versions: vestibule run{flag} -- helm upgrade -n {namespace} {release} CHART"
        );
        self.add(Subject::Release, problem, fix);
    }

    fn add(&self, subject: Subject, message: String, fix: String) {
        // Set afterwards, since a warning takes its fix out of a message that has one, and a name could pose as that.
        let finding = Finding { message, ..CHECK.warning("", fix) };
        self.found.borrow_mut().entry(subject).or_default().push(finding, self.most_listed);
    }

    pub fn unchecked(&self, what: &str, error: &ApiError) {
        match error.code() {
            Some(401 | 403) => self.miss(FORBIDDEN, what.into()),
            _ => self.miss("they could not be read", format!("{what} ({error})")),
        }
    }

    pub fn unreadable(&self, resource: &str, namespace: &str, name: &str) {
        self.miss("they are too large", described(resource, namespace, name));
    }

    pub fn out_of_time(&self) {
        self.miss("time ran out; a cluster gets more when --cluster names it alone", "the remaining objects".into());
    }

    fn miss(&self, why: &'static str, what: String) {
        let mut unchecked = self.unchecked.borrow_mut();
        let missed = unchecked.entry(why).or_default();
        if !missed.first.contains(&what) {
            missed.push(clip(&what).into(), self.most_listed);
        }
    }

    pub fn findings(self) -> Vec<Finding> {
        let mut findings = Vec::new();
        for (subject, Sample { first, more }) in self.found.into_inner() {
            findings.extend(first);
            if more > 0 {
                let problem = format!("{more} more {} name a removed version", subject.plural());
                findings.push(CHECK.warning(problem, format!("-o json lists up to {}", super::MOST_IN_JSON)));
            }
        }
        for (why, Sample { first, more }) in self.unchecked.into_inner() {
            let others = if more > 0 { format!(" and {more} more") } else { String::new() };
            findings.push(CHECK.skipped(format!("not checked: {}{others}; {why}", first.join(", "))));
        }
        if findings.is_empty() {
            findings.push(CHECK.ok("no stored object depends on an API version that the upstream has lost"));
        }
        findings
    }
}

impl<T> Default for Sample<T> {
    fn default() -> Self {
        Self { first: Vec::new(), more: 0 }
    }
}

impl<T> Sample<T> {
    fn push(&mut self, item: T, most: usize) {
        if self.first.len() < most {
            self.first.push(item);
        } else {
            self.more += 1;
        }
    }
}

impl Subject {
    fn plural(self) -> &'static str {
        match self {
            Self::Part(Part::RoleRules) => "roles",
            Self::Part(Part::AdmissionRules) => "webhook configurations and admission policies",
            Self::Part(Part::QuotaLimits) => "quotas",
            Self::Part(Part::ScaleTargets) => "autoscalers",
            Self::Part(Part::Owners) => "objects' owner references",
            Self::Release => "Helm releases",
        }
    }
}

fn described(what: &str, namespace: &str, name: &str) -> String {
    let separator = if namespace.is_empty() { "" } else { "/" };
    format!("{what} {:?}", clip(&format!("{namespace}{separator}{name}")))
}

fn resources(rows: &[&Removed]) -> String {
    joined(rows.iter().map(|row| format!("{}.{}", row.plural, row.group())))
}

fn kinds(rows: &[&Removed]) -> String {
    joined(rows.iter().map(|row| format!("{} {}", row.api_version, row.kind)))
}

fn joined(names: impl Iterator<Item = String>) -> String {
    Vec::from_iter(BTreeSet::from_iter(names)).join(", ")
}

/// One word of a POSIX shell.
fn word(text: &str) -> String {
    let is_plain = text.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_./:".contains(&byte));
    if is_plain { text.into() } else { format!("'{}'", text.replace('\'', r"'\''")) }
}
