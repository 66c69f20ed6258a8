//! What the training reads and writes. The benchmark measures with other objects.

use lab::Client;
use serde_json::{Value, json};

pub const NAMESPACE: &str = "billing";
pub const CONFIG_MAPS: &str = "/api/v1/namespaces/billing/configmaps";
pub const DEPLOYMENTS: &str = "/apis/apps/v1/namespaces/billing/deployments";
pub const SERVICES: &str = "/api/v1/namespaces/billing/services";
pub const LEASES: &str = "/apis/coordination.k8s.io/v1/namespaces/billing/leases";
const INGRESSES: &str = "/apis/networking.k8s.io/v1/namespaces/billing/ingresses";

/// Each collection has an object of this name.
pub const FIRST: &str = "ledger-0";
const APPLICATIONS: usize = 25;

pub async fn create(admin: &Client) {
    admin.create("/api/v1/namespaces", &json!({"metadata": {"name": NAMESPACE}})).await;
    for number in 0..APPLICATIONS {
        let name = format!("ledger-{number}");
        admin.create(CONFIG_MAPS, &config_map(&name, 10 + number)).await;
        admin.create(DEPLOYMENTS, &deployment(&name)).await;
        admin.create(SERVICES, &service(&name)).await;
        admin.create(INGRESSES, &ingress(&name)).await;
        admin.create(LEASES, &lease(&name)).await;
    }
}

/// The paths of small replies.
pub fn small() -> Vec<String> {
    let mut paths = vec![
        format!("/api/v1/namespaces/{NAMESPACE}"),
        format!("{LEASES}/ledger-1?timeout=5s"),
        format!("{SERVICES}?labelSelector=app%3Dledger-2&limit=500"),
        "/apis/rbac.authorization.k8s.io/v1/clusterroles/cluster-admin".to_owned(),
    ];
    paths.extend([CONFIG_MAPS, DEPLOYMENTS, SERVICES, LEASES].map(|collection| format!("{collection}/{FIRST}")));
    paths
}

pub fn lists() -> Vec<String> {
    let own = [CONFIG_MAPS, DEPLOYMENTS, INGRESSES].map(|collection| format!("{collection}?limit=500"));
    [&own[..], &["/apis/rbac.authorization.k8s.io/v1/clusterroles?resourceVersion=0".to_owned()]].concat()
}

pub fn config_map(name: &str, lines: usize) -> Value {
    let rules: String = (0..lines).map(|line| format!("- account: \"{line:06}\"\n  rate: 0.{line}\n")).collect();
    json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata(name), "data": {"rules.yaml": rules}})
}

pub fn lease(name: &str) -> Value {
    let spec = json!({"holderIdentity": name, "leaseDurationSeconds": 15, "renewTime": "2026-01-01T00:00:00.000000Z"});
    json!({"apiVersion": "coordination.k8s.io/v1", "kind": "Lease", "metadata": metadata(name), "spec": spec})
}

/// It is valid in every version of Deployment.
pub fn deployment(name: &str) -> Value {
    let container = json!({
        "name": "ledger",
        "image": "registry.example.com/billing/ledger:5.3.1",
        "args": ["--rules=/etc/ledger/rules.yaml"],
        "ports": [{"name": "http", "containerPort": 8080}],
        "env": [{"name": "POD", "valueFrom": {"fieldRef": {"fieldPath": "metadata.name"}}}],
        "resources": {"requests": {"cpu": "250m", "memory": "96Mi"}},
        "readinessProbe": {"httpGet": {"path": "/ready", "port": "http"}},
        "securityContext": {"seccompProfile": {"type": "RuntimeDefault"}},
    });
    let template = json!({"metadata": {"labels": {"app": name}}, "spec": {"containers": [container]}});
    json!({"metadata": metadata(name), "spec": {"selector": {"matchLabels": {"app": name}}, "template": template}})
}

fn service(name: &str) -> Value {
    let ports = json!([{"name": "http", "port": 80, "targetPort": "http"}]);
    json!({"metadata": metadata(name), "spec": {"clusterIP": "None", "selector": {"app": name}, "ports": ports}})
}

fn ingress(name: &str) -> Value {
    let backend = json!({"service": {"name": name, "port": {"name": "http"}}});
    let paths = json!([{"path": "/", "pathType": "Prefix", "backend": backend}]);
    let rules = json!([{"host": format!("{name}.example.com"), "http": {"paths": paths}}]);
    json!({"metadata": metadata(name), "spec": {"rules": rules}})
}

fn metadata(name: &str) -> Value {
    json!({"name": name, "namespace": NAMESPACE, "labels": {"app": name}, "annotations": {"example.com/team": "money"}})
}
