//! The real Helm, with a release whose stored manifest names removed versions.

use std::fs;
use std::path::{Path, PathBuf};

use lab::{Client, Output, Tool, command, scratch_dir};
use serde_json::Value;

use super::{ON, modern, path};
use crate::support;

const POD: &str =
    "template: {metadata: {labels: {app: web}}, spec: {containers: [{name: main, image: '{{ .Chart.Version }}'}]}}";

pub fn chart(version: &str, documents: &[String]) -> PathBuf {
    let chart = scratch_dir("chart");
    fs::create_dir(chart.join("templates")).unwrap();
    fs::write(chart.join("Chart.yaml"), format!("apiVersion: v2\nname: web\nversion: {version}\n")).unwrap();
    fs::write(chart.join("templates/all.yaml"), documents.join("\n---\n")).unwrap();
    chart
}

fn document(api_version: &str, kind: &str, rest: &str) -> String {
    format!("apiVersion: {api_version}\nkind: {kind}\nmetadata: {{name: web}}\n{rest}")
}

fn old_chart() -> PathBuf {
    let documents = [
        document("extensions/v1beta1", "Deployment", &format!("spec: {{{POD}}}")),
        document("extensions/v1beta1", "Ingress", "spec: {backend: {serviceName: web, servicePort: 80}}"),
        document("extensions/v1beta1", "NetworkPolicy", "spec: {podSelector: {}}"),
        document("rbac.authorization.k8s.io/v1beta1", "Role", "rules: []"),
        document("policy/v1beta1", "PodSecurityPolicy", "spec: {privileged: false}"),
    ];
    chart("1.0.0", &documents)
}

/// It has no NetworkPolicy any more.
fn modern_chart() -> PathBuf {
    let documents = [
        document("apps/v1", "Deployment", &format!("spec: {{selector: {{matchLabels: {{app: web}}}}, {POD}}}")),
        document(
            "networking.k8s.io/v1",
            "Ingress",
            "spec: {defaultBackend: {service: {name: web, port: {number: 80}}}}",
        ),
        document("rbac.authorization.k8s.io/v1", "Role", "rules: []"),
    ];
    chart("2.0.0", &documents)
}

pub async fn helm(client: &Client, namespace: &str, args: &[&str], chart: Option<&Path>) -> Output {
    helm_of(Tool::Helm, client, namespace, args, chart).await
}

pub async fn helm_of(tool: Tool, client: &Client, namespace: &str, args: &[&str], chart: Option<&Path>) -> Output {
    let mut helm = command(tool.path());
    helm.env("HOME", scratch_dir("helm")).env("KUBECONFIG", client.kubeconfig());
    helm.args(args).args(chart).args(["--namespace", namespace]);
    support::output(helm, b"").await
}

/// The uids of the Deployment, the Ingress, the Role and the NetworkPolicy.
async fn uids(namespace: &str) -> Vec<Value> {
    let mut uids = Vec::new();
    let networking = "networking.k8s.io/v1";
    for (version, plural) in [
        ("apps/v1", "deployments"),
        (networking, "ingresses"),
        ("rbac.authorization.k8s.io/v1", "roles"),
        (networking, "networkpolicies"),
    ] {
        let object = modern().await.api.admin.get(&format!("{}/web", path(version, namespace, plural))).await;
        uids.push(object.json()["metadata"]["uid"].take());
    }
    uids
}

#[tokio::test]
async fn a_release_moves_to_a_modern_chart_and_back_with_the_same_objects() {
    let modern = modern().await;
    let proxy = support::proxy(&modern.api)
        .flags(["--removed-apis-for=agent:Helm/*", "--discard-pod-security-policies"])
        .start()
        .await;
    let (through, direct) = (modern.client.with_port(proxy.port()), &modern.api.admin);
    // Helm 3 patches, and Helm 4 applies.
    for apply in ["--server-side=false", "--server-side=true"] {
        let namespace = modern.api.namespace().await;
        let run = async |client, args: &[&str], chart: Option<PathBuf>| {
            let output = helm(client, &namespace, args, chart.as_deref()).await;
            assert_eq!(output.code, Some(0), "{args:?}: {}", output.stderr);
        };
        run(&through, &["install", "web", apply], Some(old_chart())).await;
        let mut expected = uids(&namespace).await;
        assert!(expected.iter().all(Value::is_string));
        let stuck = helm(direct, &namespace, &["upgrade", "web"], Some(&modern_chart())).await;
        assert!(stuck.stderr.contains("no matches for kind"), "{}", stuck.stderr);

        run(&through, &["upgrade", "web"], Some(modern_chart())).await;
        expected[3] = Value::Null;
        assert_eq!(uids(&namespace).await, expected);
        let deployment = direct.get(&path("apps/v1", &namespace, "deployments/web")).await.json();
        assert_eq!(deployment["spec"]["template"]["spec"]["containers"][0]["image"], "2.0.0");
        run(direct, &["upgrade", "web"], Some(modern_chart())).await;

        run(&through, &["rollback", "web", "1"], None).await;
        assert_eq!(uids(&namespace).await[..3], expected[..3]);
        run(&through, &["uninstall", "web"], None).await;
        assert_eq!(uids(&namespace).await, [const { Value::Null }; 4]);
    }
}

