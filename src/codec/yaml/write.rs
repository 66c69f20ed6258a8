//! Writes YAML in the apiserver's layout: block style, sorted keys, and a sequence's dashes in line with its key.

use bytes::{BufMut, BytesMut};
use serde_json::{Map, Value};

/// Words that some reader of YAML 1.1 takes for something other than text.
const KEYWORDS: [&str; 12] = ["y", "n", "yes", "no", "on", "off", "true", "false", "null", "inf", "infinity", "nan"];
/// YAML allows 1,024 characters before a colon, and an escape takes up to six.
const LONGEST_SIMPLE_KEY: usize = 170;

pub fn document(members: &Map<String, Value>, out: &mut BytesMut) {
    mapping(members, 0, false, out);
}

/// One element of a sequence whose key is at the top.
pub fn element(value: &Value, out: &mut BytesMut) {
    sequence(std::slice::from_ref(value), 0, false, out);
}

fn mapping(members: &Map<String, Value>, indent: usize, after_dash: bool, out: &mut BytesMut) {
    let mut members: Vec<_> = members.iter().collect();
    members.sort_unstable_by_key(|(key, _)| *key);
    for (index, (key, value)) in members.into_iter().enumerate() {
        out.put_bytes(b' ', if after_dash && index == 0 { 0 } else { indent });
        if key.len() > LONGEST_SIMPLE_KEY {
            out.put_slice(b"? ");
            string(key, out);
            out.put_u8(b'\n');
            out.put_bytes(b' ', indent);
        } else {
            string(key, out);
        }
        match value {
            Value::Object(members) if !members.is_empty() => {
                out.put_slice(b":\n");
                mapping(members, indent + 2, false, out);
            }
            Value::Array(elements) if !elements.is_empty() => {
                out.put_slice(b":\n");
                sequence(elements, indent, false, out);
            }
            _ => {
                out.put_slice(b": ");
                scalar(value, out);
            }
        }
    }
}

fn sequence(elements: &[Value], indent: usize, after_dash: bool, out: &mut BytesMut) {
    for (index, element) in elements.iter().enumerate() {
        out.put_bytes(b' ', if after_dash && index == 0 { 0 } else { indent });
        out.put_slice(b"- ");
        match element {
            Value::Object(members) if !members.is_empty() => mapping(members, indent + 2, true, out),
            Value::Array(elements) if !elements.is_empty() => sequence(elements, indent + 2, true, out),
            _ => scalar(element, out),
        }
    }
}

fn scalar(value: &Value, out: &mut BytesMut) {
    match value {
        Value::String(text) => string(text, out),
        _ => out.put_slice(value.to_string().as_bytes()),
    }
    out.put_u8(b'\n');
}

fn string(text: &str, out: &mut BytesMut) {
    let is_plain = text.starts_with(|first: char| first.is_ascii_alphabetic() || first == '/')
        && text.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"./_-".contains(&byte))
        && !KEYWORDS.iter().any(|keyword| text.eq_ignore_ascii_case(keyword));
    if is_plain {
        return out.put_slice(text.as_bytes());
    }
    out.put_u8(b'"');
    for character in text.chars() {
        match character {
            '"' | '\\' => out.put_slice(&[b'\\', character as u8]),
            '\n' => out.put_slice(b"\\n"),
            '\0'..' ' | '\u{7f}'..'\u{a0}' | '\u{2028}' | '\u{2029}' | '\u{feff}' | '\u{fffe}' | '\u{ffff}' => {
                out.put_slice(format!("\\u{:04x}", u32::from(character)).as_bytes());
            }
            _ => out.put_slice(character.encode_utf8(&mut [0; 4]).as_bytes()),
        }
    }
    out.put_u8(b'"');
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::codec::yaml::read;

    fn written(value: &Value) -> BytesMut {
        let mut out = BytesMut::new();
        document(value.as_object().unwrap(), &mut out);
        out
    }

    #[test]
    fn the_layout_is_the_apiservers() {
        let value = json!({"spec": {"rules": [{"host": "a", "b": [[1], {}]}]}, "kind": "on"});
        assert_eq!(written(&value), "kind: \"on\"\nspec:\n  rules:\n  - b:\n    - - 1\n    - {}\n    host: a\n");
    }

    #[test]
    fn text_stays_text() {
        let texts = ["", "No", "0644", "1e3", "a: b", "- a", " a\n\tb ", "\u{85}\u{2028}é", "\"\\", "~", "2020-01-01"];
        let long = "k".repeat(2000);
        let value = json!({"list": texts, &long: [{&long: {"a": 1}}], "<<": 1.5});
        assert_eq!(read::parse(&written(&value)), Ok(value));
    }
}
