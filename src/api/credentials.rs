//! Takes the bearer token out of a request's headers, reading them as the apiserver does.

use std::fmt;

use base64::Engine;
use base64::engine::general_purpose::{GeneralPurpose, NO_PAD};
use http::header::{AUTHORIZATION, CONNECTION, SEC_WEBSOCKET_PROTOCOL, UPGRADE};
use http::{HeaderMap, HeaderValue};

/// Unpadded base64url that, like Go's, ignores the spare bits of the last character.
pub const BASE64_URL: GeneralPurpose =
    GeneralPurpose::new(&base64::alphabet::URL_SAFE, NO_PAD.with_decode_allow_trailing_bits(true));

const BEARER: &[u8] = b"Bearer ";
const SUBPROTOCOL_PREFIX: &[u8] = b"base64url.bearer.authorization.k8s.io.";

/// A bearer token. It prints as nothing, so that it can't reach a log by accident.
#[derive(Clone)]
pub struct Token(HeaderValue);

impl Token {
    pub fn new(token: &[u8]) -> Result<Self, CredentialError> {
        if token.is_empty() || !token.iter().all(u8::is_ascii_graphic) {
            return Err(CredentialError::NotAToken);
        }
        HeaderValue::from_bytes(&[BEARER, token].concat()).map(Self::sensitive).map_err(|_| CredentialError::NotAToken)
    }

    fn sensitive(mut authorization: HeaderValue) -> Self {
        authorization.set_sensitive(true);
        Self(authorization)
    }

    pub fn expose(&self) -> &[u8] {
        self.0.as_bytes().get(BEARER.len()..).unwrap_or_default()
    }

    pub fn authorization(&self) -> HeaderValue {
        self.0.clone()
    }
}

impl fmt::Debug for Token {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("Token(..)")
    }
}

#[derive(Clone, Copy, Debug, PartialEq, thiserror::Error)]
pub enum CredentialError {
    #[error("the token is empty or has characters that no token has")]
    NotAToken,
    #[error("the WebSocket subprotocols hold more than one token")]
    SeveralTokens,
    #[error("the token in the WebSocket subprotocol is not unpadded base64url")]
    BadEncoding,
    #[error("a token in a WebSocket subprotocol needs a real subprotocol beside it")]
    NoOtherSubprotocol,
}

/// Leaves no token in `headers`, whatever the outcome. `Authorization` wins over the WebSocket subprotocol.
pub fn take_token(headers: &mut HeaderMap) -> Result<Option<Token>, CredentialError> {
    let from_subprotocol = take_from_subprotocol(headers);
    match headers.remove(AUTHORIZATION).map(from_authorization) {
        Some(Ok(None)) | None => from_subprotocol,
        Some(found) => found,
    }
}

/// `text` without `token`, which an ingress or a webhook may quote in its error.
pub fn redact(text: &str, token: &[u8]) -> String {
    if token.is_empty() { text.into() } else { text.replace(&*String::from_utf8_lossy(token), "[token]") }
}

/// Whether the request asks to switch protocols.
pub fn is_upgrade(headers: &HeaderMap) -> bool {
    let mentions_upgrade =
        |value: &HeaderValue| value.as_bytes().windows(7).any(|w| w.eq_ignore_ascii_case(b"upgrade"));
    headers.contains_key(UPGRADE) && headers.get_all(CONNECTION).iter().any(mentions_upgrade)
}

pub fn is_websocket(headers: &HeaderMap) -> bool {
    is_upgrade(headers) && headers.get(UPGRADE).is_some_and(|value| value.as_bytes().eq_ignore_ascii_case(b"websocket"))
}

fn from_authorization(value: HeaderValue) -> Result<Option<Token>, CredentialError> {
    // Without an early exit the usual header is checked many bytes at a time, and is kept without a copy.
    let is_plain = |token: &[u8]| token.iter().fold(!token.is_empty(), |plain, byte| plain & byte.is_ascii_graphic());
    if value.as_bytes().strip_prefix(BEARER).is_some_and(is_plain) {
        return Ok(Some(Token::sensitive(value)));
    }
    let mut words = value.as_bytes().trim_ascii().split(|&byte| byte == b' ');
    match (words.next(), words.next()) {
        (Some(scheme), Some(token)) if scheme.eq_ignore_ascii_case(b"bearer") && !token.is_empty() => {
            Token::new(token).map(Some)
        }
        _ => Ok(None),
    }
}

