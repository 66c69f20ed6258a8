//! Links in protobuf.
//!
//! Every message states its length before its content, so a list can't be streamed: its new length depends on all of
//! its items. It is walked twice, once to measure and once to write, and never copied as a whole.

use std::ops::Range;

use bytes::{BufMut, Bytes, BytesMut};

use super::links::{Links, Shape, TypeMeta};
use crate::codec::protobuf::envelope::Envelope;
use crate::codec::protobuf::wire::{self, Edit, Field};
use crate::codec::{CodecError, check_held};

// Any object or list
const METADATA: u64 = 1;
const ITEMS: u64 = 2;
// ObjectMeta
const NAME: u64 = 1;
const NAMESPACE: u64 = 3;
const OBJECT_LINK: u64 = 4;
// ListMeta
const LIST_LINK: u64 = 1;
// WatchEvent, and the RawExtension in it
const EVENT_TYPE_TAG: u8 = 0x0a;
const EVENT_OBJECT: u64 = 2;
const EXTENSION_RAW: u64 = 1;

const CHUNK: usize = 64 << 10;

/// Adds links to a whole body that is not a watch. All of it is checked before any output is made.
pub fn relink(body: Bytes, links: &Links) -> Result<Relinked, CodecError> {
    let mut editor = Editor::new(links);
    let (mut replaced, mut list) = (None, 0..0);
    let mut output_len = body.len();
    match if body.is_empty() { Content::Unlinked } else { Content::of(&body, 0..body.len(), links)? } {
        Content::Unlinked => {}
        Content::Object(raw) => replaced = editor.edit_object(&body, &[raw])?,
        Content::List(raw) => {
            let (mut fields, mut raw_len) = (raw.value(), raw.value().len());
            while let Some(replaced) = editor.edit_next_in_list(&body, &mut fields)? {
                raw_len = raw_len + editor.replacement.len() - replaced.len();
            }
            output_len = output_len + raw_len - raw.value().len();
            editor.replacement.clear();
            wire::put_varint(raw_len, &mut editor.replacement);
            (replaced, list) = (Some(raw.length_prefix()), raw.value());
        }
    }
    if let Some(replaced) = &replaced {
        output_len = output_len + editor.replacement.len() - replaced.len();
    }
    let Editor { link, replacement, .. } = editor;
    Ok(Relinked { body, links: links.clone(), link, replacement, replaced, list, copied: 0, output_len, produced: 0 })
}

/// The new body, made a chunk at a time.
pub struct Relinked {
    body: Bytes,
    links: Links,
    link: Vec<u8>,
    /// The next edit.
    replacement: Vec<u8>,
    replaced: Option<Range<usize>>,
    /// The fields of the list that lie after that edit.
    list: Range<usize>,
    copied: usize,
    output_len: usize,
    produced: usize,
}

impl Relinked {
    /// The length of all chunks together.
    pub fn output_len(&self) -> usize {
        self.output_len
    }
}

impl Iterator for Relinked {
    type Item = Bytes;

    fn next(&mut self) -> Option<Bytes> {
        let (link, replacement) = (std::mem::take(&mut self.link), std::mem::take(&mut self.replacement));
        let mut editor = Editor { links: &self.links, link, replacement };
        // The last edit may overshoot a little.
        let mut chunk = Vec::with_capacity((self.output_len - self.produced).min(CHUNK + 1024));
        while chunk.len() < CHUNK && (self.copied < self.body.len() || self.replaced.is_some()) {
            if let Some(replaced) = self.replaced.take_if(|replaced| replaced.start == self.copied) {
                chunk.extend_from_slice(&editor.replacement);
                self.copied = replaced.end;
                // `relink` has made this same walk without an error.
                self.replaced = editor.edit_next_in_list(&self.body, &mut self.list).unwrap_or_default();
            } else {
                let unchanged_until = self.replaced.as_ref().map_or(self.body.len(), |replaced| replaced.start);
                let end = unchanged_until.min(self.copied + CHUNK - chunk.len());
                chunk.extend_from_slice(&self.body[self.copied..end]);
                self.copied = end;
            }
        }
        (self.link, self.replacement) = (editor.link, editor.replacement);
        self.produced += chunk.len();
        (!chunk.is_empty()).then(|| chunk.into())
    }
}

/// Writes the first frame of a watch, and returns how long it was. `None` if it is incomplete.
pub(super) fn relink_frame(input: &[u8], links: &Links, out: &mut BytesMut) -> Result<Option<usize>, CodecError> {
    let Some((prefix, rest)) = input.split_first_chunk() else { return Ok(None) };
    let len = u32::from_be_bytes(*prefix) as usize;
    check_held(len)?;
    let Some(event) = rest.get(..len) else { return Ok(None) };

    let mut editor = Editor::new(links);
    let pieces = editor.edit_event(event)?;
    let new_len = pieces.iter().map(|piece| piece.len()).sum::<usize>();
    out.reserve(prefix.len() + new_len);
    out.put_u32(new_len as u32);
    pieces.iter().for_each(|piece| out.extend_from_slice(piece));
    Ok(Some(prefix.len() + len))
}

