//! How the proxy spares an upstream, and keeps up with one.

use std::future::poll_fn;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

use bytes::Bytes;
use lab::standin::{full, response};
use lab::{Algorithm, Cluster, Http, Identity, Proxy, Relay, StandIn, wait_until};
use tokio::task::JoinSet;
use tokio_util::sync::CancellationToken;

use crate::support::{Fronted, VESTIBULE};

#[tokio::test]
async fn cancelled_requests_without_a_credential_open_no_flood_of_connections() {
    const REQUESTS: usize = 40;
    let slow = async |_| {
        tokio::time::sleep(Duration::from_millis(20)).await;
        response(200, "application/json", full("{}"))
    };
    let Fronted { upstream, proxy, .. } = Fronted::start(|upstream| upstream.serve(slow)).await;
    let client = proxy.client().with_http(Http::V2).pinned().await;
    let in_flight = || proxy.metric("vestibule_budget_used", &[("resource", "requests")]);
    for _ in 0..REQUESTS {
        let (seen, request) = (upstream.requests().len(), tokio::spawn(client.get("/version").try_send()));
        while upstream.requests().len() == seen {
            tokio::time::sleep(Duration::from_millis(1)).await;
        }
        request.abort();
        wait_until("end of the request", || async { in_flight().await == 0.0 }).await;
    }
    assert!(upstream.connections() < REQUESTS / 4, "{} connections", upstream.connections());
}

#[tokio::test]
async fn a_crowd_of_watchers_gets_its_connections_together() {
    let cluster = Cluster::signing_with("crowd", Algorithm::Es256);
    let upstream =
        StandIn::builder(&cluster.serving).serve(async |_| response(200, "application/json", full("{}"))).await;
    let relay = Relay::to(upstream.port()).await;
    let proxy = Proxy::builder_at(VESTIBULE, &cluster, relay.port()).identity(Identity::Passthrough).start().await;
    let client = proxy.client().with_token("anything").with_http(Http::V2).pinned().await;
    client.get("/api").await.expect(200);

    relay.stall();
    let before = relay.connections();
    let watches = (0..250).map(|_| client.get("/api/v1/nodes?watch=1").send());
    assert!(futures_util::future::join_all(watches).await.iter().all(|reply| reply.status == 503));
    assert!((3..=8).contains(&(relay.connections() - before)), "{} dials", relay.connections() - before);
}

#[tokio::test]
async fn a_users_watches_reach_the_upstream_no_faster_than_it_answers_them() {
    let may_answer = CancellationToken::new();
    let allowed = may_answer.clone();
    let serve = move |request: http::Request<_>| {
        let allowed = allowed.clone();
        async move {
            if request.uri().path() == "/api/v1/nodes" {
                allowed.cancelled().await;
            }
            response(200, "application/json", full("{}"))
        }
    };
    let Fronted { upstream, proxy, client } = Fronted::start(|upstream| upstream.serve(serve)).await;
    let (client, other) = (client.with_http(Http::V2).pinned().await, client.with_token("other"));
    for client in [&client, &other] {
        client.get("/api").await.expect(200);
    }

    let watches: JoinSet<_> = (0..300).map(|_| client.get("/api/v1/nodes?watch=1").send()).collect();
    let delayed = || proxy.metric("vestibule_throttled_total", &[("resource", "streams"), ("action", "delayed")]);
    let arrived = || upstream.requests_to("/api/v1/nodes").len();
    wait_until("all watches", || async { arrived() + delayed().await as usize == 300 }).await;
    assert_eq!(arrived(), 256);
    other.get("/api/v1/pods?watch=1").await.expect(200);

    may_answer.cancel();
    assert!(watches.join_all().await.iter().all(|reply| reply.status == 200));
}

#[tokio::test]
async fn the_window_grows_for_a_watcher_who_keeps_up() {
    const INITIAL_WINDOW: usize = 128 * 1024;
    let most_granted = Arc::new(AtomicUsize::new(0));
    let granted = most_granted.clone();
    let serve = move |tls| {
        let granted = granted.clone();
        async move {
            let handshake = h2::server::Builder::new().max_send_buffer_size(16 << 20).handshake(tls);
            let Ok(mut connection) = handshake.await else { return };
            while let Some(Ok((request, mut responder))) = connection.accept().await {
                // The proxy's own calls get no answer, and a certificate needs none.
                if request.uri().path() != "/api/v1/nodes" {
                    continue;
                }
                let (mut stream, granted) =
                    (responder.send_response(http::Response::new(()), false).unwrap(), granted.clone());
                tokio::spawn(async move {
                    stream.reserve_capacity(1 << 30);
                    while let Some(Ok(room)) = poll_fn(|cx| stream.poll_capacity(cx)).await {
                        granted.fetch_max(room, Relaxed);
                        stream.send_data(Bytes::from(vec![b'\n'; room.min(INITIAL_WINDOW)]), false).unwrap();
                        // A round trip.
                        tokio::time::sleep(Duration::from_millis(30)).await;
                    }
                });
            }
        }
    };
    let cluster = Cluster::signing_with("window", Algorithm::Es256);
    let upstream = StandIn::builder(&cluster.serving).serve_raw(serve).await;
    let proxy = Proxy::builder_at(VESTIBULE, &cluster, upstream.port());
    let proxy = proxy.flag("--self-link=never").spawn();
    let client = proxy.client().with_certificate(&cluster.admin);
    let mut watch =
        lab::wait_for("watch", || async { client.get("/api/v1/nodes?watch=1").try_stream().await.ok() }).await;
    let mut chunks = 0;
    while most_granted.load(Relaxed) <= 8 * INITIAL_WINDOW {
        watch.chunk().await.unwrap();
        chunks += 1;
        assert!(chunks < 5000, "the window stays at {}", most_granted.load(Relaxed));
    }
}
