//! No token stays in the headers, and one that is taken was really sent and can be sent on.
#![no_main]

use base64::Engine;
use http::header::{AUTHORIZATION, CONNECTION, SEC_WEBSOCKET_PROTOCOL, UPGRADE};
use http::{HeaderMap, HeaderValue};
use vestibule::internals::{BASE64_URL, is_websocket, take_token};

const TOKEN_PROTOCOL: &[u8] = b"base64url.bearer.authorization.k8s.io.";

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    let sent = headers(data);
    let mut left = sent.clone();
    let outcome = take_token(&mut left);

    assert!(!left.contains_key(AUTHORIZATION));
    let real_protocols = protocols(&sent).filter(|entry| !entry.starts_with(TOKEN_PROTOCOL));
    assert!(protocols(&left).eq(real_protocols));

    let Ok(Some(token)) = outcome else { return };
    let is_in_authorization = sent.get(AUTHORIZATION).is_some_and(|value| {
        let words: Vec<_> = value.as_bytes().trim_ascii().split(|&byte| byte == b' ').collect();
        words[0].eq_ignore_ascii_case(b"bearer") && words.get(1) == Some(&token.expose())
    });
    let mut offered = protocols(&sent).filter_map(|entry| BASE64_URL.decode(entry.strip_prefix(TOKEN_PROTOCOL)?).ok());
    assert!(is_in_authorization || (is_websocket(&sent) && offered.any(|offer| offer == token.expose())));

    let mut onward = HeaderMap::from_iter([(AUTHORIZATION, token.authorization())]);
    assert_eq!(take_token(&mut onward).unwrap().unwrap().expose(), token.expose());
});

/// A header a line. Its first byte chooses the name.
fn headers(data: &[u8]) -> HeaderMap {
    let names = [AUTHORIZATION, SEC_WEBSOCKET_PROTOCOL, CONNECTION, UPGRADE];
    let header = |line: &[u8]| {
        let (name, value) = line.split_first()?;
        Some((names[usize::from(*name) % names.len()].clone(), HeaderValue::from_bytes(value).ok()?))
    };
    data.split(|&byte| byte == b'\n').filter_map(header).collect()
}

fn protocols(headers: &HeaderMap) -> impl Iterator<Item = &[u8]> {
    let values = headers.get_all(SEC_WEBSOCKET_PROTOCOL).iter();
    let entries = values.flat_map(|value| value.as_bytes().split(|&byte| byte == b','));
    entries.map(<[u8]>::trim_ascii).filter(|entry| !entry.is_empty())
}
