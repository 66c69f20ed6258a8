//! Any sequence of a client's HTTP/2 frames, cut anywhere, against a model that sees whole frames.
#![no_main]

use std::net::Ipv4Addr;
use std::sync::{Arc, LazyLock};

use clap::{Args, Command, FromArgMatches};
use vestibule::internals::{Budget, HeaderBlocks, Limits, Resource};

const PREFACE: &[u8] = b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n";
const HEADERS: u8 = 0x1;
const CONTINUATION: u8 = 0x9;
const END_HEADERS: u8 = 0x4;
const LARGEST_BLOCK: usize = 8 * 1024;
const LARGEST_TRAILERS: usize = 1024;

static BUDGET: LazyLock<Arc<Budget>> = LazyLock::new(|| {
    let defaults = Limits::augment_args(Command::new("fuzz")).get_matches_from(["fuzz"]);
    Budget::new(&Limits::from_arg_matches(&defaults).unwrap())
});

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    let [chunk_size, ref data @ ..] = *data else { return };
    let chunk_size = usize::from(chunk_size) + 1;

    let raw = [PREFACE, data].concat();
    assert_eq!(follow(&raw, chunk_size).is_some(), follow(&raw, usize::MAX).is_some(), "the chunks matter");

    // Random bytes nearly always announce a frame that never ends, so each eight of them also describe a short one.
    let frames: Vec<_> = data.as_chunks().0.iter().take(128).map(Frame::described_by).collect();
    let mut bytes = PREFACE.to_vec();
    frames.iter().for_each(|frame| frame.write(&mut bytes));
    let charged = follow(&bytes, usize::MAX);
    assert_eq!(follow(&bytes, chunk_size), charged, "the chunks matter");
    match (charged, unfinished_len(&frames)) {
        (None, None) | (Some(0), Some(0)) => {}
        // Each byte may be a field of its own, until the block is larger than h2 allows.
        (Some(charged), Some(len @ 1..)) => assert_eq!(charged, len + 96 * len.min(LARGEST_BLOCK / 32)),
        (charged, len) => panic!("{charged:?} is charged for an unfinished block of {len:?}"),
    }
    assert_eq!(BUDGET.used(Resource::Memory), 0, "a charge outlives its connection");
});

/// What is charged after the last byte. None if the connection must end.
fn follow(bytes: &[u8], chunk_size: usize) -> Option<usize> {
    let consumer = BUDGET.consumer(BUDGET.address(Ipv4Addr::LOCALHOST.into()));
    let mut blocks = HeaderBlocks::new(LARGEST_BLOCK, consumer.charge(0));
    bytes.chunks(chunk_size).try_for_each(|chunk| blocks.advance(chunk)).ok()?;
    Some(BUDGET.used(Resource::Memory))
}

/// The bytes of the header block that the frames leave open. None if any trailers are too large.
fn unfinished_len(frames: &[Frame]) -> Option<usize> {
    let parts: Vec<_> = frames.iter().filter(|frame| matches!(frame.kind, HEADERS | CONTINUATION)).collect();
    let mut open = 0;
    for (index, frame) in parts.iter().enumerate() {
        let mut streams = parts[..=index].iter().rev().filter(|frame| frame.kind == HEADERS).map(|frame| frame.id());
        // A client numbers its requests upwards, so any other HEADERS frame belongs to an earlier one.
        let is_trailers = streams.next().is_some_and(|latest| latest <= streams.max().unwrap_or(0));
        open += frame.len;
        if is_trailers && open > LARGEST_TRAILERS {
            return None;
        }
        if frame.flags & END_HEADERS != 0 {
            open = 0;
        }
    }
    Some(open)
}

struct Frame {
    len: usize,
    kind: u8,
    flags: u8,
    stream: [u8; 4],
}

impl Frame {
    fn described_by(&[high, low, kind, flags, a, b, c, d]: &[u8; 8]) -> Self {
        Self { len: usize::from(u16::from_be_bytes([high & 0x7, low])), kind: kind & 0xf, flags, stream: [a, b, c, d] }
    }

    /// Without the reserved bit.
    fn id(&self) -> u32 {
        u32::from_be_bytes(self.stream) & 0x7fff_ffff
    }

    fn write(&self, out: &mut Vec<u8>) {
        out.extend(&(self.len as u32).to_be_bytes()[1..]);
        out.extend([self.kind, self.flags]);
        out.extend(self.stream);
        // A payload that is mistaken for frames looks like HEADERS.
        out.resize(out.len() + self.len, HEADERS);
    }
}
