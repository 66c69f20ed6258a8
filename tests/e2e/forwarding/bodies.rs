//! Bodies, over both HTTP versions on both sides.

use std::iter;

use bytes::Bytes;
use http::{Method, Request, Response};
use http_body_util::BodyExt;
use hyper::body::Incoming;
use lab::standin::{Body, Feed, channel, chunks, full, response};
use lab::{Http, soon, virtual_cluster};
use serde_json::json;
use tokio::sync::mpsc;

use super::{VERSIONS, fronted, version};
use crate::support::{Fronted, noise, proxy, root_client};

const THING: &str = "/apis/example.com/v1/things/one";

#[tokio::test]
async fn an_object_lives_its_life_over_one_connection_of_either_version() {
    let api = virtual_cluster().await;
    let proxy = proxy(api).start().await;
    let root = root_client(&proxy, api).await;
    for http in Http::ALL {
        let client = root.with_http(http).pinned().await;
        let maps = format!("/api/v1/namespaces/{}/configmaps", api.namespace().await);
        let (path, large) = (format!("{maps}/large"), "0123456789".repeat(90_000));

        let mut map = client.create(&maps, &json!({"metadata": {"name": "large"}, "data": {"a": large}})).await;
        map["data"]["b"] = json!("put");
        client.put(&path, &map).await.expect(200);
        client.patch(&path, &json!({"data": {"c": "patch"}})).await.expect(200);
        let read = client.get(&path).await.expect(200);
        assert_eq!(read.version, version(http));
        assert!(read.json()["data"] == json!({"a": large, "b": "put", "c": "patch"}));

        client.delete(&path).await.expect(200);
        assert_eq!(client.get(&path).await.expect_status_object(404), r#"configmaps "large" not found"#);
    }
}

#[tokio::test]
async fn bodies_stream_in_both_directions_at_once() {
    for (near, far) in VERSIONS {
        let fronted = fronted(far, echo).await;
        let (upload, body) = channel();
        let mut reply = fronted.client.with_http(near).request(Method::POST, THING).body(body).stream().await;
        // Each line is sent only when the last has come back, so a proxy that holds either body hangs.
        for line in ["one", "two", "three"] {
            assert!(upload.send(format!("{line}\n")).await);
            assert_eq!(reply.line().await.as_deref(), Some(line), "{near:?} to {far:?}");
        }
        drop(upload);
        assert_eq!(reply.line().await, None, "{near:?} to {far:?}");

        assert_eq!(fronted.upstream.requests_to(THING)[0].version, version(far));
    }
}

#[tokio::test]
async fn large_bodies_arrive_intact_with_or_without_a_stated_length() {
    let content = Bytes::from(noise(8 << 20));
    for (near, far) in VERSIONS {
        let fronted = fronted(far, echo).await;
        let pieces: Vec<_> = content.chunks(50_001).map(|piece| content.slice_ref(piece)).collect();
        for body in [full(content.clone()), chunks(pieces.into_iter())] {
            let reply = fronted.client.with_http(near).request(Method::PUT, THING).body(body).await.expect(200);
            assert!(reply.body == content, "{near:?} to {far:?}: {} bytes came back", reply.body.len());
        }
    }
}

#[tokio::test]
async fn a_reply_that_breaks_off_is_not_ended_cleanly() {
    for (near, far) in VERSIONS {
        let (fronted, mut feeds) = fed_upstream(far).await;
        let mut reply = fronted.client.with_http(near).get(THING).stream().await;
        let feed = feeds.recv().await.unwrap();
        feed.send("so far\n").await;
        assert_eq!(reply.line().await.as_deref(), Some("so far"));
        feed.abort().await;
        let end = soon("end of the reply", reply.try_line()).await;
        assert!(end.is_err(), "{near:?} to {far:?}: {end:?}");
    }
}

#[tokio::test]
async fn an_upload_that_breaks_off_is_not_ended_cleanly() {
    for (near, far) in VERSIONS {
        let (sender, mut uploads) = mpsc::unbounded_channel();
        let keep_body = move |request: Request<Incoming>| {
            let (feed, body) = channel();
            sender.send((request.into_body(), feed)).unwrap();
            async { response(200, "text/plain", body) }
        };
        let fronted = fronted(far, keep_body).await;
        let (upload, body) = channel();
        let _reply = fronted.client.with_http(near).request(Method::POST, THING).body(body).stream().await;
        let (mut received, _feed) = uploads.recv().await.unwrap();
        upload.send("half").await;
        soon("first half", received.frame()).await.unwrap().unwrap();
        upload.abort().await;
        assert!(soon("end of the upload", received.collect()).await.is_err(), "{near:?} to {far:?}");
    }
}

#[tokio::test]
async fn a_client_that_leaves_cancels_its_upstream_request() {
    for (near, far) in VERSIONS {
        let (fronted, mut feeds) = fed_upstream(far).await;
        let reply = fronted.client.with_http(near).get(THING).stream().await;
        let feed = feeds.recv().await.unwrap();
        drop(reply);
        soon(&format!("cancellation from {near:?} to {far:?}"), feed.closed()).await;
    }
}

#[tokio::test]
async fn replies_without_a_body_keep_the_connection_usable() {
    for (near, far) in VERSIONS {
        let answer = |request: Request<Incoming>| async move {
            match request.uri().query().and_then(|status| status.parse().ok()) {
                Some(status) => response(status, "text/plain", full("")),
                None if request.method() == Method::HEAD => {
                    Response::builder().header("content-length", 12).body(chunks(iter::empty())).unwrap()
                }
                None => response(200, "text/plain", full("twelve bytes")),
            }
        };
        let fronted = fronted(far, answer).await;
        let client = fronted.client.with_http(near).pinned().await;
        let head = client.request(Method::HEAD, THING).await.expect(200);
        assert_eq!((head.header("content-length"), head.body.len()), (Some("12"), 0), "{near:?} to {far:?}");
        for status in [204, 304] {
            client.get(&format!("{THING}?{status}")).await.expect(status);
        }
        assert_eq!(client.get(THING).await.text(), "twelve bytes");
    }
}

#[tokio::test]
async fn the_proxys_own_refusal_of_a_head_request_has_no_body() {
    let fronted = fronted(Http::V2, echo).await;
    for http in Http::ALL {
        let reply = fronted.proxy.client().with_http(http).request(Method::HEAD, THING).await.expect(401);
        assert!(reply.body.is_empty(), "{http:?}: {reply:?}");
    }
}

#[tokio::test]
async fn a_client_that_waits_for_100_continue_is_told_to_go_on() {
    for far in Http::ALL {
        let read_then_echo = |request: Request<Incoming>| async {
            response(200, "text/plain", full(request.into_body().collect().await.unwrap().to_bytes()))
        };
        let fronted = fronted(far, read_then_echo).await;
        let mut connection = fronted.client.raw().await;
        let headers = "Host: localhost\r\nAuthorization: Bearer anything\r\nContent-Length: 4\r\nExpect: 100-continue";
        connection.send(format!("PUT {THING} HTTP/1.1\r\n{headers}\r\n\r\n")).await;
        assert_eq!(connection.head().await.status, 100);
        connection.send("body").await;
        assert_eq!(connection.head().await.status, 200);
        assert_eq!(connection.bytes(4).await, b"body");
    }
}

async fn echo(request: Request<Incoming>) -> Response<Body> {
    response(200, "application/octet-stream", request.into_body().map_err(std::io::Error::other).boxed_unsync())
}

/// Answers each request with a body that the test feeds.
async fn fed_upstream(http: Http) -> (Fronted, mpsc::UnboundedReceiver<Feed>) {
    let (sender, feeds) = mpsc::unbounded_channel();
    let answer = move |_| {
        let (feed, body) = channel();
        sender.send(feed).unwrap();
        async { response(200, "text/plain", body) }
    };
    (fronted(http, answer).await, feeds)
}

#[tokio::test]
async fn the_start_of_a_list_arrives_though_the_rest_stalls() {
    const START: &str = r#"{"items":["#;
    let fronted = Fronted::start(|upstream| {
        upstream.serve(async |_| {
            let (feed, body) = channel();
            tokio::spawn(async move {
                feed.send(START).await;
                feed.closed().await;
            });
            response(200, "application/json", body)
        })
    })
    .await;
    for agent in ["old/v0.0.0", "kubectl/v1.34.0"] {
        let mut list = fronted.client.get("/api/v1/nodes").header("user-agent", agent).stream().await;
        assert_eq!(list.chunk().await.unwrap(), START);
    }
}
