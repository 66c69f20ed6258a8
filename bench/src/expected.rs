//! What a reply should be once it has its links, worked out without the product's code.

use serde_json::{Value, json};

#[derive(Clone, Copy, PartialEq)]
pub enum Format {
    Json,
    Protobuf,
}

const MAGIC: &[u8] = b"k8s\0";
// Field numbers: of the envelope, of a list or an object, and of their metadata.
const RAW: u64 = 2;
const METADATA: u64 = 1;
const ITEMS: u64 = 2;
const LIST_LINK: u64 = 1;
const NAME: u64 = 1;
const OBJECT_LINK: u64 = 4;

impl Format {
    pub fn name(self) -> &'static str {
        match self {
            Self::Json => "JSON",
            Self::Protobuf => "protobuf",
        }
    }

    /// What client-go sends.
    pub fn accept(self) -> &'static str {
        match self {
            Self::Json => "application/json, */*",
            Self::Protobuf => "application/vnd.kubernetes.protobuf, */*",
        }
    }

    /// Whether `reply` is `original` with its links, and no other change. Both answer a request for pods at `path`.
    pub fn is_linked(self, reply: &[u8], original: &[u8], path: &str) -> bool {
        let path = path.split('?').next().unwrap_or(path);
        match self {
            Self::Json => serde_json::from_slice::<Value>(reply).is_ok_and(|reply| reply == link_json(original, path)),
            Self::Protobuf => reply == edit_envelope(original, |list| link_protobuf(list, path)),
        }
    }

    /// A list with its items repeated.
    pub fn multiply(self, list: &[u8], times: usize) -> Vec<u8> {
        match self {
            Self::Json => {
                const OPENING: &[u8] = br#""items":["#;
                let start = memchr::memmem::find(list, OPENING).expect("a list") + OPENING.len();
                let end = memchr::memrchr(b']', list).expect("the end of the items");
                [&list[..start], &vec![&list[start..end]; times].join(&b','), &list[end..]].concat()
            }
            Self::Protobuf => edit_envelope(list, |list| {
                let copies = |field: Field| field.whole.repeat(if field.number == ITEMS { times } else { 1 });
                fields(list).map(copies).collect::<Vec<_>>().concat()
            }),
        }
    }
}

fn link_json(original: &[u8], path: &str) -> Value {
    let link_item = |pod: &mut Value| {
        pod["metadata"]["selfLink"] = json!(format!("{path}/{}", pod["metadata"]["name"].as_str().expect("a name")));
    };
    let mut reply: Value = serde_json::from_slice(original).expect("JSON from the upstream");
    if let Some(pod) = reply.get_mut("object") {
        link_item(pod);
    } else {
        reply["metadata"]["selfLink"] = json!(path);
        reply.get_mut("items").and_then(Value::as_array_mut).into_iter().flatten().for_each(link_item);
    }
    reply
}

/// The apiserver writes an empty link where there is none, so each has its place already.
fn link_protobuf(list: &[u8], path: &str) -> Vec<u8> {
    let link_item = |metadata: &[u8]| {
        let name = fields(metadata).find(|field| field.number == NAME).expect("a name").content;
        edit(metadata, OBJECT_LINK, |_| [path.as_bytes(), b"/", name].concat())
    };
    let list = edit(list, METADATA, |metadata| edit(metadata, LIST_LINK, |_| path.into()));
    edit(&list, ITEMS, |pod| edit(pod, METADATA, link_item))
}

fn edit_envelope(reply: &[u8], change: impl Fn(&[u8]) -> Vec<u8>) -> Vec<u8> {
    [MAGIC, &edit(reply.strip_prefix(MAGIC).expect("protobuf from the upstream"), RAW, change)].concat()
}

/// Changes the content of each length-delimited field of this number.
fn edit(message: &[u8], number: u64, change: impl Fn(&[u8]) -> Vec<u8>) -> Vec<u8> {
    let mut out = Vec::new();
    for field in fields(message) {
        if field.number == number {
            let content = change(field.content);
            put_varint(&mut out, number << 3 | 2);
            put_varint(&mut out, content.len() as u64);
            out.extend_from_slice(&content);
        } else {
            out.extend_from_slice(field.whole);
        }
    }
    out
}

struct Field<'a> {
    number: u64,
    content: &'a [u8],
    whole: &'a [u8],
}

/// Kubernetes uses two wire types: a varint, and bytes after their length.
fn fields(mut rest: &[u8]) -> impl Iterator<Item = Field<'_>> {
    std::iter::from_fn(move || {
        let start = rest;
        let (key, value) = (take_varint(&mut rest)?, take_varint(&mut rest)?);
        let content = rest.split_off(..if key & 7 == 2 { value as usize } else { 0 })?;
        Some(Field { number: key >> 3, content, whole: &start[..start.len() - rest.len()] })
    })
}

fn take_varint(rest: &mut &[u8]) -> Option<u64> {
    let bytes = rest.split_off(..=rest.iter().position(|byte| byte & 0x80 == 0)?)?;
    Some(bytes.iter().rev().fold(0, |value, byte| value << 7 | u64::from(byte & 0x7f)))
}

pub fn put_varint(out: &mut Vec<u8>, mut value: u64) {
    while value >= 0x80 {
        out.push(value as u8 | 0x80);
        value >>= 7;
    }
    out.push(value as u8);
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_json_reply_must_have_every_link_and_no_other_change() {
        let original = br#"{"metadata":{},"items":[{"metadata":{"name":"a"}}]}"#;
        let linked = r#"{"metadata":{"selfLink":"/p"},"items":[{"metadata":{"name":"a","selfLink":"/p/a"}}]}"#;
        let passes = |reply: &str| Format::Json.is_linked(reply.as_bytes(), original, "/p?limit=1");
        assert!(passes(linked));
        assert!(!passes(&linked.replace(r#","selfLink":"/p/a""#, "")));
        assert!(!passes(&linked.replace(r#""a""#, r#""b""#)));
    }

    #[test]
    fn a_protobuf_reply_must_have_every_link() {
        let original = b"k8s\0\x12\x0d\x0a\x02\x0a\x00\x12\x07\x0a\x05\x0a\x01a\x22\x00";
        let linked = b"k8s\0\x12\x13\x0a\x04\x0a\x02/p\x12\x0b\x0a\x09\x0a\x01a\x22\x04/p/a";
        assert!(Format::Protobuf.is_linked(linked, original, "/p"));
        assert!(!Format::Protobuf.is_linked(original, original, "/p"));
    }
}
