//! gzip in both directions, a piece at a time.

use std::io::Write;

use bytes::{Buf, Bytes};
use flate2::write::GzEncoder;
use flate2::{Compression, Decompress, FlushDecompress, Status};

use super::RewriteError;

const MALFORMED: RewriteError = RewriteError::Malformed("gzip");
const MAX_CHUNK: usize = 64 << 10;
const WINDOW_BITS: u8 = 15;

/// Decompresses one gzip member or many: a compressed watch starts a new one at each flush.
#[derive(Default)]
pub struct Inflater {
    input: Bytes,
    /// `None` between members, which frees the window while a watch is idle.
    member: Option<Decompress>,
}

impl Inflater {
    pub fn new() -> Inflater {
        Inflater::default()
    }

    pub fn push(&mut self, chunk: Bytes) {
        self.input = if self.input.is_empty() { chunk } else { [&self.input[..], &chunk].concat().into() };
    }

    /// The next piece, of bounded size however well the input was compressed. `None` asks for more input.
    pub fn pull(&mut self) -> Result<Option<Bytes>, RewriteError> {
        // A member may have output left when its input is used up.
        while self.member.is_some() || !self.input.is_empty() {
            let member = self.member.get_or_insert_with(|| Decompress::new_gzip(WINDOW_BITS));
            let mut output = Vec::with_capacity(self.input.len().saturating_mul(16).clamp(1024, MAX_CHUNK));
            let before = member.total_in();
            let status = member.decompress_vec(&self.input, &mut output, FlushDecompress::None).or(Err(MALFORMED))?;
            let used = (member.total_in() - before) as usize;
            self.input.advance(used);
            if status == Status::StreamEnd {
                self.member = None;
            }
            if !output.is_empty() {
                return Ok(Some(output.into()));
            }
            if used == 0 && self.member.is_some() {
                break;
            }
        }
        // Even when empty it would keep the transport's buffer alive.
        if self.input.is_empty() {
            self.input = Bytes::new();
        }
        Ok(None)
    }

    /// Call it once [`pull`](Self::pull) has returned `None`. It is an error if the input stopped within a member.
    pub fn finish(&self) -> Result<(), RewriteError> {
        if self.member.is_none() && self.input.is_empty() { Ok(()) } else { Err(RewriteError::Truncated) }
    }
}

/// Compresses at level 1, as the API server does.
pub struct Deflater(GzEncoder<Vec<u8>>);

#[allow(clippy::expect_used, reason = "the only error is that of the Vec, which has none")]
impl Deflater {
    pub fn new() -> Deflater {
        Deflater(GzEncoder::new(Vec::new(), Compression::fast()))
    }

    /// The output that is ready, which may be none.
    pub fn push(&mut self, chunk: &[u8]) -> Bytes {
        self.0.write_all(chunk).expect("writing to a Vec cannot fail");
        std::mem::take(self.0.get_mut()).into()
    }

    pub fn finish(self) -> Bytes {
        self.0.finish().expect("writing to a Vec cannot fail").into()
    }
}

impl Default for Deflater {
    fn default() -> Deflater {
        Deflater::new()
    }
}
