//! Follows a client's frames to charge the header blocks that h2 holds before there is a request.
//!
//! One byte of HPACK can stand for a whole field, and h2 decodes each frame as it comes. It keeps the fields until the
//! block ends, which a client need never let it do.

use std::io;

use crate::limits::{Charge, Resource};

const PREFACE_LEN: usize = 24;
const FRAME_HEADER_LEN: usize = 9;
const HEADERS: u8 = 0x1;
const CONTINUATION: u8 = 0x9;
const END_HEADERS: u8 = 0x4;

/// What h2 holds for a field, and the least that a field counts against the limit on a block's size.
const FIELD_MEMORY: usize = 96;
const FIELD_SIZE: usize = 32;
/// Trailers are dropped, and until then h2 queues them behind the body.
const LARGEST_TRAILERS: usize = 1024;

pub struct HeaderBlocks {
    header: Vec<u8>,
    /// Of the preface, or of a frame's payload.
    to_skip: usize,
    newest_stream: u32,
    is_trailers: bool,
    block_len: usize,
    most_fields: usize,
    charge: Charge,
}

impl HeaderBlocks {
    /// `largest` is h2's limit on a decoded block.
    pub fn new(largest: usize, charge: Charge) -> Self {
        let header = Vec::with_capacity(FRAME_HEADER_LEN);
        Self {
            header,
            to_skip: PREFACE_LEN,
            newest_stream: 0,
            is_trailers: false,
            block_len: 0,
            most_fields: largest / FIELD_SIZE,
            charge,
        }
    }

    /// An error if the connection must end.
    pub fn advance(&mut self, mut bytes: &[u8]) -> io::Result<()> {
        while !bytes.is_empty() {
            let skipped = self.to_skip.min(bytes.len());
            self.to_skip -= skipped;
            let (part, rest) =
                bytes[skipped..].split_at((FRAME_HEADER_LEN - self.header.len()).min(bytes.len() - skipped));
            self.header.extend_from_slice(part);
            bytes = rest;
            if let [a, b, c, kind, flags, s0, s1, s2, s3] = self.header[..] {
                self.header.clear();
                self.to_skip = u32::from_be_bytes([0, a, b, c]) as usize;
                if matches!(kind, HEADERS | CONTINUATION) {
                    self.note_frame(kind, flags, u32::from_be_bytes([s0 & 0x7f, s1, s2, s3]))?;
                }
            }
        }
        if self.to_skip == 0 && self.block_len == 0 {
            self.charge.set(0);
        }
        Ok(())
    }

    fn note_frame(&mut self, kind: u8, flags: u8, stream: u32) -> io::Result<()> {
        if kind == HEADERS {
            self.is_trailers = stream <= self.newest_stream;
            self.newest_stream = self.newest_stream.max(stream);
        }
        self.block_len += self.to_skip;
        if self.is_trailers && self.block_len > LARGEST_TRAILERS {
            return Err(io::Error::other("a request's trailers are too large"));
        }
        if flags & END_HEADERS != 0 {
            self.block_len = 0;
            return Ok(());
        }
        let memory = self.block_len.min(self.most_fields) * FIELD_MEMORY + self.block_len;
        self.charge.try_set(memory).map_err(|error| {
            self.charge.holder().account().note(Resource::Memory.label(), "refused");
            io::Error::other(error)
        })
    }
}
