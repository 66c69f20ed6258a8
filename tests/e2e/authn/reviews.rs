//! Tokens that the upstream's TokenReview validates.

use futures_util::future::join_all;
use lab::{Identity, claims_of, virtual_cluster, wait_until};
use serde_json::json;

use super::{changed, legacy_token, now, refused, reviews};
use crate::support::proxy;

#[tokio::test]
async fn concurrent_requests_share_one_review_of_a_legacy_token() {
    let api = virtual_cluster().await;
    let proxy = proxy(api).identity(Identity::Impersonate).flag("--review-cache-ttl=5m").start().await;
    let token = legacy_token(api, &api.namespace().await).await;
    let expected = api.client().with_token(&token).whoami().await;
    assert!(expected.is_ok());
    let client = proxy.client().with_token(token);
    for answer in join_all((0..32).map(|_| client.whoami())).await {
        assert_eq!(answer, expected);
    }
    assert_eq!(reviews(&proxy, "upstream").await, 1.0);
}

#[tokio::test]
async fn tokens_bound_to_a_secret_or_node_are_reviewed_with_their_own_audience_and_die_with_it() {
    let api = virtual_cluster().await;
    let proxy = proxy(api).flags(["--cluster-domain=k8s.example", "--review-cache-ttl=100ms"]).start().await;
    let (namespace, name) = (api.namespace().await, lab::unique("anchor"));
    api.service_account(&namespace, "app").await;
    let mut clients = Vec::new();
    for (kind, collection) in
        [("Secret", format!("/api/v1/namespaces/{namespace}/secrets")), ("Node", "/api/v1/nodes".into())]
    {
        api.admin.create(&collection, &json!({"metadata": {"name": name}})).await;
        let spec = json!({
            "audiences": ["https://kubernetes.default.svc.k8s.example"],
            "boundObjectRef": {"apiVersion": "v1", "kind": kind, "name": name},
        });
        let client = proxy.client().with_token(api.token_with(&namespace, "app", spec).await);
        assert!(client.whoami().await.is_ok(), "{kind}: {}", proxy.log());
        api.admin.delete(&format!("{collection}/{name}")).send().await.expect(200);
        clients.push(client);
    }
    for client in clients {
        wait_until("401", async || client.whoami().await == Err(401)).await;
    }
}

#[tokio::test]
async fn an_answer_is_not_kept_past_the_tokens_expiry() {
    let api = virtual_cluster().await;
    let proxy = proxy(api).flag("--review-cache-ttl=5m").start().await;
    let namespace = api.namespace().await;
    api.service_account(&namespace, "app").await;
    api.admin.create(&format!("/api/v1/namespaces/{namespace}/secrets"), &json!({"metadata": {"name": "s"}})).await;
    let spec = json!({"boundObjectRef": {"apiVersion": "v1", "kind": "Secret", "name": "s"}});
    let claims = claims_of(&api.token_with(&namespace, "app", spec).await);
    // Expired, but within the apiserver's minute of leeway.
    let client = proxy.client().with_token(api.cluster.signing_key.sign(&changed(&claims, json!({"exp": now() - 1}))));
    assert!(client.whoami().await.is_ok() && client.whoami().await.is_ok());
    assert_eq!(reviews(&proxy, "upstream").await, 2.0);
}

#[tokio::test]
async fn a_denial_is_kept_only_briefly() {
    let api = virtual_cluster().await;
    let proxy = proxy(api).flag("--review-cache-ttl=1h").start().await;
    let client = proxy.client().with_token("den1al.0123456789abcdef");
    let answers = join_all((0..16).map(|_| client.whoami())).await;
    assert!(answers.iter().all(|answer| *answer == Err(401)));
    assert_eq!(reviews(&proxy, "upstream").await, 1.0);
    refused(&proxy, &client, "denied").await;

    let secret = json!({
        "metadata": {"name": "bootstrap-token-den1al"},
        "type": "bootstrap.kubernetes.io/token",
        "stringData": {"token-id": "den1al", "token-secret": "0123456789abcdef", "usage-bootstrap-authentication": "true"},
    });
    api.admin.create("/api/v1/namespaces/kube-system/secrets", &secret).await;
    wait_until("the bootstrap user", async || client.whoami().await.is_ok()).await;
    assert_eq!(client.whoami().await.unwrap()["username"], "system:bootstrap:den1al");
}
