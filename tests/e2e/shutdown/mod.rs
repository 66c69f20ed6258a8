//! From SIGTERM to exit.

mod rolling;

use std::sync::Mutex;
use std::time::{Duration, Instant};

use http::{Method, Request};
use lab::standin::{channel, full, response};
use lab::{Algorithm, Cluster, Http, Signal, StandIn, virtual_cluster, wait_until};

use crate::frames::{self, GOAWAY, NO_ERROR};
use crate::held::Workload;
use crate::support::{calm, proxy, proxy_to_stand_in, root_client};

#[tokio::test]
async fn sigterm_takes_each_step_in_order_and_exits_0() {
    const DELAY: Duration = Duration::from_secs(4);
    const DEADLINE: Duration = Duration::from_secs(4);
    let _calm = calm().await;
    let api = virtual_cluster().await;
    let flags = [format!("--shutdown-delay-duration={DELAY:?}"), format!("--shutdown-timeout={DEADLINE:?}")];
    let (proxy, workload) = (proxy(api).flags(flags).start().await, Workload::start(api).await);
    let client = root_client(&proxy, api).await;
    let mut held = workload.hold(&client).await;
    let mut idle = frames::connect(&client).await;
    let mut uploads = Vec::new();
    for (http, name) in Http::ALL.into_iter().zip(["one", "two"]) {
        let (feed, body) = channel();
        let request = client.with_http(http).request(Method::POST, &workload.maps);
        let reply = tokio::spawn(request.header("content-type", "application/json").body(body).send());
        feed.send(format!(r#"{{"metadata": {{"name": "{name}""#)).await;
        uploads.push((feed, reply));
    }

    let signalled = Instant::now();
    proxy.process.signal(Signal::Term);
    wait_until("unready proxy", || async { !proxy.is_ready().await }).await;
    proxy.admin("/healthz").await.expect(200);
    assert_eq!(client.get("/api").await.expect(200).header("connection"), Some("close"));
    held.assert_open().await;

    held.watches_end().await;
    assert!(signalled.elapsed() >= DELAY);
    assert_eq!(idle.next_of(GOAWAY).await.payload[4..8], NO_ERROR);
    wait_until("closed port", || async { client.try_tls().await.is_err() }).await;
    for (feed, reply) in uploads {
        feed.send("}}").await;
        drop(feed);
        reply.await.unwrap().expect(201);
    }
    held.assert_tunnel_open().await;

    held.tunnel_ends().await;
    assert!(signalled.elapsed() >= DELAY + DEADLINE);
    assert_eq!(proxy.process.wait().await.code(), Some(0));
}

#[tokio::test]
async fn a_watch_ends_between_events_and_the_exit_waits_no_longer() {
    for (http, links) in [(Http::V1, "always"), (Http::V2, "always"), (Http::V1, "never"), (Http::V2, "never")] {
        let (cluster, (feed, body)) = (Cluster::signing_with("stand-in", Algorithm::Es256), channel());
        let body = Mutex::new(Some(body));
        let answer = move |request: Request<_>| {
            let body = request.uri().query().and_then(|_| body.lock().unwrap().take());
            async { response(200, "application/json", body.unwrap_or_else(|| full("{}"))) }
        };
        let upstream = StandIn::builder(&cluster.serving).serve(answer).await;
        let flags = ["--shutdown-delay-duration=0", "--shutdown-timeout=1h", &format!("--self-link={links}")];
        let proxy = proxy_to_stand_in(&cluster, &upstream).flags(flags).start().await;
        let mut watch = proxy.client().with_token("any").with_http(http).get("/api/v1/nodes?watch=1").stream().await;
        feed.send(r#"{"type":"ADDED","object":{"metadata":{"name":"a"},"spec":"#).await;
        watch.chunk().await.unwrap();

        proxy.process.signal(Signal::Term);
        wait_until("closed port", || async { proxy.client().try_tls().await.is_err() }).await;
        assert!(feed.send("\"the rest\"}}\n").await, "{http:?}, {links}: the watch was cut inside an event");
        assert!(watch.line().await.unwrap().ends_with(r#""the rest"}}"#));
        assert_eq!(watch.line().await, None);
        assert_eq!(proxy.process.wait().await.code(), Some(0));
    }
}

#[tokio::test]
async fn a_websocket_watch_is_told_to_go_away_and_a_connection_just_made_is_served() {
    const CLOSE: u8 = 0x88;
    const GOING_AWAY: u16 = 1001;
    let _calm = calm().await;
    let api = virtual_cluster().await;
    let proxy = proxy(api).flags(["--shutdown-delay-duration=0", "--shutdown-timeout=1h"]).start().await;
    let (client, namespace) = (root_client(&proxy, api).await, api.namespace().await);
    let (head, mut watch) = client.websocket(&format!("/api/v1/namespaces/{namespace}/pods?watch=1"), &[]).await;
    assert_eq!(head.status, 101);
    let just_made = client.pinned().await;

    proxy.process.signal(Signal::Term);
    assert_eq!(watch.websocket_frame().await, (CLOSE, GOING_AWAY.to_be_bytes().into()));
    just_made.get("/api").await.expect(200);
    assert_eq!(proxy.process.wait().await.code(), Some(0));
}

#[tokio::test]
async fn each_further_signal_skips_a_wait() {
    let api = virtual_cluster().await;
    let proxy = proxy(api).flags(["--shutdown-delay-duration=1h", "--shutdown-timeout=1h"]).start().await;
    let workload = Workload::start(api).await;
    let mut held = workload.hold(&root_client(&proxy, api).await).await;

    proxy.process.signal(Signal::Term);
    proxy.log_line("unready, still serving").await;
    proxy.process.signal(Signal::Term);
    held.watches_end().await;
    held.assert_tunnel_open().await;
    proxy.process.signal(Signal::Int);
    assert_eq!(proxy.process.wait().await.code(), Some(0));
}
