//! What is hidden from a client survives its writes.

use http::Method;
use lab::wait_until;
use serde_json::{Value, json};

use super::hide::python;
use super::twins::twins;
use crate::support;

const MERGE: &str = "application/merge-patch+json";
const STRATEGIC: &str = "application/strategic-merge-patch+json";
const JSON_PATCH: &str = "application/json-patch+json";
const APPLY: &str = "application/apply-patch+yaml";

/// A Deployment with fields from after 1.17, which a client of 1.17 reads and writes in one version.
struct Deployment {
    path: String,
    stored_path: String,
}

impl Deployment {
    async fn new(api_version: &str) -> Self {
        let upstream = &twins().await.upstream;
        let namespace = upstream.namespace().await;
        let [path, stored] =
            [api_version, "apps/v1"].map(|at| format!("/apis/{at}/namespaces/{namespace}/deployments"));
        let term = json!({"topologyKey": "zone", "namespaceSelector": {"matchLabels": {"a": "b"}}});
        let pod = json!({
            "containers": [{"name": "main", "image": "one", "securityContext": {"seccompProfile": {"type": "RuntimeDefault"}}}],
            "affinity": {"podAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [term]}},
            "volumes": [{"name": "v", "ephemeral": {"volumeClaimTemplate": {"spec": {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}}}}}],
            "hostUsers": false,
        });
        let labels = json!({"app": "a"});
        let spec =
            json!({"selector": {"matchLabels": labels}, "template": {"metadata": {"labels": labels}, "spec": pod}});
        upstream.admin.create(&stored, &json!({"metadata": {"name": "d"}, "spec": spec})).await;
        Self { path: path + "/d", stored_path: stored + "/d" }
    }

    async fn seen(&self) -> Value {
        let seen = python().await.get(&self.path).await.expect(200).json();
        assert_eq!(seen["spec"]["template"]["spec"]["volumes"], json!([{"name": "v"}]));
        seen
    }

    async fn stored_pod(&self) -> Value {
        twins().await.upstream.admin.get(&self.stored_path).await.json()["spec"]["template"]["spec"].take()
    }

    async fn patch(&self, media_type: &str, patch: Value) {
        let options = if media_type == APPLY { "?fieldManager=old&force=true" } else { "" };
        let request = python().await.request(Method::PATCH, &format!("{}{options}", self.path));
        request.bytes(media_type, patch.to_string()).await.expect(200);
    }
}

#[tokio::test]
async fn a_write_of_all_that_was_seen_changes_only_what_was_edited() {
    for version in ["apps/v1", "apps/v1beta2", "extensions/v1beta1"] {
        let deployment = Deployment::new(version).await;
        let mut expected = deployment.stored_pod().await;
        for (image, how) in ["put", MERGE, STRATEGIC, JSON_PATCH, APPLY].into_iter().enumerate() {
            let mut seen = deployment.seen().await;
            for pod in [&mut seen["spec"]["template"]["spec"], &mut expected] {
                pod["containers"][0]["image"] = image.to_string().into();
            }
            let mut template = seen["spec"]["template"].clone();
            match how {
                MERGE => deployment.patch(how, json!({"spec": {"template": template}})).await,
                STRATEGIC => {
                    template["$patch"] = "replace".into();
                    deployment.patch(how, json!({"spec": {"template": template}})).await;
                }
                JSON_PATCH => {
                    deployment
                        .patch(how, json!([{"op": "replace", "path": "/spec/template", "value": template}]))
                        .await;
                }
                APPLY => {
                    seen["metadata"] = json!({"name": "d"});
                    deployment.patch(how, seen).await;
                }
                _ => drop(python().await.put(&deployment.path, &seen).await.expect(200)),
            }
            assert_eq!(deployment.stored_pod().await, expected, "{how} in {version}");
        }
    }
}

#[tokio::test]
async fn a_newer_field_in_an_update_does_not_prove_that_the_others_were_seen() {
    let deployment = Deployment::new("apps/v1").await;
    let (mut seen, mut expected) = (deployment.seen().await, deployment.stored_pod().await);
    for pod in [&mut seen["spec"]["template"]["spec"], &mut expected] {
        pod["securityContext"]["appArmorProfile"] = json!({"type": "Unconfined"});
    }
    python().await.put(&deployment.path, &seen).await.expect(200);
    assert_eq!(deployment.stored_pod().await, expected);
}

