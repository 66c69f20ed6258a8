//! One `metadata` block: whose it is, and where among its sorted keys the link goes.

use bytes::BufMut;

use super::Line;
use crate::codec::CodecError;
use crate::codec::splice::{Span, Splicer};
use crate::codec::yaml::scalar;
use crate::compat::self_link::links::Links;

const MALFORMED: CodecError = CodecError::Malformed("YAML");

/// What has been read of the block. It holds positions only; the text stays with the [`Splicer`].
pub struct Metadata {
    /// What follows `metadata:` on its line: a newline, with ` {}` before it if the block is empty.
    opening: Span,
    /// The indentation of the block's keys.
    indent: usize,
    /// The entry that is being read, and where its span starts: a name's after the colon, the link's with its line.
    current: Option<(Entry, u64)>,
    name: Option<Span>,
    namespace: Option<Span>,
    link: Option<Span>,
    /// The start of the first entry that belongs after the link.
    successor: Option<u64>,
}

#[derive(Clone, Copy)]
enum Entry {
    Name,
    Namespace,
    SelfLink,
}

impl Metadata {
    pub fn new(line: &Line) -> Metadata {
        let opening = line.content().start + "metadata:".len() as u64..line.span.end;
        let indent = line.key_column() + 2;
        Metadata { opening, indent, current: None, name: None, namespace: None, link: None, successor: None }
    }

    pub fn start(&self) -> u64 {
        self.opening.start
    }

    pub fn is_root(&self) -> bool {
        self.indent == 2
    }

    pub fn contains(&self, line: &Line) -> bool {
        line.indent >= self.indent
    }

    pub fn note_line(&mut self, line: &Line, text: &Splicer) -> Result<(), CodecError> {
        if self.is_empty() {
            return Err(MALFORMED);
        }
        if line.key_column() != self.indent {
            return Ok(());
        }
        self.end_entry(line.span.start);
        let content = text.text(line.content());
        let key = content.split(|&byte| byte == b':').next().unwrap_or_default();
        let value_start = line.content().start + key.len() as u64 + 1;
        match key {
            b"name" => self.current = Some((Entry::Name, value_start)),
            b"namespace" => self.current = Some((Entry::Namespace, value_start)),
            b"selfLink" => self.current = Some((Entry::SelfLink, line.span.start)),
            _ if key > b"selfLink".as_slice() => self.successor = self.successor.or(Some(line.span.start)),
            _ => {}
        }
        Ok(())
    }

    pub fn close(&mut self, end: u64) -> Slot {
        self.end_entry(end);
        let next = self.successor.unwrap_or(end);
        let span = if self.is_empty() { self.opening.clone() } else { self.link.clone().unwrap_or(next..next) };
        Slot { span, indent: self.indent, opens_block: self.is_empty() }
    }

    pub fn object_link<'a>(
        &self,
        text: &Splicer,
        links: &Links,
        link: &'a mut Vec<u8>,
    ) -> Result<Option<&'a [u8]>, CodecError> {
        let source = |span: &Option<Span>| span.clone().map(|span| text.text(span)).unwrap_or_default();
        let (namespace, name) = (source(&self.namespace), source(&self.name));
        let read = |source| scalar::read(source, self.indent).ok_or(MALFORMED);
        Ok(links.object_link(read(&namespace)?.as_bytes(), read(&name)?.as_bytes(), link))
    }

    fn is_empty(&self) -> bool {
        self.opening.end - self.opening.start > 1
    }

    fn end_entry(&mut self, end: u64) {
        match self.current.take() {
            Some((Entry::Name, start)) => self.name = Some(start..end),
            Some((Entry::Namespace, start)) => self.namespace = Some(start..end),
            Some((Entry::SelfLink, start)) => self.link = Some(start..end),
            None => {}
        }
    }
}

/// Where a link goes.
pub struct Slot {
    span: Span,
    indent: usize,
    opens_block: bool,
}

impl Slot {
    pub fn start(&self) -> u64 {
        self.span.start
    }

    pub fn fill(self, link: &[u8], text: &mut Splicer) {
        let out = text.replace(self.span);
        if self.opens_block {
            out.put_u8(b'\n');
        }
        out.put_bytes(b' ', self.indent);
        out.extend_from_slice(b"selfLink: ");
        // A link starts with a slash and has no space, so only a final colon makes it need quotes.
        if link.ends_with(b":") {
            out.put_u8(b'\'');
            link.iter().for_each(|&byte| out.put_bytes(byte, if byte == b'\'' { 2 } else { 1 }));
            out.put_u8(b'\'');
        } else {
            out.extend_from_slice(link);
        }
        out.put_u8(b'\n');
    }
}
