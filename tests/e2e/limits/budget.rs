//! Ways to make the proxy hold memory. None takes it past the budget or hurts another caller, and it is given back.

use std::iter::{once, repeat, repeat_n};

use bytes::Bytes;
use futures_util::future::join_all;
use h2::client::{ResponseFuture, SendRequest};
use h2::{Reason, SendStream};
use http::Request;
use lab::standin::{channel, chunks, full, response};
use lab::{Algorithm, Client, Cluster, Http, Proxy, StandIn, soon, wait_until};

use super::MIB;
use crate::frames::{self, END_HEADERS, END_STREAM, HEADERS, frame};
use crate::support::{heavy, proxy_to_stand_in};

const BUDGET: u64 = 64 * MIB;
/// There is room for one.
const LARGE_LIST: usize = 32 << 20;
const JSON: &str = "application/json";
const PROTOBUF: &str = "application/vnd.kubernetes.protobuf";

#[tokio::test]
async fn header_blocks_without_a_credential() {
    // A field that goes into HPACK's table, and then one byte for each of 14,000 copies.
    let block = [&[0x82, 0x87, 0x84, 0x40, 3][..], b"x-a", &[1, b'b'], &[0xbe; 14_000]].concat();
    let unfinished = frame(HEADERS, END_STREAM, 1, &block);
    let finished = (0..8).map(|index| frame(HEADERS, END_STREAM | END_HEADERS, 2 * index + 1, &block));
    for (bytes, connections) in [(unfinished, 200), (finished.collect::<Vec<_>>().concat(), 20)] {
        let rig = Rig::start(&[]).await;
        let mut attackers = join_all((0..connections).map(|_| frames::connect(&rig.light))).await;
        // The proxy may hang up.
        join_all(attackers.iter_mut().map(|attacker| attacker.send(&bytes))).await;
        rig.holds_back(attackers).await;
    }
}

#[tokio::test]
async fn replies_that_are_not_read() {
    for path in
        ["/api/v1/nodes/a?large", "/api/v1/nodes?pausing", "/api/v1/nodes?endless", "/api/v1/nodes?watch=1&endless"]
    {
        let rig = Rig::start(&[]).await;
        let mut sender = connect(&rig.heavy, 1024).await;
        let mut replies = Vec::new();
        for _ in 0..400 {
            replies.push(soon("reply", send(&mut sender, &rig.heavy, Request::get(path), true).0).await);
        }
        rig.holds_back((sender, replies)).await;
    }
}

#[tokio::test]
async fn watch_events_that_never_end() {
    for path in ["/api/v1/nodes?watch=1&unfinished", "/api/v1/nodes?watch=1&unfinished-protobuf"] {
        let rig = Rig::start(&[]).await;
        let watches = join_all((0..40).map(|_| rig.heavy.get(path).try_stream())).await;
        rig.holds_back(watches).await;
    }
}

#[tokio::test]
async fn a_full_budget_does_not_make_the_upstream_look_unreachable() {
    let rig = Rig::start(&["--workers=8"]).await;
    let _watches = join_all((0..40).map(|_| rig.heavy.get("/api/v1/nodes?watch=1&unfinished").try_stream())).await;
    let dialled = rig.upstream.connections();
    // Each connection that stays open sends the next to another worker, which has to dial while the budget fills.
    let mut connections = Vec::new();
    for _ in 0..8 {
        tokio::time::sleep(std::time::Duration::from_millis(300)).await;
        let light = rig.light.pinned().await;
        light.get("/api").await.expect(200);
        connections.push(light);
    }
    assert!(rig.upstream.connections() > dialled);
}

