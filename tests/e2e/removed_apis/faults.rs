//! An upstream that fails one of the calls on which a translation depends.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use http::Method;
use lab::standin::json_response;
use lab::wait_until;
use serde_json::json;

use super::ON;
use crate::support::{self, expect_retry_after};

const DEPLOYMENT: &str = "/apis/extensions/v1beta1/namespaces/a/deployments/web";

#[tokio::test]
async fn a_failed_call_is_not_taken_for_an_answer() {
    let (cluster, is_restarting) = (lab::Cluster::new("stand-in"), Arc::new(AtomicBool::new(false)));
    let restarting = is_restarting.clone();
    let upstream = lab::StandIn::builder(&cluster.serving).serve(move |request| {
        let is_up = !restarting.load(Ordering::Relaxed);
        let (code, body) = match request.uri().path() {
            "/apis/apps/v1" if is_up => (200, json!({"resources": [{"name": "deployments"}]})),
            "/apis/apps/v1/namespaces/a/deployments/web" => (403, json!({})),
            path if path.starts_with("/apis/apps/v1/namespaces/") => (500, json!({})),
            _ => (404, json!({})),
        };
        async move { json_response(code, &body) }
    });
    let upstream = upstream.await;
    let proxy = support::proxy_to_stand_in(&cluster, &upstream).flag(ON).start().await;
    let client = proxy.client().with_token("anything");

    // The caller may only list, and that fails: the write would drop the fields that the caller doesn't know.
    let deployment = json!({"apiVersion": "extensions/v1beta1", "kind": "Deployment", "metadata": {"name": "web"}});
    client.put(DEPLOYMENT, &deployment).await.expect(500);
    // The finalizers are not known, and so neither is the policy.
    expect_retry_after(&client.delete(&format!("{DEPLOYMENT}2")).await, 503);
    assert!(upstream.requests().iter().all(|request| request.method == "GET"));

    is_restarting.store(true, Ordering::Relaxed);
    wait_until("a second look at discovery", || async {
        client.get(DEPLOYMENT).await.expect(403);
        !upstream.requests_to("/apis").is_empty()
    })
    .await;
}

#[tokio::test]
async fn a_patch_of_helm_is_not_sent_unchecked_for_lack_of_memory() {
    let cluster = lab::Cluster::new("stand-in");
    let annotations = json!({"meta.helm.sh/release-name": "shop", "meta.helm.sh/release-namespace": "a"});
    let object = json!({"metadata": {"labels": {"app.kubernetes.io/managed-by": "Helm"}, "annotations": annotations}});
    let upstream = lab::StandIn::builder(&cluster.serving).serve(move |request| {
        let body = match request.uri().path() {
            "/api/v1/namespaces/a/secrets" => json!({"items": [], "padding": "x".repeat(13 << 20)}),
            _ => object.clone(),
        };
        async move { json_response(200, &body) }
    });
    let upstream = upstream.await;
    let proxy = support::proxy_to_stand_in(&cluster, &upstream).flags([ON, "--memory-budget=16Mi"]).start().await;
    let helm = proxy.client().with_token("anything").with_user_agent("Helm/3.17.1");

    let patch = helm.request(Method::PATCH, "/apis/apps/v1/namespaces/a/deployments/web");
    let reply = patch.bytes("application/strategic-merge-patch+json", "{}").await;
    assert!(reply.text().contains("--memory-budget"), "{reply:?}");
    assert!(upstream.requests().iter().all(|request| request.method == "GET"));
}

#[tokio::test]
async fn a_list_that_defaults_would_multiply_is_refused_before_it_is_converted() {
    let api = lab::virtual_cluster().await;
    let proxy = support::proxy(api).flag(ON).start().await;
    let (version, client) = ("admissionregistration.k8s.io/v1beta1", support::root_client(&proxy, api).await);
    let kind = "ValidatingWebhookConfiguration";
    let configuration = json!({"apiVersion": version, "kind": kind, "webhooks": vec![json!({}); 1001]});
    let reply = client.post(&format!("/apis/{version}/validatingwebhookconfigurations"), &configuration).await;
    assert!(reply.expect_status_object(413).contains("webhooks may have 1000"));
}