pub(super) fn is_event(message: &[u8]) -> bool {
    message.first() == Some(&EVENT_TYPE_TAG)
}

/// Writes a watch event that has no length before it.
pub(super) fn relink_event(event: &[u8], links: &Links, out: &mut BytesMut) -> Result<(), CodecError> {
    Editor::new(links).edit_event(event)?.iter().for_each(|piece| out.extend_from_slice(piece));
    Ok(())
}

/// What an envelope holds. Taking one kind of metadata for the other would corrupt it, so `kind` must agree.
enum Content {
    Object(Field),
    List(Field),
    Unlinked,
}

impl Content {
    fn of(body: &[u8], envelope: Range<usize>, links: &Links) -> Result<Content, CodecError> {
        let Envelope { api_version, kind, raw: Some(raw) } = Envelope::read(body, envelope)? else {
            return Ok(Content::Unlinked);
        };
        let mut type_meta = TypeMeta::default();
        type_meta.set_api_version(api_version);
        type_meta.set_kind(kind);
        Ok(match (links.shape(type_meta), kind.ends_with(b"List")) {
            (Shape::Status | Shape::Table, _) => Content::Unlinked,
            (Shape::List, true) => Content::List(raw),
            // A subresource of an aggregated API may return a list. Only ObjectMeta has a string as field 4.
            (Shape::Object, true) => match wire::find(body, raw.value(), [METADATA])? {
                [Some(metadata)] if wire::find(body, metadata.value(), [OBJECT_LINK])?[0].is_some() => {
                    Content::Object(raw)
                }
                _ => Content::Unlinked,
            },
            (Shape::List | Shape::Object, false) => Content::Object(raw),
        })
    }
}

/// Works out edits. Each method returns a range of the body, and leaves what replaces it in `replacement`.
struct Editor<'a> {
    links: &'a Links,
    link: Vec<u8>,
    replacement: Vec<u8>,
}

type Replaced = Result<Option<Range<usize>>, CodecError>;

impl<'a> Editor<'a> {
    fn new(links: &'a Links) -> Editor<'a> {
        Editor { links, link: Vec::new(), replacement: Vec::with_capacity(256) }
    }

    /// The new event, in three pieces.
    fn edit_event<'e>(&'e mut self, event: &'e [u8]) -> Result<[&'e [u8]; 3], CodecError> {
        if let [Some(object)] = wire::find(event, 0..event.len(), [EVENT_OBJECT])?
            && let [Some(envelope)] = wire::find(event, object.value(), [EXTENSION_RAW])?
            && let Content::Object(raw) = Content::of(event, envelope.value(), self.links)?
            && let Some(replaced) = self.edit_object(event, &[object, envelope, raw])?
        {
            return Ok([&event[..replaced.start], &self.replacement, &event[replaced.end..]]);
        }
        Ok([event, &[], &[]])
    }

    /// Advances `fields` past the next one that gets a link.
    fn edit_next_in_list(&mut self, body: &[u8], fields: &mut Range<usize>) -> Replaced {
        while let Some(field) = wire::next_field(body, fields)? {
            let replaced = match field.number {
                METADATA if field.is_delimited => self.edit_list_metadata(body, field)?,
                ITEMS if field.is_delimited => self.edit_object(body, &[field])?,
                _ => None,
            };
            if replaced.is_some() {
                return Ok(replaced);
            }
        }
        Ok(None)
    }

    fn edit_list_metadata(&mut self, body: &[u8], metadata: Field) -> Replaced {
        let [old] = wire::find(body, metadata.value(), [LIST_LINK])?;
        let remove = slot(body, metadata, old, LIST_LINK)?;
        self.replacement.clear();
        let edit = Edit { outer: &[], message: metadata, remove, number: LIST_LINK, value: self.links.list_link() };
        Ok(Some(edit.write(body, &mut self.replacement)))
    }

    /// `outer` leads down to the object, which is its last field.
    fn edit_object(&mut self, body: &[u8], outer: &[Field]) -> Replaced {
        let object = outer.last().map_or(0..0, Field::value);
        let [Some(metadata)] = wire::find(body, object, [METADATA])? else { return Ok(None) };
        let [name, namespace, old] = wire::find(body, metadata.value(), [NAME, NAMESPACE, OBJECT_LINK])?;
        let link = self.links.object_link(wire::text(body, namespace), wire::text(body, name), &mut self.link);
        let Some(link) = link else { return Ok(None) };

        let remove = slot(body, metadata, old, OBJECT_LINK)?;
        self.replacement.clear();
        let edit = Edit { outer, message: metadata, remove, number: OBJECT_LINK, value: link };
        Ok(Some(edit.write(body, &mut self.replacement)))
    }
}

/// Go writes the link even when it is empty, and the last occurrence wins, so it must be replaced and not added.
fn slot(body: &[u8], metadata: Field, old: Option<Field>, number: u64) -> Result<Range<usize>, CodecError> {
    old.map_or_else(|| wire::place_for(body, metadata.value(), number), |old| Ok(old.whole()))
}
