//! Links in the messages of a WebSocket watch.

use super::model::{LIST_PATH, single_reply};
use super::*;

const PING: &[u8] = b"\x89\x02hi";

fn rewrite(stream: &[u8], sizes: &[usize]) -> Result<Vec<u8>, CodecError> {
    run(Rewriter::websocket(links(&format!("GET {LIST_PATH}?watch=1"))), stream, sizes)
}

fn frame(first: u8, payload: &[u8]) -> Vec<u8> {
    let len = match payload.len() {
        len @ ..=125 => vec![len as u8],
        len @ ..=0xffff => [&[126], &(len as u16).to_be_bytes()[..]].concat(),
        len => [&[127], &(len as u64).to_be_bytes()[..]].concat(),
    };
    [&[first], &len[..], payload].concat()
}

/// An opcode, an event, and that event with its link.
fn message() -> impl Strategy<Value = (u8, Vec<u8>, Vec<u8>)> {
    prop_oneof![
        single_reply().prop_map(|reply| (
            1,
            json::event(reply.body.clone()).into(),
            json::event(reply.with_links()).into()
        )),
        protobuf::object().prop_map(|object| (2, object.event(), object.with_link().event())),
    ]
}

proptest! {
    #![proptest_config(seeded(64))]

    #[test]
    fn messages_get_links_however_they_are_cut(messages in prop::collection::vec(message(), 1..4), sizes in cuts()) {
        let stream: Vec<_> = messages.iter().flat_map(|(opcode, event, _)| frame(0x80 | opcode, event)).collect();
        let expected: Vec<_> = messages.iter().flat_map(|(opcode, _, linked)| frame(0x80 | opcode, linked)).collect();
        prop_assert_eq!(rewrite(&stream, &sizes)?, expected);
        prop_assert_eq!(rewrite(&stream[..stream.len() - 1], &sizes), Err(CodecError::Truncated));
    }

    #[test]
    fn fragments_are_joined_and_control_frames_overtake_them((opcode, event, linked) in message(), sizes in cuts()) {
        let start = [frame(opcode, &event[..9]), PING.into(), frame(0, &event[9..20])].concat();
        prop_assert_eq!(rewrite(&start, &sizes), Err(CodecError::Truncated));
        let stream = [start, frame(0x80, &event[20..])].concat();
        prop_assert_eq!(rewrite(&stream, &sizes)?, [PING, &frame(0x80 | opcode, &linked)].concat());
    }
}

#[test]
fn cbor_compressed_and_close_frames_pass_unchanged() {
    let stream = [frame(0x82, b"\xd9\xd9\xf7\xa0"), frame(0xc1, b"\xaa\x01"), frame(0x88, b"\x03\xe8")].concat();
    assert_eq!(rewrite(&stream, &[1]).unwrap(), stream);
}

#[test]
fn broken_framing_is_an_error() {
    for stream in [&b"\x80\x00"[..], b"\x81\x80mask", b"\x83\x00", b"\x01\x00\x81\x00"] {
        assert_eq!(rewrite(stream, WHOLE), Err(CodecError::Malformed("WebSocket framing")), "{stream:?}");
    }
    assert_eq!(rewrite(b"\x82\x7f\xff\xff\xff\xff\xff\xff\xff\xff", WHOLE), Err(CodecError::TooLarge));
}