#[tokio::test]
async fn a_patch_removes_a_hidden_field_by_its_name_and_replaces_a_hidden_member_of_a_union() {
    let volumes = json!([{"name": "v", "emptyDir": {}}]);
    let merge = json!({"spec": {"template": {"spec": {"hostUsers": null, "volumes": volumes, "containers": [{"name": "main", "image": "one"}]}}}});
    let operations = json!([
        {"op": "remove", "path": "/spec/template/spec/hostUsers"},
        {"op": "replace", "path": "/spec/template/spec/volumes", "value": volumes},
    ]);
    for (media_type, patch) in [(MERGE, merge), (JSON_PATCH, operations)] {
        let deployment = Deployment::new("apps/v1").await;
        deployment.patch(media_type, patch).await;
        let pod = deployment.stored_pod().await;
        assert_eq!((&pod["hostUsers"], &pod["volumes"]), (&Value::Null, &volumes), "{media_type}");
    }
}

#[tokio::test]
async fn an_edited_element_keeps_its_fields_while_its_list_grows() {
    let (upstream, client) = (&twins().await.upstream, python().await);
    let namespace = upstream.namespace().await;
    let [old, new] = ["extensions/v1beta1", "networking.k8s.io/v1"]
        .map(|version| format!("/apis/{version}/namespaces/{namespace}/ingresses"));
    let path =
        json!({"path": "/a", "pathType": "Exact", "backend": {"service": {"name": "blue", "port": {"number": 80}}}});
    let spec = json!({"rules": [{"host": "a.example", "http": {"paths": [path]}}]});
    upstream.admin.create(&new, &json!({"metadata": {"name": "i"}, "spec": spec})).await;

    let paths = ["/b", "/a"].map(|path| json!({"path": path, "backend": {"serviceName": "green", "servicePort": 80}}));
    let rules = json!([{"host": "a.example", "http": {"paths": paths}}]);
    client.patch(&format!("{old}/i"), &json!({"spec": {"rules": rules}})).await.expect(200);
    let paths = upstream.admin.get(&format!("{new}/i")).await.json()["spec"]["rules"][0]["http"]["paths"].take();
    assert_eq!([&paths[0]["pathType"], &paths[1]["pathType"]], ["ImplementationSpecific", "Exact"]);
}

async fn token_with_rule(namespace: &str, rule: Value) -> String {
    let upstream = &twins().await.upstream;
    let rbac = format!("/apis/rbac.authorization.k8s.io/v1/namespaces/{namespace}");
    upstream.admin.create(&format!("{rbac}/roles"), &json!({"metadata": {"name": "r"}, "rules": [rule]})).await;
    let subject = json!({"kind": "ServiceAccount", "name": "controller", "namespace": namespace});
    let binding = json!({"metadata": {"name": "r"}, "roleRef": {"kind": "Role", "name": "r"}, "subjects": [subject]});
    upstream.admin.create(&format!("{rbac}/rolebindings"), &binding).await;
    upstream.service_account(namespace, "controller").await;
    upstream.token(namespace, "controller").await
}

#[tokio::test]
async fn an_update_by_a_client_with_rights_only_on_the_status_keeps_them_too() {
    let twins = twins().await;
    let (upstream, namespace) = (&twins.upstream, twins.upstream.namespace().await);
    let rule = json!({"apiGroups": [""], "resources": ["services/status"], "verbs": ["get", "update"]});
    let proxy = support::proxy(upstream).flag("--emulated-version=1.17").start().await;
    let client = proxy.client().with_token(token_with_rule(&namespace, rule).await);

    let services = format!("/api/v1/namespaces/{namespace}/services");
    let service = json!({"metadata": {"name": "s"}, "spec": {"type": "LoadBalancer", "ports": [{"port": 80}]}});
    upstream.admin.create(&services, &service).await;
    let path = format!("{services}/s/status");
    let condition = json!({"type": "A", "status": "True", "reason": "A", "message": "", "lastTransitionTime": "2020-01-01T00:00:00Z"});
    upstream.admin.patch(&path, &json!({"status": {"conditions": [condition]}})).await.expect(200);

    wait_until("the right", async || client.get(&path).await.status == 200).await;
    let mut seen = client.get(&path).await.json();
    assert_eq!(seen["status"], json!({"loadBalancer": {}}));
    seen["status"]["loadBalancer"] = json!({"ingress": [{"hostname": "a.example"}]});
    client.put(&path, &seen).await.expect(200);
    let expected = json!({"loadBalancer": seen["status"]["loadBalancer"], "conditions": [condition]});
    assert_eq!(upstream.admin.get(&path).await.json()["status"], expected);
}