#[tokio::test]
async fn unread_frames_of_one_byte() {
    let rig = Rig::start(&[]).await;
    let mut sender = connect(&rig.heavy, 1024).await;
    let mut watches =
        [(); 3].map(|()| send(&mut sender, &rig.heavy, Request::get("/api/v1/nodes?watch=1&bytewise"), true));
    for (reply, _) in &mut watches {
        assert_eq!(soon("reply", reply).await.unwrap().status(), 200);
    }
    // They take no more room than their bytes, so nobody has to be held back.
    rig.stays_small_and_serves_others((sender, watches)).await;
}

#[tokio::test]
async fn uploads_that_go_nowhere() {
    for (path, flags) in
        [("/api/v1/nodes?unanswered", &[][..]), ("/api/v1/namespaces/a/pods", &["--repair-pod-priority"])]
    {
        let (rig, mut uploads) = (Rig::start(flags).await, Vec::new());
        for _ in 0..30 {
            let mut sender = connect(&rig.heavy, 1 << 16).await;
            for _ in 0..10 {
                let (reply, mut body) = send(&mut sender, &rig.heavy, Request::post(path), false);
                // A refusal may be there already.
                let _ = body.send_data(Bytes::from_static(&[b' '; 1 << 20]), false);
                uploads.push((reply, body));
            }
        }
        rig.holds_back(uploads).await;
    }
}

#[tokio::test]
async fn an_open_watch_does_not_exempt_an_unread_reply_from_the_idle_timeout() {
    let rig = Rig::start(&["--idle-timeout=1s"]).await;
    let mut sender = connect(&rig.heavy, 0).await;
    let [watch, unread] = ["/api/v1/nodes?watch=1&endless", "/api/v1/nodes/a?large"]
        .map(|path| send(&mut sender, &rig.heavy, Request::get(path), true).0);
    let (_watch, mut unread) = (watch.await.unwrap(), unread.await.unwrap().into_body());
    assert_eq!(soon("reset", unread.data()).await.unwrap().unwrap_err().reason(), Some(Reason::CANCEL));
    assert_eq!(rig.proxy.metric("vestibule_open_streams", &[]).await, 1.0);
}

#[tokio::test]
async fn a_protobuf_list_that_never_comes_makes_way_for_anothers() {
    let rig = Rig::start(&[]).await;
    let stalled = tokio::spawn(rig.heavy.get("/api/v1/nodes?announced").send());
    let used = || rig.proxy.metric("vestibule_budget_used", &[("resource", "memory")]);
    wait_until("reservation", || async { used().await > LARGE_LIST as f64 }).await;
    wait_until("room", || async { rig.light.get("/api/v1/nodes?protobuf").await.status == 200 }).await;
    assert!(stalled.await.unwrap().expect_status_object(429).contains("made no progress"));
    assert!(rig.proxy.log_line("make no progress are cut").await.contains("caller="));
}

struct Rig {
    proxy: Proxy,
    heavy: Client,
    light: Client,
    idle_rss: u64,
    upstream: StandIn,
    _heavy: tokio::sync::RwLockWriteGuard<'static, ()>,
}

impl Rig {
    async fn start(flags: &[&str]) -> Self {
        let (_heavy, cluster) = (heavy().await, Cluster::signing_with("budget", Algorithm::Es256));
        let upstream = StandIn::builder(&cluster.serving).max_streams(250).serve(answer).await;
        let proxy = proxy_to_stand_in(&cluster, &upstream).flag(format!("--memory-budget={BUDGET}"));
        let proxy = proxy.flags(flags.iter().copied()).start().await;
        let [heavy, light] = ["heavy", "light"].map(|token| proxy.client().with_token(token).with_http(Http::V2));
        for client in [&heavy, &light] {
            client.get("/api").await.expect(200);
        }
        Self { idle_rss: proxy.process.rss(), proxy, heavy, light, upstream, _heavy }
    }

    /// `held` is all that keeps the attack up.
    async fn holds_back<T>(&self, held: T) {
        wait_until("refusal or eviction", || async {
            self.proxy.metric("vestibule_throttled_total", &[("resource", "memory")]).await > 0.0
        })
        .await;
        self.stays_small_and_serves_others(held).await;
    }

