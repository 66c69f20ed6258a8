//! Busy but honest clients. They may be slowed, and none is cut.

use std::time::Duration;

use futures_util::future::join_all;
use lab::standin::{full, response};
use lab::{Client, Http, Identity, Proxy, StandIn, virtual_cluster, wait_until};
use serde_json::json;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};

use crate::support::{VESTIBULE, heavy, proxy, root_client};

const BUDGET: &str = "--memory-budget=48Mi";

/// The proxy, a client of it on one HTTP/2 connection, and the path of a new namespace's ConfigMaps.
async fn start() -> (Proxy, Client, String) {
    let api = virtual_cluster().await;
    let proxy = proxy(api).flag(BUDGET).start().await;
    let client = root_client(&proxy, api).await.with_http(Http::V2).pinned().await;
    (proxy, client, format!("/api/v1/namespaces/{}/configmaps", api.namespace().await))
}

async fn throttled(proxy: &Proxy, action: &str) -> f64 {
    proxy.metric("vestibule_throttled_total", &[("action", action)]).await
}

#[tokio::test]
async fn lists_that_are_being_read_arrive_and_a_quiet_watch_stays() {
    let _heavy = heavy().await;
    let (proxy, client, maps) = start().await;
    client.create(&maps, &json!({"metadata": {"name": "a"}, "data": {"x": "x".repeat(750_000)}})).await;
    let mut watch = client.get(&format!("{maps}?watch=1&fieldSelector=metadata.name=late")).stream().await;
    let lists = join_all((0..100).map(|_| client.get(&format!("{maps}?resourceVersion=0")).send())).await;
    assert!(lists.iter().all(|list| list.status == 200 && list.body.len() > 750_000));

    client.create(&maps, &json!({"metadata": {"name": "late"}})).await;
    assert_eq!(watch.event().await["object"]["metadata"]["name"], "late");
    assert_eq!(throttled(&proxy, "evicted").await, 0.0);
}

#[tokio::test]
async fn a_large_object_reaches_every_protobuf_watcher() {
    const LENGTH: usize = 1_000_000;
    let _heavy = heavy().await;
    let (_proxy, client, maps) = start().await;
    let watch = || client.get(&format!("{maps}?watch=1")).header("accept", "application/vnd.kubernetes.protobuf");
    let watches = join_all((0..100).map(|_| watch().stream())).await;
    client.create(&maps, &json!({"metadata": {"name": "a"}, "data": {"x": "x".repeat(LENGTH)}})).await;
    let readers = watches.into_iter().map(async |mut watch| {
        let mut read = 0;
        while read < LENGTH {
            read += watch.chunk().await.expect("the rest of the event").len();
        }
    });
    join_all(readers).await;
}

#[tokio::test]
async fn idle_websocket_watches_are_all_let_in_and_charged_what_they_hold() {
    let _heavy = heavy().await;
    let (proxy, client, maps) = start().await;
    let mut watches = Vec::new();
    for _ in 0..600 {
        let (head, watch) = client.with_http(Http::V1).websocket(&format!("{maps}?watch=1"), &[]).await;
        assert_eq!(head.status, 101, "after {} watches", watches.len());
        watches.push(watch);
    }
    client.get(&maps).await.expect(200);
    let charged = proxy.metric("vestibule_cluster_memory_bytes", &[]).await;
    let heap = proxy.metric("vestibule_heap_bytes", &[]).await;
    assert!((0.5..1.1).contains(&(charged / heap)), "{charged} bytes are charged, and the heap has {heap}");
}

#[tokio::test]
async fn a_burst_of_writes_on_a_new_connection_is_served() {
    let _heavy = heavy().await;
    let (_proxy, client, maps) = start().await;
    let map = json!({"metadata": {"name": "a"}, "data": {"x": "x".repeat(260_000)}});
    let writes = join_all((0..150).map(|_| client.post(&format!("{maps}?dryRun=All"), &map).send())).await;
    assert_eq!(writes.iter().filter(|write| write.status != 201).count(), 0);
}

#[tokio::test]
async fn a_lone_controller_is_not_slowed_for_its_idle_watches() {
    let (proxy, client, maps) = start().await;
    let mut watches = Vec::new();
    for _ in 0..40 {
        watches.push(client.get(&format!("{maps}?watch=1")).stream().await);
    }
    let replies = join_all((0..16).map(|_| client.get(&maps).send())).await;
    assert!(replies.iter().all(|reply| reply.status == 200));
    assert_eq!(throttled(&proxy, "delayed").await, 0.0);
}

#[tokio::test]
async fn a_link_that_is_slower_than_the_ping_timeout_is_not_taken_for_dead() {
    const LENGTH: usize = 160_000;
    let cluster = lab::Cluster::signing_with("thin", lab::Algorithm::Es256);
    let answer = async |request: http::Request<_>| {
        response(200, "text/plain", full(vec![b'x'; if request.uri().query().is_some() { LENGTH } else { 1 }]))
    };
    let upstream = StandIn::builder(&cluster.serving).serve(answer).await;
    let proxy = Proxy::builder_at(VESTIBULE, &cluster, thin_link(upstream.port()).await);
    let proxy = proxy.identity(Identity::Passthrough).flag("--upstream-ping-timeout=3s").start().await;
    let client = proxy.client().with_token("anything");
    // Once the token is known, its requests go over HTTP/2.
    client.get("/api").await.expect(200);
    assert_eq!(client.get("/api?large").await.expect(200).body.len(), LENGTH);
    assert_eq!(upstream.requests().last().unwrap().version, http::Version::HTTP_2);
}

#[tokio::test]
async fn a_request_whose_client_has_left_is_logged_and_counted() {
    let cluster = lab::Cluster::signing_with("left", lab::Algorithm::Es256);
    let answer = async |request: http::Request<_>| match *request.method() {
        http::Method::DELETE => std::future::pending().await,
        _ => response(200, "text/plain", full("ok")),
    };
    let upstream = StandIn::builder(&cluster.serving).serve(answer).await;
    let proxy = crate::support::proxy_to_stand_in(&cluster, &upstream).flag("--access-log").start().await;
    for (before, http) in Http::ALL.into_iter().enumerate() {
        let request = tokio::spawn(proxy.client().with_token("a").with_http(http).delete("/api/v1/nodes").try_send());
        wait_until("the request", || async { upstream.requests_to("/api/v1/nodes").len() > before }).await;
        request.abort();
        let counted = || proxy.metric("vestibule_requests_total", &[("code", "499")]);
        wait_until("its count", || async { counted().await as usize > before }).await;
    }
    assert!(proxy.log_line("code=499").await.contains("deletecollection"));
}

/// A port that passes on 10 KB a second of what `target` sends. A TLS record takes 1.6 s, and a stream's window 6.5 s.
async fn thin_link(target: u16) -> u16 {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let port = listener.local_addr().unwrap().port();
    tokio::spawn(async move {
        while let Ok((near, _)) = listener.accept().await {
            let far = TcpStream::connect(("127.0.0.1", target)).await.unwrap();
            let ((mut from_near, mut to_near), (mut from_far, mut to_far)) = (near.into_split(), far.into_split());
            tokio::spawn(async move { tokio::io::copy(&mut from_near, &mut to_far).await });
            tokio::spawn(async move {
                let mut buffer = [0; 500];
                while let Ok(length @ 1..) = from_far.read(&mut buffer).await
                    && to_near.write_all(&buffer[..length]).await.is_ok()
                {
                    tokio::time::sleep(Duration::from_millis(50)).await;
                }
            });
        }
    });
    port
}
