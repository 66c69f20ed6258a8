//! Takes the members that a release doesn't know out of JSON, in one pass.
//!
//! selfLink reads a few names of each object, and this reads nearly all. So a member's comma and name are read in one
//! step and not as tokens, and only such a start of a member is ever held back. All between two cuts is a single copy.

use bytes::BytesMut;

use super::shape::Shape;
use crate::codec::json::scan::find_quote_or_backslash;
use crate::codec::json::skip::Skipper;
use crate::codec::{CodecError, MAX_NESTING, Transform};

const MALFORMED: CodecError = CodecError::Malformed("JSON");
/// No field's name is as long, and no `kind` or `apiVersion`.
const LONGEST_NAME: usize = 512;
/// Far more than the indentation of the deepest schema.
const LONGEST_SPACE: usize = 4096;

pub struct Filter {
    minor: u32,
    root: Shape,
    /// The containers that are entered, the innermost last.
    levels: Vec<Level>,
    state: State,
    /// Of the value that comes next.
    shape: Shape,
    /// Whether what is being read is cut out.
    is_hiding: bool,
    /// The start of a member, if a chunk has ended in it.
    held: Vec<u8>,
    /// Of the [`Shape::Tagged`] object that was entered last.
    api_version: Option<String>,
    kind: Option<String>,
}

struct Level {
    shape: Shape,
    is_array: bool,
    /// Whether a member has been written. If not, the next one loses its comma.
    has_member: bool,
}

#[derive(Clone, Copy)]
enum State {
    /// After an opening bracket or a value.
    Between,
    BeforeValue,
    InString {
        is_name: bool,
        is_escaped: bool,
    },
    /// In a number or a literal.
    InScalar,
    Skipping(Skipper),
}

/// One piece of the body. `written` is how much of it has been copied to `out`, or cut.
struct Text<'a> {
    input: &'a [u8],
    at: usize,
    written: usize,
    out: &'a mut BytesMut,
}

impl Text<'_> {
    fn write_until(&mut self, end: usize) {
        self.out.extend_from_slice(&self.input[self.written..end]);
        self.written = end;
    }

    /// The first byte from `start` on that is no space, and its place. `None` if that is still to come.
    #[inline(always)]
    fn after_space(&self, start: usize) -> Result<Option<(usize, u8)>, CodecError> {
        let mut at = start;
        while let Some(&byte) = self.input.get(at) {
            if byte > b' ' {
                return Ok(Some((at, byte)));
            }
            at += 1;
            if at - start > LONGEST_SPACE {
                return Err(MALFORMED);
            }
        }
        Ok(None)
    }
}

impl Filter {
    pub fn new(root: Shape, minor: u32) -> Self {
        let (levels, held) = Default::default();
        let (state, shape) = (State::Between, root);
        Self { minor, root, levels, state, shape, is_hiding: false, held, api_version: None, kind: None }
    }