    async fn stays_small_and_serves_others<T>(&self, held: T) {
        for _ in 0..20 {
            self.light.get("/api").await.expect(200);
            tokio::time::sleep(std::time::Duration::from_millis(100)).await;
        }
        let growth = self.proxy.process.peak_rss() - self.idle_rss;
        assert!(growth < BUDGET / 3 * 4, "{} MiB more than when idle", growth / MIB);
        drop(held);
        wait_until("return of the memory", || async { self.proxy.process.rss() < self.idle_rss + BUDGET / 4 }).await;
    }
}

async fn answer<B>(request: Request<B>) -> http::Response<lab::standin::Body> {
    const PADDING: Bytes = Bytes::from_static(&[b'x'; 1 << 20]);
    let list = |len: usize| {
        let mut start = b"k8s\0\x0a\x0a\x12\x08NodeList\x12".to_vec();
        prost::encoding::encode_varint(len as u64, &mut start);
        Bytes::from(start)
    };
    let unfinished = |content_type: &str, start: Bytes, padding: usize| {
        let (feed, body) = channel();
        tokio::spawn(async move {
            for chunk in once(start).chain(repeat_n(PADDING, padding)) {
                feed.send(chunk).await;
            }
            feed.closed().await;
        });
        response(200, content_type, body)
    };
    match request.uri().query().and_then(|query| query.rsplit('&').next()) {
        Some("large") => response(200, JSON, chunks([r#"{"a":[""#.into(), PADDING, r#""]}"#.into()].into_iter())),
        Some("endless") => response(200, JSON, chunks(once(r#"{"a":[""#.into()).chain(repeat(PADDING)))),
        Some("pausing") => {
            let (feed, body) = channel();
            tokio::spawn(async move {
                feed.send(format!(r#"{{"a":["{}"#, "x".repeat(2048))).await;
                tokio::time::sleep(std::time::Duration::from_millis(300)).await;
                while feed.send(PADDING).await {}
            });
            response(200, JSON, body)
        }
        Some("bytewise") => response(200, JSON, chunks(once(Bytes::from(vec![b' '; 2048])).chain(repeat(" ".into())))),
        Some("unfinished") => unfinished(JSON, r#"{"object":{"metadata":{"name":""#.into(), 4),
        Some("unfinished-protobuf") => unfinished(&format!("{PROTOBUF};stream=watch"), "\x01\0\0\0".into(), 4),
        Some("announced") => unfinished(PROTOBUF, list(LARGE_LIST), 0),
        Some("protobuf") => {
            let fields = repeat_n([b"\x1a\x80\x80\x40"[..].into(), PADDING], LARGE_LIST >> 20).flatten();
            response(200, PROTOBUF, chunks(once(list(LARGE_LIST + 4 * (LARGE_LIST >> 20))).chain(fields)))
        }
        Some(_) => std::future::pending().await,
        None => response(200, JSON, full("{}")),
    }
}

/// A connection whose streams take `window` bytes, and no more until they are read.
async fn connect(client: &Client, window: u32) -> SendRequest<Bytes> {
    let mut builder = h2::client::Builder::new();
    builder.initial_window_size(window).initial_connection_window_size(1 << 24);
    let (sender, driver) = builder.handshake(client.try_tls().await.unwrap()).await.unwrap();
    tokio::spawn(driver);
    sender.ready().await.unwrap()
}

fn send(
    sender: &mut SendRequest<Bytes>,
    client: &Client,
    request: http::request::Builder,
    is_whole: bool,
) -> (ResponseFuture, SendStream<Bytes>) {
    let (uri, token) = (client.url() + &request.uri_ref().unwrap().to_string(), client.token.as_ref().unwrap());
    sender
        .send_request(request.uri(uri).header("authorization", format!("Bearer {token}")).body(()).unwrap(), is_whole)
        .unwrap()
}
