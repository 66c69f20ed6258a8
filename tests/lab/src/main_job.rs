//! The shortest proof that a binary works, however it was built.

use std::path::Path;

use serde_json::{Value, json};

use crate::{ApiServer, Proxy, Release, Tool, command, scratch_file, soon, virtual_cluster};

/// Sends a token and an old manifest, which a real apiserver refuses, through `serve` and through `run`.
pub async fn does_its_main_job(binary: &Path) {
    let api = virtual_cluster().await;
    serves(binary, api).await;
    runs(binary, api).await;
}

async fn serves(binary: &Path, api: &ApiServer) {
    let namespace = api.namespace().await;
    api.service_account(&namespace, "old").await;
    api.bind("cluster-admin", &format!("system:serviceaccount:{namespace}:old")).await;
    let token = api.token_with(&namespace, "old", json!({"audiences": ["https://kubernetes.default.svc.k8s.x"]})).await;
    let path = format!("/apis/extensions/v1beta1/namespaces/{namespace}/deployments");
    api.client().with_token(&token).post(&path, &old_deployment()).await.expect(401);
    api.admin.post(&path, &old_deployment()).await.expect(404);

    let proxy = Proxy::builder(binary, api).flags(["--cluster-domain=k8s.x", "--removed-apis=always"]).start().await;
    proxy.client().post(&path, &old_deployment()).await.expect(401);
    let created = proxy.client().with_token(&token).create(&path, &old_deployment()).await;
    assert_eq!(created["metadata"]["selfLink"], format!("{path}/web"));
    assert_stored(api, &namespace).await;
}

async fn runs(binary: &Path, api: &ApiServer) {
    let namespace = api.namespace().await;
    let mut run = tokio::process::Command::from(command(binary));
    run.args(["run", "--"]).env("KUBECONFIG", api.admin.kubeconfig());
    run.arg(Tool::Kubectl(Release::Current).path()).args(["apply", "--namespace", &namespace, "--filename"]);
    run.arg(scratch_file("old.json", old_deployment().to_string()));
    let output = soon("end of vestibule run", run.output()).await.expect("start the binary");
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    assert_stored(api, &namespace).await;
}

/// It has no selector, which its version took from the template.
fn old_deployment() -> Value {
    let containers = json!([{"name": "web", "image": "nginx"}]);
    let template = json!({"metadata": {"labels": {"app": "web"}}, "spec": {"containers": containers}});
    json!({
        "apiVersion": "extensions/v1beta1",
        "kind": "Deployment",
        "metadata": {"name": "web"},
        "spec": {"template": template},
    })
}

async fn assert_stored(api: &ApiServer, namespace: &str) {
    let stored = api.admin.get(&format!("/apis/apps/v1/namespaces/{namespace}/deployments/web")).await.expect(200);
    assert_eq!(stored.json()["spec"]["selector"]["matchLabels"]["app"], "web");
}
