//! Clients and upstreams that send too much, or nonsense.

use bytes::Bytes;
use futures_util::future::join_all;
use http::Method;
use lab::standin::{Body, channel, chunks, full, json_response, response};
use lab::{Algorithm, Client, Cluster, Http, Proxy, StandIn};
use serde_json::json;

use super::{Envelope, JSON, ON, PROTOBUF, field, modern, path};
use crate::support;

const INGRESSES: &str = "/apis/extensions/v1beta1/ingresses";
const LIST_START: &str = r#"{"kind":"IngressList","apiVersion":"networking.k8s.io/v1","metadata":{},"items":["#;

/// An upstream that has today's Ingress, and answers for it with `body`.
async fn fronting(body: impl Fn() -> Body + Send + Sync + 'static) -> (Client, Proxy, StandIn) {
    let cluster = Cluster::signing_with("stand-in", Algorithm::Es256);
    let upstream = StandIn::builder(&cluster.serving).serve(move |request| {
        std::future::ready(match request.uri().path() {
            "/apis/extensions/v1beta1" => json_response(404, &json!({})),
            "/apis/networking.k8s.io/v1" => json_response(200, &json!({"resources": [{"name": "ingresses"}]})),
            _ => response(200, JSON, body()),
        })
    });
    let upstream = upstream.await;
    let proxy = support::proxy_to_stand_in(&cluster, &upstream)
        .flags([ON, "--self-link=never", "--memory-budget=64Mi"])
        .start()
        .await;
    (proxy.client().with_token("anything"), proxy, upstream)
}

fn endless(start: &'static str, repeated: String) -> Body {
    chunks([Bytes::from(start)].into_iter().chain(std::iter::repeat(repeated.into())))
}

