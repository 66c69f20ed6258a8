//! Adds to the one document of OpenAPI v2 as it streams by. Only one of its paths or definitions is held at a time.

use bytes::{BufMut, BytesMut};
use serde_json::Value;

use super::survey::{Operations, Survey};
use super::{Additions, Dialect, gnostic};
use crate::codec::json::split::{Piece, Splitter};
use crate::codec::protobuf::wire::{self, Field};
use crate::codec::{CodecError, Transform, check_held};

const PATHS: &str = "paths";
const DEFINITIONS: &str = "definitions";

pub struct Extender {
    /// Chosen by the first byte, since older servers name no media type for either.
    reader: Option<Reader>,
    survey: Survey,
    shows_discarded: bool,
}

enum Reader {
    Json(Json),
    Protobuf(Protobuf),
}

impl Extender {
    pub fn new(shows_discarded: bool) -> Self {
        Self { reader: None, survey: Survey::default(), shows_discarded }
    }
}

impl Transform for Extender {
    fn push(&mut self, chunk: &[u8], out: &mut BytesMut) -> Result<(), CodecError> {
        let Some(first) = chunk.first() else { return Ok(()) };
        let reader = self.reader.get_or_insert_with(|| match first {
            b'{' => Reader::Json(Json::new()),
            _ => Reader::Protobuf(Protobuf::default()),
        });
        match reader {
            Reader::Json(json) => json.push(chunk, &mut self.survey, self.shows_discarded, out),
            Reader::Protobuf(protobuf) => {
                out.put_slice(chunk);
                protobuf.push(chunk, &mut self.survey)
            }
        }
    }

    fn finish(&mut self, out: &mut BytesMut) -> Result<(), CodecError> {
        let survey = std::mem::take(&mut self.survey);
        match self.reader.take() {
            Some(Reader::Json(json)) => json.splitter.finish(),
            Some(Reader::Protobuf(protobuf)) if protobuf.held.is_empty() && protobuf.left == 0 => {
                let additions = additions(&survey, self.shows_discarded);
                additions.paths(&mut |name, item| out.put_slice(&gnostic::path(name, item)));
                additions.definitions(&mut |name, schema| out.put_slice(&gnostic::definition(name, schema)));
                Ok(())
            }
            _ => Err(CodecError::Truncated),
        }
    }

    fn held(&self) -> usize {
        let unread = match &self.reader {
            Some(Reader::Json(json)) => json.splitter.held(),
            Some(Reader::Protobuf(protobuf)) => protobuf.held.capacity(),
            None => 0,
        };
        unread + self.survey.held()
    }
}

fn additions(survey: &Survey, shows_discarded: bool) -> Additions<'_> {
    Additions { survey, dialect: Dialect::V2, api_version: None, shows_discarded }
}

/// Copies the document, and adds to each of the two maps where it ends.
struct Json {
    splitter: Splitter,
    /// The maps that have not begun. One that came twice would have the additions made again.
    awaited: Vec<&'static str>,
    map: Option<&'static str>,
    /// What precedes the next member.
    separator: &'static str,
}

impl Json {
    fn new() -> Self {
        Self {
            splitter: Splitter::maps(&[PATHS, DEFINITIONS]),
            awaited: vec![PATHS, DEFINITIONS],
            map: None,
            separator: "{",
        }
    }

    fn push(
        &mut self,
        chunk: &[u8],
        survey: &mut Survey,
        shows_discarded: bool,
        out: &mut BytesMut,
    ) -> Result<(), CodecError> {
        const MALFORMED: CodecError = CodecError::Malformed("JSON of an OpenAPI document");
        let Self { splitter, awaited, map, separator } = self;
        splitter.push(chunk, |piece| {
            match piece {
                Piece::ListStart(name) => {
                    let index = awaited.iter().position(|map| map.as_bytes() == name).ok_or(MALFORMED)?;
                    *map = Some(awaited.remove(index));
                    write_member(name, b"", separator, out);
                    *separator = "{";
                }
                Piece::Member(name, value) => {
                    match *map {
                        Some(PATHS) => survey.note_path(name, || Operations::in_json(value)),
                        Some(_) => survey.note_definition(name, value, |json| Ok(json.into()))?,
                        None => {}
                    }
                    write_member(name, value, separator, out);
                }
                Piece::ListEnd => {
                    let mut emit = |name: &str, value: &Value| {
                        write_member(name.as_bytes(), value.to_string().as_bytes(), separator, out)
                    };
                    match map.take() {
                        Some(PATHS) => additions(survey, shows_discarded).paths(&mut emit),
                        _ => additions(survey, shows_discarded).definitions(&mut emit),
                    }
                    close(separator, out);
                }
                Piece::ObjectEnd => close(separator, out),
                Piece::Document(_) | Piece::Element(_) => return Err(MALFORMED),
            }
            Ok(())
        })
    }
}

fn write_member(name: &[u8], value: &[u8], separator: &mut &str, out: &mut BytesMut) {
    for part in [std::mem::replace(separator, ",").as_bytes(), b"\"", name, b"\":", value] {
        out.put_slice(part);
    }
}

fn close(separator: &mut &str, out: &mut BytesMut) {
    out.put_slice(if std::mem::replace(separator, ",") == "{" { b"{}" } else { b"}" });
}

/// Only reads. The additions can follow the document.
#[derive(Default)]
struct Protobuf {
    held: Vec<u8>,
    /// The number of the map that is being read, and how many of its bytes are left.
    map: u64,
    left: usize,
}

impl Protobuf {
    fn push(&mut self, chunk: &[u8], survey: &mut Survey) -> Result<(), CodecError> {
        self.held.extend_from_slice(chunk);
        let mut done = 0;
        loop {
            let field = match Field::header_at(&self.held, done) {
                Err(CodecError::Truncated) => break,
                field => field?,
            };
            if self.left == 0 && field.is_delimited && matches!(field.number, gnostic::PATHS | gnostic::DEFINITIONS) {
                (self.map, self.left, done) = (field.number, field.value().len(), field.value().start);
                continue;
            }
            check_held(field.whole().len())?;
            let Some(value) = self.held.get(field.value()) else { break };
            if self.left > 0 {
                self.left = self.left.checked_sub(field.whole().len()).ok_or(wire::MALFORMED)?;
                note(survey, (self.map, field.number), value)?;
            }
            done = field.whole().end;
        }
        self.held.drain(..done);
        Ok(())
    }
}

fn note(survey: &mut Survey, place: (u64, u64), named: &[u8]) -> Result<(), CodecError> {
    let (name, value) = gnostic::entry(named)?;
    match place {
        (gnostic::PATHS, gnostic::PATH) => survey.note_path(name, || gnostic::read_operations(value)),
        (gnostic::DEFINITIONS, gnostic::DEFINITION) => survey.note_definition(name, value, gnostic::schema_to_json)?,
        _ => {}
    }
    Ok(())
}
