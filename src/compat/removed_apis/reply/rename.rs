//! A reply that differs in nothing but its `apiVersion`. That comes first, so the rest is not even read.

use crate::api::media::Format;
use crate::codec::CodecError;
use crate::codec::json::node::{Entries, Node};
use crate::codec::protobuf::envelope::{API_VERSION, MAGIC, TYPE_META};
use crate::codec::protobuf::wire::{self, Field};
use crate::codec::protobuf::write::{self, EVENT_OBJECT, EXTENSION_RAW};
use crate::compat::removed_apis::translation::Translation;

/// What replaces the start of a body, and the length of that start. [`CodecError::Truncated`] asks for a longer prefix.
pub fn start(translation: &Translation, prefix: &[u8], format: Format) -> Result<(Vec<u8>, usize), CodecError> {
    if format == Format::Json { json_start(translation, prefix) } else { protobuf_start(translation, prefix) }
}

/// A watch event in protobuf, without its length.
pub fn event(translation: &Translation, event: &[u8]) -> Result<Vec<u8>, CodecError> {
    let mut rename = |envelope: &[u8], out: &mut Vec<u8>| {
        let (start, len) = protobuf_start(translation, envelope)?;
        out.extend(start);
        out.extend_from_slice(&envelope[len..]);
        Ok(())
    };
    let mut out = Vec::with_capacity(event.len() + 32);
    write::edited(event, &[EVENT_OBJECT, EXTENSION_RAW], &mut rename, &mut out).map(|()| out)
}

fn json_start(translation: &Translation, prefix: &[u8]) -> Result<(Vec<u8>, usize), CodecError> {
    let mut members = Entries::of_object(prefix).ok_or(CodecError::Truncated)?;
    while let Some((name, value)) = members.next().transpose()? {
        if name == b"apiVersion" {
            let (end, mut start) = (members.position(), prefix[..members.position() - value.len()].to_vec());
            let is_new = Node::Raw(value).is(translation.new);
            if is_new { Node::encode(&translation.old) } else { Node::Raw(value) }.write(&mut start);
            return Ok((start, end));
        }
    }
    Ok((Vec::new(), 0))
}

fn protobuf_start(translation: &Translation, prefix: &[u8]) -> Result<(Vec<u8>, usize), CodecError> {
    let type_meta = Field::header_at(prefix, MAGIC.len())?;
    if !prefix.starts_with(MAGIC) || type_meta.number != TYPE_META {
        return Err(wire::MALFORMED);
    }
    let mut rename = |api_version: &[u8], out: &mut Vec<u8>| {
        let is_new = api_version == translation.new.as_bytes();
        out.extend_from_slice(if is_new { translation.old.as_bytes() } else { api_version });
        Ok(())
    };
    let (field, mut start) = (prefix.get(type_meta.whole()).ok_or(CodecError::Truncated)?, MAGIC.to_vec());
    write::edited(field, &[TYPE_META, API_VERSION], &mut rename, &mut start)?;
    Ok((start, type_meta.whole().end))
}
