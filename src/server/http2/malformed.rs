//! Answers a request that h2 can't parse with a status, as hyper does over HTTP/1.1.
//!
//! h2 only resets such a stream with `PROTOCOL_ERROR`, and tells us nothing. Go takes that for a broken connection and
//! retries for a minute, so kubectl seems to hang. RFC 9113, section 8.1.1, allows a response before the reset, and it
//! is put in here, on the way out. It has no body, which would use flow control that h2 does not know of.

use std::collections::VecDeque;
use std::ops::Range;

use crate::codec::http2::{END_HEADERS, HEADERS};

const FRAME_HEADER_LEN: usize = 9;
const RST_STREAM: u8 = 0x3;
const END_STREAM: u8 = 0x1;
const NO_ERROR: [u8; 4] = [0, 0, 0, 0];
const PROTOCOL_ERROR: [u8; 4] = [0, 0, 0, 1];
pub const RESET_LEN: usize = FRAME_HEADER_LEN + PROTOCOL_ERROR.len();
/// A reset goes out soon after its request came, so only the latest gaps matter.
const MOST_GAPS: usize = 16;

/// kubectl prints a `Warning`. Each is below 127 bytes, so that HPACK has its length in one.
const TOO_LONG: &str = r#"299 - "vestibule: a URL may have at most 65534 bytes; shorten its selectors""#;
const MALFORMED: &str =
    r#"299 - "vestibule: the request is malformed; percent-encode spaces, quotes and angle brackets in its URL""#;

#[derive(Default)]
pub struct Malformed {
    newest_request: u32,
    /// Of streams that h2 never made a request of.
    gaps: VecDeque<Range<u32>>,
    /// How many of the next bytes belong to frames that go out as they are.
    passing: usize,
}

pub enum Next {
    /// No more than this many bytes may be written.
    Pass(usize),
    /// The bytes begin with the reset of this stream.
    Reset(u32),
}

impl Malformed {
    /// The reset of a stream that became a request stays one, since that request may have taken effect.
    pub fn note_request(&mut self, stream: u32) {
        // A client's streams have odd numbers.
        if stream > self.newest_request + 2 {
            if self.gaps.len() == MOST_GAPS {
                self.gaps.pop_front();
            }
            self.gaps.push_back(self.newest_request + 1..stream);
        }
        self.newest_request = stream;
    }

    /// `bytes` are what h2 writes next. It encodes whole frames into one buffer, except for a DATA frame's payload.
    pub fn next(&mut self, bytes: &[u8]) -> Next {
        while let Some(&[a, b, c, kind, _, s0, s1, s2, s3, ref payload @ ..]) = bytes.get(self.passing..) {
            let stream = u32::from_be_bytes([s0, s1, s2, s3]);
            if kind == RST_STREAM && payload.starts_with(&PROTOCOL_ERROR) && self.was_no_request(stream) {
                return if self.passing == 0 { Next::Reset(stream) } else { Next::Pass(self.passing) };
            }
            self.passing += FRAME_HEADER_LEN + u32::from_be_bytes([0, a, b, c]) as usize;
        }
        Next::Pass(self.passing)
    }

    pub fn note_written(&mut self, len: usize) {
        self.passing = self.passing.saturating_sub(len);
    }

    fn was_no_request(&self, stream: u32) -> bool {
        stream > self.newest_request || self.gaps.iter().any(|gap| gap.contains(&stream))
    }
}

/// The frames that take a reset's place. Their fields are literals, which leave HPACK's table as h2 knows it.
pub fn refusal(stream: u32, is_long: bool) -> Vec<u8> {
    let (status, warning) = if is_long { (b"414", TOO_LONG) } else { (b"400", MALFORMED) };
    let fields = [b"\x08\x03", &status[..], b"\x00\x07warning", &[warning.len() as u8], warning.as_bytes()].concat();
    let frame = |kind, flags, payload: &[u8]| {
        [&(payload.len() as u32).to_be_bytes()[1..], &[kind, flags], &stream.to_be_bytes(), payload].concat()
    };
    [frame(HEADERS, END_STREAM | END_HEADERS, &fields), frame(RST_STREAM, 0, &NO_ERROR)].concat()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn reset(stream: u8) -> [u8; RESET_LEN] {
        [0, 0, 4, RST_STREAM, 0, 0, 0, 0, stream, 0, 0, 0, 1]
    }

    #[test]
    fn only_the_reset_of_a_stream_that_became_no_request_is_found() {
        for (stream, is_found) in [(1, true), (3, false), (5, true), (7, false), (9, false), (11, true)] {
            let mut malformed = Malformed::default();
            [3, 7, 9].into_iter().for_each(|stream| malformed.note_request(stream));
            assert_eq!(matches!(malformed.next(&reset(stream)), Next::Reset(_)), is_found, "{stream}");
        }
    }

    #[test]
    fn a_payload_that_looks_like_a_reset_passes_wherever_the_writes_end() {
        let data = [&[0, 0, RESET_LEN as u8, 0, 0, 0, 0, 0, 1][..], &reset(3)].concat();
        let bytes = [&data[..], &reset(5)].concat();
        for step in 1..=bytes.len() {
            let (mut malformed, mut written) = (Malformed::default(), 0);
            while let Next::Pass(most) = malformed.next(&bytes[written..]) {
                malformed.note_written(most.min(step));
                written += most.min(step);
            }
            assert_eq!(written, data.len());
        }
    }
}