    /// Returns the end of `input` that has to be read again with more.
    fn read<'a>(&mut self, input: &'a [u8], out: &mut BytesMut) -> Result<&'a [u8], CodecError> {
        let mut text = Text { input, at: 0, written: 0, out };
        while text.at < input.len() {
            if matches!(self.state, State::Between) && !self.read_between(&mut text)? {
                break;
            }
            if matches!(self.state, State::BeforeValue) {
                self.start_value(&mut text)?;
            }
            if self.read_to_end(&mut text)? && std::mem::take(&mut self.is_hiding) {
                text.written = text.at;
            }
        }
        if !self.is_hiding {
            text.write_until(text.at);
        }
        Ok(&input[text.at..])
    }

    /// Reads a closing bracket, or what leads to the next value. False if that is not complete, and nothing was read.
    #[inline(always)]
    fn read_between(&mut self, text: &mut Text) -> Result<bool, CodecError> {
        let Some(level) = self.levels.last_mut() else {
            (self.shape, self.state) = (self.root, State::BeforeValue);
            return Ok(true);
        };
        let Some((first_at, first)) = text.after_space(text.at)? else { return Ok(false) };
        if matches!(first, b'}' | b']') {
            self.levels.pop();
            text.at = first_at + 1;
            return Ok(true);
        }
        let after_comma = first_at + usize::from(first == b',');
        if level.is_array {
            (text.at, self.shape, self.state) = (after_comma, level.shape, State::BeforeValue);
            return Ok(true);
        }

        let Some((quote_at, quote)) = text.after_space(after_comma)? else { return Ok(false) };
        if quote != b'"' {
            return Err(MALFORMED);
        }
        let Some(name) = short_string(&text.input[quote_at + 1..]) else { return Ok(false) };
        let after_name = quote_at + 1 + name.map_or(0, |name| name.len() + 1);
        if let Shape::Tagged { is_list } = level.shape {
            match name {
                Some(name @ (b"apiVersion" | b"kind")) => {
                    let Some(value) = short_value(&text.input[after_name..]) else { return Ok(false) };
                    let tag = if name == b"kind" { &mut self.kind } else { &mut self.api_version };
                    *tag = value.map(|value| String::from_utf8_lossy(value).into());
                }
                _ if self.api_version.is_none() && self.kind.is_none() => {}
                _ => {
                    // An apiserver writes some of its discovery documents without a version.
                    let (api_version, kind) = (self.api_version.as_deref().unwrap_or("v1"), self.kind.as_deref());
                    level.shape = Shape::of_kind(api_version, kind.unwrap_or_default(), is_list, self.minor);
                }
            }
        }

        match level.shape.member(name.unwrap_or_default(), self.minor) {
            Some(shape) => {
                if !std::mem::replace(&mut level.has_member, true) && first == b',' {
                    text.write_until(first_at);
                    text.written = after_comma;
                }
                self.shape = shape;
            }
            None => {
                text.write_until(text.at);
                (self.shape, self.is_hiding) = (Shape::Free, true);
            }
        }
        text.at = after_name;
        self.state =
            if name.is_some() { State::BeforeValue } else { State::InString { is_name: true, is_escaped: false } };
        Ok(true)
    }

    #[inline(always)]
    fn start_value(&mut self, text: &mut Text) -> Result<(), CodecError> {
        while let Some(&byte) = text.input.get(text.at) {
            text.at += 1;
            self.state = match byte {
                ..=b' ' | b':' => continue,
                b'"' => State::InString { is_name: false, is_escaped: false },
                b'{' | b'[' if matches!(self.shape, Shape::Free) => State::Skipping(Skipper::OPENED),
                b'{' | b'[' => self.enter(byte == b'[')?,
                _ => State::InScalar,
            };
            break;
        }
        Ok(())
    }

    fn enter(&mut self, is_array: bool) -> Result<State, CodecError> {
        if self.levels.len() == MAX_NESTING as usize {
            return Err(CodecError::TooDeep);
        }
        if matches!(self.shape, Shape::Tagged { .. }) {
            (self.api_version, self.kind) = (None, None);
        }
        self.levels.push(Level { shape: self.shape, is_array, has_member: false });
        Ok(State::Between)
    }

    /// Reads on in a name, or in a value that is not entered. True if a value has ended.
    #[inline(always)]
    fn read_to_end(&mut self, text: &mut Text) -> Result<bool, CodecError> {
        let rest = &text.input[text.at..];
        let len = match &mut self.state {
            State::Between | State::BeforeValue => return Ok(false),
            State::InString { is_escaped, .. } => rest_of_string(rest, is_escaped),
            State::InScalar => rest.iter().position(|byte| matches!(byte, 0..=b' ' | b',' | b'}' | b']')),
            State::Skipping(skipper) => skipper.skip(rest)?,
        };
        text.at += len.unwrap_or(rest.len());
        let is_name = matches!(self.state, State::InString { is_name: true, .. });
        if len.is_some() {
            self.state = if is_name { State::BeforeValue } else { State::Between };
        }
        Ok(len.is_some() && !is_name)
    }
}

impl Transform for Filter {
    fn push(&mut self, mut chunk: &[u8], out: &mut BytesMut) -> Result<(), CodecError> {
        out.reserve(self.held.len() + chunk.len());
        while !self.held.is_empty() && !chunk.is_empty() {
            let (start, rest) = chunk.split_at(chunk.len().min(LONGEST_NAME));
            let mut joined = std::mem::take(&mut self.held);
            joined.extend_from_slice(start);
            let unread = self.read(&joined, out)?;
            match start.len().checked_sub(unread.len()) {
                Some(read) => chunk = &chunk[read..],
                None => (self.held, chunk) = (unread.into(), rest),
            }
        }
        let unread = self.read(chunk, out)?;
        self.held.extend_from_slice(unread);
        Ok(())
    }

    fn finish(&mut self, _: &mut BytesMut) -> Result<(), CodecError> {
        let is_in_value = matches!(self.state, State::InString { .. } | State::Skipping(_));
        if is_in_value || !self.levels.is_empty() { Err(CodecError::Truncated) } else { Ok(()) }
    }

    fn held(&self) -> usize {
        self.held.capacity() + self.levels.capacity() * size_of::<Level>()
    }
}

/// The string that starts after its quote. `None` asks for more, and `Some(None)` is one that can't be a field's name.
#[inline(always)]
fn short_string(input: &[u8]) -> Option<Option<&[u8]>> {
    match find_quote_or_backslash(&input[..input.len().min(LONGEST_NAME)]) {
        Some(end) => Some((input[end] == b'"').then(|| &input[..end])),
        None => (input.len() >= LONGEST_NAME).then_some(None),
    }
}

/// The same for the value that follows a name.
fn short_value(input: &[u8]) -> Option<Option<&[u8]>> {
    match input.iter().take(LONGEST_NAME).position(|byte| !matches!(byte, 0..=b' ' | b':')) {
        Some(start) if input[start] == b'"' => short_string(&input[start + 1..]),
        Some(_) => Some(None),
        None => (input.len() >= LONGEST_NAME).then_some(None),
    }
}

/// The length up to and including the closing quote, or `None` if that is still to come.
#[inline(always)]
fn rest_of_string(input: &[u8], is_escaped: &mut bool) -> Option<usize> {
    let mut at = 0;
    while at < input.len() {
        if std::mem::take(is_escaped) {
            at += 1;
        }
        at += find_quote_or_backslash(&input[at..])? + 1;
        if input[at - 1] == b'"' {
            return Some(at);
        }
        *is_escaped = true;
    }
    None
}
