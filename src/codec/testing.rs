//! What the tests of codecs and transforms share.

use bytes::BytesMut;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::error::CodecError;
use super::transform::Transform;

pub fn seeded(cases: u32) -> ProptestConfig {
    ProptestConfig { cases, rng_seed: RngSeed::Fixed(123), failure_persistence: None, ..ProptestConfig::default() }
}

/// Chunk sizes, to be used in turn.
pub fn cuts() -> impl Strategy<Value = Vec<usize>> {
    prop::collection::vec(prop_oneof![1..4usize, 1..200usize], 1..6)
}

pub fn cut<'a>(mut body: &'a [u8], sizes: &'a [usize]) -> impl Iterator<Item = &'a [u8]> {
    sizes
        .iter()
        .cycle()
        .map_while(move |&size| body.split_off(..size.min(body.len())).filter(|chunk| !chunk.is_empty()))
}

pub const WHOLE: &[usize] = &[usize::MAX];

pub fn run(mut transform: impl Transform, body: &[u8], sizes: &[usize]) -> Result<Vec<u8>, CodecError> {
    let mut out = BytesMut::new();
    cut(body, sizes).try_for_each(|chunk| transform.push(chunk, &mut out))?;
    transform.finish(&mut out)?;
    Ok(out.into())
}

/// The body with one byte changed.
pub fn damaged(mut body: Vec<u8>, place: prop::sample::Index, byte: u8) -> Vec<u8> {
    *place.get_mut(&mut body) = byte;
    body
}

pub fn field(number: u32, value: &[u8]) -> Vec<u8> {
    let mut out = Vec::new();
    prost::encoding::bytes::encode(number, &value.to_vec(), &mut out);
    out
}

pub fn envelope(kind: &str, raw: &[u8]) -> Vec<u8> {
    let type_meta = [field(1, b"v1"), field(2, kind.as_bytes())].concat();
    [b"k8s\0".to_vec(), field(1, &type_meta), field(2, raw), field(3, b""), field(4, b"")].concat()
}
