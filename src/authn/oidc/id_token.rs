//! The registered claims of an ID token, read as kube-apiserver's OpenID library reads them.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::value::RawValue;

use crate::authn::refusal::{Reason, Refusal};
use crate::authn::token::clock::LEEWAY;
use crate::authn::token::jwt::Jwt;
use crate::authn::token::members::each_member;

/// Google's tokens may name their issuer without its scheme.
const GOOGLE: &str = "https://accounts.google.com";

#[derive(Default)]
pub struct IdToken {
    /// Those of ours that it names.
    audiences: Vec<String>,
    expiry: Option<i64>,
    not_before: Option<i64>,
    claim_names: BTreeMap<String, Option<String>>,
    claim_sources: BTreeMap<String, Option<ClaimSource>>,
}

#[derive(Deserialize)]
struct ClaimSource {
    #[serde(rename = "endpoint")]
    _endpoint: Option<String>,
}

/// The issuer that a token claims. As in Go, a claim's name may be in any case, and the last one counts.
pub fn issuer(jwt: &Jwt) -> Option<String> {
    let mut issuer = None;
    each_member(&jwt.payload, |name, value| {
        if name.eq_ignore_ascii_case("iss") {
            issuer = read::<String>(value).or(issuer.take());
        }
    })?;
    issuer.map(|issuer| if GOOGLE.strip_prefix("https://") == Some(&issuer) { GOOGLE.into() } else { issuer })
}

impl IdToken {
    /// All that needs no key. Returns when the token expires.
    pub fn check(jwt: &Jwt, audiences: &[String], now: i64) -> Result<i64, Refusal> {
        let token = Self::read(&jwt.payload, audiences)?;
        let has_source = |source: &String| !source.is_empty() && token.claim_sources.contains_key(source);
        if !token.claim_names.values().all(|source| source.as_ref().is_some_and(has_source)) {
            return Err(Reason::Malformed.because("_claim_names has a source that _claim_sources lacks"));
        }
        if token.audiences.is_empty() {
            let named = jwt.audiences().unwrap_or_default();
            return Err(Reason::Audience.because(format!("this cluster takes {audiences:?}, and it names {named:?}")));
        }
        match (token.expiry, token.not_before) {
            (None, _) => Err(Reason::Expired.because("it has no exp claim")),
            (Some(expiry), _) if expiry <= now => {
                Err(Reason::Expired.because(format!("it expired {} s ago", now.saturating_sub(expiry))))
            }
            (_, Some(start)) if start > now + LEEWAY => {
                Err(Reason::NotYetValid.because(format!("it is valid in {} s; check the clocks", start - now)))
            }
            (Some(expiry), _) => Ok(expiry),
        }
    }

    /// For the claims of a token that has passed [`Self::check`].
    pub fn named_among(claims: &[u8], audiences: &[String]) -> Vec<String> {
        Self::read(claims, audiences).map(|token| token.audiences).unwrap_or_default()
    }

    fn read(claims: &[u8], audiences: &[String]) -> Result<Self, Refusal> {
        let (mut token, mut mistyped) = (Self::default(), None);
        each_member(claims, |name, value| {
            if token.take(&name.to_ascii_lowercase(), value, audiences).is_none() {
                mistyped = Some(name);
            }
        });
        match mistyped {
            Some(name) => Err(Reason::Malformed.because(format!("the claim {name:?} has the wrong type"))),
            None => Ok(token),
        }
    }

    /// None if the claim has the wrong type.
    fn take(&mut self, name: &str, value: &RawValue, audiences: &[String]) -> Option<()> {
        match name {
            "iss" | "sub" | "nonce" | "at_hash" => _ = read::<Option<String>>(value)?,
            "aud" => {
                let named: Vec<&RawValue> = serde_json::from_str(value.get()).unwrap_or_else(|_| vec![value]);
                let named: Vec<Option<String>> = named.into_iter().map(read).collect::<Option<_>>()?;
                self.audiences = named.into_iter().flatten().filter(|named| audiences.contains(named)).collect();
            }
            "exp" => self.expiry = Some(time(value)?),
            "iat" => _ = time(value)?,
            "nbf" => self.not_before = if value.get() == "null" { None } else { Some(time(value)?) },
            "_claim_names" => self.claim_names.extend(read::<Option<BTreeMap<_, _>>>(value)?.unwrap_or_default()),
            "_claim_sources" => self.claim_sources.extend(read::<Option<BTreeMap<_, _>>>(value)?.unwrap_or_default()),
            _ => {}
        }
        Some(())
    }
}

fn read<T: DeserializeOwned>(value: &RawValue) -> Option<T> {
    serde_json::from_str(value.get()).ok()
}

/// Go takes a number in quotes too. Past about 2^63 its clock wraps around to the distant past.
fn time(value: &RawValue) -> Option<i64> {
    let quoted = read::<String>(value).filter(|text| text.trim() == text);
    let seconds: f64 = serde_json::from_str(quoted.as_deref().unwrap_or(value.get())).ok()?;
    Some(if seconds < 9.2e18 { seconds as i64 } else { i64::MIN })
}
