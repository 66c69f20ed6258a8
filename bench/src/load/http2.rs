//! The client's side of HTTP/2, with Go's windows and its use of the header table.

use std::collections::HashMap;

use super::{Call, Codec, Event, OnEvent};
use crate::expected::put_varint;

const DATA: u8 = 0;
const HEADERS: u8 = 1;
const RST_STREAM: u8 = 3;
const SETTINGS: u8 = 4;
const PING: u8 = 6;
const GOAWAY: u8 = 7;
const WINDOW_UPDATE: u8 = 8;

const END_STREAM: u8 = 1;
const ACK: u8 = 1;
const END_HEADERS: u8 = 4;

const NO_PUSH_AND_4_MIB_WINDOWS: [u8; 12] = [0, 2, 0, 0, 0, 0, 0, 4, 0, 0x40, 0, 0];
const CONNECTION_WINDOW: u32 = 1 << 30;
const REFILL_AFTER: u32 = 256 << 10;

// From HPACK's static table, RFC 7541.
const GET_HTTPS: [u8; 2] = [0x82, 0x87];
const STATUS_200: u8 = 0x88;
const AUTHORITY: u8 = 1;
const PATH: u8 = 4;
const ACCEPT_ENCODING: u8 = 16;
const ACCEPT: u8 = 19;
const AUTHORIZATION: u8 = 23;
const AGENT: u8 = 58;
const FIRST_DYNAMIC: u8 = 62;

pub struct Http2 {
    /// The headers that all requests share. The first request puts them in the server's table.
    fixed: Vec<(u8, String)>,
    token_varies: bool,
    /// Bytes not yet given back to each stream's window, and as stream 0 to the connection's.
    received: HashMap<u32, u32>,
}

impl Http2 {
    pub fn new(host: &str, call: &Call, out: &mut Vec<u8>) -> Self {
        out.extend_from_slice(b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n");
        put_frame(out, SETTINGS, 0, 0, &NO_PUSH_AND_4_MIB_WINDOWS);
        put_frame(out, WINDOW_UPDATE, 0, 0, &CONNECTION_WINDOW.to_be_bytes());

        let token_varies = call.tokens.len() > 1;
        let fixed = [(AUTHORITY, host), (PATH, &call.path), (ACCEPT, call.format.accept()), (AGENT, call.user_agent)];
        let mut fixed = fixed.map(|(name, value)| (name, value.to_owned())).to_vec();
        fixed.extend(call.accepts_gzip.then(|| (ACCEPT_ENCODING, "gzip".to_owned())));
        fixed.extend((!token_varies).then(|| (AUTHORIZATION, format!("Bearer {}", call.tokens[0]))));
        Self { fixed, token_varies, received: HashMap::new() }
    }

    fn frame(&mut self, kind: u8, flags: u8, stream: u32, payload: &[u8], out: &mut Vec<u8>, on_event: OnEvent) {
        let number = stream as usize / 2;
        match kind {
            HEADERS => {
                assert_eq!(status_byte(payload), Some(STATUS_200), "a reply is not a 200");
                on_event(number, Event::Head);
            }
            DATA => {
                on_event(number, Event::Data(payload));
                self.refill(0, payload.len(), out);
                self.refill(stream, payload.len(), out);
            }
            SETTINGS if flags & ACK == 0 => put_frame(out, SETTINGS, ACK, 0, &[]),
            PING if flags & ACK == 0 => put_frame(out, PING, ACK, 0, payload),
            RST_STREAM => panic!("the server reset a stream: {payload:?}"),
            GOAWAY => panic!("the server sent GOAWAY: {}", payload.escape_ascii()),
            _ => {}
        }
        if matches!(kind, HEADERS | DATA) && flags & END_STREAM != 0 {
            self.received.remove(&stream);
            on_event(number, Event::End);
        }
    }

    fn refill(&mut self, stream: u32, count: usize, out: &mut Vec<u8>) {
        let received = self.received.entry(stream).or_default();
        *received += count as u32;
        if *received >= REFILL_AFTER {
            put_frame(out, WINDOW_UPDATE, 0, stream, &std::mem::take(received).to_be_bytes());
        }
    }
}

impl Codec for Http2 {
    fn request(&mut self, number: usize, token: &str, out: &mut Vec<u8>) {
        let mut block = GET_HTTPS.to_vec();
        for ((name, value), age) in self.fixed.iter().zip((0..self.fixed.len() as u8).rev()) {
            if number == 0 {
                block.push(0x40 | name);
                put_string(&mut block, value);
            } else {
                block.push(0x80 | (FIRST_DYNAMIC + age));
            }
        }
        if self.token_varies {
            block.extend([0x0f, AUTHORIZATION - 0x0f]);
            put_string(&mut block, &["Bearer ", token].concat());
        }
        put_frame(out, HEADERS, END_HEADERS | END_STREAM, 2 * number as u32 + 1, &block);
    }

    fn receive(&mut self, input: &[u8], out: &mut Vec<u8>, on_event: OnEvent) -> usize {
        let mut rest = input;
        while let Some((&[l0, l1, l2, kind, flags, ref stream @ ..], after)) = rest.split_first_chunk::<9>()
            && let Some((payload, after)) = after.split_at_checked(u32::from_be_bytes([0, l0, l1, l2]) as usize)
        {
            self.frame(kind, flags, u32::from_be_bytes(*stream), payload, out, on_event);
            rest = after;
        }
        input.len() - rest.len()
    }
}

/// The first field of a header block, after any change to the table's size.
fn status_byte(block: &[u8]) -> Option<u8> {
    match block {
        [0x20..0x3f, rest @ ..] => status_byte(rest),
        [0x3f, rest @ ..] => status_byte(&rest[rest.iter().position(|byte| byte & 0x80 == 0)? + 1..]),
        _ => block.first().copied(),
    }
}

fn put_frame(out: &mut Vec<u8>, kind: u8, flags: u8, stream: u32, payload: &[u8]) {
    out.extend_from_slice(&(payload.len() as u32).to_be_bytes()[1..]);
    out.extend([kind, flags]);
    out.extend(stream.to_be_bytes());
    out.extend_from_slice(payload);
}

fn put_string(block: &mut Vec<u8>, text: &str) {
    block.push(text.len().min(0x7f) as u8);
    if let Some(excess) = text.len().checked_sub(0x7f) {
        put_varint(block, excess as u64);
    }
    block.extend_from_slice(text.as_bytes());
}
