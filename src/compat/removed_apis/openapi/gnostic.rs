//! OpenAPI v2 in protobuf, with the field numbers of gnostic's `OpenAPIv2.proto`, as far as Kubernetes' types use it.

use serde_json::{Map, Value};

use super::survey::Operations;
use crate::codec::CodecError;
use crate::codec::protobuf::{wire, write};
use crate::compat::removed_apis::fields::Fields;

// Document, and the entries of its two maps
pub const PATHS: u64 = 8;
pub const DEFINITIONS: u64 = 9;
pub const PATH: u64 = 2;
pub const DEFINITION: u64 = 1;

// Every Named… message
const NAME: u64 = 1;
const VALUE: u64 = 2;
// Any
const YAML: u64 = 2;

// PathItem
const OPERATIONS: [(u64, &str); 5] = [(2, "get"), (3, "put"), (4, "post"), (5, "delete"), (8, "patch")];
const PATH_PARAMETERS: u64 = 9;

// Operation
const MEDIA_TYPES: [(u64, &str); 2] = [(6, "produces"), (7, "consumes")];
const OPERATION_PARAMETERS: u64 = 8;
const RESPONSES: u64 = 9;
const OPERATION_EXTENSIONS: u64 = 13;

// Schema. Each of its parts is wrapped in a message with one field.
const TEXTS: [(u64, &str); 3] = [(1, "$ref"), (2, "format"), (4, "description")];
const SUBSCHEMAS: [(u64, &str); 2] = [(21, "additionalProperties"), (23, "items")];
const TYPE: u64 = 22;
const PROPERTIES: u64 = 25;
const SCHEMA_EXTENSIONS: u64 = 31;
const WRAPPED: u64 = 1;

/// A built-in type refers to others by name, so its own schema is shallow.
const DEEPEST: usize = 8;

/// The name and the value of a map's entry.
pub fn entry(named: &[u8]) -> Result<(&[u8], &[u8]), CodecError> {
    let [name, value] = wire::find(named, 0..named.len(), [NAME, VALUE])?;
    Ok((wire::text(named, name), wire::text(named, value)))
}

pub fn read_operations(item: &[u8]) -> Operations {
    let found = wire::find(item, 0..item.len(), OPERATIONS.map(|(number, _)| number)).unwrap_or_default();
    Operations::new(item, |method| OPERATIONS.iter().zip(found).any(|((_, name), at)| *name == method && at.is_some()))
}

pub fn schema_to_json(schema: &[u8]) -> Result<Vec<u8>, CodecError> {
    Ok(read_schema(schema, 0)?.to_string().into())
}

fn read_schema(message: &[u8], depth: usize) -> Result<Value, CodecError> {
    if depth > DEEPEST {
        return Err(wire::MALFORMED);
    }
    let (mut schema, text) = (Map::new(), |bytes| String::from_utf8_lossy(bytes).into_owned());
    for (number, value) in fields(message)? {
        let name_in =
            |table: &[(u64, &str)]| table.iter().find(|(known, _)| *known == number).map(|(_, name)| (*name).into());
        let wrapped = || Ok::<_, CodecError>(fields(value)?.into_iter().filter(|(number, _)| *number == WRAPPED));
        if let Some(name) = name_in(&TEXTS) {
            schema.insert(name, text(value).into());
        } else if let Some(name) = name_in(&SUBSCHEMAS) {
            if let Some((_, inner)) = wrapped()?.next() {
                schema.insert(name, read_schema(inner, depth + 1)?);
            }
        } else if number == TYPE {
            schema.extend(wrapped()?.next().map(|(_, name)| ("type".into(), text(name).into())));
        } else if number == PROPERTIES {
            let mut properties = Map::new();
            for (_, named) in wrapped()? {
                let (name, property) = entry(named)?;
                properties.insert(text(name), read_schema(property, depth + 1)?);
            }
            schema.insert("properties".into(), properties.into());
        } else if number == SCHEMA_EXTENSIONS {
            let (name, any) = entry(value)?;
            let [yaml] = wire::find(any, 0..any.len(), [YAML])?;
            schema.extend(read_extension(&text(wire::text(any, yaml))).map(|value| (text(name), value)));
        }
    }
    Ok(schema.into())
}

/// The extensions of a field are a word or a list of words. `None` for any other.
fn read_extension(yaml: &str) -> Option<Value> {
    let word = |text: &str| {
        let is_word = text.chars().all(|c| c.is_ascii_alphanumeric() || c == ',');
        is_word.then(|| text.parse::<bool>().map_or_else(|_| text.into(), Value::Bool))
    };
    match yaml.starts_with("- ") {
        true => yaml.lines().map(|line| word(line.strip_prefix("- ")?)).collect(),
        false => word(yaml.trim_end()),
    }
}

