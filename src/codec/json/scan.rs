//! A JSON tokenizer that can stop at any byte and go on with the next chunk. It knows nothing of Kubernetes.

use std::borrow::Cow;

use super::skip::Skipper;
use crate::codec::error::CodecError;
use crate::codec::splice::Span;

const MALFORMED: CodecError = CodecError::Malformed("JSON");

pub enum Token {
    /// A member's name, with its quotes.
    Key { span: Span, has_escape: bool },
    /// A string value, with its quotes.
    String(Span),
    /// Any other value that was passed over: a number, a literal, or a container that was not entered.
    Other(Span),
    /// The opening bracket at this position. Unless [`Scanner::enter`] follows, the container is passed over.
    Open(Container, u64),
    /// The closing bracket of a container that was entered.
    Close,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Container {
    Object,
    Array,
}

/// Reads any number of documents, one after the other.
#[derive(Default)]
pub struct Scanner {
    state: State,
    position: u64,
    token_start: u64,
    /// The containers that were entered: how many, and a bit for each that is an array, the innermost lowest.
    depth: u8,
    arrays: u64,
    is_indented: bool,
    /// Of the string that is being read.
    is_key: bool,
    has_escape: bool,
}

#[derive(Clone, Copy)]
enum State {
    Expecting(Expected),
    InString,
    AfterBackslash,
    InNumber,
    /// Holds the letters still to come.
    InLiteral(&'static [u8]),
    Skipping(Skipper),
}

impl Default for State {
    fn default() -> State {
        State::Expecting(Expected::Value)
    }
}

#[derive(Clone, Copy)]
enum Expected {
    Value,
    ValueOrClose,
    Key,
    KeyOrClose,
    Colon,
    CommaOrClose,
}

impl Scanner {
    /// The next token that ends within `input`, which is advanced past it. `None` asks for the next chunk.
    #[inline(always)]
    pub fn next(&mut self, input: &mut &[u8]) -> Result<Option<Token>, CodecError> {
        while let Some(&byte) = input.first() {
            match self.state {
                State::Expecting(expected) => {
                    self.token_start = self.position;
                    self.advance(input, 1);
                    if let Some(token) = self.start_token(expected, byte)? {
                        return Ok(Some(token));
                    }
                }
                State::InString => {
                    let Some(index) = find_quote_or_backslash(input) else { break };
                    let is_quote = input[index] == b'"';
                    self.advance(input, index + 1);
                    if is_quote {
                        return Ok(Some(self.end_string()));
                    }
                    (self.state, self.has_escape) = (State::AfterBackslash, true);
                }
                State::AfterBackslash => {
                    self.state = State::InString;
                    self.advance(input, 1);
                }
                State::InNumber if matches!(byte, b'0'..=b'9' | b'.' | b'e' | b'E' | b'+' | b'-') => {
                    self.advance(input, 1)
                }
                State::InNumber | State::InLiteral([]) => return Ok(Some(Token::Other(self.end_value()))),
                State::InLiteral([letter, rest @ ..]) if *letter == byte => {
                    self.state = State::InLiteral(rest);
                    self.advance(input, 1);
                }
                State::InLiteral(_) => return Err(MALFORMED),
                State::Skipping(ref mut skipper) => {
                    let Some(len) = skipper.skip(input)? else { break };
                    self.advance(input, len);
                    return Ok(Some(Token::Other(self.end_value())));
                }
            }
        }
        self.advance(input, input.len());
        Ok(None)
    }

    /// Reads the content of the container that just opened. At most 64 can be entered at once.
    pub fn enter(&mut self, container: Container) {
        let is_array = container == Container::Array;
        self.is_indented &= self.depth > 0;
        self.depth += 1;
        self.arrays = self.arrays << 1 | u64::from(is_array);
        self.state = State::Expecting(if is_array { Expected::ValueOrClose } else { Expected::KeyOrClose });
    }

    /// How many containers are entered.
    pub fn depth(&self) -> usize {
        self.depth.into()
    }

    /// Whether the current document has had a line break.
    pub fn is_indented(&self) -> bool {
        self.is_indented
    }

