//! A role for a resource that has left `extensions` also covers its successor.

use http::Method;
use lab::{Release, Tool, scratch_file, wait_until};
use serde_json::{Value, json};

use super::{PROTOBUF, UNNAMED, patch, rule, site};
use crate::removed_apis::helm::{chart, helm};
use crate::removed_apis::jobs::terraform::Terraform;

const RBAC: &str = "rbac.authorization.k8s.io";
const NETWORKING: &str = "networking.k8s.io";

fn roles(version: &str, namespace: &str) -> String {
    format!("/apis/{RBAC}/{version}/namespaces/{namespace}/roles")
}

fn role(version: &str, rules: Value) -> Value {
    json!({"apiVersion": format!("{RBAC}/{version}"), "kind": "Role", "metadata": {"name": "r"}, "rules": rules})
}

fn old(verbs: &[&str]) -> Value {
    json!([rule("extensions", &["ingresses"], verbs)])
}

fn both(verbs: &[&str]) -> Value {
    json!([rule("extensions", &["ingresses"], verbs), as_added(&rule(NETWORKING, &["ingresses"], verbs))])
}

fn as_added(rule: &Value) -> Value {
    let mut added = rule.clone();
    added["apiGroups"] = json!([rule["apiGroups"][0], rule["apiGroups"][0]]);
    added
}

async fn stored(namespace: &str) -> Value {
    site().await.api.admin.get(&format!("{}/r", roles("v1", namespace))).await.expect(200).json()
}

#[tokio::test]
async fn the_successor_gets_the_same_rights_and_no_more() {
    let site = site().await;
    let named =
        |group| json!({"apiGroups": [group], "resources": ["daemonsets"], "verbs": ["get"], "resourceNames": ["a"]});
    let get = |group, resources: &[&str]| rule(group, resources, &["get"]);
    let everything = vec![
        get("apps", &["daemonsets", "daemonsets/status"]),
        get("apps", &["deployments", "deployments/scale", "deployments/status"]),
        get(NETWORKING, &["ingresses", "ingresses/status"]),
        get(NETWORKING, &["networkpolicies"]),
        get("apps", &["replicasets", "replicasets/scale", "replicasets/status"]),
    ];
    for (written, added) in [
        (vec![named("extensions")], vec![named("apps")]),
        (vec![get("extensions", &["*"])], everything),
        (
            vec![get("extensions", &["*/scale"])],
            vec![get("apps", &["deployments/scale"]), get("apps", &["replicasets/scale"])],
        ),
        (vec![get("extensions", &["ingresses/status", "statefulsets"])], vec![get(NETWORKING, &["ingresses/status"])]),
        (vec![get("extensions", &["podsecuritypolicies"]), get("apiextensions.k8s.io", &["*"])], vec![]),
        (vec![get("extensions", &["*/"])], vec![]),
        (vec![get("apps", &["deployments"]), get("extensions", &["deployments"])], vec![]),
        (vec![json!({"apiGroups": ["extensions", "apps"], "resources": ["deployments"], "verbs": ["get"]})], vec![]),
    ] {
        let namespace = site.api.namespace().await;
        let shown = site.client.create(&roles("v1", &namespace), &role("v1", json!(written))).await;
        let all: Value = written.iter().cloned().chain(added.iter().map(as_added)).collect();
        assert_eq!(stored(&namespace).await["rules"], all);
        assert_eq!(shown["rules"], json!(written));
        let notice = shown["metadata"]["annotations"]["vestibule/also-grants"].as_str().unwrap_or("[]");
        assert_eq!(serde_json::from_str::<Value>(notice).unwrap(), json!(added));
    }
}

#[tokio::test]
async fn every_kind_of_write_changes_the_added_rule_with_its_source() {
    let site = site().await;
    for version in ["v1", "v1beta1"] {
        let namespace = site.api.namespace().await;
        let path = format!("{}/r", roles(version, &namespace));
        let expect = async |rules| assert_eq!(stored(&namespace).await["rules"], rules, "{version}");
        for verbs in [&["get", "list"][..], &["get"]] {
            assert!(
                patch(&site.client, &path, "apply-patch+yaml", &role(version, old(verbs))).await.status.is_success()
            );
            expect(both(verbs)).await;
        }
        for (kind, verb, body) in [
            ("merge-patch+json", "list", json!({"rules": old(&["list"])})),
            ("strategic-merge-patch+json", "watch", json!({"rules": old(&["watch"])})),
            ("json-patch+json", "get", json!([{"op": "replace", "path": "/rules/0/verbs/0", "value": "get"}])),
            ("merge-patch+json", "get", json!({"metadata": {"annotations": null}})),
        ] {
            patch(&site.client, &path, kind, &body).await.expect(200);
            expect(both(&[verb])).await;
        }
        let encoded = site.client.get(&path).header("accept", PROTOBUF).await.expect(200).body;
        site.client.request(Method::PUT, &path).bytes(PROTOBUF, encoded).await.expect(200);
        expect(both(&["get"])).await;
        let yaml = "metadata: {name: r}\nrules:\n- {apiGroups: [extensions], resources: [ingresses], verbs: [list]}\n";
        site.client.request(Method::PUT, &path).bytes("application/yaml", yaml).await.expect(200);
        expect(both(&["list"])).await;
        patch(&site.client, &path, "json-patch+json", &json!([{"op": "remove", "path": "/rules/0"}])).await.expect(200);
        expect(Value::Null).await;
        assert_eq!(stored(&namespace).await["metadata"]["annotations"], Value::Null);
    }
}