#[tokio::test]
async fn a_reshaped_list_streams_in_json_and_is_held_within_the_budget_in_protobuf() {
    let item = json!({"metadata": {"name": "x".repeat(60_000)}, "spec": {"defaultBackend": {}}});
    let (client, _proxy, _upstream) = fronting(move || endless(LIST_START, format!("{item},"))).await;
    let (mut list, mut read) = (client.get(INGRESSES).stream().await, Vec::new());
    while read.len() < 1 << 20 {
        read.extend(list.chunk().await.unwrap());
    }
    assert!(String::from_utf8_lossy(&read).contains(r#""spec":{"backend":{"servicePort":0}}"#));
    drop(list);
    let refusal = client.get(INGRESSES).header("accept", PROTOBUF).await;
    assert!(refusal.expect_status_object(507).contains("--memory-budget"));
}

#[tokio::test]
async fn a_reshaped_protobuf_list_of_half_the_budget_is_served() {
    let item = Bytes::from(format!("{},", json!({"metadata": {"name": "x".repeat(1 << 16)}})));
    let items = move || std::iter::repeat_n(item.clone(), 512).chain([Bytes::from("{}]}")]);
    let (client, _proxy, _upstream) = fronting(move || chunks([LIST_START.into()].into_iter().chain(items()))).await;
    let list = client.get(INGRESSES).header("accept", PROTOBUF).await.expect(200);
    assert!(list.body.len() > 32 << 20);
}

#[tokio::test]
async fn large_objects_are_reshaped_at_once_until_the_budget_is_full() {
    let _heavy = support::heavy().await;
    let metadata = json!({"name": "a", "annotations": {"a": "x".repeat(1_000_000)}});
    let object = json!({"kind": "Ingress", "apiVersion": "networking.k8s.io/v1", "metadata": metadata});
    let object = Bytes::from(object.to_string());
    let (client, proxy, _upstream) = fronting(move || full(object.clone())).await;
    let (client, ingress) = (client.with_http(Http::V2).pinned().await, format!("{INGRESSES}/a"));
    let at_once = |count| join_all((0..count).map(|_| client.get(&ingress).send()));
    let idle = proxy.process.rss();

    for reply in at_once(16).await {
        reply.expect(200);
    }
    for refusal in at_once(500).await.into_iter().filter(|reply| reply.status != 200) {
        assert!(refusal.expect_status_object(429).contains("--memory-budget"));
    }
    // The windows of so many streams take a budget of this size once more.
    let growth = (proxy.process.peak_rss() - idle) >> 20;
    assert!(growth < 3 * 64, "{growth} MiB");
}

#[tokio::test]
async fn an_upstreams_endless_or_broken_object_is_not_passed_on() {
    let (client, proxy, _upstream) = fronting(|| endless(r#"{"kind":"Ingress","a":""#, "x".repeat(1 << 16))).await;
    client.get(&format!("{INGRESSES}/a")).await.expect_status_object(502);
    proxy.log_line("larger than 16 MiB").await;

    let (client, _proxy, _upstream) = fronting(|| full(LIST_START)).await;
    assert!(client.get(INGRESSES).try_send().await.is_err());
    client.get(INGRESSES).header("accept", PROTOBUF).await.expect_status_object(502);
}

#[tokio::test]
async fn bookmarks_and_errors_pass_through_a_watch() {
    const BOOKMARK: &str = r#"{"type":"BOOKMARK","object":{"kind":"Ingress","apiVersion":"networking.k8s.io/v1","metadata":{"resourceVersion":"7"}}}"#;
    const ERROR: &str =
        r#"{"type":"ERROR","object":{"kind":"Status","apiVersion":"v1","metadata":{},"reason":"Expired","code":410}}"#;
    let events = || {
        let (feed, body) = channel();
        tokio::spawn(async move { feed.send(format!("{BOOKMARK}\n{ERROR}\n")).await });
        body
    };
    let (client, _proxy, _upstream) = fronting(events).await;
    let watch = format!("{INGRESSES}?watch=1");
    assert_eq!(
        client.get(&watch).await.text(),
        format!("{}\n{ERROR}\n", BOOKMARK.replace("networking.k8s.io/v1", "extensions/v1beta1"))
    );
    let status = Envelope::new("v1", "Status", [field(1, b""), field(4, b"Expired"), vec![0x30, 0x9a, 0x03]].concat());
    assert!(client.get(&watch).header("accept", PROTOBUF).await.body.ends_with(&status.body()));
}

#[tokio::test]
async fn a_body_that_is_too_large_or_malformed_is_refused() {
    let client = &modern().await.client;
    let ingresses = path("extensions/v1beta1", "default", "ingresses");
    let protobuf = |raw| Envelope::new("extensions/v1beta1", "Ingress", raw).body();
    for (media_type, body, code, cause) in [
        (JSON, vec![b' '; (3 << 20) + 1], 413, "larger than 3 MiB"),
        (JSON, format!("[{}0]", "0,".repeat(200_000)).into(), 413, "100000 values"),
        (JSON, "[".repeat(5000).into(), 400, "not valid JSON"),
        (JSON, br#"{"apiVersion":"networking.k8s.io/v1"}"#.into(), 400, "an object of extensions/v1beta1"),
        ("application/yaml", b"a: [".into(), 400, "not valid YAML"),
        ("text/plain", b"{}".into(), 415, "JSON, YAML or protobuf"),
        (PROTOBUF, protobuf(field(2, &field(3, b"").repeat(200_000))), 413, "100000 values"),
        (PROTOBUF, protobuf(field(2, &field(99, b"new"))), 400, "field 99 of IngressSpec"),
        (PROTOBUF, protobuf(field(2, &[0x98, 0x06, 0])), 400, "field 99 of IngressSpec"),
        (PROTOBUF, protobuf(vec![0x0a, 0x7f]), 400, "ends part-way"),
    ] {
        let refusal = client.request(Method::POST, &ingresses).bytes(media_type, body).await;
        assert!(refusal.expect_status_object(code).contains(cause), "{refusal:?}");
    }
}
