//! Links in YAML.

use serde_json::Value;

use super::model::reply;
use super::*;
use crate::codec::yaml::scalar;

fn rewrite(request: &str, body: &str, sizes: &[usize]) -> Result<String, CodecError> {
    run(Rewriter::yaml(links(request)), body.as_bytes(), sizes).map(|out| String::from_utf8(out).unwrap())
}

/// The lines of `value` in go-yaml's layout.
fn lines(value: &Value) -> Vec<String> {
    let indented =
        |lines: Vec<String>| lines.into_iter().map(|line| if line.is_empty() { line } else { format!("  {line}") });
    let is_block = |value: &Value| value.as_object().is_some_and(|map| !map.is_empty());
    let is_sequence = |value: &Value| value.as_array().is_some_and(|items| !items.is_empty());
    let hanging = |lead: &str, value: &Value| {
        let mut rest = lines(value);
        [format!("{lead}{}", rest.remove(0))].into_iter().chain(indented(rest)).collect::<Vec<_>>()
    };
    match value {
        Value::Object(map) if is_block(value) => {
            let sorted: std::collections::BTreeMap<_, _> = map.iter().collect();
            let entries = sorted.into_iter().flat_map(|(key, value)| match value {
                _ if is_block(value) => [format!("{key}:")].into_iter().chain(indented(lines(value))).collect(),
                _ if is_sequence(value) => [vec![format!("{key}:")], lines(value)].concat(),
                _ => hanging(&format!("{key}: "), value),
            });
            entries.collect()
        }
        Value::Array(items) if is_sequence(value) => items.iter().flat_map(|item| hanging("- ", item)).collect(),
        Value::String(text) if text.starts_with("x\nmetadata") => {
            ["|"].into_iter().chain(text.lines()).map(Into::into).collect()
        }
        Value::String(text) if text.starts_with('/') && text.ends_with(':') => vec![format!("'{text}'")],
        Value::String(text) if text.starts_with(['/', 'S', 'T', 'v']) || text.starts_with("meta.") => {
            vec![text.clone()]
        }
        _ => vec![value.to_string()],
    }
}

fn encode(value: &Value) -> String {
    lines(value).join("\n") + "\n"
}

proptest! {
    #![proptest_config(seeded(128))]

    #[test]
    fn equals_the_json_model_byte_for_byte_however_it_is_cut(reply in reply(), sizes in cuts()) {
        let (body, expected) = (encode(&reply.body), encode(&reply.with_links()));
        for sizes in [WHOLE, &[1], &sizes] {
            prop_assert_eq!(&rewrite(&reply.request(), &body, sizes)?, &expected);
        }
        prop_assert_eq!(rewrite(&reply.request(), body.trim_end(), &sizes), Err(CodecError::Truncated));
    }
}

#[test]
fn every_style_of_string_is_read() {
    for (source, text) in [
        (" plain and\n    folded\n", "plain and folded"),
        (" 'it''s:\n    folded'\n", "it's: folded"),
        (" \"tab\\t\n    \\ \\x01\\u00e9\\U0001F600\"\n", "tab\t  \x01é😀"),
        (" |-\n    a\n\n     b\n", "a\n\n b"),
        (" |2+\n     a\n\n", " a\n\n"),
        (" 'a\u{2028}    b'\n", "a\u{2028}b"),
    ] {
        assert_eq!(scalar::read(source.as_bytes(), 2).unwrap(), text);
    }
    assert_eq!(scalar::read(b" \"open\n", 2), None);
}

#[test]
fn a_key_may_follow_a_unicode_line_separator() {
    let body = "data:\n  a: |\n    x\n    y\u{2028}metadata:\n  name: a\n";
    assert_eq!(rewrite("GET /api/v1/nodes/a", body, &[1]).unwrap(), format!("{body}  selfLink: /api/v1/nodes/a\n"));
}

#[test]
fn a_status_passes_unchanged() {
    let body = "apiVersion: v1\ndetails:\n  name: a\nkind: Status\nmetadata: {}\nstatus: Success\n";
    assert_eq!(rewrite("DELETE /api/v1/nodes/a", body, WHOLE).unwrap(), body);
}

#[test]
fn keys_below_empty_metadata_are_an_error() {
    let outcome = rewrite("GET /api/v1/nodes/a", "metadata: {}\n  name: b\n", WHOLE);
    assert_eq!(outcome, Err(CodecError::Malformed("YAML")));
}