#[tokio::test]
async fn a_whole_job_ends_as_on_1_17_and_a_move_deletes_nothing() {
    let (old, modern) = tokio::join!(super::old_1_17(), modern());
    let pod = POD.replace("name: main,", "name: main, command: [kubectl, apply, -f, -],");
    let spec = format!("spec: {{selector: {{matchLabels: {{app: web}}}}, {pod}}}");
    let deployment = |version, number| chart(number, &[document(version, "Deployment", &spec)]);
    let typed_list =
        format!("{{apiVersion: apps/v1, kind: DeploymentList, items: [{{metadata: {{name: web}}, {spec}}}]}}");
    for (api, client) in [(old, &old.admin), (&modern.api, &modern.client)] {
        let namespace = api.namespace().await;
        let image_after = async |args: &[&str], chart: Option<PathBuf>| {
            let output = helm(client, &namespace, args, chart.as_deref()).await;
            assert_eq!(output.code, Some(0), "{args:?}: {}", output.stderr);
            let stored = api.admin.get(&path("apps/v1", &namespace, "deployments/web")).await.json();
            stored["spec"]["template"]["spec"]["containers"][0]["image"].as_str().map(String::from)
        };
        let (install, upgrade) = (["install", "web", "--server-side=false"], ["upgrade", "web"]);
        assert_eq!(image_after(&install, Some(deployment("extensions/v1beta1", "1.0.0"))).await.unwrap(), "1.0.0");
        assert_eq!(image_after(&upgrade, Some(deployment("extensions/v1beta1", "1.1.0"))).await.unwrap(), "1.1.0");
        assert_eq!(image_after(&["rollback", "web"], None).await.unwrap(), "1.0.0");
        // 1.17 serves both groups, so there Helm does delete what it has moved.
        if std::ptr::eq(api, &modern.api) {
            assert_eq!(image_after(&upgrade, Some(deployment("apps/v1", "1.0.0"))).await.unwrap(), "1.0.0");
            assert_eq!(image_after(&["rollback", "web"], None).await.unwrap(), "1.0.0");
            assert_eq!(
                image_after(&upgrade, Some(chart("2.0.0", std::slice::from_ref(&typed_list)))).await.unwrap(),
                "2.0.0"
            );
        }
        assert_eq!(image_after(&["uninstall", "web"], None).await, None);
    }
}

#[tokio::test]
async fn what_an_uninstall_has_kept_can_be_deleted() {
    let modern = modern().await;
    let (client, namespace) = (&modern.client, modern.api.namespace().await);
    let kept = document("extensions/v1beta1", "NetworkPolicy", "spec: {podSelector: {}}")
        .replace("name: web", "name: web, annotations: {helm.sh/resource-policy: keep}");
    let chart = chart("1.0.0", &[kept]);
    for api_version in ["extensions/v1beta1", "networking.k8s.io/v1"] {
        for (verb, chart) in [("install", Some(&*chart)), ("uninstall", None)] {
            let output = helm(client, &namespace, &[verb, "web"], chart).await;
            assert_eq!(output.code, Some(0), "{verb}: {}", output.stderr);
        }
        client.delete(&path(api_version, &namespace, "networkpolicies/web")).await.expect(200);
    }
}

#[tokio::test]
async fn a_chart_with_a_pod_security_policy_needs_the_opt_in() {
    let modern = modern().await;
    let proxy = support::proxy(&modern.api).flag(ON).start().await;
    let refused =
        helm(&modern.client.with_port(proxy.port()), "default", &["install", "web"], Some(&old_chart())).await;
    assert!(refused.stderr.contains(r#"no matches for kind "PodSecurityPolicy""#), "{}", refused.stderr);
}

#[tokio::test]
async fn a_typing_error_in_an_old_chart_is_caught() {
    let modern = modern().await;
    let chart = chart("1.0.0", &[document("extensions/v1beta1", "Ingress", "spec: {tsl: []}")]);
    let refused = helm(&modern.client, &modern.api.namespace().await, &["install", "web"], Some(&chart)).await;
    assert!(refused.stderr.contains(r#"unknown field "tsl""#), "{}", refused.stderr);
}
