//! One `metadata` block: whose it is, and where in it Go would have written the link.

use bytes::{BufMut, BytesMut};

use super::Key;
use crate::codec::CodecError;
use crate::codec::json::scan::unquote;
use crate::codec::splice::{Span, Splicer};
use crate::compat::self_link::links::Links;

/// The order in which the members were written.
#[derive(Clone, Copy)]
pub enum Order {
    /// `name`, `generateName`, `namespace`, then the link.
    ObjectMeta,
    /// The link comes first.
    ListMeta,
    /// Custom resources are maps, which Go writes by key.
    Sorted,
}

/// What has been read of the block. It holds positions only; the text stays with the [`Splicer`].
pub struct Metadata {
    start: u64,
    order: Order,
    name: Option<Span>,
    namespace: Option<Span>,
    link: Option<Span>,
    /// The start of the first member that belongs after the link.
    successor: Option<u64>,
    last_value_end: Option<u64>,
}

impl Metadata {
    pub fn new(start: u64, order: Order) -> Metadata {
        Metadata { start, order, name: None, namespace: None, link: None, successor: None, last_value_end: None }
    }

    pub fn start(&self) -> u64 {
        self.start
    }

    pub fn note_key(&mut self, key: &[u8], start: u64) {
        let follows_link = || match self.order {
            Order::ObjectMeta => !matches!(key, b"name" | b"generateName" | b"namespace"),
            Order::ListMeta => true,
            Order::Sorted => key > b"selfLink".as_slice(),
        };
        if self.successor.is_none() && follows_link() {
            self.successor = Some(start);
        }
    }

    pub fn note_value(&mut self, key: Key, value: Span, is_string: bool) {
        self.last_value_end = Some(value.end);
        match key {
            Key::Name => self.name = is_string.then_some(value),
            Key::Namespace => self.namespace = is_string.then_some(value),
            Key::SelfLink => self.link = Some(value),
            _ => {}
        }
    }

    pub fn object_link<'a>(
        &self,
        text: &Splicer,
        links: &Links,
        link: &'a mut Vec<u8>,
    ) -> Result<Option<&'a [u8]>, CodecError> {
        let token = |span: &Option<Span>| span.clone().map_or(b"\"\"".into(), |span| text.text(span));
        let (namespace, name) = (token(&self.namespace), token(&self.name));
        Ok(links.object_link(&unquote(&namespace)?, &unquote(&name)?, link))
    }

    /// `indent` is how many levels deep the members are, in a document that is indented.
    pub fn slot(&self, indent: Option<usize>) -> Slot {
        let (place, span) = match (self.link.clone(), self.successor, self.last_value_end) {
            (Some(value), ..) => (Place::OldValue, value),
            (None, Some(key), _) => (Place::BeforeMember, key..key),
            (None, None, Some(end)) => (Place::AfterMember, end..end),
            (None, None, None) => (Place::Alone, self.start + 1..self.start + 1),
        };
        Slot { place, span, indent }
    }
}

/// Where a link goes.
pub struct Slot {
    place: Place,
    span: Span,
    indent: Option<usize>,
}

enum Place {
    OldValue,
    BeforeMember,
    AfterMember,
    Alone,
}

impl Slot {
    pub fn start(&self) -> u64 {
        self.span.start
    }

    pub fn fill(self, link: &[u8], text: &mut Splicer) {
        let out = text.replace(self.span);
        let member = |out: &mut BytesMut| {
            out.extend_from_slice(if self.indent.is_some() { b"\"selfLink\": " } else { b"\"selfLink\":" });
            write_string(link, out);
        };
        match self.place {
            Place::OldValue => write_string(link, out),
            Place::BeforeMember => {
                member(out);
                out.put_u8(b',');
                break_line(self.indent, out);
            }
            Place::AfterMember => {
                out.put_u8(b',');
                break_line(self.indent, out);
                member(out);
            }
            Place::Alone => {
                break_line(self.indent, out);
                member(out);
                break_line(self.indent.map(|levels| levels - 1), out);
            }
        }
    }
}

fn break_line(indent: Option<usize>, out: &mut BytesMut) {
    if let Some(levels) = indent {
        out.put_u8(b'\n');
        out.put_bytes(b' ', 2 * levels);
    }
}

/// Escapes as Go does, which includes what HTML treats specially. A link never holds a control character.
fn write_string(link: &[u8], out: &mut BytesMut) {
    out.put_u8(b'"');
    if link.iter().fold(false, |found, byte| found | matches!(byte, b'"' | b'\\' | b'&' | b'<' | b'>')) {
        for &byte in link {
            match byte {
                b'"' | b'\\' => out.extend_from_slice(&[b'\\', byte]),
                b'&' => out.extend_from_slice(br"\u0026"),
                b'<' => out.extend_from_slice(br"\u003c"),
                b'>' => out.extend_from_slice(br"\u003e"),
                _ => out.put_u8(byte),
            }
        }
    } else {
        out.extend_from_slice(link);
    }
    out.put_u8(b'"');
}
