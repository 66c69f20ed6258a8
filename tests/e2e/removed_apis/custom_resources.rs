//! A definition from before structural schemas accepts, refuses and keeps what it did then.

use lab::wait_until;
use serde_json::{Value, json};

use super::{modern, warnings};

const DEFINITIONS: &str = "/apis/apiextensions.k8s.io/v1beta1/customresourcedefinitions";

/// Returns the path of its objects, and the reply.
async fn define(group: &str, schema: &Value) -> (String, lab::Reply) {
    let client = &modern().await.client;
    let spec = json!({"group": group, "version": "v1", "names": {"plural": "boxes", "kind": "Box"}, "validation": {"openAPIV3Schema": schema}});
    let created = client
        .post(DEFINITIONS, &json!({"metadata": {"name": format!("boxes.{group}")}, "spec": spec}))
        .await
        .expect(201);
    let boxes = format!("/apis/{group}/v1/namespaces/default/boxes");
    wait_until("the kind", || async { client.get(&boxes).await.status == 200 }).await;
    (boxes, created)
}

async fn create(boxes: &str, mut fields: Value) -> Result<Value, u16> {
    let group = boxes.split('/').nth(2).unwrap();
    (fields["apiVersion"], fields["kind"], fields["metadata"]) =
        (format!("{group}/v1").into(), "Box".into(), json!({"name": "b"}));
    let reply = modern().await.client.post(&format!("{boxes}?dryRun=All"), &fields).await;
    let mut stored = if reply.status == 201 { reply.json() } else { return Err(reply.status.as_u16()) };
    stored.as_object_mut().unwrap().retain(|key, _| !["apiVersion", "kind", "metadata"].contains(&key.as_str()));
    Ok(stored)
}

#[tokio::test]
async fn unknown_fields_are_kept_at_every_depth() {
    let object = json!({"type": "object", "properties": {"known": {"type": "integer"}}});
    let schema = json!({"properties": {
        "object": object,
        "list": {"type": "array", "items": object},
        "map": {"type": "object", "additionalProperties": object},
        "open": {"type": "object", "additionalProperties": true},
        "bare": {"type": "array"},
        "untyped": {"properties": {"inner": object}},
    }});
    let (boxes, _) = define("kept.example", &schema).await;
    let more = json!({"known": 1, "more": {"a": [{"b": 2}]}});
    let fields = json!({"object": more, "list": [more], "map": {"k": more}, "open": more, "bare": [more], "untyped": {"inner": more, "x": more}, "top": more});
    assert_eq!(create(&boxes, fields.clone()).await, Ok(fields));
    assert_eq!(create(&boxes, json!({"untyped": {"inner": {"known": "text"}}})).await, Err(422));

    // A property that is added later keeps them too.
    let added = json!({"spec": {"validation": {"openAPIV3Schema": {"properties": {"later": object}}}}});
    modern().await.client.patch(&format!("{DEFINITIONS}/boxes.kept.example"), &added).await.expect(200);
    wait_until("the new schema", || async { create(&boxes, json!({"later": 1})).await.is_err() }).await;
    assert_eq!(create(&boxes, json!({"later": more})).await, Ok(json!({"later": more})));
}

#[tokio::test]
async fn types_within_alternatives_are_still_checked() {
    let types = ["string", "array", "object", "number", "integer", "boolean"];
    let values = [json!("a"), json!([1]), json!({"a": 1}), json!(1.5), json!(2), json!(false)];
    let properties: serde_json::Map<_, _> =
        types.iter().map(|name| (name.to_string(), json!({"anyOf": [{"type": name}]}))).collect();
    let schema = json!({"type": "object", "properties": properties});
    let (boxes, created) = define("types.example", &schema).await;
    assert_eq!(created.json()["spec"]["validation"]["openAPIV3Schema"], schema);
    for name in types {
        for (value, of) in values.iter().zip(types) {
            let fits = name == of || (name, of) == ("number", "integer");
            assert_eq!(create(&boxes, json!({name: value})).await.is_ok(), fits, "{value} as {name}");
        }
    }
}

#[tokio::test]
async fn a_reserved_group_and_rules_at_the_root_are_stored() {
    let schema = json!({
        "properties": {"kind": {}, "metadata": {"properties": {"name": {"type": "string"}, "labels": {"type": "object"}}}},
        "oneOf": [{"required": ["a"], "properties": {"a": {"minimum": 1}}}, {"required": ["b"]}],
    });
    let (boxes, created) = define("old.k8s.io", &schema).await;
    assert!(warnings(&created).contains("restrict metadata"), "{created:?}");
    assert_eq!(created.json()["metadata"]["annotations"], Value::Null);
    assert_eq!(create(&boxes, json!({"a": 1})).await, Ok(json!({"a": 1})));
    assert_eq!(create(&boxes, json!({"a": 1, "b": 1})).await, Err(422));
}
