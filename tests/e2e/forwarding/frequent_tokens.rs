//! A service account token that is used often goes on to the upstream itself, which costs that less.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use futures_util::future::join_all;
use http_body_util::BodyExt;
use lab::standin::{full, json_response, response};
use lab::{Client, Cluster, Http, Identity, Proxy, StandIn, scratch_dir, scratch_file, virtual_cluster, wait_for};
use serde_json::{Value, json};

use crate::cli::read;
use crate::support::{VESTIBULE, proxy};

const PATH: &str = "/api/v1/namespaces/default";

#[tokio::test]
async fn the_audit_log_names_the_same_user_and_a_revoked_token_is_refused() {
    let policy = "apiVersion: audit.k8s.io/v1\nkind: Policy\nomitStages: [RequestReceived]\nrules: [{level: Metadata}]";
    let (policy, log) = (scratch_file("policy.yaml", policy), scratch_dir("audit").join("log"));
    let api = Cluster::new("audited").apiserver().flag("--requestheader-uid-headers=X-Remote-Uid");
    let api = api.flag(format!("--audit-policy-file={}", policy.display()));
    let api = api.flag(format!("--audit-log-path={}", log.display())).start().await;
    api.service_account("default", "app").await;
    api.pod("default", "web", "app").await;
    api.bind("cluster-admin", "system:serviceaccount:default:app").await;
    let proxy = proxy(&api).start().await;
    let client = proxy.client().with_token(api.pod_token("default", "app", "web").await).with_user_agent("busy");
    let client = client.pinned().await;

    // The apiserver counts the tokens that it validates itself, and the proxy's review of the audiences is one.
    client.get(PATH).await.expect(200);
    let cached = || api.metric("authentication_token_cache_request_total", &[]);
    let (before, mut sent) = (cached().await, 1);
    while cached().await < before + 50.0 {
        assert!(sent < 2000, "the token is never sent on");
        for _ in 0..100 {
            client.get(PATH).await.expect(200);
        }
        sent += 100;
    }
    let users = wait_for("all audit events", || async {
        let events = read(&log).lines().filter_map(|line| serde_json::from_str::<Value>(line).ok()).collect::<Vec<_>>();
        let users: Vec<_> =
            events.into_iter().filter(|it| it["userAgent"] == "busy").map(|it| it["user"].clone()).collect();
        (users.len() == sent).then_some(users)
    });
    let users = users.await;
    assert!(users.iter().all(|user| *user == users[0]), "{} {}", users[0], users[sent - 1]);

    api.admin.delete("/api/v1/namespaces/default/serviceaccounts/app").await.expect(200);
    let refusal = wait_for("revocation", || async { Some(client.get(PATH).await).filter(|it| it.status != 200) }).await;
    assert!(refusal.expect_status_object(401).contains("service account is gone"));
}

/// Passes reviews and keys on from the real apiserver, and answers [`PATH`] itself.
async fn recording(refuses_tokens: Arc<AtomicBool>) -> StandIn {
    let api = virtual_cluster().await;
    let serve = move |request: http::Request<hyper::body::Incoming>| {
        let is_refused = refuses_tokens.load(Ordering::Relaxed) && request.headers().contains_key("authorization");
        async move {
            let (head, body) = request.into_parts();
            if head.uri.path() == PATH || head.uri.query().is_some_and(|query| query.contains("watch")) {
                return json_response(
                    if is_refused {
                        401
                    } else if head.uri.path() == PATH {
                        200
                    } else {
                        403
                    },
                    &json!({}),
                );
            }
            let request = api.admin.request(head.method, head.uri.path_and_query().unwrap().as_str());
            let reply = request.bytes("application/json", body.collect().await.unwrap().to_bytes()).await;
            response(reply.status.as_u16(), "application/json", full(reply.body))
        }
    };
    StandIn::builder(&api.cluster.serving).only(Http::V2).serve(serve).await
}

/// How many of 200 requests arrive with a token.
async fn with_token(upstream: &StandIn, client: &Client, method: http::Method) -> usize {
    let (before, client) = (upstream.requests_to(PATH).len(), client.pinned().await);
    for _ in 0..200 {
        client.request(method.clone(), PATH).await.expect(200);
    }
    let requests = upstream.requests_to(PATH).split_off(before);
    let bearing = requests.iter().filter(|head| head.headers.contains_key("authorization"));
    bearing.inspect(|head| assert!(!head.headers.contains_key("x-remote-user"))).count()
}

#[tokio::test]
async fn only_a_confirmed_token_of_a_read_goes_on_and_a_refusal_of_it_fails_no_request() {
    let (api, refuses) = (virtual_cluster().await, Arc::new(AtomicBool::new(false)));
    let (upstream, token) = (recording(refuses.clone()).await, api.token_for_role("cluster-admin").await);
    let front = || Proxy::builder_at(VESTIBULE, &api.cluster, upstream.port()).flag("--review-timeout=60s");
    let unconfirmed = [
        front().identity(Identity::Impersonate),
        front().flag(format!("--api-audiences={}", lab::ISSUER)),
        front().file("--service-account-key-file", &api.cluster.signing_key.public),
    ];
    for builder in unconfirmed {
        let proxy = builder.start().await;
        assert_eq!(with_token(&upstream, &proxy.client().with_token(&token), http::Method::GET).await, 0);
    }
    let proxy = front().start().await;
    let client = proxy.client().with_token(&token);
    assert_eq!(with_token(&upstream, &client, http::Method::DELETE).await, 0);
    assert!(with_token(&upstream, &client, http::Method::GET).await > 0);
    refuses.store(true, Ordering::Relaxed);
    assert_eq!(with_token(&upstream, &client, http::Method::GET).await, 1);
}

#[tokio::test]
async fn requests_that_wait_for_a_tokens_first_validation_count_as_its_uses() {
    let api = virtual_cluster().await;
    let (upstream, token) = (recording(Arc::default()).await, api.token_for_role("cluster-admin").await);
    let proxy = Proxy::builder_at(VESTIBULE, &api.cluster, upstream.port()).flag("--review-timeout=60s").start().await;
    let client = proxy.client().with_http(Http::V2).with_token(token).pinned().await;

    join_all((0..100).map(async |_| client.get(PATH).await.expect(200))).await;
    let requests = upstream.requests_to(PATH);
    // The burst may span two windows, and each has to count 16 uses.
    assert!(requests.iter().filter(|head| head.headers.contains_key("authorization")).count() >= 70);
}
