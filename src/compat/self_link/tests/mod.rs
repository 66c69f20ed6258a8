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
