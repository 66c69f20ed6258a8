//! Streams that are many, unread or abandoned.

use std::iter;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use bytes::Bytes;
use futures_util::future::join_all;
use futures_util::{StreamExt, stream};
use http::Request;
use lab::standin::{Feed, channel, chunks, full, response};
use lab::{Algorithm, Client, Cluster, Http, Proxy, StandIn, soon, virtual_cluster, wait_until};

use super::MIB;
use crate::held::Workload;
use crate::support::{Fronted, heavy, proxy, proxy_to_stand_in, root_client, within};

const WATCH: &str = "/api/v1/nodes?watch=1";
const LOG: &str = "/api/v1/namespaces/default/pods/a/log?follow=true";
/// As small as an event gets, which is the hard case for HTTP/2's buffers.
const EVENT: &str =
    concat!(r#"{"type":"ADDED","object":{"kind":"Node","apiVersion":"v1","metadata":{"name":"a"}}}"#, "\n");
/// Far above what a request takes, and far below the time that a stream stays open.
const PROMPT: Duration = Duration::from_secs(2);

#[tokio::test]
async fn ten_thousand_watches_delay_no_get() {
    const WATCHES: usize = 10_000;
    let _heavy = heavy().await;
    let Feeding { fronted, feeds, .. } = Feeding::start().await;
    let before = fronted.proxy.process.rss();
    let client = fronted.client.with_http(Http::V2);
    let connections = join_all((0..20).map(|_| client.pinned())).await;
    let opening = stream::iter(connections.iter().cycle().take(WATCHES)).map(|client| client.get(WATCH).stream());
    let watches: Vec<_> = opening.buffer_unordered(100).collect().await;
    assert_eq!(fronted.proxy.metric("vestibule_open_streams", &[]).await, WATCHES as f64);
    println!("{WATCHES} watches: {} MiB", (fronted.proxy.process.rss() - before) / MIB);

    for client in connections.iter().chain([&client]) {
        within(PROMPT, "answer to a GET", client.get("/api")).await.expect(200);
    }
    let feeds = std::mem::take(&mut *feeds.lock().unwrap());
    for feed in &feeds {
        assert!(feed.send(EVENT).await);
    }
    for mut watch in watches {
        assert_eq!(watch.event().await["type"], "ADDED");
    }
    soon("end of every upstream stream", join_all(feeds.iter().map(Feed::closed))).await;
}

#[tokio::test]
async fn stalled_watchers_hold_up_nobody_and_bounded_memory() {
    const STALLED: usize = 240;
    let _heavy = heavy().await;
    let Feeding { fronted, feeds, produced } = Feeding::start().await;
    let before = fronted.proxy.process.rss();
    // On the same client connection, and so on the same upstream connection as the stalled ones.
    let mut connection = Stalling::connect(&fronted.client).await;
    let mut healthy = connection.open(WATCH).await;
    let mut stalled = Vec::new();
    for _ in 0..STALLED {
        stalled.push(connection.open(&format!("{WATCH}&endless")).await);
    }
    until_steady(|| produced.load(Relaxed) as u64).await;
    let held = fronted.proxy.process.rss().saturating_sub(before) / STALLED as u64;
    println!("{STALLED} stalled watches: {} KiB each", held / 1024);
    assert!(held < MIB, "{held} bytes for each");

    let feed = feeds.lock().unwrap().pop().unwrap();
    assert!(feed.send(EVENT).await, "the healthy watch has been ended");
    assert!(within(PROMPT, "event", healthy.data()).await.unwrap().unwrap().starts_with(br#"{"type":"ADDED""#));
    drop(within(PROMPT, "answer to a GET", connection.open("/api")).await);
    assert_eq!(fronted.proxy.metric("vestibule_open_streams", &[]).await, STALLED as f64 + 1.0);
}

#[tokio::test]
async fn stalled_readers_of_endless_logs_hold_up_nobody_and_bounded_memory() {
    const STALLED: u64 = 20;
    let _heavy = heavy().await;
    let api = virtual_cluster().await;
    let (proxy, workload) = (proxy(api).start().await, Workload::start(api).await);
    let (client, log) = (root_client(&proxy, api).await, format!("{}/log?follow=true", workload.pod.path));
    let mut others = workload.hold(&client).await;
    workload.pod.log_endlessly();
    let before = proxy.process.rss();
    let mut connection = Stalling::connect(&client).await;
    let mut stalled = Vec::new();
    for _ in 0..STALLED / 2 {
        stalled.push((connection.open(&log).await, client.get(&log).stream().await));
    }
    until_steady(|| proxy.process.rss()).await;
    let held = proxy.process.rss().saturating_sub(before) / STALLED;
    println!("{STALLED} stalled logs: {} KiB each", held / 1024);
    assert!(held < MIB, "{held} bytes for each");

    drop(within(PROMPT, "answer to a GET", connection.open("/api")).await);
    within(PROMPT, "event and echo", others.assert_open()).await;
    let (mut reader, mut read) = (client.get(&log).stream().await, 0);
    while read < 8 * MIB {
        read += reader.chunk().await.unwrap().len() as u64;
    }
    drop((stalled, reader, others));
    no_stream_stays_open(&proxy).await;
}

#[tokio::test]
async fn a_client_that_disconnects_frees_its_upstream_stream() {
    let Feeding { fronted, feeds, .. } = Feeding::start().await;
    for client in Http::ALL.map(|http| fronted.client.with_http(http)) {
        for path in
            [WATCH, LOG, "/api/v1/nodes?unfinished", "/api/v1/nodes?unanswered", "/api/v1/nodes?watch&unanswered"]
        {
            let request = tokio::spawn(client.get(path).send());
            let feed = lab::wait_for("request", || async { feeds.lock().unwrap().pop() }).await;
            request.abort();
            soon(&format!("end of {path} at the upstream"), feed.closed()).await;
        }
    }
    no_stream_stays_open(&fronted.proxy).await;
}

#[tokio::test]
async fn an_unread_reply_that_is_no_stream_counts_as_idle() {
    let Feeding { fronted, .. } = Feeding::with_flags(&["--idle-timeout=1s"]).await;
    let _unread = Stalling::connect(&fronted.client).await.open("/api/v1/nodes?endless").await;
    let connections = || fronted.proxy.metric("vestibule_open_connections", &[]);
    wait_until("end of the connection", || async { connections().await == 0.0 }).await;
}

async fn no_stream_stays_open(proxy: &Proxy) {
    wait_until("end of every stream", || async { proxy.metric("vestibule_open_streams", &[]).await == 0.0 }).await;
}

/// Waits for a second in which `level` does not change.
pub async fn until_steady(level: impl Fn() -> u64) {
    wait_until("back pressure", || async {
        let before = level();
        tokio::time::sleep(Duration::from_secs(1)).await;
        level() == before
    })
    .await;
}

/// An upstream that leaves open each reply to a request with a query.
struct Feeding {
    fronted: Fronted,
    feeds: Arc<Mutex<Vec<Feed>>>,
    /// Events taken from the replies whose query ends in `endless`.
    produced: Arc<AtomicUsize>,
}

impl Feeding {
    async fn start() -> Self {
        Self::with_flags(&[]).await
    }

    async fn with_flags(flags: &[&str]) -> Self {
        let (feeds, produced) = (Arc::new(Mutex::new(Vec::new())), Arc::new(AtomicUsize::new(0)));
        let (open, counter) = (feeds.clone(), produced.clone());
        let answer = move |request: Request<_>| {
            let (query, counter) = (request.uri().query().unwrap_or_default().to_owned(), counter.clone());
            let body = match query.as_str() {
                "" => full("{}"),
                query if query.ends_with("endless") => chunks(iter::repeat_with(move || {
                    counter.fetch_add(1, Relaxed);
                    Bytes::from_static(EVENT.as_bytes())
                })),
                _ => {
                    let (feed, body) = channel();
                    open.lock().unwrap().push(feed);
                    body
                }
            };
            async move {
                if query.ends_with("unanswered") {
                    std::future::pending::<()>().await;
                }
                response(200, "application/json", body)
            }
        };
        let cluster = Cluster::signing_with("stand-in", Algorithm::Es256);
        let upstream = StandIn::builder(&cluster.serving).max_streams(250).serve(answer).await;
        let proxy = proxy_to_stand_in(&cluster, &upstream).flags(flags.iter().copied()).start().await;
        let fronted = Fronted { client: proxy.client().with_token("anything"), upstream, proxy };
        // A token shares HTTP/2 connections only once the upstream has accepted it.
        fronted.client.get("/api").await.expect(200);
        Self { fronted, feeds, produced }
    }
}

/// An HTTP/2 connection whose streams take a kilobyte, and no more until they are read.
struct Stalling {
    sender: h2::client::SendRequest<Bytes>,
    client: Client,
}

impl Stalling {
    async fn connect(client: &Client) -> Self {
        let tls = client.with_http(Http::V2).try_tls().await.unwrap();
        let mut builder = h2::client::Builder::new();
        builder.initial_window_size(1024).initial_connection_window_size(1 << 24);
        let (sender, driver) = builder.handshake(tls).await.unwrap();
        tokio::spawn(driver);
        Self { sender, client: client.clone() }
    }

    async fn open(&mut self, path: &str) -> h2::RecvStream {
        let bearer = format!("Bearer {}", self.client.token.as_ref().unwrap());
        let request = Request::get(self.client.url() + path).header("authorization", bearer).body(()).unwrap();
        let reply = soon("reply", self.sender.send_request(request, true).unwrap().0).await.unwrap();
        assert_eq!(reply.status(), 200);
        reply.into_body()
    }
}
