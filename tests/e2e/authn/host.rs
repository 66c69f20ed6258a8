//! The fallback to the host cluster.

use futures_util::future::join_all;
use lab::{ApiServer, Identity, Relay, host_cluster, virtual_cluster, wait_until};
use serde_json::json;

use super::{legacy_token, pod_token, refused, reviews};
use crate::support::proxy;

#[tokio::test]
async fn a_host_user_is_prefixed_throughout_and_loses_its_uid_and_extras() {
    let (api, host) = tokio::join!(virtual_cluster(), host_cluster());
    let proxy =
        proxy(api).identity(Identity::Impersonate).host(host).flags(["--host-prefix=outer:", "--review-cache-ttl=5m"]);
    let proxy = proxy.start().await;
    let (namespace, token) = pod_token(host).await;
    let client = proxy.client().with_token(token);
    let expected = json!({
        "username": format!("outer:system:serviceaccount:{namespace}:app"),
        "groups": [
            "outer:system:serviceaccounts",
            format!("outer:system:serviceaccounts:{namespace}"),
            "outer:system:authenticated",
            "system:authenticated",
        ],
    });
    for answer in join_all((0..32).map(|_| client.whoami())).await {
        assert_eq!(answer.as_ref(), Ok(&expected));
    }
    assert_eq!((reviews(&proxy, "upstream").await, reviews(&proxy, "host").await), (0.0, 1.0));
}

#[tokio::test]
async fn no_spelling_of_a_hosts_service_account_token_goes_to_the_upstream() {
    let (api, host) = tokio::join!(virtual_cluster(), host_cluster());
    let proxy = proxy(api).host(host).start().await;
    let (namespace, token) = pod_token(host).await;
    assert!(proxy.client().with_token(legacy_token(host, &namespace).await).whoami().await.is_ok());
    for damaged in [
        format!("{token}="),
        format!("{token}.x"),
        format!("\"{token}\""),
        token[1..].into(),
        token[..token.len() - 4].into(),
    ] {
        assert_eq!(proxy.client().with_token(damaged).whoami().await, Err(401));
    }
    assert_eq!(reviews(&proxy, "upstream").await, 0.0);
}

#[tokio::test]
async fn a_hosts_opaque_token_is_never_shown_to_the_upstream() {
    let (api, host) = tokio::join!(virtual_cluster(), host_cluster());
    let token = bootstrap_token(host, "opaque").await;
    let open = proxy(api).host(host).start().await;
    assert_eq!(open.client().with_token(&token).whoami().await.unwrap()["username"], "host:system:bootstrap:opaque");
    assert_eq!((reviews(&open, "upstream").await, reviews(&open, "host").await), (0.0, 1.0));

    // The host denies it for this audience, which does not make it the upstream's.
    let strict = proxy(api).host(host).flag("--host-audiences=vestibule").start().await;
    refused(&strict, &strict.client().with_token(&token), "audience").await;
    assert_eq!(reviews(&strict, "upstream").await, 0.0);
}

#[tokio::test]
async fn while_the_host_is_down_the_upstream_sees_only_tokens_that_it_has_accepted() {
    let (api, host) = tokio::join!(virtual_cluster(), host_cluster());
    let (known, new) = tokio::join!(bootstrap_token(api, "known0"), bootstrap_token(api, "new000"));
    let network = Relay::to(host.port()).await;
    let proxy = proxy(api).host_kubeconfig(host.admin.with_port(network.port()).kubeconfig());
    let proxy = proxy.flag("--review-cache-ttl=0s").start().await;
    let whoami = async |token| proxy.client().with_token(token).whoami().await.map(|user| user["username"].clone());
    assert_eq!(whoami(&known).await, Ok(json!("system:bootstrap:known0")));
    assert_eq!((reviews(&proxy, "upstream").await, reviews(&proxy, "host").await), (1.0, 1.0));

    network.refuse();
    assert_eq!((whoami(&new).await, reviews(&proxy, "upstream").await), (Err(503), 1.0));
    assert_eq!(whoami(&known).await, Ok(json!("system:bootstrap:known0")));
    network.resume();
    wait_until("the host", async || whoami(&new).await.is_ok()).await;
}

