//! The schema against the table of versions, and the two codecs against each other. Real apiservers check both in
//! `tests/e2e/removed_apis`.

use proptest::prelude::*;
use serde_json::json;

use super::decode::DecodeError;
use super::{Message, decode, encode};
use crate::codec::CodecError;
use crate::codec::protobuf::write;
use crate::codec::testing::{damaged, field, seeded};

fn definition() -> serde_json::Value {
    let schema = json!({
        "maximum": 1.5,
        "default": {"any": [null]},
        "items": [{"type": "string"}],
        "additionalProperties": false,
        "dependencies": {"a": ["b"], "c\"": {"items": {"additionalProperties": {"minLength": 0}}}},
    });
    json!({
        "kind": "CustomResourceDefinition",
        "apiVersion": "apiextensions.k8s.io/v1beta1",
        "metadata": {"name": "é\n", "generation": -1, "creationTimestamp": "2020-02-03T04:05:06Z", "labels": {"a": ""}},
        "spec": {"validation": {"openAPIV3Schema": schema}, "conversion": {"webhookClientConfig": {"caBundle": "YWJj"}}},
    })
}

fn encoded() -> Vec<u8> {
    let mut out = Vec::new();
    encode::object(definition().to_string().as_bytes(), &mut out).unwrap();
    out
}

#[test]
fn an_object_survives_protobuf() {
    assert_eq!(decode::object(&encoded(), None), Ok(definition()));
}

#[test]
fn the_oldest_release_that_can_be_emulated_is_the_first_of_the_schema() {
    assert_eq!(*super::releases().start(), crate::config::EmulatedVersion::OLDEST_MINOR);
}

#[test]
fn only_built_in_groups_have_messages() {
    for (group, plural, name) in [
        ("", "endpoints", Some("Endpoints")),
        ("networking.k8s.io", "networkpolicies", Some("NetworkPolicy")),
        ("storage.k8s.io", "storageclasses", Some("StorageClass")),
        ("networking.istio.io", "ingresses", None),
    ] {
        assert_eq!(Message::of_resource(group, "v1", plural).map(|message| message.name), name);
    }
}

#[test]
fn nesting_is_bounded_in_both_directions() {
    const NOT: u32 = 28;
    let schema = (0..2000).fold(Vec::new(), |inner, _| field(NOT, &inner));
    let raw = field(2, &field(5, &field(1, &schema)));
    let body = [write::envelope(b"apiextensions.k8s.io/v1beta1", b"CustomResourceDefinition", raw.len()), raw].concat();
    assert_eq!(decode::object(&body, None), Err(DecodeError::Codec(CodecError::TooManyValues)));

    let deep = r#"{"not":"#.repeat(2000) + "{}" + &"}".repeat(2000);
    let text = definition().to_string().replace(r#"{"type":"string"}"#, &deep);
    assert_eq!(encode::object(text.as_bytes(), &mut Vec::new()), Err(CodecError::TooManyValues));
}

proptest! {
    #![proptest_config(seeded(512))]

    #[test]
    fn what_is_read_from_a_damaged_body_is_an_object(place: prop::sample::Index, byte: u8) {
        if let Ok(read) = decode::object(&damaged(encoded(), place, byte), None) {
            prop_assert!(read.is_object());
        }
    }
}