/// The strings and messages in a message.
fn fields(message: &[u8]) -> Result<Vec<(u64, &[u8])>, CodecError> {
    let (mut fields, mut rest) = (Vec::new(), 0..message.len());
    while let Some(field) = wire::next_field(message, &mut rest)? {
        fields.extend(field.is_delimited.then(|| (field.number, &message[field.value()])));
    }
    Ok(fields)
}

/// A document with one definition. A decoder merges it into the document that it follows.
pub fn definition(name: &str, value: &Value) -> Vec<u8> {
    within(&[DEFINITIONS, DEFINITION], named(name, schema(value)))
}

/// A document with one path.
pub fn path(name: &str, item: &Value) -> Vec<u8> {
    let mut out = Vec::new();
    for (number, method) in OPERATIONS.iter().filter(|(_, method)| item[method].is_object()) {
        write::bytes(*number, &operation(&item[method]), &mut out);
    }
    item.list("parameters").iter().for_each(|each| write::bytes(PATH_PARAMETERS, &parameter(each), &mut out));
    within(&[PATHS, PATH], named(name, out))
}

fn operation(value: &Value) -> Vec<u8> {
    let mut out = Vec::new();
    for (number, name) in MEDIA_TYPES {
        let media_types = value.list(name).iter().filter_map(Value::as_str);
        media_types.for_each(|media_type| write::bytes(number, media_type.as_bytes(), &mut out));
    }
    value.list("parameters").iter().for_each(|each| write::bytes(OPERATION_PARAMETERS, &parameter(each), &mut out));
    for (code, response) in members(&value["responses"]) {
        let mut message = texts(response, &[(1, "description")]);
        if let Some(reply) = response.get("schema") {
            // Response.schema, SchemaItem.schema
            message.extend(within(&[2, WRAPPED], schema(reply)));
        }
        out.extend(within(&[RESPONSES, WRAPPED], named(code, within(&[WRAPPED], message))));
    }
    write_extensions(OPERATION_EXTENSIONS, value, &mut out);
    out
}

/// A `ParametersItem`. Each place has a message of its own, within a choice of choices.
fn parameter(value: &Value) -> Vec<u8> {
    let (choices, names, required): (&[u64], &[_], _) = match value.text("in") {
        "body" => (&[1, 1], &[(2, "name"), (3, "in")], 4),
        "query" => (&[1, 2, 3], &[(2, "in"), (4, "name"), (6, "type")], 1),
        _ => (&[1, 2, 4], &[(2, "in"), (4, "name"), (5, "type")], 1),
    };
    let mut out = texts(value, names);
    if value["required"] == true {
        write::int(required, 1, &mut out);
    }
    if let Some(body) = value.get("schema") {
        // BodyParameter.schema
        write::bytes(5, &schema(body), &mut out);
    }
    within(choices, out)
}

fn schema(value: &Value) -> Vec<u8> {
    let mut out = texts(value, &TEXTS);
    for (number, name) in SUBSCHEMAS.iter().filter(|(_, name)| value[name].is_object()) {
        out.extend(within(&[*number, WRAPPED], schema(&value[name])));
    }
    if let Some(name) = value["type"].as_str() {
        out.extend(within(&[TYPE, WRAPPED], name.into()));
    }
    if value["properties"].is_object() {
        let mut properties = Vec::new();
        for (name, property) in members(&value["properties"]) {
            write::bytes(WRAPPED, &named(name, schema(property)), &mut properties);
        }
        write::bytes(PROPERTIES, &properties, &mut out);
    }
    write_extensions(SCHEMA_EXTENSIONS, value, &mut out);
    out
}

/// Their values are YAML, of which JSON is a part.
fn write_extensions(number: u64, value: &Value, out: &mut Vec<u8>) {
    for (name, extension) in members(value).filter(|(name, _)| name.starts_with("x-")) {
        write::bytes(number, &named(name, within(&[YAML], extension.to_string().into())), out);
    }
}

fn texts(value: &Value, names: &[(u64, &str)]) -> Vec<u8> {
    let mut out = Vec::new();
    for (number, text) in names.iter().filter_map(|(number, name)| Some((*number, value[name].as_str()?))) {
        write::bytes(number, text.as_bytes(), &mut out);
    }
    out
}

fn named(name: &str, value: Vec<u8>) -> Vec<u8> {
    [within(&[NAME], name.into()), within(&[VALUE], value)].concat()
}

/// `content` as the value of the last of these fields, each of which lies within the one before.
fn within(numbers: &[u64], content: Vec<u8>) -> Vec<u8> {
    numbers.iter().rev().fold(content, |content, &number| {
        let mut out = Vec::new();
        write::bytes(number, &content, &mut out);
        out
    })
}

fn members(object: &Value) -> impl Iterator<Item = (&String, &Value)> {
    object.as_object().into_iter().flatten()
}