#[tokio::test]
async fn a_role_that_is_read_changed_and_written_has_what_its_client_meant() {
    let site = site().await;
    let namespace = site.api.namespace().await;
    let (list, path) = (roles("v1", &namespace), format!("{}/r", roles("v1", &namespace)));
    let encoded = site.in_protobuf(&list, &role("v1", old(&["get"]))).await;
    site.client.request(Method::POST, &list).bytes(PROTOBUF, encoded).await.expect(201);

    let listed = async || site.client.get(&list).await.json()["items"][0].take();
    site.client.put(&path, &listed().await).await.expect(200);
    assert_eq!(stored(&namespace).await["rules"], both(&["get"]));
    let mut without_source = listed().await;
    without_source["rules"].as_array_mut().unwrap().remove(0);
    site.client.put(&path, &without_source).await.expect(200);
    assert_eq!(stored(&namespace).await["rules"], Value::Null);

    let mut migrated = site.client.put(&path, &role("v1", old(&["get"]))).await.expect(200).json();
    migrated["rules"][0]["apiGroups"][0] = NETWORKING.into();
    site.client.put(&path, &migrated).await.expect(200);
    let after = stored(&namespace).await;
    assert_eq!((&after["rules"], &after["metadata"]["annotations"]), (&migrated["rules"], &Value::Null));

    // The same move without the proxy leaves the mark behind, which must hide nothing.
    site.client.put(&path, &role("v1", old(&["get"]))).await.expect(200);
    site.api.admin.patch(&path, &json!({"rules": migrated["rules"]})).await.expect(200);
    assert_eq!(site.client.get(&path).await.json()["rules"], migrated["rules"]);
    site.client.put(&path, &listed().await).await.expect(200);
    assert_eq!(stored(&namespace).await["rules"], migrated["rules"]);
}

#[tokio::test]
async fn an_edit_of_a_list_narrows_the_added_rule_and_a_patch_may_write_an_equal_one() {
    let site = site().await;
    let namespace = site.api.namespace().await;
    let (list, path) = (roles("v1", &namespace), format!("{}/r", roles("v1", &namespace)));
    site.client.create(&list, &role("v1", old(&["get", "delete"]))).await;
    let editor = format!("sh {}", scratch_file("editor", "sed -i '0,/^ *- delete$/{/^ *- delete$/d}' $1").display());
    site.client.kubectl().namespace(&namespace).env("KUBE_EDITOR", &editor).run(&["edit", "roles"]).await;
    assert_eq!(stored(&namespace).await["rules"], both(&["get"]));

    let own = json!([old(&["get"])[0], rule(NETWORKING, &["ingresses"], &["get"])]);
    assert_eq!(site.client.patch(&path, &json!({"rules": own})).await.expect(200).json()["rules"], own);
    assert_eq!(stored(&namespace).await["rules"], own);
}

#[tokio::test]
async fn only_a_patch_of_the_rules_adds_any() {
    let site = site().await;
    let namespace = site.api.namespace().await;
    let path = format!("{}/r", roles("v1", &namespace));
    site.api.admin.create(&roles("v1", &namespace), &role("v1", old(&["get"]))).await;
    let kubectl = site.client.kubectl().namespace(&namespace);
    kubectl.run(&["label", "role", "r", "first=yes"]).await;
    assert_eq!(stored(&namespace).await["rules"], old(&["get"]));
    site.client.patch(&path, &json!({"rules": old(&["get"])})).await.expect(200);
    kubectl.run(&["label", "role", "r", "second=yes"]).await;
    let after = stored(&namespace).await;
    assert_eq!(after["rules"], both(&["get"]));
    assert_eq!(after["metadata"]["labels"], json!({"first": "yes", "second": "yes"}));
    assert_eq!(site.client.get(&path).await.json()["rules"], old(&["get"]));
}

