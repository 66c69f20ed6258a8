//! Tokens that the proxy validates alone.

use std::time::Duration;

use lab::{Identity, claims_of, virtual_cluster, wait_until, wait_within};
use serde_json::json;

use super::{changed, now, pod_token, refused, reviews};
use crate::support::proxy;

#[tokio::test]
async fn a_new_pods_token_has_the_apiservers_own_identity_without_a_review_of_its_own() {
    let api = virtual_cluster().await;
    let proxy = proxy(api).identity(Identity::Impersonate).start().await;
    assert!(proxy.client().with_token(pod_token(api).await.1).whoami().await.is_ok());
    let (namespace, node) = (api.namespace().await, lab::unique("node"));
    api.admin.create("/api/v1/nodes", &json!({"metadata": {"name": node}})).await;
    api.service_account(&namespace, "app").await;
    let pod = lab::pod("web", json!({"serviceAccountName": "app", "nodeName": node}));
    api.admin.create(&format!("/api/v1/namespaces/{namespace}/pods"), &pod).await;
    let token = api.pod_token(&namespace, "app", "web").await;

    let ours = proxy.client().with_token(&token).whoami().await.unwrap();
    assert_eq!(ours, api.client().with_token(&token).whoami().await.unwrap());
    assert_eq!(ours["extra"].as_object().unwrap().len(), 5, "{ours}");
    assert_eq!(reviews(&proxy, "upstream").await, 1.0, "one for the audience");
}

#[tokio::test]
async fn each_refusal_has_its_own_reason_in_the_log() {
    let api = virtual_cluster().await;
    let proxy = proxy(api).start().await;
    let (_, token) = pod_token(api).await;
    let (claims, key) = (claims_of(&token), &api.cluster.signing_key);
    let signed = |changes| key.sign(&changed(&claims, changes));
    let bound = |changes| signed(json!({"kubernetes.io": changed(&claims["kubernetes.io"], changes)}));
    let stranger = lab::SigningKey::new(lab::Algorithm::Es256);

    for (token, reason, detail) in [
        (signed(json!({"exp": now() - 600})), "expired", " s ago"),
        (signed(json!({"nbf": now() + 600})), "not_yet_valid", "clocks"),
        (signed(json!({"aud": ["vault"]})), "audience", "--cluster-domain"),
        (signed(json!({"iss": "https://other.example"})), "issuer", "--service-account-issuer"),
        (bound(json!({"pod": {"name": "lost", "uid": "1"}})), "pod_gone", "/lost"),
        (bound(json!({"serviceaccount": {"name": "app", "uid": "1"}})), "account_gone", "/app"),
        (bound(json!({"pod": {"name": "../secrets/x", "uid": "1"}})), "malformed", "can't exist"),
        (stranger.sign(&claims), "unknown_key", "host fallback is off"),
        (stranger.sign_with_header(&json!({"alg": "ES256", "kid": key.id}), &claims), "signature", "did not sign"),
    ] {
        let line = refused(&proxy, &proxy.client().with_token(token), reason).await;
        assert!(line.contains(detail), "{line}");
    }
    let line = refused(&proxy, &proxy.client(), "no_credential").await;
    assert!(line.contains("ingress that terminates TLS drops client certificates"), "{line}");
    assert_eq!(reviews(&proxy, "upstream").await, 1.0, "a local failure is final, and the audience costs one review");
}

#[tokio::test]
async fn deleting_or_replacing_the_pod_or_account_refuses_a_cached_token() {
    let api = virtual_cluster().await;
    let proxy = proxy(api).start().await;
    for object in ["pods/web", "serviceaccounts/app"] {
        let (namespace, token) = pod_token(api).await;
        let client = proxy.client().with_token(token);
        assert!(client.whoami().await.is_ok());
        let path = format!("/api/v1/namespaces/{namespace}/{object}?gracePeriodSeconds=0");
        api.admin.delete(&path).send().await.expect(200);
        let is_refused = async || (client.whoami().await == Err(401)).then_some(());
        wait_within(Duration::from_secs(2), "401", is_refused).await;

        match object {
            "pods/web" => api.pod(&namespace, "web", "app").await,
            _ => api.service_account(&namespace, "app").await,
        };
        assert_eq!(client.whoami().await, Err(401), "a namesake does not revive the token");
        let fresh = proxy.client().with_token(api.pod_token(&namespace, "app", "web").await);
        assert!(fresh.whoami().await.is_ok());
    }
}

