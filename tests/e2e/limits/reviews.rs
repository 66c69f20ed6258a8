//! How many reviews unknown tokens may cause, and who is spared when there are too many.

use std::time::Instant;

use futures_util::future::join_all;
use http::Request;
use lab::standin::json_response;
use lab::{Algorithm, Client, Cluster, Http, Reply, StandIn, host_cluster, soon, unique, virtual_cluster, wait_until};
use serde_json::json;
use tokio::sync::watch;

use super::junk::junk_token;
use crate::clusters::{clusters_file, entry, serve_file};
use crate::support::{calm, expect_retry_after, proxy, proxy_to_stand_in, root_client};

const REVIEWS: &str = "/apis/authentication.k8s.io/v1/tokenreviews";

#[tokio::test]
async fn reviews_in_flight() {
    let (cluster, gate) = (Cluster::signing_with("slow-host", Algorithm::Es256), watch::Sender::new(false));
    let opened = gate.subscribe();
    let answer = move |request: Request<_>| {
        let (mut opened, is_review) = (opened.clone(), request.uri().path() == REVIEWS);
        async move {
            opened.wait_for(|open| *open || !is_review).await.unwrap();
            json_response(if is_review { 201 } else { 404 }, &json!({"spec": {}, "status": {"authenticated": false}}))
        }
    };
    let host = StandIn::builder(&cluster.serving).serve(answer).await;
    let builder = proxy(virtual_cluster().await).host_kubeconfig(cluster.client(host.port()).kubeconfig());
    let builder = builder.flag(format!("--api-audiences={}", lab::ISSUER));
    let proxy = builder.flags(["--max-reviews-in-flight=2", "--review-timeout=1h"]).start().await;

    let requests = join_all((0..10).map(|_| proxy.client().with_token(unique("opaque")).get("/api").send()));
    let release = async {
        let missed = || proxy.metric("vestibule_cache_lookups_total", &[("cache", "review"), ("result", "miss")]);
        wait_until("queue", || async { missed().await == 10.0 && host.requests_to(REVIEWS).len() >= 2 }).await;
        root_client(&proxy, virtual_cluster().await).await.get("/api").await.expect(200);
        assert_eq!(host.requests_to(REVIEWS).len(), 2);
        gate.send_replace(true);
    };
    assert!(tokio::join!(requests, release).0.iter().all(|reply| reply.status == 401));
    assert_eq!(host.requests_to(REVIEWS).len(), 10);
}

#[tokio::test]
async fn requests_of_unidentified_callers() {
    let cluster = Cluster::signing_with("stand-in", Algorithm::Es256);
    let answer = |request: Request<_>| async move {
        if request.uri().path() == "/livez" {
            std::future::pending::<()>().await;
        }
        json_response(200, &json!({}))
    };
    let upstream = StandIn::builder(&cluster.serving).serve(answer).await;
    let proxy = proxy_to_stand_in(&cluster, &upstream).flag("--max-unidentified-requests=1").start().await;
    let (anonymous, known) = (proxy.client(), proxy.client().with_token("known"));
    known.get("/api").await.expect(200);

    let unidentified = [anonymous.with_token("unknown"), anonymous];
    let seated = unidentified.each_ref().map(|client| tokio::spawn(client.get("/livez").send()));
    wait_until("both requests", || async { upstream.requests_to("/livez").len() == 2 }).await;
    for refusal in join_all(unidentified.iter().map(|client| client.get("/version").send())).await {
        expect_retry_after(&refusal, 429);
    }
    proxy.log_line("--max-unidentified-requests").await;
    known.get("/api").await.expect(200);

    seated.iter().for_each(|request| request.abort());
    for client in &unidentified {
        wait_until("free seat", || async { client.get("/version").await.status == 200 }).await;
    }
}

