//! Watches in each framing, compared with the oracle byte for byte.

use futures_util::future::join_all;
use lab::standin::{channel, response};
use lab::{Client, Http};
use serde_json::json;

use super::fixtures::{CORE, MICE, RBAC, ZOO};
use super::twins::{assert_same, twins};
use super::{JSON, PROTOBUF, converted, count_links};
use crate::support::Fronted;

#[tokio::test]
async fn the_events_for_existing_objects() {
    let (table, partial) = (converted(JSON, "Table"), converted(PROTOBUF, "PartialObjectMetadata"));
    let built_in = [
        format!("{CORE}/configmaps?watch=true"),
        format!("{RBAC}/roles?watch=1"),
        "/api/v1/watch/nodes?".to_owned(),
        "/api/v1/watch/namespaces/default?".to_owned(),
        "/api/v1/watch/namespaces/default/configmaps/decoy?includeObject=Object".to_owned(),
    ];
    let custom = [format!("{MICE}?watch=1"), format!("{ZOO}/statuses?watch=1"), format!("{ZOO}/tables?watch=1")];
    let built_in = built_in.iter().flat_map(|path| [JSON, PROTOBUF, &table, &partial].map(|accept| (path, accept)));
    let custom = custom.iter().flat_map(|path| [JSON, &table].map(|accept| (path, accept)));

    let twins = twins().await;
    join_all(built_in.chain(custom).map(async |(path, accept)| {
        let reply = twins.agree_on_get(&format!("{path}&timeoutSeconds=2"), accept).await;
        assert!(count_links(&reply.body, "/v1/") > 0, "{path} as {accept}: {reply:?}");
    }))
    .await;
}

#[tokio::test]
async fn each_change_arrives_as_it_happens() {
    let twins = twins().await;
    let secrets = format!("/api/v1/namespaces/{}/secrets", twins.upstream.namespace().await);
    let (admin, secret) = (&twins.upstream.admin, format!("{secrets}/a"));
    for http in Http::ALL {
        let from = admin.get(&secrets).await.json()["metadata"]["resourceVersion"].take();
        let path = format!("{secrets}?watch=1&resourceVersion={}", from.as_str().unwrap());
        let mut ours = twins.client.with_http(http).get(&path).stream().await;
        let mut theirs = twins.oracle.admin.get(&path).stream().await;
        for write in [
            admin.post(&secrets, &json!({"metadata": {"name": "a"}})),
            admin.patch(&secret, &json!({"stringData": {"a": "b"}})),
            admin.delete(&secret),
        ] {
            assert!(write.await.status.is_success());
            let line = ours.line().await.unwrap();
            assert_eq!(count_links(line.as_bytes(), &secret), 1);
            assert_eq!(Some(line), theirs.line().await);
        }
    }
}

#[tokio::test]
async fn over_websocket() {
    async fn first_messages(client: &Client, accept: &str) -> Vec<(u8, Vec<u8>)> {
        let (head, mut socket) =
            client.websocket(&format!("{CORE}/configmaps?watch=1"), &[&format!("Accept: {accept}")]).await;
        assert_eq!(head.status, 101);
        vec![socket.websocket_frame().await, socket.websocket_frame().await, socket.websocket_frame().await]
    }
    let twins = twins().await;
    for accept in [JSON, PROTOBUF] {
        let (ours, theirs) =
            (first_messages(&twins.client, accept).await, first_messages(&twins.oracle.admin, accept).await);
        for ((our_kind, ours), (their_kind, theirs)) in ours.into_iter().zip(theirs) {
            assert_eq!((our_kind, count_links(&ours, CORE)), (their_kind, 1));
            assert_same(accept, &ours, &theirs);
        }
    }
}

/// The lab's etcd is too old for an apiserver to stream a list, so a stand-in does.
#[tokio::test]
async fn a_streamed_list_keeps_its_closing_bookmark_and_its_errors() {
    const ADDED: &str = r#"{"type":"ADDED","object":{"kind":"Node","apiVersion":"v1","metadata":{"name":"a"}}}"#;
    const BOOKMARK: &str = r#"{"type":"BOOKMARK","object":{"kind":"Node","apiVersion":"v1","metadata":{"resourceVersion":"7","annotations":{"k8s.io/initial-events-end":"true"}}}}"#;
    const ERROR: &str = r#"{"type":"ERROR","object":{"kind":"Status","apiVersion":"v1","metadata":{},"code":410}}"#;
    let fronted = Fronted::start(|upstream| {
        upstream.serve(async |_| {
            let (feed, body) = channel();
            tokio::spawn(async move {
                feed.send(format!("{ADDED}\n{BOOKMARK}\n{ERROR}\n")).await;
                feed.closed().await;
            });
            response(200, JSON, body)
        })
    })
    .await;
    let mut watch = fronted.client.get("/api/v1/nodes?watch=1&sendInitialEvents=true").stream().await;
    assert_eq!(watch.event().await["object"]["metadata"]["selfLink"], "/api/v1/nodes/a");
    assert_eq!([watch.line().await.unwrap(), watch.line().await.unwrap()], [BOOKMARK, ERROR]);
}
