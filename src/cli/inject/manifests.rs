//! Adds the proxy as a sidecar to the workloads in a file of manifests.

use std::fmt;

use serde_json::Value;

use super::document::{self, Document};
use super::pod::{self, Outcome, Settings};
use crate::error::SetupError;

/// API groups, a kind, and where its pod spec is.
const WORKLOADS: [(&[&str], &str, &str); 11] = [
    (&[""], "Pod", "/spec"),
    (&[""], "PodTemplate", "/template/spec"),
    (&[""], "ReplicationController", "/spec/template/spec"),
    (&["apps", "extensions"], "Deployment", "/spec/template/spec"),
    (&["apps", "extensions"], "DaemonSet", "/spec/template/spec"),
    (&["apps", "extensions"], "ReplicaSet", "/spec/template/spec"),
    (&["apps"], "StatefulSet", "/spec/template/spec"),
    (&["batch"], "Job", "/spec/template/spec"),
    (&["batch"], "CronJob", "/spec/jobTemplate/spec/template/spec"),
    (&["apps.openshift.io"], "DeploymentConfig", "/spec/template/spec"),
    (&["argoproj.io"], "Rollout", "/spec/template/spec"),
];

pub struct Injection {
    pub manifests: String,
    pub reports: Vec<Report>,
}

/// What happened to one workload.
pub struct Report {
    workload: String,
    outcome: Outcome,
}

impl Report {
    pub fn added_sidecar(&self) -> bool {
        matches!(self.outcome, Outcome::Injected { .. })
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {}", self.workload, self.outcome)
    }
}

/// A document that needs no change keeps its bytes.
pub fn inject(input: &[u8], settings: &Settings) -> Result<Injection, SetupError> {
    let text = document::decode(input)?;
    let mut injection = Injection { manifests: String::with_capacity(text.len()), reports: Vec::new() };
    let mut container_names = Vec::new();
    for document in Document::split(&text) {
        let original = match document.parse() {
            Err(_) if document.kind().is_some_and(|kind| !may_hold_workload(&kind)) => Value::Null,
            parsed => parsed?,
        };
        let mut edited = original.clone();
        for (workload, object, pointer) in workloads(&mut edited, None) {
            container_names.extend(object.pointer(pointer).into_iter().flat_map(pod::container_names));
            let outcome = pod::inject(object, pointer, settings).map_err(|error| error.within(&workload))?;
            injection.reports.push(Report { workload, outcome });
        }
        if edited == original {
            injection.manifests.push_str(document.text());
        } else {
            injection.manifests.push_str(&document.replaced_by(&edited)?);
        }
    }
    match settings.containers.iter().find(|name| !container_names.contains(name)) {
        None => Ok(injection),
        Some(name) => Err(SetupError::new(
            format!("no workload has a container named {name:?}"),
            format!("give --container one of [{}]", container_names.join(", ")),
        )),
    }
}

fn may_hold_workload(kind: &str) -> bool {
    kind.ends_with("List") || WORKLOADS.iter().any(|(_, known, _)| *known == kind)
}

/// Each workload in `object`, with its name and the pointer to its pod spec.
/// The items of a typed list, such as a DeploymentList, state no type, and take the one that it `implies`.
fn workloads<'a>(object: &'a mut Value, implies: Option<(&str, &str)>) -> Vec<(String, &'a mut Value, &'static str)> {
    let stated = object["apiVersion"].as_str().zip(object["kind"].as_str());
    let Some((version, kind)) = stated.or(implies).map(|(version, kind)| (version.to_owned(), kind.to_owned())) else {
        return Vec::new();
    };
    if let Some(item_kind) = kind.strip_suffix("List") {
        let items = object.get_mut("items").and_then(Value::as_array_mut).into_iter().flatten();
        return items.flat_map(|item| workloads(item, Some((&version, item_kind)))).collect();
    }
    let group = version.rsplit_once('/').map_or("", |(group, _)| group);
    let Some((_, _, pointer)) = WORKLOADS.iter().find(|(groups, known, _)| *known == kind && groups.contains(&group))
    else {
        return Vec::new();
    };
    let name = object["metadata"]["name"].as_str().or(object["metadata"]["generateName"].as_str()).unwrap_or_default();
    vec![(format!("{}/{name}", kind.to_lowercase()), object, pointer)]
}
