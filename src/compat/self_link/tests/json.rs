//! Links in JSON, against the model.

use proptest::sample::Index;
use serde_json::{Value, json};

use super::model::{LIST_PATH, Reply, reply, single_reply};
use super::*;
use crate::api::media::Format;
use crate::codec::json::skip::Skipper;
use crate::codec::{EventBoundary, MAX_HELD_BYTES, MAX_NESTING};

const PODS: &str = "GET /api/v1/pods";

fn rewrite(request: &str, body: &[u8], sizes: &[usize]) -> Result<String, CodecError> {
    run(Rewriter::json(links(request)), body, sizes).map(|out| String::from_utf8_lossy(&out).into())
}

/// As Go writes it.
fn encode(value: &Value, is_pretty: bool) -> String {
    let text = if is_pretty { format!("{value:#}") } else { format!("{value}\n") };
    text.replace('&', r"\u0026").replace('<', r"\u003c")
}

pub fn event(object: Value) -> String {
    encode(&json!({"type": "ADDED", "object": object}), false)
}

proptest! {
    #![proptest_config(seeded(128))]

    #[test]
    fn equals_serde_json_byte_for_byte_however_it_is_cut(reply in reply(), is_pretty: bool, sizes in cuts()) {
        let (body, expected) = (encode(&reply.body, is_pretty), encode(&reply.with_links(), is_pretty));
        for sizes in [WHOLE, &[1], &sizes] {
            prop_assert_eq!(&rewrite(&reply.request(), body.as_bytes(), sizes)?, &expected);
        }
    }

    #[test]
    fn nothing_but_links_changes(reply in reply()) {
        let out = rewrite(&reply.request(), encode(&reply.body, false).as_bytes(), WHOLE)?;
        let linked = Reply { form: reply.form, body: serde_json::from_str(&out)? };
        prop_assert_eq!(linked.without_links().to_string(), reply.without_links().to_string());
    }

    #[test]
    fn each_watch_event_is_out_once_it_is_in(replies in prop::collection::vec(single_reply(), 1..4), sizes in cuts()) {
        let mut rewriter = Rewriter::json(links(&format!("GET {LIST_PATH}?watch=1")));
        let mut boundary = EventBoundary::new(Some(Format::Json));
        for reply in replies {
            let mut out = BytesMut::new();
            for (index, chunk) in cut(event(reply.body.clone()).as_bytes(), &sizes).enumerate() {
                prop_assert_eq!(boundary.is_between_events(), index == 0);
                boundary.advance(chunk);
                rewriter.push(chunk, &mut out)?;
            }
            prop_assert_eq!(out, event(reply.with_links()));
        }
    }

    #[test]
    fn a_truncated_body_is_an_error(reply in reply(), place: Index, sizes in cuts()) {
        let body = encode(&reply.body, true);
        let part = &body.as_bytes()[..1 + place.index(body.len() - 1)];
        prop_assert_eq!(rewrite(&reply.request(), part, &sizes), Err(CodecError::Truncated));
    }

    #[test]
    fn damage_is_never_hidden(reply in reply(), place: Index, byte in prop::sample::select(&b"{}[]\",:\\x0"[..]), sizes in cuts()) {
        let body = damaged(encode(&reply.body, false).into(), place, byte);
        let outcome = run(Rewriter::json(links(&reply.request())), &body, &sizes);
        prop_assert_eq!(&outcome, &run(Rewriter::json(links(&reply.request())), &body, WHOLE));
        if serde_json::from_slice::<Value>(&body).is_ok() {
            prop_assert!(serde_json::from_slice::<Value>(&outcome?).is_ok());
        }
    }
}

