//! `--replace-stale-tokens`: the pod's own earlier tokens work, and nobody else gains the pod's.

use std::fs;
use std::path::Path;

use lab::{
    Algorithm, ApiServer, Identity, ProxyBuilder, SigningKey, claims_of, scratch_dir, virtual_cluster, wait_until,
};
use serde_json::{Value, json};

use crate::support::proxy;

fn sidecar(api: &ApiServer, directory: &Path) -> ProxyBuilder {
    proxy(api)
        .identity(Identity::Passthrough)
        .file("--replace-stale-tokens", directory.join("token"))
        .file("--cert-dir", directory)
}

/// The claims of `token`, as if it had been issued so many days ago.
fn expired(token: &str, days: i64) -> Value {
    let mut claims = claims_of(token);
    for time in ["iat", "nbf", "exp"] {
        claims[time] = json!(claims[time].as_i64().unwrap() - days * 86_400);
    }
    claims
}

#[tokio::test]
async fn a_token_that_the_file_has_held_is_replaced_also_after_a_restart() {
    let (api, directory) = (virtual_cluster().await, scratch_dir("stale"));
    let namespace = api.namespace().await;
    api.service_account(&namespace, "old").await;
    let current = api.token(&namespace, "old").await;
    // By a key that is gone, so that only the file can prove it.
    let first = SigningKey::new(Algorithm::Es256).sign(&expired(&current, 1));
    fs::write(directory.join("token"), &first).unwrap();
    let proxy = sidecar(api, &directory).start().await;
    let client = proxy.client().with_token(&first);
    assert_eq!(client.whoami().await, Err(401));

    fs::write(directory.join("token"), format!("{current}\n")).unwrap();
    wait_until("replacement", || async { client.whoami().await.is_ok() }).await;
    assert!(proxy.metric("vestibule_stale_tokens_total", &[]).await > 0.0);
    let never_held = api.cluster.signing_key.sign(&expired(&current, 2));
    assert_eq!(client.with_token(never_held).whoami().await, Err(401));

    drop(proxy);
    let proxy = sidecar(api, &directory).start().await;
    let user = proxy.client().with_token(&first).whoami().await.unwrap();
    assert_eq!(user["username"], format!("system:serviceaccount:{namespace}:old"));

    // The same file, now another account's.
    api.service_account(&namespace, "new").await;
    fs::write(directory.join("token"), api.token(&namespace, "new").await).unwrap();
    wait_until("refusal", || async { proxy.client().with_token(&first).whoami().await == Err(401) }).await;
}

#[tokio::test]
async fn a_token_that_was_missed_is_replaced_only_if_it_was_signed_for_this_very_pod() {
    let (api, directory) = (virtual_cluster().await, scratch_dir("stale"));
    let namespace = api.namespace().await;
    api.service_account(&namespace, "old").await;
    for pod in ["ours", "sibling"] {
        api.pod(&namespace, pod, "old").await;
    }
    let (current, sibling) =
        (api.pod_token(&namespace, "old", "ours").await, api.pod_token(&namespace, "old", "sibling").await);
    fs::write(directory.join("token"), &current).unwrap();
    let (proxy, key) = (sidecar(api, &directory).start().await, &api.cluster.signing_key);
    let pod_seen = async |token: String| {
        let user = proxy.client().with_token(token).whoami().await?;
        Ok::<_, u16>(user["extra"]["authentication.kubernetes.io/pod-name"][0].clone())
    };

    assert_eq!(pod_seen(key.sign(&expired(&current, 1))).await, Ok(json!("ours")));
    assert_eq!(pod_seen(sibling.clone()).await, Ok(json!("sibling")));
    let mut for_vault = expired(&current, 1);
    for_vault["aud"] = json!(["vault"]);
    let forged = SigningKey::new(key.algorithm)
        .sign_with_header(&json!({"alg": key.algorithm.name(), "kid": key.id}), &expired(&current, 1));
    for stranger in [key.sign(&expired(&sibling, 1)), key.sign(&for_vault), forged, "opaque".into()] {
        assert_eq!(pod_seen(stranger).await, Err(401));
    }
    assert_eq!(proxy.client().whoami().await, Err(401));
}

#[tokio::test]
async fn it_refuses_to_start_where_it_would_not_be_safe_or_would_do_nothing() {
    let (api, directory) = (virtual_cluster().await, scratch_dir("stale"));
    fs::write(directory.join("token"), "token").unwrap();
    let validating = proxy(api).file("--replace-stale-tokens", directory.join("token"));
    let absent = sidecar(api, &directory.join("absent"));
    for (builder, cause) in [
        (sidecar(api, &directory).flag("--listen=0.0.0.0:0"), "loopback"),
        (validating, "--identity=passthrough"),
        (absent, "can't be read"),
    ] {
        let proxy = builder.spawn();
        assert_eq!(proxy.process.wait().await.code(), Some(2));
        assert!(proxy.log().contains(cause), "{}", proxy.log());
    }
}
