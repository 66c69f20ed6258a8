//! A token taken apart as a JWT. Nothing in it is trusted until a key has verified it.

use std::collections::HashSet;
use std::fmt;

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use serde::de::{IgnoredAny, MapAccess, Visitor};
use serde::{Deserialize, Deserializer};
use serde_json::{Map, Value};

use super::clock::unix_now;
use crate::api::credentials::{BASE64_URL, Token};

pub const LEGACY_ISSUER: &str = "kubernetes/serviceaccount";

pub struct Jwt {
    /// None if it is unreadable, or asks for something we don't implement. Then no key verifies the token.
    pub signed: Option<Signed>,
    pub payload: Vec<u8>,
    claims: Map<String, Value>,
    is_canonical_base64: bool,
}

pub struct Signed {
    pub algorithm: String,
    pub key_id: Option<String>,
    /// The header and payload as they were signed.
    pub message: String,
    pub signature: Vec<u8>,
}

#[derive(Deserialize)]
struct Header {
    alg: String,
    kid: Option<String>,
    crit: Option<IgnoredAny>,
    b64: Option<IgnoredAny>,
    #[serde(flatten)]
    _rest: DistinctKeys,
}

/// Flattened into a struct, it makes serde as strict as the apiserver: the JSON must be an object, and no key in it may
/// come twice, known or not.
pub struct DistinctKeys {
    /// Whether the object has a key that the struct does not name.
    pub has_unknown: bool,
}

impl<'de> Deserialize<'de> for DistinctKeys {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(Self { has_unknown: false })
    }
}

impl<'de> Visitor<'de> for DistinctKeys {
    type Value = Self;

    fn expecting(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("an object")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut entries: A) -> Result<Self, A::Error> {
        let mut seen = HashSet::new();
        while let Some((key, IgnoredAny)) = entries.next_entry::<String, _>()? {
            if !seen.insert(key) {
                return Err(serde::de::Error::custom("a key comes twice"));
            }
        }
        Ok(Self { has_unknown: !seen.is_empty() })
    }
}

impl Jwt {
    /// Needs only a readable payload, so that a damaged service account token is still known for what it is.
    pub fn parse(token: &Token) -> Option<Self> {
        let mut parts = token.expose().splitn(3, |&byte| byte == b'.');
        let (header, payload) = (parts.next()?, BASE64_URL.decode(parts.next()?).ok()?);
        let claims = serde_json::from_slice(&payload).ok()?;
        let signed = parts.next().and_then(|signature| Signed::parse(header, &payload, signature));
        let is_canonical_base64 =
            token.expose().split(|&byte| byte == b'.').all(|part| URL_SAFE_NO_PAD.decode(part).is_ok());
        Some(Self { signed, payload, claims, is_canonical_base64 })
    }

    pub fn is_service_account(&self) -> bool {
        self.is_legacy() || self.claims.contains_key("kubernetes.io")
    }

    pub fn is_legacy(&self) -> bool {
        self.text("iss") == Some(LEGACY_ISSUER)
    }

    pub fn text(&self, claim: &str) -> Option<&str> {
        self.claims.get(claim)?.as_str()
    }

    /// Whether it is unexpired and spelled as issued. One signature fits thousands of other spellings, each of
    /// which the caches would take for a new token.
    pub fn is_canonical(&self) -> bool {
        self.is_canonical_base64 && self.expiry().is_none_or(|expiry| expiry > unix_now())
    }

    pub fn audiences(&self) -> Vec<String> {
        let named = match self.claims.get("aud") {
            Some(Value::Array(many)) => many.as_slice(),
            one => one.map(std::slice::from_ref).unwrap_or_default(),
        };
        named.iter().filter_map(Value::as_str).map(String::from).collect()
    }

    /// Those of `accepted` that the token names.
    pub fn audiences_among(&self, accepted: &[String]) -> Vec<String> {
        let named = self.audiences();
        accepted.iter().filter(|audience| named.contains(audience)).cloned().collect()
    }

    /// When a bound token's client should have replaced it. As in the apiserver, zero means never.
    pub fn warn_after(&self) -> Option<i64> {
        let time = self.claims.get("kubernetes.io")?.get("warnafter")?.as_f64()?;
        Some(time as i64).filter(|time| *time != 0)
    }

    pub fn expiry(&self) -> Option<i64> {
        self.claims.get("exp")?.as_f64().map(|seconds| seconds as i64)
    }
}

impl Signed {
    fn parse(header: &[u8], payload: &[u8], signature: &[u8]) -> Option<Self> {
        let header = BASE64_URL.decode(header).ok()?;
        let fields = serde_json::from_slice::<Header>(&header).ok().filter(|h| h.crit.is_none() && h.b64.is_none())?;
        Some(Self {
            algorithm: fields.alg,
            key_id: fields.kid.filter(|id| !id.is_empty()),
            // Like the apiserver, verify the decoded bytes rather than their spelling.
            message: format!("{}.{}", BASE64_URL.encode(header), BASE64_URL.encode(payload)),
            signature: BASE64_URL.decode(signature).ok()?,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(header: &str, payload: &str, signature: &str) -> Jwt {
        let [header, payload] = [header, payload].map(|part| URL_SAFE_NO_PAD.encode(part));
        Jwt::parse(&Token::new(format!("{header}.{payload}.{signature}").as_bytes()).unwrap()).unwrap()
    }

    #[test]
    fn a_header_that_the_apiserver_refuses_verifies_nothing() {
        assert!(parse(r#"{"alg":"RS256"}"#, "{}", "AA").signed.is_some());
        for header in [r#"{"alg":"RS256","crit":["x"]}"#, r#"{"alg":"RS256","a":1,"a":2}"#, r#"["RS256"]"#] {
            assert!(parse(header, "{}", "AA").signed.is_none(), "{header}");
        }
    }

    #[test]
    fn a_signature_has_one_canonical_spelling() {
        let [issued, respelled] = ["AA", "AB"].map(|signature| parse(r#"{"alg":"RS256"}"#, "{}", signature));
        assert!(issued.is_canonical() && !respelled.is_canonical());
        assert_eq!(issued.signed.unwrap().signature, respelled.signed.unwrap().signature);
    }
}
