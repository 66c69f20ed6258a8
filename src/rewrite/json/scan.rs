//! A JSON tokenizer that can stop at any byte and go on with the next chunk. It knows nothing of Kubernetes.

use std::borrow::Cow;

use super::skip::Skipper;
use crate::rewrite::RewriteError;
use crate::rewrite::splice::Span;

const MALFORMED: RewriteError = RewriteError::Malformed("JSON");

pub enum Token {
    /// A member's name, with its quotes.
    Key(Span),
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
}

#[derive(Clone, Copy)]
enum State {
    Expecting(Expected),
    InString {
        is_key: bool,
        is_escaped: bool,
    },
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
    #[inline]
    pub fn next(&mut self, input: &mut &[u8]) -> Result<Option<Token>, RewriteError> {
        while let Some(&byte) = input.first() {
            match self.state {
                State::Expecting(expected) => {
                    self.token_start = self.position;
                    self.advance(input, 1);
                    if let Some(token) = self.start_token(expected, byte)? {
                        return Ok(Some(token));
                    }
                }
                State::InString { is_key, is_escaped } => {
                    let plain = if is_escaped { Some(0) } else { memchr::memchr2(b'"', b'\\', input) };
                    let Some(plain) = plain else { break };
                    let is_special = |special: u8| !is_escaped && input[plain] == special;
                    let (is_end, is_escaped) = (is_special(b'"'), is_special(b'\\'));
                    self.advance(input, plain + 1);
                    match (is_end, is_key) {
                        (false, _) => self.state = State::InString { is_key, is_escaped },
                        (true, false) => return Ok(Some(Token::String(self.end_value()))),
                        (true, true) => {
                            self.state = State::Expecting(Expected::Colon);
                            return Ok(Some(Token::Key(self.token_start..self.position)));
                        }
                    }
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
        matches!(self.state, State::InString { .. }).then_some(self.token_start)
    }

    pub fn is_between_documents(&self) -> bool {
        self.depth == 0 && matches!(self.state, State::Expecting(_) | State::InNumber | State::InLiteral([]))
    }

    #[inline]
    fn start_token(&mut self, expected: Expected, byte: u8) -> Result<Option<Token>, RewriteError> {
        use Expected::*;
        let in_array = self.arrays & 1 == 1;
        self.state = match (expected, byte) {
            (Key | KeyOrClose, b'"') => State::InString { is_key: true, is_escaped: false },
            (Colon, b':') => State::Expecting(Value),
            (CommaOrClose, b',') => State::Expecting(if in_array { Value } else { Key }),
            (CommaOrClose | KeyOrClose, b'}') if !in_array => return Ok(Some(self.close())),
            (CommaOrClose | ValueOrClose, b']') if in_array => return Ok(Some(self.close())),
            (Value | ValueOrClose, b'{') => return Ok(Some(self.open(Container::Object))),
            (Value | ValueOrClose, b'[') => return Ok(Some(self.open(Container::Array))),
            (Value | ValueOrClose, b'"') => State::InString { is_key: false, is_escaped: false },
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
pub fn unquote(token: &[u8]) -> Result<Cow<'_, [u8]>, RewriteError> {
    match token {
        [b'"', text @ .., b'"'] if !text.iter().fold(false, |found, &byte| found | (byte == b'\\')) => Ok(text.into()),
        _ => serde_json::from_slice::<String>(token).map(|text| text.into_bytes().into()).or(Err(MALFORMED)),
    }
}
