//! What stored objects still say of the versions that their cluster has lost, and the patches that cure it.

mod roles;

use std::collections::HashSet;

use serde_json::{Value, json};

use super::admission_rules::{self, Moved};
pub use super::helm_release::{Revision, Unreadable, manifest_in};
use super::references::{self, Referrer};
pub use super::versions::Removed;
use super::versions::{REMOVED, split};
use super::{fields::Fields, helm_release};
use crate::codec::json;

/// The part of an object that may name a version.
#[derive(Clone, Copy, Eq, Ord, PartialEq, PartialOrd)]
pub enum Part {
    RoleRules,
    AdmissionRules,
    QuotaLimits,
    ScaleTargets,
    Owners,
}

/// The removed resources that one cluster does not serve.
pub struct Lost {
    moved: Vec<Moved>,
    /// Those without a successor.
    discontinued: Vec<&'static Removed>,
    /// Of the successors in another group, each resource and subresource with its group.
    resources: Vec<(&'static str, String)>,
}

#[derive(Default)]
pub struct Leftover {
    pub named: Vec<&'static Removed>,
    /// The operations of a JSON patch.
    pub patch: Vec<Value>,
}

impl Lost {
    /// `served` gives the resources and subresources of a version, or `None` if they are not known.
    pub fn of<'a>(served: impl Fn(&str) -> Option<Vec<&'a str>>) -> Self {
        let has = |api_version: &str, row: &Removed| Some(served(api_version)?.contains(&row.plural));
        let mut lost = Self { moved: Vec::new(), discontinued: Vec::new(), resources: Vec::new() };
        for removed in REMOVED.iter().filter(|row| has(row.api_version, row) == Some(false)) {
            if removed.successors.is_empty() {
                lost.discontinued.push(removed);
            }
            let successor = removed.successors.iter().find(|successor| has(successor, removed) == Some(true));
            let Some(&successor) = successor else { continue };
            let others = REMOVED.iter().filter(|row| row.plural == removed.plural);
            let still_served = others.filter(|row| has(row.api_version, row) != Some(false)).map(|row| row.api_version);
            let moved = Moved { removed, successor, still_served: still_served.collect() };
            if has_left_group(&moved) {
                let names = served(successor).into_iter().flatten();
                let own = names.filter(|name| name.split('/').next() == Some(removed.plural));
                lost.resources.extend(own.map(|name| (split(successor).0, name.to_owned())));
            }
            lost.moved.push(moved);
        }
        lost
    }

    /// `None` if this part of the stored object does all that it says.
    pub fn leftover_in(&self, part: Part, stored: &[u8]) -> Result<Option<Leftover>, Unreadable> {
        if part == Part::Owners && !Referrer::Other.may_name_removed(stored) {
            return Ok(None);
        }
        let object = json::value::parse_stored(stored).map_err(|_| Unreadable)?;
        let mut leftover = Leftover::default();
        for moved in &self.moved {
            let patch = match part {
                Part::AdmissionRules => admission_patch(&object, moved),
                Part::Owners => reference_patch(Referrer::Other, &object, moved),
                // Authorization, quota and the autoscaler look at the group alone.
                _ if !has_left_group(moved) => continue,
                Part::RoleRules => roles::patch(&object, stored.len(), moved.removed, &self.resources)?,
                Part::QuotaLimits => quota_patch(&object, moved),
                Part::ScaleTargets => reference_patch(Referrer::Autoscaler, &json!({"spec": object.at("spec")}), moved),
            };
            if !patch.is_empty() {
                leftover.named.push(moved.removed);
            }
            leftover.patch.extend(patch);
        }
        // Two removed versions may lack the same rule for their successor.
        let mut seen = HashSet::new();
        leftover.patch.retain(|operation| seen.insert(operation.to_string()));
        Ok(Some(leftover).filter(|leftover| !leftover.named.is_empty()))
    }

    /// Those in which the manifest of a Helm release has an object.
    pub fn named_in(&self, manifest: &str) -> Result<Vec<&'static Removed>, Unreadable> {
        let moved = self.moved.iter().map(|moved| moved.removed);
        helm_release::named_in(manifest, &Vec::from_iter(moved.chain(self.discontinued.iter().copied())))
    }
}

fn has_left_group(moved: &Moved) -> bool {
    moved.removed.group() != split(moved.successor).0
}

fn admission_patch(configuration: &Value, moved: &Moved) -> Vec<Value> {
    if !admission_rules::is_admitted(moved.removed) {
        return Vec::new();
    }
    let add = |(list, rule): (String, Value)| {
        let pointer = list.replace(['.', '['], "/").replace(']', "");
        json!({"op": "add", "path": format!("/{pointer}/-"), "value": rule})
    };
    admission_rules::missing(configuration, moved).into_iter().map(add).collect()
}

fn quota_patch(quota: &Value, moved: &Moved) -> Vec<Value> {
    let add = |(key, limit): (String, Value)| json!({"op": "add", "path": format!("/spec/hard/{}", key.replace('/', "~1")), "value": limit});
    references::unenforced(quota, moved.removed).into_iter().map(add).collect()
}

/// The test keeps the patch from changing another reference, should the list have changed since.
fn reference_patch(referrer: Referrer, object: &Value, moved: &Moved) -> Vec<Value> {
    let replace = |reference: String| {
        let path = format!("{reference}/apiVersion");
        [
            json!({"op": "test", "path": path, "value": moved.removed.api_version}),
            json!({"op": "replace", "path": path, "value": moved.successor}),
        ]
    };
    references::naming(referrer, object, moved.removed).into_iter().flat_map(replace).collect()
}
