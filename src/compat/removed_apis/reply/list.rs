//! A list or a Table, one item at a time.

use std::collections::VecDeque;

use bytes::{BufMut, BytesMut};
use serde_json::Map;

use crate::api::media::Format;
use crate::codec::json::node::Node;
use crate::codec::json::split::{Piece, Splitter};
use crate::codec::protobuf::write;
use crate::codec::{CodecError, Transform, check_held, json, yaml};
use crate::compat::removed_apis::schema::{Message, encode};
use crate::compat::removed_apis::translation::Translation;

const MALFORMED: CodecError = CodecError::Malformed("JSON of a list");
const ITEMS_NUMBER: u64 = 2;
const BLOCK: usize = 64 * 1024;

/// In protobuf the list's length comes first, so the items are held in their final form until the last has come.
pub struct ListTranslator {
    translation: Option<Translation>,
    splitter: Splitter,
    is_table: bool,
    writer: Writer,
}

enum Writer {
    /// Holds what has to precede the next member or item.
    Json(&'static [u8]),
    /// Holds the list's key until it is known whether the list is empty.
    Yaml(Option<Vec<u8>>),
    Protobuf {
        item: Option<&'static Message>,
        members: Vec<u8>,
        items: Blocks,
    },
}

/// Bytes that are never moved to grow, and are freed as they go out.
#[derive(Default)]
struct Blocks {
    blocks: VecDeque<Vec<u8>>,
    len: usize,
    is_complete: bool,
}

impl ListTranslator {
    pub fn new(translation: Translation, format: Format) -> Self {
        Self::with(Some(translation), format)
    }

    /// Changes only the format, which can't be protobuf.
    pub fn unconverted(format: Format) -> Self {
        Self::with(None, format)
    }

    fn with(translation: Option<Translation>, format: Format) -> Self {
        let writer = match format {
            Format::Json => Writer::Json(b"{"),
            Format::Yaml => Writer::Yaml(None),
            _ => Writer::Protobuf {
                item: translation.and_then(|translation| translation.message()),
                members: Vec::new(),
                items: Blocks::default(),
            },
        };
        Self { translation, splitter: Splitter::lists(&["items", "rows"]), is_table: false, writer }
    }
}

impl Transform for ListTranslator {
    fn push(&mut self, chunk: &[u8], out: &mut BytesMut) -> Result<(), CodecError> {
        let Self { translation, splitter, is_table, writer } = self;
        splitter.push(chunk, |piece| match piece {
            Piece::Member(name, value) => match translation {
                Some(translation) if name == b"apiVersion" && Node::Raw(value).is(translation.new) => {
                    writer.member(name, &Node::encode(&translation.old).to_vec(), out)
                }
                _ => writer.member(name, value, out),
            },
            Piece::ListStart(name) => {
                *is_table = name == b"rows";
                writer.start_list(name, out);
                Ok(())
            }
            Piece::Element(text) => {
                json::value::check_stored_count(text)?;
                let mut item = Node::Raw(text);
                match translation {
                    Some(translation) if *is_table => translation.convert_row(&mut item),
                    Some(translation) => translation.convert_item(&mut item),
                    None => {}
                }
                writer.item(&item, out)
            }
            Piece::ListEnd => {
                writer.end_list(out);
                Ok(())
            }
            Piece::ObjectEnd => writer.end(out),
            Piece::Document(_) => Err(MALFORMED),
        })
    }

    fn finish(&mut self, _: &mut BytesMut) -> Result<(), CodecError> {
        self.splitter.finish()
    }

    fn pull(&mut self, out: &mut BytesMut) -> Result<bool, CodecError> {
        let Writer::Protobuf { items, .. } = &mut self.writer else { return Ok(false) };
        Ok(items.pop().inspect(|block| out.put_slice(block)).is_some())
    }

