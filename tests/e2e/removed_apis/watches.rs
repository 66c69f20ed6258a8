//! Lists and watches in each framing. They hold the objects that a get returns, which the oracles vouch for.

use prost::Message;
use serde_json::{Value, json};

use super::{Envelope, JSON, PROTOBUF, field, modern, path, workload};

#[derive(PartialEq, Message)]
struct Event {
    #[prost(string, tag = 1)]
    kind: String,
    /// A message whose field 1 is an envelope.
    #[prost(bytes, tag = 2)]
    object: Vec<u8>,
}

/// A change of shape, and a plain rename.
const VERSIONS: [&str; 2] = ["extensions/v1beta1", "apps/v1beta2"];

#[tokio::test]
async fn each_change_arrives_as_it_happens() {
    let modern = modern().await;
    for version in VERSIONS {
        let sets = path(version, &modern.api.namespace().await, "daemonsets");
        let (client, watch) = (&modern.client, format!("{sets}?watch=1"));
        let mut json = client.get(&watch).stream().await;
        let mut protobuf = client.get(&watch).header("accept", PROTOBUF).stream().await;
        assert_eq!(protobuf.headers["content-type"], format!("{PROTOBUF};stream=watch"));
        let mut text = client.websocket(&watch, &[]).await.1;
        let mut binary = client.websocket(&watch, &[&format!("Accept: {PROTOBUF}")]).await.1;

        let set = format!("{sets}/a");
        for (kind, write) in [
            ("ADDED", client.post(&sets, &workload("a"))),
            ("MODIFIED", client.patch(&set, &json!({"spec": {"minReadySeconds": 1}}))),
        ] {
            let expected = json!({"type": kind, "object": write.await.json()});
            assert_eq!(expected["object"]["metadata"]["selfLink"], set);
            assert_eq!(json.event().await, expected);
            let (first_byte, message) = text.websocket_frame().await;
            assert_eq!((first_byte, serde_json::from_slice::<Value>(&message).unwrap()), (0x81, expected));

            let expected =
                Event { kind: kind.into(), object: field(1, &client.get(&set).header("accept", PROTOBUF).await.body) };
            let mut frame = Vec::new();
            while frame.first_chunk().is_none_or(|len| frame.len() < 4 + u32::from_be_bytes(*len) as usize) {
                frame.extend(protobuf.chunk().await.unwrap());
            }
            assert_eq!(Event::decode(&frame[4..]).unwrap(), expected);
            let (first_byte, message) = binary.websocket_frame().await;
            assert_eq!((first_byte, Event::decode(&message[..]).unwrap()), (0x82, expected));
        }
    }
}

#[tokio::test]
async fn a_list_has_its_pages_in_every_form() {
    #[derive(PartialEq, Message)]
    struct List {
        #[prost(bytes, repeated, tag = 2)]
        items: Vec<Vec<u8>>,
    }
    let modern = modern().await;
    for version in VERSIONS {
        let (client, sets) = (&modern.client, path(version, &modern.api.namespace().await, "daemonsets"));
        let mut encoded = Vec::new();
        for name in ["a", "b", "c"] {
            let mut set = workload(name);
            // Longer than any chunk.
            set["metadata"]["annotations"] = json!({"filler": "é".repeat(60_000)});
            client.create(&sets, &set).await;
            encoded
                .push(Envelope::of(&client.get(&format!("{sets}/{name}")).header("accept", PROTOBUF).await.body).raw);
        }
        let list = Envelope::of(&client.get(&sets).header("accept", PROTOBUF).await.body);
        assert_eq!(list.type_meta, Envelope::new(version, "DaemonSetList", vec![]).type_meta);
        assert!(List::decode(&list.raw[..]).unwrap().items == encoded);

        let first = client.get(&format!("{sets}?limit=2")).await.json();
        let rest = client
            .get(&format!("{sets}?limit=2&continue={}", first["metadata"]["continue"].as_str().unwrap()))
            .await
            .json();
        assert_eq!([&first["items"][1]["metadata"]["name"], &rest["items"][0]["metadata"]["name"]], ["b", "c"]);

        let partial = format!("{JSON};as=PartialObjectMetadataList;g=meta.k8s.io;v=v1");
        let partial = client.get(&sets).header("accept", partial).await.json();
        assert_eq!(
            [&partial["apiVersion"], &partial["items"][2]["metadata"]["selfLink"]],
            ["meta.k8s.io/v1", &format!("{sets}/c")]
        );
        client.get(&sets).header("accept", "text/html").await.expect_status_object(406);
    }
}

#[tokio::test]
async fn a_table_can_be_watched_by_the_old_path() {
    let modern = modern().await;
    let namespace = modern.api.namespace().await;
    modern.client.create(&path("extensions/v1beta1", &namespace, "daemonsets"), &workload("a")).await;
    let watch = modern
        .client
        .get(&format!("/apis/extensions/v1beta1/watch/namespaces/{namespace}/daemonsets/a?includeObject=Object"));
    let event = watch.header("accept", format!("{JSON};as=Table;g=meta.k8s.io;v=v1")).stream().await.event().await;
    let object = &event["object"]["rows"][0]["object"];
    assert_eq!(
        (&object["apiVersion"], &object["spec"]["templateGeneration"]),
        (&json!("extensions/v1beta1"), &json!(1))
    );
}