#[tokio::test]
async fn a_terminating_pods_token_keeps_working_as_at_the_apiserver() {
    let api = virtual_cluster().await;
    let proxy = proxy(api).start().await;
    let (namespace, token) = pod_token(api).await;
    let path = format!("/api/v1/namespaces/{namespace}/pods/web");
    api.admin.patch(&path, &json!({"metadata": {"finalizers": ["example.com/hold"]}})).send().await.expect(200);
    let pod = api.admin.delete(&path).send().await.expect(200).json();
    assert!(pod["metadata"]["deletionTimestamp"].is_string());
    assert!(api.client().with_token(&token).whoami().await.is_ok());
    assert!(proxy.client().with_token(&token).whoami().await.is_ok());
}

#[tokio::test]
async fn a_cached_token_stops_working_when_it_expires() {
    let api = virtual_cluster().await;
    let proxy = proxy(api).start().await;
    let claims = claims_of(&pod_token(api).await.1);
    // Within the minute of leeway, by a few seconds.
    let client = proxy.client().with_token(api.cluster.signing_key.sign(&changed(&claims, json!({"exp": now() - 52}))));
    assert!(client.whoami().await.is_ok());
    wait_until("401", async || client.whoami().await == Err(401)).await;
    proxy.log_line("reason=\"expired\"").await;
}

#[tokio::test]
async fn without_a_credential_only_the_public_paths_answer_unless_anonymous_auth_is_on() {
    let api = virtual_cluster().await;
    let (strict, open) = tokio::join!(proxy(api).start(), proxy(api).flag("--anonymous-auth").start());
    for path in ["/healthz", "/livez", "/readyz", "/version"] {
        strict.client().get(path).send().await.expect(200);
        strict.client().with_token("junk").get(path).send().await.expect_status_object(401);
    }
    strict.client().get("/api/v1/secrets").send().await.expect_status_object(401);
    let message = open.client().get("/api/v1/secrets").send().await.expect_status_object(403);
    assert!(message.contains("system:anonymous"), "{message}");
    open.client().with_token("junk").get("/api/v1/secrets").send().await.expect_status_object(401);
}

#[tokio::test]
async fn a_stale_token_is_let_in_counted_for_each_request_and_logged_once() {
    let api = virtual_cluster().await;
    let proxy = proxy(api).start().await;
    let (namespace, token) = pod_token(api).await;
    let claims = claims_of(&token);
    // The last has a claim that sends it to a review.
    for (bound, counted) in [
        (json!({"warnafter": now() + 3600}), 0.0),
        (json!({"warnafter": now() - 1}), 3.0),
        (json!({"warnafter": now() - 1, "novel": 1}), 6.0),
    ] {
        let claims = changed(&claims, json!({"kubernetes.io": changed(&claims["kubernetes.io"], bound)}));
        let client = proxy.client().with_token(api.cluster.signing_key.sign(&claims));
        for _ in 0..3 {
            assert!(client.whoami().await.is_ok());
        }
        assert_eq!(proxy.metric("vestibule_stale_tokens_total", &[]).await, counted);
    }
    let line = proxy.log_line("a stale token").await;
    assert!(line.contains(&format!("system:serviceaccount:{namespace}:app")) && line.contains("web"), "{line}");
    wait_until("a line for each token", async || proxy.log().matches("a stale token").count() == 2).await;
    assert_eq!(proxy.metric("vestibule_authentications_total", &[("method", "upstream_review")]).await, 3.0);
}
