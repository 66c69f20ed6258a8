//! The filter against a plain implementation on parsed values. Real apiservers check the shapes in `tests/e2e/emulation`.

use bytes::BytesMut;
use proptest::prelude::*;
use serde_json::{Value, json};

use super::{Filter, Shape};
use crate::codec::testing::{WHOLE, cuts, damaged, run, seeded};
use crate::codec::{CodecError, Transform};

const OBJECT: Shape = Shape::Tagged { is_list: false };
const LIST: Shape = Shape::Tagged { is_list: true };

fn plain(value: &Value, mut shape: Shape, minor: u32) -> Value {
    match value {
        Value::Array(elements) => elements.iter().map(|element| plain(element, shape, minor)).collect(),
        Value::Object(members) => {
            if let (Shape::Tagged { is_list }, Some(kind)) = (shape, value["kind"].as_str()) {
                shape = Shape::of_kind(value["apiVersion"].as_str().unwrap(), kind, is_list, minor);
            }
            let known = |(name, member): (&String, _)| {
                Some((name.clone(), plain(member, shape.member(name.as_bytes(), minor)?, minor)))
            };
            members.iter().filter_map(known).collect()
        }
        scalar => scalar.clone(),
    }
}

fn filtered(value: &Value, shape: Shape, minor: u32) -> Value {
    serde_json::from_slice(&run(Filter::new(shape, minor), value.to_string().as_bytes(), WHOLE).unwrap()).unwrap()
}

/// Names that are known, newer or unknown at each level of a pod, with any values.
fn members() -> impl Strategy<Value = Value> {
    let names = "metadata|spec|securityContext|seccompProfile|containers|restartPolicy|hostUsers|labels|name|future";
    let name = prop_oneof![8 => names, 1 => "[\"\\\\a\n]{0,3}", 1 => "x{508,516}"];
    let scalar = prop_oneof![
        Just(Value::Null),
        any::<i32>().prop_map(Value::from),
        "[\"\\\\{}\\[\\],:é ]{0,12}".prop_map(Value::from)
    ];
    let object = move |inner| prop::collection::vec((name.clone(), inner), 0..5).prop_map(Value::from_iter);
    let inner_object = object.clone();
    let value = scalar.prop_recursive(4, 60, 5, move |inner| {
        prop_oneof![1 => prop::collection::vec(inner.clone(), 0..3).prop_map(Value::from), 3 => inner_object(inner)]
    });
    object(value.boxed())
}

fn reply() -> impl Strategy<Value = (Value, usize)> {
    (members(), members(), 0..4usize).prop_map(|(metadata, spec, choice)| {
        let pod = json!({"kind": "Pod", "apiVersion": "v1", "future": 1, "metadata": metadata, "spec": spec});
        let reply = match choice {
            0 => pod,
            1 => json!({"kind": "PodList", "apiVersion": "v1", "items": [pod, spec]}),
            2 => json!({"apiVersion": "example.com/v1", "items": [pod, spec], "kind": "PodList", "metadata": metadata}),
            _ => json!({"type": "ADDED", "object": pod}),
        };
        (reply, choice)
    })
}

const SHAPES: [Shape; 4] = [OBJECT, LIST, LIST, Shape::WatchEvent];

proptest! {
    #![proptest_config(seeded(512))]

    #[test]
    fn the_filter_agrees_with_a_plain_one((reply, choice) in reply(), minor in 17..35u32, is_pretty: bool, cuts in cuts()) {
        let text = if is_pretty { format!("{reply:#}") } else { reply.to_string() };
        let output = run(Filter::new(SHAPES[choice], minor), text.as_bytes(), &cuts).unwrap();
        let expected = plain(&reply, SHAPES[choice], minor);
        prop_assert_eq!(&serde_json::from_slice::<Value>(&output).unwrap(), &expected);
        prop_assert!(is_pretty || output == expected.to_string().as_bytes());
    }

    #[test]
    fn chunks_do_not_matter_to_a_damaged_reply((reply, choice) in reply(), place: prop::sample::Index, byte: u8, cuts in cuts()) {
        let text = damaged(reply.to_string().into(), place, byte);
        let outcome = |cuts| run(Filter::new(SHAPES[choice], 17), &text, cuts);
        prop_assert_eq!(outcome(&cuts), outcome(WHOLE));
    }
}

#[test]
fn a_release_gets_its_own_fields_and_no_others() {
    let service = |spec: Value| json!({"kind": "Service", "apiVersion": "v1", "spec": spec});
    let all = service(json!({"future": {}, "topologyKeys": ["*"], "clusterIPs": [], "selector": {"future": "a"}}));
    assert_eq!(filtered(&all, OBJECT, 17), service(json!({"topologyKeys": ["*"], "selector": {"future": "a"}})));
    assert_eq!(filtered(&all, OBJECT, 22), service(json!({"clusterIPs": [], "selector": {"future": "a"}})));

    let node = json!({"kind": "Node", "apiVersion": "v1", "status": {"declaredFeatures": ["a"]}});
    assert_eq!(filtered(&node, OBJECT, 34)["status"], json!({}));
    assert_eq!(filtered(&node, OBJECT, 35), node);
}

#[test]
fn an_event_goes_out_whole_and_a_long_value_is_not_held() {
    let (mut filter, mut out) = (Filter::new(Shape::WatchEvent, 17), BytesMut::new());
    filter.push(br#"{"type":"ADDED","object":{"kind":"Pod","apiVersion":"v1","future":""#, &mut out).unwrap();
    filter.push(&vec![b'a'; 1 << 20], &mut out).unwrap();
    assert!(filter.held() < 1024);
    assert_eq!(filter.finish(&mut out), Err(CodecError::Truncated));
    filter.push(b"\"}}\n", &mut out).unwrap();
    assert_eq!(out, "{\"type\":\"ADDED\",\"object\":{\"kind\":\"Pod\",\"apiVersion\":\"v1\"}}\n");
}
