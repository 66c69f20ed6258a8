//! Whole JSON values. One takes many times the memory of its text, so they are counted before they are parsed.

use serde_json::Value;

use crate::codec::error::{CodecError, MAX_VALUES};

/// What one value takes in a parsed tree, with its share of the map or list that holds it.
const BYTES_PER_VALUE: usize = 256;

pub fn parse(text: &[u8]) -> Result<Value, CodecError> {
    check_count(text)?;
    serde_json::from_slice(text).or(Err(CodecError::Malformed("JSON")))
}

pub fn check_count(text: &[u8]) -> Result<(), CodecError> {
    // A value takes at least a byte and a comma.
    if text.len() > 2 * MAX_VALUES && count(text) > MAX_VALUES { Err(CodecError::TooManyValues) } else { Ok(()) }
}

/// The memory that the tree of a body takes. Other formats than JSON are not counted, and taken to be dense.
pub fn tree_size(body: &[u8]) -> usize {
    let values = if body.starts_with(b"{\"") {
        count(body)
    } else if body.starts_with(b"k8s\0") {
        body.len() / 8
    } else if body.contains(&b'&') && body.contains(&b'*') {
        // YAML's aliases can repeat any part.
        MAX_VALUES
    } else {
        count(body).max(body.len() / 8)
    };
    body.len() + BYTES_PER_VALUE * values.min(MAX_VALUES)
}

/// At least as many as the values in `text`.
pub fn count(text: &[u8]) -> usize {
    let (mut count, mut in_string, mut bytes) = (1, false, text.iter());
    while let Some(byte) = bytes.next() {
        match byte {
            b'\\' => drop(bytes.next()),
            b'"' => in_string = !in_string,
            b',' | b'[' | b'{' if !in_string => count += 1,
            _ => {}
        }
    }
    count
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_tree_is_charged_however_its_text_begins() {
        let dense = format!(r#"{{"a":[{}{{}}]}}"#, "{},".repeat(1000));
        assert!(tree_size(format!(" {dense}").as_bytes()) > tree_size(dense.as_bytes()));
        assert!(tree_size(b"a: &a [1, 1]\nb: [*a, *a]") > BYTES_PER_VALUE * MAX_VALUES);
    }

    #[test]
    fn values_are_limited_and_text_is_not() {
        let zeros = "0,".repeat(MAX_VALUES);
        assert_eq!(parse(format!("[{zeros}0]").as_bytes()), Err(CodecError::TooManyValues));
        assert!(parse(format!(r#"["\"{zeros}"]"#).as_bytes()).is_ok());
    }
}
