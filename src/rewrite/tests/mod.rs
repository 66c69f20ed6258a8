//! Each format is held to a plain implementation that decodes the whole reply, on generated replies and cuts.

mod gzip;
mod json;
mod media;
mod model;
mod priority;
mod protobuf;
mod websocket;
mod yaml;

use bytes::BytesMut;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::{Links, RewriteError, Rewriter};
use crate::route::Route;

fn seeded(cases: u32) -> ProptestConfig {
    ProptestConfig { cases, rng_seed: RngSeed::Fixed(123), failure_persistence: None, ..ProptestConfig::default() }
}

fn try_links(request: &str) -> Option<Links> {
    let (method, uri) = request.split_once(' ').unwrap();
    Links::for_route(&Route::parse(&method.parse().unwrap(), &uri.parse().unwrap()).unwrap())
}

fn links(request: &str) -> Links {
    try_links(request).unwrap()
}

/// Chunk sizes, to be used in turn.
fn cuts() -> impl Strategy<Value = Vec<usize>> {
    prop::collection::vec(prop_oneof![1..4usize, 1..200usize], 1..6)
}

fn cut<'a>(mut body: &'a [u8], sizes: &'a [usize]) -> impl Iterator<Item = &'a [u8]> {
    sizes
        .iter()
        .cycle()
        .map_while(move |&size| body.split_off(..size.min(body.len())).filter(|chunk| !chunk.is_empty()))
}

const WHOLE: &[usize] = &[usize::MAX];

fn run(mut rewriter: Rewriter, body: &[u8], sizes: &[usize]) -> Result<Vec<u8>, RewriteError> {
    let mut out = BytesMut::new();
    cut(body, sizes).try_for_each(|chunk| rewriter.push(chunk, &mut out))?;
    rewriter.finish(&mut out)?;
    Ok(out.into())
}

/// The body with one byte changed.
fn damaged(mut body: Vec<u8>, place: prop::sample::Index, byte: u8) -> Vec<u8> {
    *place.get_mut(&mut body) = byte;
    body
}

#[test]
fn replies_that_are_not_api_objects_are_never_touched() {
    for request in [
        "GET /apis/apps/v1",
        "GET /openapi/v2",
        "HEAD /api/v1/pods",
        "GET /api/v1/namespaces/a/pods/b/log",
        "GET /api/v1/namespaces/a/services/b/proxy/api/v1/pods",
        "GET /apis/external.metrics.k8s.io/v1beta1/namespaces/a/queue_length",
    ] {
        assert!(try_links(request).is_none(), "{request}");
    }
}
