//! What the twins hold: an object of every resource, awkward names, and content that imitates the API's own.

use lab::{Client, wait_until};
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::{Value, json};

/// No test writes in `default`.
pub const CORE: &str = "/api/v1/namespaces/default";
pub const DEPLOYMENT: &str = "/apis/apps/v1/namespaces/default/deployments/sample";
pub const RBAC: &str = "/apis/rbac.authorization.k8s.io/v1";
pub const ZOO: &str = "/apis/zoo.example/v1";
pub const MICE: &str = "/apis/zoo.example/v1/namespaces/default/mice";

/// Plural, kind and scope. All but the first pose as one of the API's own types.
const CUSTOM: [(&str, &str, &str); 4] = [
    ("mice", "Mouse", "Namespaced"),
    ("statuses", "Status", "Cluster"),
    ("tables", "Table", "Namespaced"),
    ("wishlists", "WishList", "Cluster"),
];

/// One for each way of escaping in a URL or in JSON, and for each style of string in YAML.
fn awkward_names() -> Vec<String> {
    let long = "long  name ".repeat(12);
    let short = ["a b:é?#+@&=$,;\"\\<", "colon:", "😀~*!()", "123", "two\nlines", " a\n b\n\n", "a\u{2028}b"];
    short
        .map(String::from)
        .into_iter()
        .chain([format!("{long}x"), format!("it's: {long}"), format!("\t{long}")])
        .collect()
}

/// The paths of the roles and cluster roles that have those names.
pub fn awkward_paths() -> Vec<String> {
    let paths = |name: String| {
        let name = utf8_percent_encode(&name, NON_ALPHANUMERIC);
        [format!("{RBAC}/clusterroles/{name}"), format!("{RBAC}/namespaces/default/roles/{name}")]
    };
    awkward_names().into_iter().flat_map(paths).collect()
}

pub async fn populate(admin: &Client, twin: &Client) {
    for (plural, kind, scope) in CUSTOM {
        admin.create("/apis/apiextensions.k8s.io/v1/customresourcedefinitions", &definition(plural, kind, scope)).await;
    }
    for (collection, mut object) in samples() {
        object["metadata"]["name"] = "sample".into();
        admin.create(&collection.replace('~', "namespaces/default"), &object).await;
    }
    for name in awkward_names() {
        for roles in ["clusterroles", "namespaces/default/roles"] {
            admin.create(&format!("{RBAC}/{roles}"), &json!({"metadata": {"name": name}})).await;
        }
    }

    let text = "\"},\"metadata\":{\"name\":\"x\"},\"items\":[{\\\nmetadata:\n  name: x\n\u{2028}";
    let metadata = json!({"name": "decoy", "labels": {"name": "x", "selfLink": "x"}, "annotations": {"a": text}});
    admin.create(&format!("{CORE}/configmaps"), &json!({"metadata": metadata, "data": {"metadata": text}})).await;
    let big = json!({"metadata": {"name": "big"}, "data": {"k": "x\"\\{".repeat(50_000)}});
    admin.create(&format!("{CORE}/configmaps"), &big).await;

    for (plural, kind, scope) in CUSTOM {
        let path = format!("{ZOO}/{}{plural}", if scope == "Cluster" { "" } else { "namespaces/default/" });
        for client in [admin, twin] {
            wait_until("custom resource", || async { client.get(&path).await.status == 200 }).await;
        }
        admin.create(&path, &custom(kind, "sample")).await;
    }
}

pub fn custom(kind: &str, name: &str) -> Value {
    let decoy = json!({"metadata": {"name": "decoy"}});
    json!({
        "apiVersion": "zoo.example/v1", "kind": kind, "metadata": {"name": name},
        "spec": {"replicas": 1, "template": decoy}, "big": 1_i64 << 62, "object": decoy, "rows": [{"object": decoy}],
    })
}

pub fn definition(plural: &str, kind: &str, scope: &str) -> Value {
    let scale = json!({"specReplicasPath": ".spec.replicas", "statusReplicasPath": ".status.replicas"});
    let version = |name: &str| {
        json!({
            "name": name, "served": true, "storage": name == "v1", "subresources": {"status": {}, "scale": scale},
            "schema": {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}},
        })
    };
    json!({"metadata": {"name": format!("{plural}.zoo.example")}, "spec": {
        "group": "zoo.example", "scope": scope, "names": {"plural": plural, "kind": kind},
        "versions": [version("v1"), version("v2")],
    }})
}

