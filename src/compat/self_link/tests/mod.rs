//! Each format is held to a plain implementation that decodes the whole reply, on generated replies and cuts.

mod json;
mod model;
mod protobuf;
mod websocket;
mod yaml;

use bytes::BytesMut;
use proptest::prelude::*;

use super::links::Links;
use super::rewriter::Rewriter;
use crate::api::route::Route;
use crate::codec::CodecError;
use crate::codec::Transform;
use crate::codec::testing::*;

fn try_links(request: &str) -> Option<Links> {
    let (method, uri) = request.split_once(' ').unwrap();
    Links::for_route(&Route::parse(&method.parse().unwrap(), &uri.parse().unwrap()).unwrap())
}

fn links(request: &str) -> Links {
    try_links(request).unwrap()
}

#[test]
fn an_open_watch_does_not_keep_the_buffer_that_its_request_was_read_into() {
    let buffer = bytes::Bytes::from("/api/v1/pods?watch=1".to_owned());
    let uri = http::uri::PathAndQuery::from_maybe_shared(buffer.clone()).unwrap();
    let links = Links::for_route(&Route::parse(&http::Method::GET, &uri).unwrap()).unwrap();
    drop(uri);
    assert!(buffer.is_unique());
    assert_eq!((links.is_watch(), links.list_link()), (true, &b"/api/v1/pods"[..]));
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
