//! The client's side of HTTP/1.1.

use httparse::Status;

use super::{Call, Codec, Event, OnEvent};
use crate::workload::WEBSOCKET_KEY;

pub struct Http1 {
    /// A request, up to its token.
    opening: String,
    is_websocket: bool,
    replies: usize,
    state: State,
}

#[derive(Clone, Copy)]
enum State {
    Head,
    Body { left: usize, chunked: bool },
    ChunkSize,
    ChunkEnd { last: bool },
    WebSocket,
}

impl Http1 {
    pub fn new(host: &str, call: &Call) -> Self {
        let (path, accept, agent) = (&call.path, call.format.accept(), call.user_agent);
        let encoding = if call.accepts_gzip { "Accept-Encoding: gzip\r\n" } else { "" };
        let handshake = format!(
            "Connection: Upgrade\r\nUpgrade: websocket\r\nOrigin: https://{host}\r\n\
             Sec-WebSocket-Version: 13\r\nSec-WebSocket-Key: {WEBSOCKET_KEY}\r\n"
        );
        let upgrade = if call.is_websocket { &handshake } else { "" };
        let opening = format!(
            "GET {path} HTTP/1.1\r\nHost: {host}\r\nUser-Agent: {agent}\r\nAccept: {accept}\r\n{encoding}\
             {upgrade}Authorization: Bearer "
        );
        Self { opening, is_websocket: call.is_websocket, replies: 0, state: State::Head }
    }

    /// How much was used, and the state after it. `None` if more input is needed.
    fn step(&mut self, input: &[u8], on_event: OnEvent) -> Option<(usize, State)> {
        match self.state {
            State::Head => {
                let head = read_head(input, self.is_websocket)?;
                on_event(self.replies, Event::Head);
                Some(head)
            }
            State::Body { left: 0, chunked: true } => Some((0, State::ChunkEnd { last: false })),
            State::Body { left: 0, chunked: false } | State::ChunkEnd { last: true } => {
                let used = if matches!(self.state, State::Body { .. }) { 0 } else { input.get(..2)?.len() };
                on_event(self.replies, Event::End);
                self.replies += 1;
                Some((used, State::Head))
            }
            State::Body { .. } if input.is_empty() => None,
            State::Body { left, chunked } => {
                let data = &input[..left.min(input.len())];
                on_event(self.replies, Event::Data(data));
                Some((data.len(), State::Body { left: left - data.len(), chunked }))
            }
            State::ChunkSize => match httparse::parse_chunk_size(input).expect("a chunk's size") {
                Status::Partial => None,
                Status::Complete((used, 0)) => Some((used, State::ChunkEnd { last: true })),
                Status::Complete((used, size)) => Some((used, State::Body { left: size as usize, chunked: true })),
            },
            State::ChunkEnd { last: false } => Some((input.get(..2)?.len(), State::ChunkSize)),
            State::WebSocket => {
                let (start, length) = match *input {
                    [_, length @ 0..=125, ..] => (2, length.into()),
                    [_, 126, high, low, ..] => (4, usize::from(u16::from_be_bytes([high, low]))),
                    [_, 127..=255, ..] => panic!("a frame is masked, or far longer than an event"),
                    _ => return None,
                };
                on_event(self.replies, Event::Data(input.get(start..start + length)?));
                Some((start + length, State::WebSocket))
            }
        }
    }
}

impl Codec for Http1 {
    fn request(&mut self, _: usize, token: &str, out: &mut Vec<u8>) {
        for part in [&self.opening, token, "\r\n\r\n"] {
            out.extend_from_slice(part.as_bytes());
        }
    }

    fn receive(&mut self, input: &[u8], _: &mut Vec<u8>, on_event: OnEvent) -> usize {
        let mut position = 0;
        while let Some((used, state)) = self.step(&input[position..], on_event) {
            (position, self.state) = (position + used, state);
        }
        position
    }
}

fn read_head(input: &[u8], is_websocket: bool) -> Option<(usize, State)> {
    let mut headers = [httparse::EMPTY_HEADER; 24];
    let mut head = httparse::Response::new(&mut headers);
    let Status::Complete(used) = head.parse(input).expect("a reply's head") else { return None };
    assert_eq!(head.code, Some(if is_websocket { 101 } else { 200 }), "{}", String::from_utf8_lossy(input));
    if is_websocket {
        return Some((used, State::WebSocket));
    }
    let length = head.headers.iter().find(|header| header.name.eq_ignore_ascii_case("content-length"));
    let length = length.map(|header| String::from_utf8_lossy(header.value).parse().expect("a length"));
    Some((used, length.map_or(State::ChunkSize, |left| State::Body { left, chunked: false })))
}
