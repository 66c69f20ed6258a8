//! Makes a custom resource's schema structural, as `v1` demands, so that it accepts and keeps what it did before.

use serde_json::{Value, json};

use crate::codec::json::node::Node;
use crate::compat::removed_apis::fields::Fields;

const PRESERVE: &str = "x-kubernetes-preserve-unknown-fields";
const JUNCTORS: [&str; 3] = ["allOf", "anyOf", "oneOf"];
/// A request can't nest deeper, so neither can a schema that was converted here.
const MAX_DEPTH: usize = 128;

/// `type` is forbidden within `anyOf` and its like. A keyword applies only to values of its own type, so bounds that
/// contradict each other are broken by exactly those. The text is as an apiserver writes it.
const TYPE_TESTS: [(&str, &str); 6] = [
    ("string", r#"{"not":{"maxLength":0,"minLength":1}}"#),
    ("array", r#"{"not":{"maxItems":0,"minItems":1}}"#),
    ("object", r#"{"not":{"maxProperties":0,"minProperties":1}}"#),
    ("number", r#"{"not":{"maximum":0,"minimum":1}}"#),
    ("integer", r#"{"multipleOf":1,"not":{"maximum":0,"minimum":1}}"#),
    ("boolean", r#"{"enum":[true,false]}"#),
];

/// Returns whether rules for `metadata` had to be left out.
pub fn convert_root(schema: &mut Value) -> bool {
    schema.put_default("type", "object");
    for name in ["apiVersion", "kind"] {
        schema.each("properties", &mut |all| all.each(name, &mut |field| field.put_default("type", "string")));
    }
    let mut junctors = json!({});
    JUNCTORS.iter().chain(&["not"]).for_each(|name| junctors.put(name, schema.at(name).clone()));
    declare(&junctors, schema);

    let metadata = schema.remove("properties.metadata");
    convert(schema);
    let Some(mut metadata) = metadata else { return false };
    let mut kept = json!({"type": "object"});
    for path in ["properties.name", "properties.generateName"] {
        if let Some(mut field) = metadata.remove(path) {
            convert(&mut field);
            kept.put(path, field);
        }
    }
    schema.put("properties.metadata", kept);
    let mut rest = metadata.as_object().into_iter().flatten();
    rest.any(|(keyword, value)| !matches!(&**keyword, "type" | "description" | "title") && !value.is_blank())
}

fn convert(schema: &mut Value) {
    if !schema.is_object() {
        return;
    }
    // It allows nothing more, and would have what it allows pruned.
    if *schema.at("additionalProperties") == true {
        schema.remove("additionalProperties");
    }
    if schema.text("type") == "array" {
        schema.put_default("items", json!({}));
    }
    let is_preserving = match schema.text("type") {
        _ if *schema.at("x-kubernetes-int-or-string") == true => false,
        "" => true,
        "object" => !schema.at("additionalProperties").is_object(),
        _ => false,
    };
    if is_preserving {
        schema.put(PRESERVE, true);
    }
    each_field(schema, convert);
    schema.each("additionalProperties", &mut convert);
    each_alternative(schema, convert_alternative);
}

fn convert_alternative(schema: &mut Value) {
    for keyword in ["description", "title"] {
        schema.remove(keyword);
    }
    if *schema.at("additionalProperties") == true {
        schema.remove("additionalProperties");
    }
    each_field(schema, convert_alternative);
    each_alternative(schema, convert_alternative);
    if let Some((_, test)) = TYPE_TESTS.iter().find(|(name, _)| schema.text("type") == *name) {
        let mut tests = if let Some(Value::Array(tests)) = schema.remove("allOf") { tests } else { Vec::new() };
        tests.extend(serde_json::from_str::<Value>(test));
        schema.remove("type");
        schema.put("allOf", tests);
    }
}

/// Every field that an alternative at the root names has to be named outside it too.
fn declare(alternative: &Value, outer: &mut Value) {
    for (name, field) in alternative.at("properties").as_object().into_iter().flatten() {
        if let Some(declared) = outer.object_at("properties") {
            declare(field, declared.entry(name).or_insert(json!({})));
        }
    }
    if alternative.at("items").is_object() {
        outer.put_default("items", json!({}));
        outer.each("items", &mut |items| declare(alternative.at("items"), items));
    }
    let nested = JUNCTORS.iter().flat_map(|junctor| alternative.list(junctor)).chain(alternative.get("not"));
    nested.for_each(|nested| declare(nested, outer));
}

fn each_field(schema: &mut Value, mut visit: fn(&mut Value)) {
    let properties = schema.get_mut("properties").and_then(Value::as_object_mut).into_iter().flatten();
    properties.for_each(|(_, field)| visit(field));
    schema.each("items", &mut visit);
}

fn each_alternative(schema: &mut Value, mut visit: fn(&mut Value)) {
    for junctor in JUNCTORS {
        // The one use of `type` that is allowed there.
        let is_int_or_string =
            junctor == "anyOf" && *schema.at(junctor) == json!([{"type": "integer"}, {"type": "string"}]);
        let alternatives = schema.get_mut(junctor).and_then(Value::as_array_mut).filter(|_| !is_int_or_string);
        alternatives.into_iter().flatten().for_each(visit);
    }
    schema.each("not", &mut visit);
}

/// Takes out of a stored schema what [`convert_root`] has put in.
pub fn restore(schema: &mut Node, depth: usize) {
    if depth > MAX_DEPTH {
        return;
    }
    schema.remove(PRESERVE);
    if let Some(tests) = schema.member("allOf").and_then(Node::elements)
        && let Some((name, _)) = TYPE_TESTS.iter().find(|(_, test)| tests.last() == Some(&Node::Raw(test.as_bytes())))
    {
        tests.pop();
        if tests.is_empty() {
            schema.remove("allOf");
        }
        schema.insert("type", Node::encode(name));
    }
    let properties = schema.member("properties").and_then(Node::members).into_iter().flatten();
    properties.for_each(|(_, field)| restore(field, depth + 1));
    for path in ["items", "additionalProperties", "not", "allOf[]", "anyOf[]", "oneOf[]"] {
        schema.each(path, &mut |nested| restore(nested, depth + 1));
    }
}