/// The resources of which a new cluster has no object. `~` stands for the namespace.
fn samples() -> Vec<(&'static str, Value)> {
    let containers = json!([{"name": "main", "image": "none"}]);
    let labels = json!({"app": "sample"});
    let template = json!({"metadata": {"name": "inner", "labels": labels}, "spec": {"containers": containers}});
    let workload = json!({"spec": {"selector": {"matchLabels": labels}, "template": template}});
    let job = json!({"spec": {"template": {"spec": {"containers": containers, "restartPolicy": "Never"}}}});
    let (modes, size) = (json!(["ReadWriteOnce"]), json!({"storage": "1Gi"}));
    let anyone = json!({"rule": "RunAsAny"});
    let target = json!({"apiVersion": "apps/v1", "kind": "Deployment", "name": "sample"});
    let request = rcgen::CertificateParams::default().serialize_request(&rcgen::KeyPair::generate().unwrap()).unwrap();
    let request = base64::Engine::encode(&base64::prelude::BASE64_STANDARD, request.pem().unwrap());
    let spec = |spec: Value| json!({"spec": spec});
    vec![
        ("/api/v1/nodes", json!({})),
        (
            "/api/v1/persistentvolumes",
            spec(json!({"accessModes": modes, "capacity": size, "hostPath": {"path": "/a"}})),
        ),
        ("/api/v1/~/configmaps", json!({})),
        ("/api/v1/~/endpoints", json!({})),
        ("/api/v1/~/events", json!({"involvedObject": {"namespace": "default", "kind": "Pod", "name": "sample"}})),
        ("/api/v1/~/limitranges", json!({})),
        ("/api/v1/~/persistentvolumeclaims", spec(json!({"accessModes": modes, "resources": {"requests": size}}))),
        ("/api/v1/~/pods", spec(json!({"containers": containers}))),
        ("/api/v1/~/podtemplates", json!({"template": template})),
        ("/api/v1/~/replicationcontrollers", spec(json!({"template": template}))),
        ("/api/v1/~/resourcequotas", json!({})),
        ("/api/v1/~/secrets", json!({})),
        ("/api/v1/~/serviceaccounts", json!({})),
        ("/api/v1/~/services", spec(json!({"ports": [{"port": 80}]}))),
        ("/apis/admissionregistration.k8s.io/v1/mutatingwebhookconfigurations", json!({})),
        ("/apis/admissionregistration.k8s.io/v1/validatingwebhookconfigurations", json!({})),
        ("/apis/apps/v1/~/controllerrevisions", json!({"revision": 1, "data": {"metadata": {"name": "inner"}}})),
        ("/apis/apps/v1/~/daemonsets", workload.clone()),
        ("/apis/apps/v1/~/deployments", workload.clone()),
        ("/apis/apps/v1/~/replicasets", workload.clone()),
        ("/apis/apps/v1/~/statefulsets", workload),
        ("/apis/autoscaling/v1/~/horizontalpodautoscalers", spec(json!({"maxReplicas": 2, "scaleTargetRef": target}))),
        ("/apis/batch/v1/~/cronjobs", spec(json!({"schedule": "@daily", "jobTemplate": job}))),
        ("/apis/batch/v1/~/jobs", job),
        (
            "/apis/certificates.k8s.io/v1/certificatesigningrequests",
            spec(json!({"request": request, "signerName": "zoo.example/keeper", "usages": ["client auth"]})),
        ),
        ("/apis/coordination.k8s.io/v1/~/leases", json!({})),
        ("/apis/discovery.k8s.io/v1/~/endpointslices", json!({"addressType": "IPv4"})),
        ("/apis/networking.k8s.io/v1/ingressclasses", spec(json!({"controller": "zoo.example/gate"}))),
        (
            "/apis/networking.k8s.io/v1/~/ingresses",
            spec(json!({"defaultBackend": {"service": {"name": "sample", "port": {"number": 80}}}})),
        ),
        ("/apis/networking.k8s.io/v1/~/networkpolicies", json!({})),
        ("/apis/node.k8s.io/v1/runtimeclasses", json!({"handler": "runc"})),
        ("/apis/policy/v1/~/poddisruptionbudgets", json!({})),
        (
            "/apis/policy/v1beta1/podsecuritypolicies",
            spec(json!({"seLinux": anyone, "runAsUser": anyone, "supplementalGroups": anyone, "fsGroup": anyone})),
        ),
        ("/apis/storage.k8s.io/v1/csidrivers", json!({})),
        ("/apis/storage.k8s.io/v1/csinodes", json!({})),
        ("/apis/storage.k8s.io/v1/storageclasses", json!({"provisioner": "zoo.example/store"})),
        (
            "/apis/storage.k8s.io/v1/volumeattachments",
            spec(json!({"attacher": "a", "nodeName": "sample", "source": {"persistentVolumeName": "sample"}})),
        ),
        ("/apis/storage.k8s.io/v1beta1/~/csistoragecapacities", json!({"storageClassName": "sample"})),
    ]
}
