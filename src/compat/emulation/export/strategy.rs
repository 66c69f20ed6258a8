//! What an export takes out of an object. Most kinds were made as they are before a create: with a first generation and
//! an empty status. Secrets, Services and Nodes had rules of their own.

use serde_json::{Value, json};

use crate::api::route::Resource;
use crate::compat::removed_apis::fields::Fields;
use crate::compat::removed_apis::status_error::StatusError;

pub fn export_metadata(object: &mut Value, is_exact: bool) {
    let Some(metadata) = object.get_mut("metadata") else { return };
    for name in ["uid", "resourceVersion", "deletionTimestamp", "selfLink"] {
        metadata.remove(name);
    }
    metadata.put("creationTimestamp", Value::Null);
    if let Some(generation) = metadata.get_mut("generation") {
        *generation = 1.into();
    }
    if !is_exact {
        metadata.remove("namespace");
    }
    if !is_exact && !metadata.text("generateName").is_empty() {
        metadata.remove("name");
    }
}

pub fn drop_managers_unless_applied(object: &mut Value) {
    if object.list("metadata.managedFields").iter().all(|entry| entry.text("operation") != "Apply") {
        object.remove("metadata.managedFields");
    }
}

/// `object` is in the version that `resource` names.
pub fn export_builtin(object: &mut Value, resource: Resource, is_exact: bool) -> Result<(), StatusError> {
    match resource.plural {
        "secrets" if !is_exact && is_of_service_account(object) => {
            return Err(StatusError::invalid("type", "can not export service account secrets, except with exact=true"));
        }
        "services" if !is_exact => release_addresses(object),
        "nodes" if is_exact => return Ok(()),
        // The apiserver sets these to whoever creates the request.
        "certificatesigningrequests" => {
            for path in ["spec.username", "spec.uid", "spec.groups", "spec.extra"] {
                object.remove(path);
            }
        }
        // In `v1`, these hold the rest of the status.
        "horizontalpodautoscalers" => {
            object.take_annotations(|name| {
                matches!(name.strip_prefix("autoscaling.alpha.kubernetes.io/"), Some("conditions" | "current-metrics"))
            });
        }
        _ => {}
    }
    if object.get("status").is_some() {
        object.put("status", new_status(object, resource));
    }
    Ok(())
}

/// Without a subresource, the status is written with the rest of the object, and so is exported with it.
pub fn export_custom(object: &mut Value, has_status_subresource: bool) {
    object.remove("metadata.creationTimestamp");
    if has_status_subresource {
        object.remove("status");
    }
}

fn is_of_service_account(secret: &Value) -> bool {
    secret.text("type") == "kubernetes.io/service-account-token"
        || !secret.at("metadata.annotations")["kubernetes.io/service-account.uid"].is_blank()
}

fn release_addresses(service: &mut Value) {
    if service.text("spec.clusterIP") != "None" {
        service.remove("spec.clusterIP");
        service.remove("spec.clusterIPs");
    }
    if service.text("spec.type") == "NodePort" {
        service.each("spec.ports[]", &mut |port| drop(port.remove("nodePort")));
    }
}

/// The status of an object that is about to be created. Go writes the fields without `omitempty` even then.
fn new_status(object: &Value, resource: Resource) -> Value {
    match (resource.plural, resource.version) {
        ("apiservices", _) if object.at("spec.service").is_null() => object["status"].clone(),
        ("customresourcedefinitions", _) => {
            let stored = object.list("spec.versions").iter().filter(|version| version["storage"] == true);
            let stored: Vec<_> = stored.map(|version| &version["name"]).collect();
            json!({"conditions": null, "acceptedNames": {"plural": "", "kind": ""}, "storedVersions": stored})
        }
        ("daemonsets", _) => {
            json!({"currentNumberScheduled": 0, "numberMisscheduled": 0, "desiredNumberScheduled": 0, "numberReady": 0})
        }
        ("horizontalpodautoscalers", "v1") => json!({"currentReplicas": 0, "desiredReplicas": 0}),
        ("horizontalpodautoscalers", _) => {
            json!({"currentReplicas": 0, "desiredReplicas": 0, "currentMetrics": null, "conditions": null})
        }
        ("ingresses" | "services", _) => json!({"loadBalancer": {}}),
        ("namespaces", _) => json!({"phase": "Active"}),
        ("nodes", _) => {
            let info = Value::from_iter(NODE_INFO.map(|name| (name, "")));
            json!({"daemonEndpoints": {"kubeletEndpoint": {"Port": 0}}, "nodeInfo": info})
        }
        ("poddisruptionbudgets", _) => {
            json!({"disruptionsAllowed": 0, "currentHealthy": 0, "desiredHealthy": 0, "expectedPods": 0})
        }
        ("pods", _) => json!({"phase": "Pending", "qosClass": object.at("status.qosClass")}),
        ("replicasets" | "replicationcontrollers" | "statefulsets", _) => json!({"replicas": 0}),
        ("volumeattachments", "v1beta1") => object["status"].clone(),
        ("volumeattachments", _) => json!({"attached": false}),
        _ => json!({}),
    }
}

const NODE_INFO: [&str; 10] = [
    "machineID",
    "systemUUID",
    "bootID",
    "kernelVersion",
    "osImage",
    "containerRuntimeVersion",
    "kubeletVersion",
    "kubeProxyVersion",
    "operatingSystem",
    "architecture",
];