    /// Where the string began in which the last chunk ended.
    pub fn open_string(&self) -> Option<u64> {
        matches!(self.state, State::InString | State::AfterBackslash).then_some(self.token_start)
    }

    pub fn is_between_documents(&self) -> bool {
        self.depth == 0 && matches!(self.state, State::Expecting(_) | State::InNumber | State::InLiteral([]))
    }

    #[inline(always)]
    fn start_token(&mut self, expected: Expected, byte: u8) -> Result<Option<Token>, CodecError> {
        use Expected::*;
        let in_array = self.arrays & 1 == 1;
        self.state = match (expected, byte) {
            (Key | KeyOrClose, b'"') => self.start_string(true),
            (Colon, b':') => State::Expecting(Value),
            (CommaOrClose, b',') => State::Expecting(if in_array { Value } else { Key }),
            (CommaOrClose | KeyOrClose, b'}') if !in_array => return Ok(Some(self.close())),
            (CommaOrClose | ValueOrClose, b']') if in_array => return Ok(Some(self.close())),
            (Value | ValueOrClose, b'{') => return Ok(Some(self.open(Container::Object))),
            (Value | ValueOrClose, b'[') => return Ok(Some(self.open(Container::Array))),
            (Value | ValueOrClose, b'"') => self.start_string(false),
            (Value | ValueOrClose, b'-' | b'0'..=b'9') => State::InNumber,
            (Value | ValueOrClose, b't') => State::InLiteral(b"rue"),
            (Value | ValueOrClose, b'f') => State::InLiteral(b"alse"),
            (Value | ValueOrClose, b'n') => State::InLiteral(b"ull"),
            (_, b' ' | b'\t' | b'\r' | b'\n') => {
                self.is_indented |= byte == b'\n';
                return Ok(None);
            }
            _ => return Err(MALFORMED),
        };
        Ok(None)
    }

    fn start_string(&mut self, is_key: bool) -> State {
        (self.is_key, self.has_escape) = (is_key, false);
        State::InString
    }

    fn end_string(&mut self) -> Token {
        if !self.is_key {
            return Token::String(self.end_value());
        }
        self.state = State::Expecting(Expected::Colon);
        Token::Key { span: self.token_start..self.position, has_escape: self.has_escape }
    }

    fn open(&mut self, container: Container) -> Token {
        self.state = State::Skipping(Skipper::OPENED);
        Token::Open(container, self.token_start)
    }

    fn close(&mut self) -> Token {
        self.depth -= 1;
        self.arrays >>= 1;
        self.end_value();
        Token::Close
    }

    fn end_value(&mut self) -> Span {
        self.state = State::Expecting(if self.depth == 0 { Expected::Value } else { Expected::CommaOrClose });
        self.token_start..self.position
    }

    fn advance(&mut self, input: &mut &[u8], len: usize) {
        *input = &input[len..];
        self.position += len as u64;
    }
}

/// The text of a key or string token. It is copied only if it has an escape.
#[inline]
pub fn unquote(token: &[u8]) -> Result<Cow<'_, [u8]>, CodecError> {
    match token {
        [b'"', text @ .., b'"'] if find_quote_or_backslash(text).is_none() => Ok(text.into()),
        _ => serde_json::from_slice::<String>(token).map(|text| text.into_bytes().into()).or(Err(MALFORMED)),
    }
}

/// Eight bytes at a time. The strings that get here are too short to repay a call to `memchr`.
#[inline(always)]
pub fn find_quote_or_backslash(input: &[u8]) -> Option<usize> {
    const ONES: u64 = u64::MAX / 0xff;
    // The lowest bit that this sets is in the first byte that is zero.
    let zero_bytes = |word: u64| word.wrapping_sub(ONES) & !word & (ONES << 7);
    let (words, tail) = input.as_chunks::<8>();
    for (index, word) in words.iter().enumerate() {
        let word = u64::from_le_bytes(*word);
        let found = zero_bytes(word ^ (ONES * u64::from(b'"'))) | zero_bytes(word ^ (ONES * u64::from(b'\\')));
        if found != 0 {
            return Some(8 * index + found.trailing_zeros() as usize / 8);
        }
    }
    tail.iter().position(|byte| matches!(byte, b'"' | b'\\')).map(|index| 8 * words.len() + index)
}
