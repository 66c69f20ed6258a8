//! Bodies, over both HTTP versions on both sides.

use bytes::Bytes;
use http::{Method, Request, Response, Version};
use http_body_util::BodyExt;
use hyper::body::Incoming;
use lab::standin::{Body, Feed, channel, chunks, full, response};
use lab::{Http, soon, virtual_cluster};
use serde_json::json;
use tokio::sync::mpsc;

use super::VERSIONS;
use crate::support::{Fronted, noise, proxy, root_client};

/// A path whose bodies belong to the user.
const SERVICE: &str = "/api/v1/namespaces/default/services/web/proxy/";

#[tokio::test]
async fn an_object_lives_its_life_over_one_connection_of_either_version() {
    let api = virtual_cluster().await;
    let proxy = proxy(api).start().await;
    let root = root_client(&proxy, api).await;
    for (http, version) in [(Http::V1, Version::HTTP_11), (Http::V2, Version::HTTP_2)] {
        let client = root.with_http(http).pinned().await;
        let maps = format!("/api/v1/namespaces/{}/configmaps", api.namespace().await);
        let (path, large) = (format!("{maps}/large"), "0123456789".repeat(90_000));

        let mut map = client.create(&maps, &json!({"metadata": {"name": "large"}, "data": {"a": large}})).await;
        map["data"]["b"] = json!("put");
        client.put(&path, &map).await.expect(200);
        client.patch(&path, &json!({"data": {"c": "patch"}})).await.expect(200);
        let read = client.get(&path).await.expect(200);
        assert_eq!(read.version, version);
        assert!(read.json()["data"] == json!({"a": large, "b": "put", "c": "patch"}));

        client.delete(&path).await.expect(200);
        assert_eq!(client.get(&path).await.expect_status_object(404), r#"configmaps "large" not found"#);
    }
}

#[tokio::test]
async fn bodies_stream_in_both_directions_at_once() {
    for (near, far) in VERSIONS {
        let fronted = Fronted::start(|upstream| upstream.only(far).serve(echo)).await;
        let (upload, body) = channel();
        let mut reply = fronted.client.with_http(near).request(Method::POST, SERVICE).body(body).stream().await;
        // Each line is sent only when the last has come back, so a proxy that holds either body hangs.
        for line in ["one", "two", "three"] {
            assert!(upload.send(format!("{line}\n")).await);
            assert_eq!(reply.line().await.as_deref(), Some(line), "{near:?} to {far:?}");
        }
        drop(upload);
        assert_eq!(reply.line().await, None, "{near:?} to {far:?}");

        let expected = if far == Http::V1 { Version::HTTP_11 } else { Version::HTTP_2 };
        assert_eq!(fronted.upstream.requests_to(SERVICE)[0].version, expected);
    }
}

#[tokio::test]
async fn large_bodies_arrive_intact_with_or_without_a_stated_length() {
    let content = Bytes::from(noise(8 << 20));
    for (near, far) in VERSIONS {
        let fronted = Fronted::start(|upstream| upstream.only(far).serve(echo)).await;
        let pieces: Vec<_> = content.chunks(50_001).map(|piece| content.slice_ref(piece)).collect();
        for body in [full(content.clone()), chunks(pieces.into_iter())] {
            let reply = fronted.client.with_http(near).request(Method::PUT, SERVICE).body(body).await.expect(200);
            assert!(reply.body == content, "{near:?} to {far:?}: {} bytes came back", reply.body.len());
        }
    }
}

#[tokio::test]
async fn a_reply_that_breaks_off_is_not_ended_cleanly() {
    for (near, far) in VERSIONS {
        let (fronted, mut feeds) = fed_upstream(far).await;
        let mut reply = fronted.client.with_http(near).get(SERVICE).stream().await;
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
            let is_upload = request.uri().path() == SERVICE;
            let (feed, body) = channel();
            if is_upload {
                sender.send((request.into_body(), feed)).unwrap();
            }
            async { response(200, "text/plain", body) }
        };
        let fronted = Fronted::start(|upstream| upstream.only(far).serve(keep_body)).await;
        let (upload, body) = channel();
        let _reply = fronted.client.with_http(near).request(Method::POST, SERVICE).body(body).stream().await;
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
        let reply = fronted.client.with_http(near).get(SERVICE).stream().await;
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
                None => response(200, "text/plain", full("twelve bytes")),
            }
        };
        let fronted = Fronted::start(|upstream| upstream.only(far).serve(answer)).await;
        let client = fronted.client.with_http(near).pinned().await;
        let head = client.request(Method::HEAD, SERVICE).await.expect(200);
        assert_eq!((head.header("content-length"), head.body.len()), (Some("12"), 0), "{near:?} to {far:?}");
        for status in [204, 304] {
            client.get(&format!("{SERVICE}?{status}")).await.expect(status);
        }
        assert_eq!(client.get(SERVICE).await.text(), "twelve bytes");
    }
}

async fn echo(request: Request<Incoming>) -> Response<Body> {
    response(200, "application/octet-stream", request.into_body().map_err(std::io::Error::other).boxed_unsync())
}

/// Answers each request for [`SERVICE`] with a body that the test feeds.
async fn fed_upstream(http: Http) -> (Fronted, mpsc::UnboundedReceiver<Feed>) {
    let (sender, feeds) = mpsc::unbounded_channel();
    let answer = move |request: Request<Incoming>| {
        let (feed, body) = channel();
        if request.uri().path() == SERVICE {
            sender.send(feed).unwrap();
        }
        async { response(200, "text/plain", body) }
    };
    (Fronted::start(|upstream| upstream.only(http).serve(answer)).await, feeds)
}
