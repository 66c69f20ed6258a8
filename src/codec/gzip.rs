//! gzip in both directions, a piece at a time.

use std::io::Write;

use bytes::{Buf, Bytes};
use flate2::write::GzEncoder;
use flate2::{Compression, Decompress, FlushDecompress, Status};

use super::error::CodecError;

const MALFORMED: CodecError = CodecError::Malformed("gzip");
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
    pub fn pull(&mut self) -> Result<Option<Bytes>, CodecError> {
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
    pub fn finish(&self) -> Result<(), CodecError> {
        if self.member.is_none() && self.input.is_empty() { Ok(()) } else { Err(CodecError::Truncated) }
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

#[cfg(test)]
mod tests {
    use std::io::Read;

    use proptest::prelude::*;

    use super::*;
    use crate::codec::testing::*;

    fn deflate(text: &[u8]) -> Vec<u8> {
        let mut deflater = Deflater::new();
        let mut pieces: Vec<_> = text.chunks(1000).map(|chunk| deflater.push(chunk)).collect();
        pieces.push(deflater.finish());
        pieces.concat()
    }

    fn inflate(inflater: &mut Inflater, input: &[u8], sizes: &[usize]) -> Result<Vec<Bytes>, CodecError> {
        let mut pieces = Vec::new();
        for chunk in cut(input, sizes) {
            inflater.push(Bytes::copy_from_slice(chunk));
            while let Some(piece) = inflater.pull()? {
                pieces.push(piece);
            }
        }
        Ok(pieces)
    }

    proptest! {
        #![proptest_config(seeded(32))]

        #[test]
        fn any_number_of_members_is_read(texts in prop::collection::vec("[ab]{0,3000}", 1..4), sizes in cuts()) {
            let input: Vec<_> = texts.iter().flat_map(|text| deflate(text.as_bytes())).collect();
            let mut independent = String::new();
            flate2::read::MultiGzDecoder::new(&input[..]).read_to_string(&mut independent)?;
            prop_assert_eq!(&independent, &texts.concat());

            let (most, last) = input.split_at(input.len() - 1);
            let mut inflater = Inflater::new();
            prop_assert_eq!(inflate(&mut inflater, most, &sizes)?.concat(), independent.as_bytes());
            prop_assert_eq!(inflater.finish(), Err(CodecError::Truncated));
            inflate(&mut inflater, last, WHOLE)?;
            prop_assert_eq!(inflater.finish(), Ok(()));
        }
    }

    #[test]
    fn a_flushed_piece_comes_out_at_once() {
        let (mut encoder, mut inflater) = (GzEncoder::new(Vec::new(), flate2::Compression::fast()), Inflater::new());
        for event in ["first\n".to_owned(), "second\n".repeat(9000)] {
            encoder.write_all(event.as_bytes()).and_then(|()| encoder.flush()).unwrap();
            assert_eq!(
                inflate(&mut inflater, &std::mem::take(encoder.get_mut()), WHOLE).unwrap().concat(),
                event.as_bytes()
            );
        }
    }

    #[test]
    fn pieces_are_bounded_however_well_the_input_was_compressed() {
        let pieces = inflate(&mut Inflater::new(), &deflate(&vec![0; 4 << 20]), WHOLE).unwrap();
        assert_eq!(pieces.iter().map(Bytes::len).sum::<usize>(), 4 << 20);
        assert!(pieces.iter().all(|piece| piece.len() <= 64 << 10));
    }

    #[test]
    fn a_wrong_checksum_is_an_error() {
        let mut input = deflate(b"text");
        let checksum = input.len() - 8;
        input[checksum] ^= 1;
        assert_eq!(inflate(&mut Inflater::new(), &input, WHOLE), Err(CodecError::Malformed("gzip")));
    }
}