    fn held(&self) -> usize {
        match &self.writer {
            Writer::Protobuf { members, items, .. } => self.splitter.held() + members.len() + items.len,
            _ => self.splitter.held(),
        }
    }
}

impl Writer {
    fn member(&mut self, name: &[u8], value: &[u8], out: &mut BytesMut) -> Result<(), CodecError> {
        match self {
            Self::Json(separator) => put_member(std::mem::replace(separator, b","), name, value, out),
            Self::Yaml(_) => {
                let member = (String::from_utf8_lossy(name).into(), json::value::parse_stored(value)?);
                yaml::write::document(&Map::from_iter([member]), out);
            }
            Self::Protobuf { members, .. } => {
                put_member(if members.is_empty() { b"{" } else { b"," }, name, value, members);
                check_held(members.len())?;
            }
        }
        Ok(())
    }

    fn start_list(&mut self, name: &[u8], out: &mut BytesMut) {
        match self {
            Self::Json(separator) => put_member(std::mem::replace(separator, b""), name, b"[", out),
            Self::Yaml(key) => *key = Some(name.into()),
            Self::Protobuf { .. } => {}
        }
    }

    fn item(&mut self, node: &Node, out: &mut BytesMut) -> Result<(), CodecError> {
        match self {
            Self::Json(separator) => {
                out.put_slice(std::mem::replace(separator, b","));
                node.write(out);
            }
            Self::Yaml(key) => {
                key.take().into_iter().for_each(|key| out.extend([&key[..], b":\n"].concat()));
                yaml::write::element(&json::value::parse_stored(&node.to_vec())?, out);
            }
            Self::Protobuf { items: Blocks { is_complete: true, .. }, .. } => return Err(MALFORMED),
            Self::Protobuf { item, items, .. } => {
                let message = item.ok_or(MALFORMED)?;
                let mut field = Vec::new();
                write::message(ITEMS_NUMBER, &mut field, |field| encode::fields(message, &node.to_vec(), field))?;
                items.extend(&field);
            }
        }
        Ok(())
    }

    fn end_list(&mut self, out: &mut BytesMut) {
        match self {
            Self::Json(separator) => {
                *separator = b",";
                out.put_u8(b']');
            }
            Self::Yaml(key) => key.take().into_iter().for_each(|key| out.extend([&key[..], b": []\n"].concat())),
            Self::Protobuf { .. } => {}
        }
    }

    fn end(&mut self, out: &mut BytesMut) -> Result<(), CodecError> {
        match self {
            Self::Json(separator) => {
                out.put_slice(if std::mem::replace(separator, b"{") == b"{" { b"{}\n" } else { b"}\n" })
            }
            Self::Yaml(_) => {}
            Self::Protobuf { members, items, .. } => {
                members.push(b'}');
                items.complete_with(encode::head(&std::mem::take(members), items.len)?);
            }
        }
        Ok(())
    }
}

impl Blocks {
    fn extend(&mut self, mut bytes: &[u8]) {
        self.len += bytes.len();
        if let Some(last) = self.blocks.back_mut() {
            let (fitting, rest) = bytes.split_at(bytes.len().min(BLOCK - last.len()));
            last.extend_from_slice(fitting);
            bytes = rest;
        }
        for part in bytes.chunks(BLOCK) {
            let mut block = Vec::with_capacity(BLOCK);
            block.extend_from_slice(part);
            self.blocks.push_back(block);
        }
    }

    fn complete_with(&mut self, head: Vec<u8>) {
        self.len += head.len();
        self.blocks.push_front(head);
        self.is_complete = true;
    }

    fn pop(&mut self) -> Option<Vec<u8>> {
        let block = self.blocks.pop_front_if(|_| self.is_complete)?;
        self.len -= block.len();
        Some(block)
    }
}

fn put_member(separator: &[u8], name: &[u8], value: &[u8], out: &mut impl BufMut) {
    [separator, b"\"", name, b"\":", value].iter().for_each(|part| out.put_slice(part));
}
