//! Changes to bodies: `metadata.selfLink` put back into replies, and the priority fields taken out of a pod.
//!
//! Nothing here does I/O, and nothing is decoded and encoded again. Each format finds the place of a link and splices
//! it in, so all other bytes stay as they were. [`Links`] says what the link is, whatever the format.

mod boundary;
mod frames;
pub mod gzip;
mod json;
mod links;
mod media;
pub mod priority;
pub mod protobuf;
mod splice;
#[cfg(test)]
mod tests;
mod websocket;
mod yaml;

use bytes::BytesMut;

pub use self::boundary::EventBoundary;
pub use self::links::Links;
pub use self::media::{Format, accepts_gzip, rewritable_accept};
pub use self::websocket::MessageBoundary;

/// The most that is held of one watch event, or of one `metadata` block or string. client-go gives up at 16 MiB.
const MAX_HELD_BYTES: usize = 32 << 20;
/// How deep a JSON value may nest. The API server refuses to read more than 10,000 levels.
const MAX_NESTING: u32 = 20_000;

/// Adds links to a reply that arrives in pieces. The output does not depend on where the pieces are cut.
pub struct Rewriter {
    links: Links,
    codec: Codec,
}

enum Codec {
    Json(json::Linker),
    Yaml(yaml::Linker),
    Protobuf(BytesMut),
    ProtobufWatch(frames::Reassembler),
    WebSocket(websocket::Linker),
}

impl Rewriter {
    /// [`Format::Protobuf`] holds the whole body until [`finish`](Self::finish). The other formats stream.
    pub fn new(format: Format, links: Links) -> Rewriter {
        let codec = match format {
            Format::Json => Codec::Json(Default::default()),
            Format::Yaml => Codec::Yaml(Default::default()),
            Format::Protobuf => Codec::Protobuf(Default::default()),
            Format::ProtobufWatch => Codec::ProtobufWatch(Default::default()),
        };
        Rewriter { links, codec }
    }

    /// For what the server sends on a WebSocket watch, after its 101.
    pub fn websocket(links: Links) -> Rewriter {
        Rewriter { links, codec: Codec::WebSocket(Default::default()) }
    }

    /// Appends to `out` all that can be sent so far, which includes every watch event that is complete.
    pub fn push(&mut self, chunk: &[u8], out: &mut BytesMut) -> Result<(), RewriteError> {
        let links = &self.links;
        match &mut self.codec {
            Codec::Json(linker) => linker.push(chunk, links, out),
            Codec::Yaml(linker) => linker.push(chunk, links, out),
            Codec::Protobuf(body) => {
                body.extend_from_slice(chunk);
                Ok(())
            }
            Codec::ProtobufWatch(frames) => frames.push(chunk, |input| protobuf::relink_frame(input, links, out)),
            Codec::WebSocket(linker) => linker.push(chunk, links, out),
        }
    }

    /// Appends the rest. It is an error if the body stopped part-way.
    pub fn finish(&mut self, out: &mut BytesMut) -> Result<(), RewriteError> {
        match &mut self.codec {
            Codec::Json(linker) => linker.finish(),
            Codec::Yaml(linker) => linker.finish(&self.links, out),
            Codec::Protobuf(body) => {
                out.extend(protobuf::relink(std::mem::take(body).freeze(), &self.links)?);
                Ok(())
            }
            Codec::ProtobufWatch(frames) => frames.finish(),
            Codec::WebSocket(linker) => linker.finish(),
        }
    }
}

/// Why a body can't be rewritten. It never quotes the body, which may be a Secret.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum RewriteError {
    #[error("the body ends part-way")]
    Truncated,
    #[error("the body is not valid {0}")]
    Malformed(&'static str),
    #[error("the body nests deeper than {MAX_NESTING} levels")]
    TooDeep,
    #[error("a watch event, metadata block or string is larger than {} MiB", MAX_HELD_BYTES >> 20)]
    TooLarge,
}

fn check_held(len: usize) -> Result<(), RewriteError> {
    if len > MAX_HELD_BYTES { Err(RewriteError::TooLarge) } else { Ok(()) }
}
