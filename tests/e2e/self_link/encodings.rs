//! gzip in both directions, and CBOR.

use std::io::Read;

use flate2::Compression;
use flate2::read::{GzDecoder, GzEncoder};
use http::Response;
use lab::Cluster;
use lab::standin::{Body, channel, full, response};

use super::fixtures::CORE;
use super::twins::{assert_same, twins};
use super::{JSON, PROTOBUF, YAML, count_links};
use crate::support::{self, Fronted};

fn read_all(mut reader: impl Read) -> Vec<u8> {
    let mut bytes = Vec::new();
    reader.read_to_end(&mut bytes).unwrap();
    bytes
}

fn gzip(bytes: &[u8]) -> Vec<u8> {
    read_all(GzEncoder::new(bytes, Compression::fast()))
}

fn gzipped(content_type: &str, body: Body) -> Response<Body> {
    let mut response = response(200, content_type, body);
    response.headers_mut().insert("content-encoding", "gzip".parse().unwrap());
    response
}

#[tokio::test]
async fn large_replies_are_compressed_for_a_client_that_asks() {
    let twins = twins().await;
    for (name, encodings, expected) in [("big", "gzip", Some("gzip")), ("big", "br", None), ("sample", "gzip", None)] {
        for accept in [JSON, YAML, PROTOBUF] {
            let path = format!("{CORE}/configmaps/{name}");
            let [ours, theirs] = [&twins.client, &twins.oracle.admin].map(async |client| {
                let reply = client.get(&path).header("accept", accept).header("accept-encoding", encodings).await;
                assert_eq!(reply.header("content-encoding"), expected, "{path} as {accept}");
                if expected.is_some() { read_all(GzDecoder::new(&reply.body[..])) } else { reply.body.into() }
            });
            assert_same(accept, &ours.await, &theirs.await);
        }
    }
}

#[tokio::test]
async fn an_upstream_may_compress_unasked_in_several_members() {
    let twins = twins().await;
    let path = format!("{CORE}/configmaps/decoy");
    for accept in [JSON, YAML, PROTOBUF] {
        let plain = twins.upstream.admin.get(&path).header("accept", accept).await.body;
        let members: Vec<u8> = plain.chunks(150).flat_map(gzip).collect();
        let serve = move |_| std::future::ready(gzipped(accept, full(members.clone())));
        let fronted = Fronted::start(|upstream| upstream.serve(serve)).await;
        let reply =
            twins.agree_through(&fronted.client, accept, |client| client.get(&path).header("accept", accept)).await;
        assert_eq!(reply.header("content-encoding"), None);
    }
}

#[tokio::test]
async fn a_compressed_watch_is_not_delayed() {
    let (feed, body) = channel();
    let body = std::sync::Mutex::new(Some(body));
    let serve = move |request: http::Request<_>| {
        let body = request.uri().query().and_then(|_| body.lock().unwrap().take());
        std::future::ready(body.map_or_else(|| response(200, JSON, full("{}")), |body| gzipped(JSON, body)))
    };
    let fronted = Fronted::start(|upstream| upstream.serve(serve)).await;
    let mut watch = fronted.client.get("/api/v1/nodes?watch=1").header("accept-encoding", "gzip").stream().await;
    assert!(!watch.headers.contains_key("content-encoding"));
    for name in ["a", "b"] {
        let event = serde_json::json!({"type": "ADDED", "object": {"metadata": {"name": name}}});
        feed.send(gzip(format!("{event}\n").as_bytes())).await;
        assert_eq!(watch.event().await["object"]["metadata"]["selfLink"], format!("/api/v1/nodes/{name}"));
    }
}

#[tokio::test]
async fn cbor_gives_way_to_a_format_with_links_or_passes_unchanged() {
    const CBOR: &str = "application/cbor";
    let api = Cluster::new("cbor").apiserver().flag("--feature-gates=CBORServingAndStorage=true").start().await;
    let proxy = support::proxy(&api).start().await;
    let client = proxy.client().with_certificate(&api.cluster.admin);

    for (accept, expected) in [(format!("{CBOR}, {JSON};q=0.9"), JSON), (format!("{CBOR}, {PROTOBUF};q=0.5"), PROTOBUF)]
    {
        assert_eq!(api.admin.get(CORE).header("accept", &accept).await.header("content-type"), Some(CBOR));
        let reply = client.get(CORE).header("accept", &accept).await.expect(200);
        assert_eq!((reply.header("content-type"), count_links(&reply.body, CORE)), (Some(expected), 1));
    }

    let unsupported = async || proxy.metric("vestibule_rewrites_total", &[("result", "unsupported")]).await;
    assert_eq!(unsupported().await, 0.0);
    let (ours, direct) =
        (client.get(CORE).header("accept", CBOR).await, api.admin.get(CORE).header("accept", CBOR).await);
    // The encoder writes a map's entries in any order.
    let sorted = |body: &[u8]| {
        body.iter().fold([0; 256], |mut counts, &byte| {
            counts[usize::from(byte)] += 1;
            counts
        })
    };
    assert_eq!((ours.header("content-type"), sorted(&ours.body)), (Some(CBOR), sorted(&direct.body)));
    assert_eq!(unsupported().await, 1.0);
}