#[tokio::test]
async fn one_address_without_a_credential_leaves_room_for_the_others() {
    let cluster = Cluster::signing_with("stand-in", Algorithm::Es256);
    let answer = |request: Request<_>| async move {
        if request.uri().path() == "/livez" {
            std::future::pending::<()>().await;
        }
        json_response(200, &json!({}))
    };
    let upstream = StandIn::builder(&cluster.serving).serve(answer).await;
    let flags = ["--max-unidentified-requests=16", "--trusted-proxies=127.0.0.1"];
    let proxy = proxy_to_stand_in(&cluster, &upstream).flags(flags).start().await;
    let from = |address, path| proxy.client().get(path).header("x-forwarded-for", address);

    let _held = ["2001:db8::1", "2001:db8::2"].map(|address| tokio::spawn(from(address, "/livez").send()));
    wait_until("both requests", || async { upstream.requests_to("/livez").len() == 2 }).await;
    expect_retry_after(&from("2001:db8::3", "/version").await, 429);
    from("192.0.2.1", "/version").await.expect(200);
}

#[tokio::test]
async fn clusters_with_one_host_share_its_rate_and_the_poll_of_its_keys() {
    const KEYS: &str = "/openid/v1/jwks";
    // An unknown key gets a 401 only if the shared apiserver lists its keys within a second.
    let _calm = calm().await;
    let (api, cluster) = (virtual_cluster().await, Cluster::signing_with("shared-host", Algorithm::Es256));
    let keys = host_cluster().await.admin.get(KEYS).await.json();
    let answer = move |request: Request<_>| {
        let denial = json!({"status": {"authenticated": false}});
        std::future::ready(json_response(200, if request.uri().path() == KEYS { &keys } else { &denial }))
    };
    let host = StandIn::builder(&cluster.serving).serve(answer).await;
    // Each has a kubeconfig of its own for the host.
    let entries = (0..20).map(|number| {
        let kubeconfig = cluster.client(host.port()).with_token(unique("reviewer")).kubeconfig();
        let more = json!({
            "pathPrefix": format!("/c{number}"),
            "hostKubeconfig": kubeconfig,
            "hostAllowGroups": "system:authenticated",
            "maxReviewRate": 10,
            "reviewTimeout": "4s",
        });
        entry(&format!("c{number}"), api, more)
    });
    let entries: Vec<_> = entries.collect();
    let file = lab::scratch_file("clusters.yaml", clusters_file(&entries.iter().collect::<Vec<_>>()));
    let (proxy, started) = (serve_file(&api.cluster, &file).start().await, Instant::now());
    for number in 0..20 {
        wait_until("readiness", async || proxy.admin(&format!("/readyz/c{number}")).await.status == 200).await;
    }

    let client = proxy.client().with_http(Http::V2).pinned().await;
    let ask = |cluster: usize, number: usize| {
        client.with_token(junk_token(2 * number + 1)).get(&format!("/c{cluster}/api")).send()
    };
    let flood = join_all((0..240).map(|number| ask(number % 3, number))).await;
    assert!(flood.iter().any(|reply| reply.status == 429));
    ask(19, 1000).await.expect(401);
    let reviews = host.requests_to(REVIEWS).len();
    assert!(reviews as f64 <= 10.0 * (started.elapsed().as_secs_f64() + 10.0), "{reviews} reviews");
    let pollers = host.requests_to(KEYS).into_iter().map(|head| head.headers["authorization"].clone());
    let pollers: Vec<_> = pollers.collect();
    assert!(!pollers.is_empty() && pollers.iter().all(|poller| *poller == pollers[0]), "{pollers:?}");
}

