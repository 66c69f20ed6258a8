//! The wrapper around every Kubernetes object in protobuf: four magic bytes, then a `runtime.Unknown`.

use std::ops::Range;

use super::wire::{self, Field, MALFORMED};
use crate::codec::error::CodecError;

pub const MAGIC: &[u8] = b"k8s\0";

// Unknown
pub const TYPE_META: u64 = 1;
pub const RAW: u64 = 2;
const CONTENT_ENCODING: u64 = 3;
const CONTENT_TYPE: u64 = 4;
// TypeMeta
pub const API_VERSION: u64 = 1;
pub const KIND: u64 = 2;

/// Far above any `apiVersion` and `kind`, which are all that precedes the object.
const MAX_HEADER: usize = 4096;

pub struct Envelope<'a> {
    pub api_version: &'a [u8],
    pub kind: &'a [u8],
    /// The object, unless the envelope says that it is compressed or in another format.
    pub raw: Option<Field>,
}

impl Envelope<'_> {
    pub fn read(body: &[u8], range: Range<usize>) -> Result<Envelope<'_>, CodecError> {
        if !body[range.clone()].starts_with(MAGIC) {
            return Err(MALFORMED);
        }
        let fields = range.start + MAGIC.len()..range.end;
        let [type_meta, raw, encoding, format] =
            wire::find(body, fields, [TYPE_META, RAW, CONTENT_ENCODING, CONTENT_TYPE])?;
        let raw = raw.ok_or(CodecError::Truncated)?;
        let [api_version, kind] = wire::find(body, type_meta.map_or(0..0, |field| field.value()), [API_VERSION, KIND])?;
        let is_plain = wire::text(body, encoding).is_empty()
            && matches!(wire::text(body, format), b"" | b"application/vnd.kubernetes.protobuf");
        Ok(Envelope {
            api_version: wire::text(body, api_version),
            kind: wire::text(body, kind),
            raw: is_plain.then_some(raw),
        })
    }
}

/// The length that the first bytes of a body announce, up to the end of the object. A few bytes may follow that.
/// `None` asks for a longer prefix.
pub fn announced_len(prefix: &[u8]) -> Result<Option<usize>, CodecError> {
    if !MAGIC.starts_with(&prefix[..prefix.len().min(MAGIC.len())]) {
        return Err(MALFORMED);
    }
    let mut position = MAGIC.len();
    while position <= MAX_HEADER {
        match Field::header_at(prefix, position) {
            Ok(field) if field.number == RAW && field.is_delimited => return Ok(Some(field.whole().end)),
            Ok(field) => position = field.whole().end,
            Err(CodecError::Truncated) => return Ok(None),
            Err(error) => return Err(error),
        }
    }
    Err(MALFORMED)
}