fn take_from_subprotocol(headers: &mut HeaderMap) -> Result<Option<Token>, CredentialError> {
    let offered = headers.get_all(SEC_WEBSOCKET_PROTOCOL).iter();
    let offered = offered.flat_map(|value| value.as_bytes().split(|&byte| byte == b',')).map(<[u8]>::trim_ascii);
    let (tokens, others): (Vec<_>, Vec<_>) = offered.partition(|entry| entry.starts_with(SUBPROTOCOL_PREFIX));
    let outcome = match tokens.as_slice() {
        [] => return Ok(None),
        _ if !is_websocket(headers) => Ok(None),
        [_] if others.is_empty() => Err(CredentialError::NoOtherSubprotocol),
        [entry] => match BASE64_URL.decode(entry.get(SUBPROTOCOL_PREFIX.len()..).unwrap_or_default()) {
            Ok(token) => Token::new(&token).map(Some),
            Err(_) => Err(CredentialError::BadEncoding),
        },
        _ => Err(CredentialError::SeveralTokens),
    };
    match HeaderValue::from_bytes(&others.join(&b',')).ok().filter(|rest| !rest.is_empty()) {
        Some(rest) => headers.insert(SEC_WEBSOCKET_PROTOCOL, rest),
        None => headers.remove(SEC_WEBSOCKET_PROTOCOL),
    };
    outcome
}

#[cfg(test)]
mod tests {
    use super::*;

    const UPGRADING: [(&str, &str); 2] = [("connection", "keep-alive, Upgrade"), ("upgrade", "WebSocket")];

    fn taken(pairs: &[(&str, &str)]) -> (Result<Option<String>, CredentialError>, HeaderMap) {
        let mut headers = pairs.iter().map(|(name, value)| (name.parse().unwrap(), value.parse().unwrap())).collect();
        let token = take_token(&mut headers).map(|found| found.map(|t| String::from_utf8_lossy(t.expose()).into()));
        assert!(!headers.contains_key(AUTHORIZATION) && !format!("{headers:?}").contains("base64url.bearer"));
        (token, headers)
    }

    #[test]
    fn authorization_is_read_as_the_apiserver_reads_it() {
        for (value, token) in [
            ("Bearer abc", Some("abc")),
            ("bEARER abc ignored", Some("abc")),
            ("Bearer  abc", None),
            ("Bearer", None),
            ("Basic abc", None),
        ] {
            let (found, _) = taken(&[("authorization", value), ("authorization", "Bearer second")]);
            assert_eq!(found, Ok(token.map(String::from)), "{value}");
        }
    }

    #[test]
    fn a_subprotocol_token_counts_only_on_a_websocket_but_is_always_removed() {
        let offer = ("sec-websocket-protocol", "v5.channel.k8s.io, base64url.bearer.authorization.k8s.io.YWJj, v4");
        let (token, headers) = taken(&[UPGRADING[0], UPGRADING[1], offer]);
        assert_eq!(token, Ok(Some("abc".into())));
        assert_eq!(headers[SEC_WEBSOCKET_PROTOCOL], "v5.channel.k8s.io,v4");
        assert_eq!(taken(&[offer]).0, Ok(None));
        assert_eq!(taken(&[UPGRADING[0], UPGRADING[1], offer, ("authorization", "Bearer x")]).0, Ok(Some("x".into())));
    }

    #[test]
    fn bad_subprotocol_tokens_are_errors() {
        let entry = "base64url.bearer.authorization.k8s.io.";
        for (offer, error) in [
            (format!("{entry}YWJj"), CredentialError::NoOtherSubprotocol),
            (format!("{entry}YQ==, v4"), CredentialError::BadEncoding),
            (format!("{entry}YWJj, {entry}YWJj, v4"), CredentialError::SeveralTokens),
            (format!("{entry}YQpi, v4"), CredentialError::NotAToken),
        ] {
            assert_eq!(taken(&[UPGRADING[0], UPGRADING[1], ("sec-websocket-protocol", &offer)]).0, Err(error));
        }
    }
}
