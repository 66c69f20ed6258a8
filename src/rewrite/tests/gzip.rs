use std::io::{Read, Write};

use bytes::Bytes;
use flate2::write::GzEncoder;

use super::*;
use crate::rewrite::gzip::{Deflater, Inflater};

fn deflate(text: &[u8]) -> Vec<u8> {
    let mut deflater = Deflater::new();
    let mut pieces: Vec<_> = text.chunks(1000).map(|chunk| deflater.push(chunk)).collect();
    pieces.push(deflater.finish());
    pieces.concat()
}

fn inflate(inflater: &mut Inflater, input: &[u8], sizes: &[usize]) -> Result<Vec<Bytes>, RewriteError> {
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
        prop_assert_eq!(inflater.finish(), Err(RewriteError::Truncated));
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
    assert_eq!(inflate(&mut Inflater::new(), &input, WHOLE), Err(RewriteError::Malformed("gzip")));
}
