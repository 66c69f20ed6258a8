//! Writes protobuf fields, and Kubernetes' envelope and watch event around an object.

use super::envelope::{API_VERSION, KIND, MAGIC, RAW, TYPE_META};
use super::wire::{self, DELIMITED, FIXED_64, VARINT};
use crate::codec::error::CodecError;

// WatchEvent, and the RawExtension in it
pub const EVENT_TYPE: u64 = 1;
pub const EVENT_OBJECT: u64 = 2;
pub const EXTENSION_RAW: u64 = 1;

pub fn int(number: u64, value: i64, out: &mut Vec<u8>) {
    varint(number << 3 | VARINT, out);
    varint(value as u64, out);
}

pub fn double(number: u64, value: f64, out: &mut Vec<u8>) {
    varint(number << 3 | FIXED_64, out);
    out.extend(value.to_le_bytes());
}

pub fn bytes(number: u64, value: &[u8], out: &mut Vec<u8>) {
    header(number, value.len(), out);
    out.extend_from_slice(value);
}

/// A message whose fields `content` writes.
pub fn message<E>(
    number: u64,
    out: &mut Vec<u8>,
    content: impl FnOnce(&mut Vec<u8>) -> Result<(), E>,
) -> Result<(), E> {
    // Most messages are short enough for a length of one byte, and need not be moved.
    header(number, 0, out);
    let start = out.len();
    content(out)?;
    match out.len() - start {
        len @ ..0x80 => out[start - 1] = len as u8,
        len => {
            let mut prefix = Vec::with_capacity(4);
            varint(len as u64, &mut prefix);
            out.splice(start - 1..start, prefix);
        }
    }
    Ok(())
}

/// All of an envelope that precedes an object of `len` bytes.
pub fn envelope(api_version: &[u8], kind: &[u8], len: usize) -> Vec<u8> {
    let (mut out, mut type_meta) = (MAGIC.to_vec(), Vec::new());
    bytes(API_VERSION, api_version, &mut type_meta);
    bytes(KIND, kind, &mut type_meta);
    bytes(TYPE_META, &type_meta, &mut out);
    header(RAW, len, &mut out);
    out
}

/// A watch event, without the length that precedes it in a stream. `object` writes an envelope.
pub fn event<E>(event_type: &[u8], object: impl FnOnce(&mut Vec<u8>) -> Result<(), E>) -> Result<Vec<u8>, E> {
    let mut out = Vec::new();
    bytes(EVENT_TYPE, event_type, &mut out);
    message(EVENT_OBJECT, &mut out, |out| message(EXTENSION_RAW, out, object))?;
    Ok(out)
}

/// Copies a message, and has `edit` write the content of each message that the field numbers in `path` lead to.
pub fn edited(
    original: &[u8],
    path: &[u64],
    edit: &mut impl FnMut(&[u8], &mut Vec<u8>) -> Result<(), CodecError>,
    out: &mut Vec<u8>,
) -> Result<(), CodecError> {
    let Some((&number, path)) = path.split_first() else { return edit(original, out) };
    let mut fields = 0..original.len();
    while let Some(field) = wire::next_field(original, &mut fields)? {
        if field.number == number && field.is_delimited {
            message(number, out, |out| edited(&original[field.value()], path, edit, out))?;
        } else {
            out.extend_from_slice(&original[field.whole()]);
        }
    }
    Ok(())
}

fn header(number: u64, len: usize, out: &mut Vec<u8>) {
    varint(number << 3 | DELIMITED, out);
    varint(len as u64, out);
}

fn varint(value: u64, out: &mut Vec<u8>) {
    wire::put_varint(value as usize, out);
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::codec::testing::field;

    #[test]
    fn an_edit_changes_every_length_around_it() {
        let nested = |text: &[u8]| [field(1, b"kept"), field(2, &field(3, text)), field(2, &field(3, text))].concat();
        for len in [0, 125, 126, 128, 20_000] {
            let (text, mut out) = (vec![b'x'; len], Vec::new());
            let mut replace = |_: &[u8], out: &mut Vec<u8>| {
                out.extend_from_slice(&text);
                Ok(())
            };
            edited(&nested(b"old"), &[2, 3], &mut replace, &mut out).unwrap();
            assert_eq!(out, nested(&text), "{len}");
        }
    }
}
