//! Finds the admission rules that a removed version escapes. The upstream sees a translated request in the successor's
//! version, so a webhook or a policy that names only the old one is never asked.

use std::collections::{BTreeSet, HashSet};
use std::hash::{BuildHasher, RandomState};

use serde_json::{Value, json};

use super::convert::webhook::is_companion;
use super::fields::Fields;
use super::status_error::StatusError;
use super::versions::{REMOVED, Removed, split};

pub const GROUP: &str = "admissionregistration.k8s.io";

/// No removed resource has `CONNECT`.
const OPERATIONS: [&str; 3] = ["CREATE", "UPDATE", "DELETE"];
/// Served beside a successor, and so equivalent to it.
const OTHER_VERSIONS: [(&str, &str); 1] = [("horizontalpodautoscalers", "autoscaling/v1")];
#[rustfmt::skip]
const NAMESPACED: [&str; 17] = [
    "controllerrevisions", "cronjobs", "csistoragecapacities", "daemonsets", "deployments", "endpointslices", "events",
    "horizontalpodautoscalers", "ingresses", "leases", "localsubjectaccessreviews", "networkpolicies",
    "poddisruptionbudgets", "replicasets", "rolebindings", "roles", "statefulsets",
];

/// A resource that the upstream has only in another version.
pub struct Moved {
    pub removed: &'static Removed,
    pub successor: &'static str,
    /// The versions of it that are removed later, and which the upstream still serves.
    pub still_served: Vec<&'static str>,
}

/// The rules of one webhook, policy or binding.
struct Rules<'a> {
    owner: &'a str,
    field: String,
    list: &'a [Value],
    is_equivalent: bool,
}

/// Requests for one resource.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Requests<'a> {
    /// Empty for the resource itself. `*` stands for that and every subresource.
    subresource: &'a str,
    operation: &'a str,
    /// A digest of a policy's `resourceNames`, if it has any.
    names: Option<u64>,
}

/// The removed resources that a rule of `configuration` matches.
pub fn mentioned(configuration: &Value) -> Vec<&'static Removed> {
    let rules: Vec<_> = rules_in(configuration).into_iter().flat_map(|rules| rules.list).collect();
    let admitted = REMOVED.iter().filter(|removed| is_admitted(removed));
    admitted
        .filter(|row| rules.iter().any(|rule| !subresources(rule, row.api_version, row.plural).is_empty()))
        .collect()
}

/// The apiserver keeps its admission configuration from being admitted by itself.
pub fn is_admitted(removed: &Removed) -> bool {
    removed.group() != GROUP
}

/// Refuses a rule that `moved` escapes, unless `stored` has that gap already.
pub fn check(configuration: &Value, stored: &Value, moved: &Moved) -> Result<(), StatusError> {
    let hasher = RandomState::new();
    let mut known = HashSet::new();
    for rules in rules_in(stored) {
        let owner = hasher.hash_one(rules.owner);
        known.extend(rules.gaps(moved, &hasher).into_iter().map(|(_, requests)| (owner, requests)));
    }
    for rules in rules_in(configuration) {
        let (owner, mut gaps) = (hasher.hash_one(rules.owner), rules.gaps(moved, &hasher));
        gaps.retain(|(_, requests)| !known.contains(&(owner, *requests)));
        if let Some(&(index, _)) = gaps.first() {
            let missed = gaps.into_iter().filter(|gap| gap.0 == index).map(|(_, requests)| requests);
            return Err(refusal(format!("{}[{index}]", rules.field), moved, missed));
        }
    }
    Ok(())
}

/// The rules that would close the gaps through which `moved` escapes, each with the path of the list that lacks it.
pub fn missing(configuration: &Value, moved: &Moved) -> Vec<(String, Value)> {
    let (hasher, mut missing) = (RandomState::new(), Vec::new());
    for rules in rules_in(configuration) {
        for gaps in rules.gaps(moved, &hasher).chunk_by(|a, b| a.0 == b.0) {
            // The old rule's scope and names hold for the new one too.
            let mut rule = rules.list[gaps[0].0].clone();
            json_patch::merge(&mut rule, &rule_for(moved, gaps.iter().map(|(_, requests)| *requests)));
            missing.push((rules.field.clone(), rule));
        }
    }
    missing
}

fn refusal<'a>(field: String, moved: &Moved, missed: impl Iterator<Item = Requests<'a>>) -> StatusError {
    let (Removed { api_version, plural, .. }, successor) = (moved.removed, moved.successor);
    let rule = rule_for(moved, missed);
    let message = format!(
        "{plural} of {api_version} reach the API server as {successor}, which these rules do not match; \
         make sure that the webhook or policy can read that version, and add this rule: {rule}"
    );
    StatusError::invalid(field, message)
}