async fn bootstrap_token(api: &ApiServer, id: &str) -> String {
    let secret = json!({
        "metadata": {"name": format!("bootstrap-token-{id}")},
        "type": "bootstrap.kubernetes.io/token",
        "stringData": {"token-id": id, "token-secret": "0123456789abcdef", "usage-bootstrap-authentication": "true"},
    });
    api.admin.create("/api/v1/namespaces/kube-system/secrets", &secret).await;
    let token = format!("{id}.0123456789abcdef");
    wait_until("the bootstrap user", async || api.client().with_token(&token).whoami().await.is_ok()).await;
    token
}

#[tokio::test]
async fn allow_lists_and_audiences_are_enforced() {
    let (api, host) = tokio::join!(virtual_cluster(), host_cluster());
    let (team, others) = (host.namespace().await, host.namespace().await);
    for (namespace, account) in [(&team, "any"), (&others, "named"), (&others, "unnamed")] {
        host.service_account(namespace, account).await;
    }
    let flags = [
        format!("--host-allow-groups=system:serviceaccounts:{team}"),
        format!("--host-allow-users=system:serviceaccount:{others}:named"),
        "--host-audiences=vestibule,spare".into(),
    ];
    let proxy = proxy(api).host(host).flags(flags).start().await;
    let ours = async |namespace, account| {
        proxy.client().with_token(host.token_with(namespace, account, json!({"audiences": ["vestibule"]})).await)
    };
    assert!(ours(&team, "any").await.whoami().await.is_ok());
    assert!(ours(&others, "named").await.whoami().await.is_ok());
    let told = ours(&others, "unnamed").await.self_review().await.expect_status_object(403);
    assert_eq!(told, "vestibule: this user of the host cluster is not allowed in");
    proxy.log_line("host_not_allowed").await;
    assert_eq!(proxy.client().with_token(host.token(&team, "any").await).whoami().await, Err(401));
}

#[tokio::test]
async fn a_host_that_forbids_reviews_gives_a_503_that_is_not_cached_and_spares_local_tokens() {
    let (api, host) = tokio::join!(virtual_cluster(), host_cluster());
    let (namespace, powerless) = pod_token(host).await;
    let kubeconfig = host.client().with_token(powerless).kubeconfig();
    let proxy = proxy(api).host_kubeconfig(kubeconfig).flag("--review-cache-ttl=1h").start().await;
    let client = proxy.client().with_token(pod_token(host).await.1);

    let reply = client.self_review().send().await;
    reply.expect_status_object(503);
    assert_eq!(reply.header("retry-after"), Some("1"));
    proxy.log_line("the host forbids the proxy to create tokenreviews.authentication.k8s.io").await;
    assert!(proxy.client().with_token(pod_token(api).await.1).whoami().await.is_ok());

    host.bind("system:auth-delegator", &format!("system:serviceaccount:{namespace}:app")).await;
    assert!(client.whoami().await.is_ok());
}

#[tokio::test]
async fn a_host_whose_webhook_is_down_has_not_denied_the_token() {
    let (api, port) = (virtual_cluster().await, lab::Port::reserve());
    let absent = lab::Client::new(port.number(), &api.cluster.ca.cert).with_token("host").kubeconfig();
    let flag = format!("--authentication-token-webhook-config-file={}", absent.display());
    let host = lab::Cluster::new("webhooked").apiserver().flag(flag).start().await;
    let proxy = proxy(api).host(&host).flag("--review-timeout=60s").start().await;
    assert_eq!(proxy.client().with_token("a-persons-token").whoami().await, Err(503));
    proxy.log_line("connection refused").await;
    assert_eq!(reviews(&proxy, "upstream").await, 0.0);
}