#[tokio::test]
async fn one_user_can_not_take_all_subject_access_reviews() {
    let api = virtual_cluster().await;
    let proxy = proxy(api).identity(lab::Identity::Impersonate).flag("--max-review-rate=4").start().await;
    let (greedy, other) = (root_client(&proxy, api).await, root_client(&proxy, api).await);
    let as_bob = |client: &Client| client.get("/api").header("impersonate-user", "bob");
    let greedy = greedy.with_http(Http::V2).pinned().await;
    let many = join_all((0..100).map(|user| greedy.get("/api").header("impersonate-user", user.to_string()).send()));
    expect_retry_after(many.await.iter().find(|reply| reply.status != 200).unwrap(), 429);
    proxy.log_line("its share of --max-review-rate").await;
    as_bob(&other).await.expect(200);
}

#[tokio::test]
async fn review_rate() {
    let proxy = proxy(virtual_cluster().await).flag("--max-review-rate=1").start().await;
    let client = proxy.client().with_http(Http::V2).pinned().await;
    let replies = join_all((0..100).map(|_| guess(&client, "192.0.2.1"))).await;
    let (throttled, reviewed): (Vec<_>, Vec<_>) = replies.iter().partition(|reply| reply.status == 429);
    assert!(reviewed.len() >= 10, "the burst is ten seconds' worth, not {}", reviewed.len());
    assert!(expect_retry_after(throttled[0], 429).contains("too many unknown callers"));
    proxy.log_line("--max-review-rate").await;
}

#[tokio::test]
async fn a_client_past_its_failures_leaves_reviews_for_others_behind_the_same_ingress() {
    // The shared apiserver has to answer each review in time, and faster than the rate.
    let _calm = calm().await;
    let flags = ["--max-client-failures=2", "--max-review-rate=4", "--trusted-proxies=127.0.0.1"];
    let proxy = proxy(virtual_cluster().await).flags(flags).start().await;
    let ingress = proxy.client().pinned().await;
    expect_retry_after(&guess_until_throttled(&ingress, "192.0.2.1").await, 429);
    assert!(proxy.log_line("--max-client-failures").await.contains("192.0.2.1"));
    assert!(guess(&ingress, "192.0.2.2").await.expect_status_object(401).contains("reviewed"));
}

#[tokio::test]
async fn valid_callers_at_a_flooded_address_are_served() {
    let (api, host) = (virtual_cluster().await, host_cluster().await);
    // With a cache this brief, the known host token is up for review again and again.
    let flags = ["--max-client-failures=1", "--max-review-rate=1", "--review-cache-ttl=1ms"];
    let proxy = proxy(api).host(host).flags(flags).start().await;
    let client = proxy.client().with_http(Http::V2).pinned().await;
    let namespace = host.namespace().await;
    host.service_account(&namespace, "guest").await;
    let first_seen = async || client.with_token(host.token(&namespace, "guest").await);
    let (local, known) = (root_client(&proxy, api).await, first_seen().await);
    known.get("/api").await.expect(200);

    let flood = async {
        for number in 0.. {
            let reply = client.with_token(junk_token(number)).get("/api").await;
            assert!(reply.status == 401 || reply.status == 429, "{reply:?}");
        }
    };
    let valid = async {
        let throttled = [("reviewer", "host"), ("result", "throttled")];
        wait_until("throttling", || async { proxy.metric("vestibule_reviews_total", &throttled).await > 0.0 }).await;
        for _ in 0..10 {
            let certified = proxy.client().with_certificate(&api.cluster.admin);
            for caller in [&local, &root_client(&proxy, api).await, &certified, &known, &first_seen().await] {
                caller.get("/api").await.expect(200);
            }
        }
    };
    tokio::select! {
        () = flood => unreachable!("the flood outlasts the callers"),
        () = soon("valid callers' turn", valid) => {}
    }
}

/// Returns the first answer to a guess that was not reviewed.
async fn guess_until_throttled(client: &Client, address: &str) -> Reply {
    for _ in 0..1000 {
        let reply = guess(client, address).await;
        if reply.status != 401 {
            return reply;
        }
    }
    panic!("no guess was throttled");
}

async fn guess(client: &Client, address: &str) -> Reply {
    client.with_token(unique("opaque")).get("/api").header("x-forwarded-for", address).await
}