fn rule_for<'a>(moved: &Moved, missed: impl Iterator<Item = Requests<'a>>) -> Value {
    let (Removed { plural, .. }, successor) = (moved.removed, moved.successor);
    let (subresources, operations): (BTreeSet<_>, BTreeSet<_>) =
        missed.map(|requests| (requests.subresource, requests.operation)).unzip();
    let resource = |subresource| format!("{plural}/{subresource}").trim_end_matches('/').to_owned();
    // The apiserver takes no subresource beside a wildcard for them.
    let resources: Vec<_> =
        if subresources.contains("*") { vec![resource("*")] } else { subresources.into_iter().map(resource).collect() };
    let (group, version) = split(successor);
    json!({"apiGroups": [group], "apiVersions": [version], "operations": operations, "resources": resources})
}

fn rules_in(configuration: &Value) -> Vec<Rules<'_>> {
    let webhooks = configuration.list("webhooks").iter().enumerate().filter(|(_, webhook)| !is_companion(webhook));
    let webhooks = webhooks.map(|(index, webhook)| (webhook, format!("webhooks[{index}]"), "rules"));
    let policies = ["spec.matchConstraints", "spec.matchResources"];
    let policies = policies.map(|place| (configuration.at(place), place.to_owned(), "resourceRules"));
    let owners = webhooks.chain(policies);
    owners
        .map(|(owner, place, list)| Rules {
            owner: owner.text("name"),
            field: format!("{place}.{list}"),
            list: owner.list(list),
            is_equivalent: owner.text("matchPolicy") == "Equivalent",
        })
        .collect()
}

impl<'a> Rules<'a> {
    /// What a rule matched in the removed version and none matches now, with that rule's index.
    fn gaps(&self, moved: &Moved, hasher: &RandomState) -> Vec<(usize, Requests<'a>)> {
        let Removed { api_version, plural, .. } = *moved.removed;
        let mut versions = vec![moved.successor];
        if self.is_equivalent {
            versions.extend(&moved.still_served);
            versions.extend(OTHER_VERSIONS.iter().filter(|other| other.0 == plural).map(|other| other.1));
        }
        let matched = versions.into_iter().flat_map(|version| self.matched(version, plural, hasher));
        let matched: HashSet<_> = matched.map(|(_, requests)| requests).collect();
        let is_matched = |wanted: Requests| {
            let with = |subresource, names| matched.contains(&Requests { subresource, names, ..wanted });
            [wanted.subresource, "*"].into_iter().any(|sub| with(sub, None) || with(sub, wanted.names))
        };
        let named = self.matched(api_version, plural, hasher).into_iter();
        named.map(|(index, old)| (index, old.translated())).filter(|(_, new)| !is_matched(*new)).collect()
    }

    fn matched(&self, api_version: &str, plural: &str, hasher: &RandomState) -> Vec<(usize, Requests<'a>)> {
        let mut matched = Vec::new();
        for (index, rule) in self.list.iter().enumerate() {
            let names = Some(rule.list("resourceNames")).filter(|names| !names.is_empty());
            let (names, subresources) =
                (names.map(|names| hasher.hash_one(names)), subresources(rule, api_version, plural));
            for operation in OPERATIONS.into_iter().filter(|operation| lists(rule, "operations", operation)) {
                matched
                    .extend(subresources.iter().map(|subresource| (index, Requests { subresource, operation, names })));
            }
        }
        matched
    }
}

impl Requests<'_> {
    /// A rollback is served by a patch of the deployment.
    fn translated(self) -> Self {
        if self.subresource == "rollback" { Self { subresource: "", operation: "UPDATE", ..self } } else { self }
    }
}

/// Those that `rule` matches of a resource.
fn subresources<'a>(rule: &'a Value, api_version: &str, plural: &str) -> Vec<&'a str> {
    let (group, version) = split(api_version);
    let other_scope = if NAMESPACED.contains(&plural) { "Cluster" } else { "Namespaced" };
    if !lists(rule, "apiGroups", group) || !lists(rule, "apiVersions", version) || rule.text("scope") == other_scope {
        return Vec::new();
    }
    let resources = rule.list("resources").iter().filter_map(Value::as_str);
    let resources = resources.map(|resource| resource.split_once('/').unwrap_or((resource, "")));
    resources.filter(|(name, _)| *name == "*" || *name == plural).map(|(_, subresource)| subresource).collect()
}

/// Whether a list of a rule has this entry, or the wildcard.
pub fn lists(rule: &Value, list: &str, wanted: &str) -> bool {
    rule.list(list).iter().any(|entry| entry == wanted || entry == "*")
}