proptest! {
    #![proptest_config(seeded(2000))]

    #[test]
    fn blocks_are_skipped_as_single_bytes_are(
        input in prop::collection::vec(prop::sample::select(&br#"{{[}]"\\\a"#[..]), 0..400),
        size in 60..400usize,
    ) {
        let (mut by_block, mut by_byte) = (Skipper::OPENED, Skipper::OPENED);
        for chunk in input.chunks(size) {
            let end = by_byte.skip_bytes(chunk)?;
            prop_assert_eq!(by_block.skip(chunk)?, end);
            if end.is_some() {
                break;
            }
            prop_assert_eq!(by_block, by_byte);
        }
    }
}

#[test]
fn the_request_supplies_what_the_object_lacks() {
    for (request, metadata, link) in [
        ("POST /api/v1/namespaces/a/serviceaccounts/b/token", "{}", "/api/v1/namespaces/a/serviceaccounts/b/token"),
        ("POST /api/v1/namespaces/a/pods", r#"{"name":"b"}"#, "/api/v1/namespaces/a/pods/b"),
        ("PUT /api/v1/namespaces/a/finalize", r#"{"name":"a"}"#, "/api/v1/namespaces/a/finalize"),
        ("GET /api/v1/%6eodes/?limit=1", "{}", "/api/v1/%6eodes/"),
        ("GET /api/v1/nodes/a", r#"{"n\u0061me":"\u0062","self\u004cink":null}"#, "/api/v1/nodes/b"),
    ] {
        let out = rewrite(request, format!(r#"{{"met\u0061data":{metadata}}}"#).as_bytes(), &[1]).unwrap();
        assert_eq!(serde_json::from_str::<Value>(&out).unwrap()["metadata"]["selfLink"], link);
        assert_eq!(out.matches("ink\"").count(), 1, "{out}");
    }
}

#[test]
fn what_has_no_link_passes_unchanged() {
    let status = r#"{"kind":"Status","apiVersion":"v1","metadata":{},"status":"Success","details":{"name":"b"}}"#;
    let bookmark = r#"{"type":"BOOKMARK","object":{"metadata":{"annotations":{"k8s.io/initial-events-end":"true"}}}}"#;
    for (request, body) in [
        ("DELETE /api/v1/namespaces/a/secrets/b", status),
        ("DELETE /api/v1/namespaces/a/secrets", status),
        ("POST /api/v1/namespaces/a/pods/b/eviction", status),
        ("POST /apis/authentication.k8s.io/v1/tokenreviews", r#"{"metadata":{"creationTimestamp":null}}"#),
        ("GET /api/v1/watch/namespaces/a/pods/b", bookmark),
        (PODS, r#"{"metadata":null,"items":[null,1,[{"metadata":{"name":"a"}}],{}]}"#),
        ("GET /apis/g/v1/things/a/facts", r#"[{"metadata":{"name":"a"}}]"#),
        ("GET /apis/g/v1/things/a/facts", "true"),
    ] {
        assert_eq!(rewrite(request, body.as_bytes(), &[3]).unwrap(), body);
    }
}

#[test]
fn rows_are_user_data_unless_a_table_was_asked_for() {
    let body = br#"{"apiVersion":"meta.k8s.io/v1","kind":"Table","rows":[{"object":{"metadata":{"name":"a"}}}]}"#;
    let is_changed = |accept: &str| {
        let links = links("GET /api/v1/nodes/a").accepting(Some(&accept.parse().unwrap()));
        run(Rewriter::json(links), body, WHOLE).unwrap() != body
    };
    assert!(is_changed("application/json;as=Table;g=meta.k8s.io;v=v1"));
    assert!(!is_changed("application/json"));
}

#[test]
fn broken_structure_is_an_error() {
    for body in
        ["<html>", "{]", r#"{"a" 1}"#, r#"{"a":1,}"#, r#"{"a":nul}"#, r#"{"items":[{},]}"#, "{}}", r#"{"\x":1}"#]
    {
        assert_eq!(rewrite(PODS, body.as_bytes(), WHOLE), Err(CodecError::Malformed("JSON")), "{body}");
    }
}

#[test]
fn nesting_is_limited() {
    let nested = |depth: u32| format!(r#"{{"a":{}{}}}"#, "[".repeat(depth as usize), "]".repeat(depth as usize));
    assert!(rewrite(PODS, nested(MAX_NESTING).as_bytes(), WHOLE).is_ok());
    assert_eq!(rewrite(PODS, nested(MAX_NESTING + 1).as_bytes(), WHOLE), Err(CodecError::TooDeep));
}

#[test]
fn what_is_held_is_limited() {
    let endless = [br#"{"metadata":{"name":""#, &vec![b'a'; MAX_HELD_BYTES][..]].concat();
    assert_eq!(rewrite(PODS, &endless, &[1 << 20]), Err(CodecError::TooLarge));
}
