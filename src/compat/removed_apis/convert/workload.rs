//! Deployments, DaemonSets, ReplicaSets and StatefulSets from before `apps/v1`, and their Scale.

use serde_json::{Map, Value, json};

use super::difference::{Context, Converted, take_annotation};
use crate::codec::json::node::Node;
use crate::compat::removed_apis::fields::Fields;

/// The deployment controller still acts on it.
pub const ROLLBACK_TO: &str = "deprecated.deployment.rollback.to";
const TEMPLATE_GENERATION: &str = "deprecated.daemonset.template.generation";

pub fn default_to_template_labels(workload: &mut Value, context: &Context) {
    let labels = workload.at("spec.template.metadata.labels").clone();
    if labels.is_null() {
        return;
    }
    // A selector can no longer change, so one that the client leaves to us stays as it is.
    match context.stored("spec.selector") {
        Value::Null => workload.put_default("spec.selector", json!({"matchLabels": labels})),
        stored => workload.put_default("spec.selector", stored.clone()),
    }
    if workload.at("metadata.labels").is_blank() {
        workload.put("metadata.labels", labels);
    }
}

pub fn default_to_rolling_by_one(deployment: &mut Value, _: &Context) {
    if matches!(deployment.text("spec.strategy.type"), "" | "RollingUpdate") {
        deployment.put_default("spec.strategy.rollingUpdate.maxUnavailable", 1);
        deployment.put_default("spec.strategy.rollingUpdate.maxSurge", 1);
    }
}

pub fn rollback_to_old(deployment: &mut Node) {
    match take_annotation(deployment, ROLLBACK_TO).and_then(|revision| revision.parse::<i64>().ok()) {
        Some(0) => deployment.put("spec.rollbackTo", Node::EMPTY),
        Some(revision) => deployment.put("spec.rollbackTo.revision", Node::encode(&revision)),
        None => {}
    }
}

pub fn rollback_to_new(deployment: &mut Value, _: &mut Context) -> Converted {
    if let Some(rollback) = deployment.remove("spec.rollbackTo") {
        deployment.annotate(ROLLBACK_TO, revision(&rollback));
    }
    Ok(())
}

/// The value of [`ROLLBACK_TO`] for a `RollbackConfig`. Zero is the revision before the current one.
pub fn revision(rollback: &Value) -> String {
    rollback.get("revision").filter(|revision| !revision.is_null()).map_or("0".into(), Value::to_string)
}

pub fn template_generation_to_old(daemon_set: &mut Node) {
    let generation = take_annotation(daemon_set, TEMPLATE_GENERATION).and_then(|text| text.parse::<i64>().ok());
    if let Some(generation) = generation.filter(|generation| *generation != 0) {
        daemon_set.put("spec.templateGeneration", Node::encode(&generation));
    }
}

pub fn template_generation_to_new(daemon_set: &mut Value, _: &mut Context) -> Converted {
    if let Some(generation) = daemon_set.remove("spec.templateGeneration") {
        daemon_set.annotate(TEMPLATE_GENERATION, generation.to_string());
    }
    Ok(())
}

pub fn scale_to_old(scale: &mut Node) {
    let Some(status) = scale.member("status") else { return };
    let Some(selector) = status.remove("selector") else { return };
    // A map can state only equality.
    let labels = selector.string().and_then(|text| {
        let pairs = text.split(',').map(|term| term.split_once('=').filter(|(key, _)| !key.ends_with('!')));
        pairs.map(|pair| pair.map(|(key, value)| (key.into(), value.into()))).collect::<Option<Map<_, _>>>()
    });
    if let Some(labels) = labels {
        status.insert("selector", Node::encode(&labels));
    }
    status.insert("targetSelector", selector);
}

/// The upstream ignores a Scale's status, but has to be able to read it.
pub fn scale_to_new(scale: &mut Value, _: &mut Context) -> Converted {
    scale.remove("status.selector");
    if let Some(selector) = scale.remove("status.targetSelector") {
        scale.put("status.selector", selector);
    }
    Ok(())
}
