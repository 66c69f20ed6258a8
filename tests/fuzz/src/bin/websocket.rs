//! Any bytes as frames; and any text as a message, which must come out as it does without WebSocket.
#![no_main]

use vestibule::internals::Rewriter;
use vestibule_fuzz::Input;

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    let Some(input) = Input::of(data) else { return };
    let _ = input.rewrite(input.body, Rewriter::websocket);

    let (first, last) = input.body.split_at(input.body.len() / 2);
    let pong = frame(0x8a, b"");
    let fragments = [frame(0x01, first), pong.clone(), frame(0x80, last)].concat();
    let plain = input.rewrite(input.body, Rewriter::json);
    assert_eq!(input.rewrite(&fragments, Rewriter::websocket), plain.map(|text| [pong, frame(0x81, &text)].concat()));
});

fn frame(first: u8, payload: &[u8]) -> Vec<u8> {
    let len = match payload.len() {
        len @ ..=125 => vec![len as u8],
        len @ ..=0xffff => [&[126], &(len as u16).to_be_bytes()[..]].concat(),
        len => [&[127], &(len as u64).to_be_bytes()[..]].concat(),
    };
    [&[first], &len[..], payload].concat()
}
