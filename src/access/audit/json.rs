//! A client's text as JSON, without the tokens that it may hold.

use std::borrow::Cow;
use std::sync::LazyLock;

use memchr::memmem::Finder;
use percent_encoding::percent_decode_str;
use serde_json::Value;

use crate::telemetry::escape;

const REDACTED: &str = "[token]";
const JWT_START: &str = "eyJ";
const SUBPROTOCOL_START: &str = "base64url.bearer.";
/// Shorter text holds no such token.
const SHORTEST_TOKEN: usize = 32;
/// A query parameter whose name ends like this holds a credential.
const SECRET_NAMES: [&str; 4] = ["token", "authorization", "password", "secret"];

pub fn string(out: &mut Vec<u8>, text: &str) {
    let text = without_tokens(text);
    let is_plain = |byte: u8| (b' '..=b'~').contains(&byte) & (byte != b'"') & (byte != b'\\');
    // Without an early exit many bytes are checked at a time.
    if text.bytes().fold(true, |plain, byte| plain & is_plain(byte)) {
        out.push(b'"');
        out.extend_from_slice(text.as_bytes());
        out.push(b'"');
    } else {
        out.extend_from_slice(escape::line(&Value::from(text).to_string()).as_bytes());
    }
}

/// Fills `place` with the last decimal digits of `number`.
pub fn digits(place: &mut [u8], mut number: u32) {
    for digit in place.iter_mut().rev() {
        *digit = b'0' + (number % 10) as u8;
        number /= 10;
    }
}

/// Kubernetes takes no credential from a query, but clients send them there all the same, also to pods behind `proxy`.
pub fn without_secret_parameters(uri: &str) -> Cow<'_, str> {
    let Some((path, query)) = uri.split_once('?') else { return uri.into() };
    if query.split('&').all(|pair| secret_name(pair).is_none()) {
        return uri.into();
    }
    let redact = |pair| secret_name(pair).map_or(Cow::from(pair), |name| format!("{name}={REDACTED}").into());
    format!("{path}?{}", query.split('&').map(redact).collect::<Vec<_>>().join("&")).into()
}

fn secret_name(pair: &str) -> Option<&str> {
    let (name, _) = pair.split_once('=')?;
    let decoded: Cow<[u8]> = percent_decode_str(name).into();
    let ends_like =
        |end: &&str| decoded.rchunks_exact(end.len()).take(1).any(|last| last.eq_ignore_ascii_case(end.as_bytes()));
    SECRET_NAMES.iter().any(ends_like).then_some(name)
}

fn without_tokens(text: &str) -> Cow<'_, str> {
    static FINDERS: LazyLock<[Finder; 2]> = LazyLock::new(|| [JWT_START, SUBPROTOCOL_START].map(Finder::new));
    let first_start = |word: &str| FINDERS.iter().filter_map(|finder| finder.find(word.as_bytes())).min();
    if text.len() < SHORTEST_TOKEN || first_start(text).is_none() {
        return text.into();
    }
    let ends_word = |character: char| !character.is_ascii_alphanumeric() && !"-_.".contains(character);
    let mut kept = String::new();
    for piece in text.split_inclusive(ends_word) {
        let word = piece.trim_end_matches(ends_word);
        // A list's `continue` begins like a JWT too, but has no second part.
        let is_token = |rest: &str| rest.contains(".eyJ") || rest.starts_with(SUBPROTOCOL_START);
        match first_start(word).filter(|&start| is_token(&word[start..])) {
            Some(start) => kept.extend([&word[..start], REDACTED, &piece[word.len()..]]),
            None => kept.push_str(piece),
        }
    }
    kept.into()
}