/// Creates an object directly, lets a client of 1.17 edit and replace it, and gives the `spec` that is then stored.
async fn replaced(group_version: &str, plural: &str, spec: Value, edit: impl Fn(&mut Value)) -> Value {
    let (upstream, client) = (&twins().await.upstream, python().await);
    let collection = format!("{group_version}/namespaces/{}/{plural}", upstream.namespace().await);
    upstream.admin.create(&collection, &json!({"metadata": {"name": "o"}, "spec": spec})).await;
    let path = format!("{collection}/o");
    let mut seen = client.get(&path).await.json();
    edit(&mut seen["spec"]);
    client.put(&path, &seen).await.expect(200);
    upstream.admin.get(&path).await.json()["spec"].take()
}

#[tokio::test]
async fn elements_with_the_same_key_keep_their_own_fields() {
    let port = |name, protocol| json!({"name": name, "port": 53, "protocol": protocol, "appProtocol": name});
    for target in [53, 5353] {
        let ports = json!({"ports": [port("tcp", "TCP"), port("udp", "UDP")]});
        let spec = replaced("/api/v1", "services", ports, |spec| {
            spec["ports"].as_array_mut().unwrap().remove(0);
            spec["ports"][0]["targetPort"] = target.into();
        });
        assert_eq!(spec.await["ports"][0]["appProtocol"], "udp");
    }
}

#[tokio::test]
async fn a_renamed_element_keeps_its_fields_and_another_in_its_place_gets_none() {
    let deployment = Deployment::new("apps/v1").await;
    let (mut seen, mut expected) = (deployment.seen().await, deployment.stored_pod().await);
    for pod in [&mut seen["spec"]["template"]["spec"], &mut expected] {
        pod["volumes"][0]["name"] = "renamed".into();
        pod["containers"][0]["name"] = "another".into();
        pod["containers"][0]["image"] = "another".into();
        pod["containers"][0]["securityContext"] = json!({});
    }
    python().await.put(&deployment.path, &seen).await.expect(200);
    assert_eq!(deployment.stored_pod().await, expected);
}

#[tokio::test]
async fn an_edited_element_without_a_name_keeps_its_fields_while_its_list_grows() {
    let policy = json!({"podSelector": {}, "ingress": [{"ports": [{"port": 1000, "endPort": 2000}]}]});
    let spec = replaced("/apis/networking.k8s.io/v1", "networkpolicies", policy, |spec| {
        spec["ingress"][0]["from"] = json!([{"podSelector": {}}]);
        spec["ingress"].as_array_mut().unwrap().insert(0, json!({"ports": [{"port": 80}]}));
    });
    let rules = spec.await["ingress"].take();
    assert_eq!([&rules[0]["ports"][0]["endPort"], &rules[1]["ports"][0]["endPort"]], [&Value::Null, &json!(2000)]);
}

#[tokio::test]
async fn helm_with_the_agent_of_go_removes_a_newer_field_that_another_such_program_keeps() {
    let upstream = &twins().await.upstream;
    let proxy = support::proxy(upstream).flag("--emulated-version=1.17").start().await;
    let client = proxy.client().with_certificate(&upstream.cluster.admin).with_user_agent("Go-http-client/2.0");
    for version in ["apps/v1", "extensions/v1beta1"] {
        let deployment = Deployment::new(version).await;
        let shown = client.get(&deployment.path).await.json();
        assert_eq!(shown["spec"]["template"]["spec"]["hostUsers"], false);
        for (options, host_users) in [("", json!(false)), ("?fieldManager=helm", Value::Null)] {
            let update = deployment.seen().await;
            client.put(&format!("{}{options}", deployment.path), &update).await.expect(200);
            assert_eq!(deployment.stored_pod().await["hostUsers"], host_users, "{version}{options}");
        }
    }
}

#[tokio::test]
async fn an_update_by_a_controller_that_may_list_and_not_get_keeps_them_too() {
    let (upstream, deployment) = (&twins().await.upstream, Deployment::new("apps/v1").await);
    let (mut seen, mut expected) = (deployment.seen().await, deployment.stored_pod().await);
    let namespace = seen["metadata"]["namespace"].as_str().unwrap().to_owned();
    let rule = json!({"apiGroups": ["apps"], "resources": ["deployments"], "verbs": ["list", "watch", "update"]});
    let proxy = support::proxy(upstream).flag("--emulated-version=1.17").start().await;
    let client = proxy.client().with_token(token_with_rule(&namespace, rule).await);
    let collection = deployment.path.trim_end_matches("/d");
    wait_until("the right", async || client.get(collection).await.status == 200).await;

    for pod in [&mut seen["spec"]["template"]["spec"], &mut expected] {
        pod["containers"][0]["image"] = "two".into();
    }
    client.put(&deployment.path, &seen).await.expect(200);
    assert_eq!(deployment.stored_pod().await, expected);
}