#[tokio::test]
async fn kubectl_applies_and_reconciles() {
    let site = site().await;
    let namespace = site.api.namespace().await;
    let kubectl = site.client.kubectl().release(Release::V1_17).namespace(&namespace);
    let run = async |command: &[&str], verbs: &[&str]| {
        let manifest = role("v1", old(verbs)).to_string();
        let output = kubectl.output(&[command, &["-f", "-"]].concat(), manifest.as_bytes()).await;
        assert_eq!(output.code, Some(0), "{}", output.stderr);
        output.stdout
    };
    run(&["apply"], &["get", "list"]).await;
    assert!(run(&["apply"], &["get", "list"]).await.contains("unchanged"));
    run(&["auth", "reconcile", "--remove-extra-permissions"], &["get"]).await;
    let before = stored(&namespace).await;
    assert_eq!(before["rules"], both(&["get"]));
    run(&["auth", "reconcile", "--remove-extra-permissions"], &["get"]).await;
    assert_eq!(stored(&namespace).await, before);
    run(&["auth", "reconcile"], &["watch"]).await;
    assert_eq!(stored(&namespace).await["rules"][3], both(&["watch"])[1]);
}

#[tokio::test]
async fn a_helm_upgrade_narrows_and_removes_what_was_added() {
    let site = site().await;
    let pods = json!([rule("", &["pods"], &["get"])]);
    for apply in ["--server-side=false", "--server-side=true"] {
        let namespace = site.api.namespace().await;
        for (written, expected) in [
            (old(&["get", "list"]), both(&["get", "list"])),
            (old(&["get"]), both(&["get"])),
            (pods.clone(), pods.clone()),
        ] {
            let chart = chart("1.0.0", &[format!("{:#}", role("v1beta1", written))]);
            let output = helm(&site.client, &namespace, &["upgrade", "--install", apply, "web"], Some(&chart)).await;
            assert_eq!(output.code, Some(0), "{}", output.stderr);
            assert_eq!(stored(&namespace).await["rules"], expected, "{apply}");
        }
    }
}

#[tokio::test]
async fn terraform_plans_no_change() {
    let site = site().await;
    let namespace = site.api.namespace().await;
    let rule = json!({"api_groups": ["extensions"], "resources": ["ingresses"], "verbs": ["get"]});
    let configuration = json!({
        "provider": {"kubernetes": {"config_path": site.client.kubeconfig()}},
        "resource": {"kubernetes_role": {"r": {"metadata": {"name": "r", "namespace": namespace}, "rule": rule}}},
    });
    Terraform::init(Tool::Terraform0_12, Tool::KubernetesProvider, &configuration).await.apply(&configuration).await;
    assert_eq!(stored(&namespace).await["rules"], both(&["get"]));
}

#[tokio::test]
async fn an_aggregated_role_follows_its_parts() {
    let (site, name) = (site().await, lab::unique("whole"));
    let (roles, labels) = (format!("/apis/{RBAC}/v1/clusterroles"), json!({&name: "true"}));
    let aggregation = json!({"clusterRoleSelectors": [{"matchLabels": labels}]});
    site.client.create(&roles, &json!({"metadata": {"name": name}, "aggregationRule": aggregation})).await;
    let part = json!({"metadata": {"name": format!("{name}-part"), "labels": labels}, "rules": old(&["get", "list"])});
    site.client.create(&roles, &part).await;
    let whole = async || site.client.get(&format!("{roles}/{name}")).await.json()["rules"].take();
    wait_until("both rules", || async { whole().await == both(&["get", "list"]) }).await;
    site.client.patch(&format!("{roles}/{name}-part"), &json!({"rules": old(&["get"])})).await.expect(200);
    wait_until("narrower rules", || async { whole().await == both(&["get"]) }).await;
}

#[tokio::test]
async fn only_a_caller_who_holds_the_successor_may_grant_it() {
    let site = site().await;
    let namespace = site.api.namespace().await;
    let rights = json!([rule(RBAC, &["roles"], &["create"]), rule("extensions", &["ingresses"], &["get"])]);
    let (name, client) = site.user(rights).await;
    for version in ["v1", "v1beta1"] {
        let refusal = client.post(&roles(version, &namespace), &role(version, old(&["get"]))).await;
        let message = refusal.expect_status_object(403);
        assert!(message.contains(NETWORKING) && message.contains("--emulated-version"), "{message}");
    }
    site.api.grant(&name, json!([rule(NETWORKING, &["ingresses"], &["get"])])).await;
    client.create(&roles("v1", &namespace), &role("v1", old(&["get"]))).await;
}

#[tokio::test]
async fn nothing_is_added_without_the_flag_or_for_the_control_plane() {
    let site = site().await;
    let proxy = site.unnamed_proxy().await;
    let unnamed = site.client.with_port(proxy.port()).with_user_agent(UNNAMED);
    for client in [unnamed, site.client.with_user_agent("kube-controller-manager/v1.34.3")] {
        let namespace = site.api.namespace().await;
        client.create(&roles("v1beta1", &namespace), &role("v1beta1", old(&["get"]))).await;
        assert_eq!(stored(&namespace).await["rules"], old(&["get"]));
        let accounts = format!("/api/v1/namespaces/{namespace}/serviceaccounts");
        assert_eq!(client.create(&accounts, &json!({"metadata": {"name": "a"}})).await["secrets"], Value::Null);
    }
}
