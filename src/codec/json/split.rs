//! Cuts JSON that arrives in chunks into whole values, so that only one at a time is held.

use super::scan::{Container, Scanner, Token};
use crate::codec::error::{CodecError, check_held};

/// Names come without their quotes.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Piece<'a> {
    /// A value at the top, unless it is an object that is split further.
    Document(&'a [u8]),
    Member(&'a [u8], &'a [u8]),
    ListStart(&'a [u8]),
    Element(&'a [u8]),
    ListEnd,
    ObjectEnd,
}

#[derive(Default)]
pub struct Splitter {
    lists: &'static [&'static str],
    maps: &'static [&'static str],
    scanner: Scanner,
    /// What came after the last token, and its position in the body.
    held: Vec<u8>,
    start: u64,
    name: Vec<u8>,
}

impl Splitter {
    /// Gives each value at the top whole.
    pub fn documents() -> Self {
        Self::default()
    }

    /// Gives an object at the top by its members, and the arrays with these names by their elements.
    pub fn lists(lists: &'static [&'static str]) -> Self {
        Self { lists, ..Self::default() }
    }

    /// Gives an object at the top by its members, and the objects with these names as lists of theirs.
    pub fn maps(maps: &'static [&'static str]) -> Self {
        Self { maps, ..Self::default() }
    }

    pub fn push(
        &mut self,
        mut chunk: &[u8],
        mut take: impl FnMut(Piece) -> Result<(), CodecError>,
    ) -> Result<(), CodecError> {
        let Self { lists, maps, scanner, held, start, name } = self;
        held.extend_from_slice(chunk);
        let mut done = 0;
        while let Some(token) = scanner.next(&mut chunk)? {
            let text = |from: u64, to: u64| &held[(from - *start) as usize..(to - *start) as usize];
            match (token, scanner.depth()) {
                (Token::Open(Container::Object, _), 0) if !lists.is_empty() || !maps.is_empty() => {
                    scanner.enter(Container::Object)
                }
                (Token::Open(Container::Object, _), 1) if maps.iter().any(|map| map.as_bytes() == *name) => {
                    scanner.enter(Container::Object);
                    take(Piece::ListStart(name))?;
                }
                (Token::Open(Container::Array, _), 1) if lists.iter().any(|list| list.as_bytes() == *name) => {
                    scanner.enter(Container::Array);
                    take(Piece::ListStart(name))?;
                }
                (Token::Open(..), _) => continue,
                (Token::Key { span, .. }, _) => text(span.start + 1, span.end - 1).clone_into(name),
                (Token::String(span) | Token::Other(span), depth) => take(match depth {
                    0 => Piece::Document(text(span.start, span.end)),
                    2 if maps.is_empty() => Piece::Element(text(span.start, span.end)),
                    _ => Piece::Member(name, text(span.start, span.end)),
                })?,
                (Token::Close, 0) => take(Piece::ObjectEnd)?,
                (Token::Close, _) => take(Piece::ListEnd)?,
            }
            done = held.len() - chunk.len();
        }
        *start += done as u64;
        held.drain(..done);
        if scanner.is_between_documents() && held.trim_ascii().is_empty() {
            // An idle watch holds no buffer.
            *start += std::mem::take(held).len() as u64;
        }
        check_held(held.len() + name.len())
    }

    pub fn held(&self) -> usize {
        self.held.capacity()
    }

    pub fn finish(&self) -> Result<(), CodecError> {
        if self.scanner.is_between_documents() && self.held.is_empty() { Ok(()) } else { Err(CodecError::Truncated) }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::codec::testing::{cut, cuts, seeded};

    fn pieces(mut splitter: Splitter, body: &str, sizes: &[usize]) -> Result<Vec<String>, CodecError> {
        let (mut pieces, text) = (Vec::new(), |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned());
        for chunk in cut(body.as_bytes(), sizes) {
            splitter.push(chunk, |piece| {
                pieces.push(match piece {
                    Piece::Document(value) | Piece::Element(value) => text(value),
                    Piece::Member(name, value) => format!("{}={}", text(name), text(value)),
                    Piece::ListStart(name) => format!("{}[", text(name)),
                    Piece::ListEnd => "]".into(),
                    Piece::ObjectEnd => "}".into(),
                });
                Ok(())
            })?;
        }
        splitter.finish().map(|()| pieces)
    }

    proptest! {
        #![proptest_config(seeded(64))]

        #[test]
        fn the_pieces_do_not_depend_on_the_chunks(sizes in cuts()) {
            let list = r#"{"n": 12, "items": [{"items": [1]}, "]"], "other": [2]}"#;
            let expected = ["n=12", "items[", r#"{"items": [1]}"#, r#""]""#, "]", "other=[2]", "}"];
            prop_assert_eq!(pieces(Splitter::lists(&["items"]), list, &sizes).unwrap(), expected);
            let map = r#"{"m": {"m": {"a": 1}, "b": [2]}, "c": {}}"#;
            let expected = ["m[", r#"m={"a": 1}"#, "b=[2]", "]", "c={}", "}"];
            prop_assert_eq!(pieces(Splitter::maps(&["m"]), map, &sizes).unwrap(), expected);
            prop_assert_eq!(pieces(Splitter::documents(), "{\"a\":1}\n{}\n", &sizes).unwrap(), ["{\"a\":1}", "{}"]);
            prop_assert_eq!(pieces(Splitter::documents(), "{}\n{", &sizes), Err(CodecError::Truncated));
        }
    }
}
