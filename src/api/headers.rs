//! Headers: those that a proxy does not pass on, and the sizes that they state or take.

use std::ops::{Deref, DerefMut};
use std::str::FromStr;

use http::header::{AUTHORIZATION, CONNECTION, CONTENT_LENGTH, EXPECT, TRANSFER_ENCODING, UPGRADE};
use http::{HeaderMap, HeaderName};

pub const AUDIT_ID: HeaderName = HeaderName::from_static("audit-id");

/// Drops those that concern one connection only (RFC 9110, section 7.6.1), and those that `also` picks.
pub fn drop_hop_by_hop(headers: &mut HeaderMap, also: impl Fn(&HeaderName) -> bool) {
    let is_hop_by_hop = |name: &HeaderName| {
        matches!(
            name.as_str(),
            "connection"
                | "keep-alive"
                | "proxy-authenticate"
                | "proxy-authorization"
                | "proxy-connection"
                | "te"
                | "trailer"
                | "transfer-encoding"
        )
    };
    let mut dropped: Vec<_> = headers.keys().filter(|name| is_hop_by_hop(name) || also(name)).cloned().collect();
    if dropped.is_empty() {
        return;
    }
    let named = headers.get_all(CONNECTION).iter().flat_map(|line| line.as_bytes().split(|&byte| byte == b','));
    dropped.extend(named.filter_map(|name| HeaderName::from_bytes(name.trim_ascii()).ok()));
    if headers.contains_key(TRANSFER_ENCODING) {
        dropped.push(CONTENT_LENGTH);
    }
    for name in dropped {
        headers.remove(name);
    }
}

/// Headers that may go to an upstream. They can't be made without dropping those by which a client would pose as
/// someone else to a server that trusts the proxy.
#[derive(Clone, Default)]
pub struct ForwardedHeaders(HeaderMap);

impl From<HeaderMap> for ForwardedHeaders {
    fn from(mut headers: HeaderMap) -> Self {
        drop_hop_by_hop(&mut headers, |name| {
            [AUTHORIZATION, EXPECT, UPGRADE].contains(name) || name.as_str().starts_with("x-remote-")
        });
        Self(headers)
    }
}

impl ForwardedHeaders {
    pub fn drop_impersonation(&mut self) {
        self.drop_where(|name| name.as_str().starts_with("impersonate-"));
    }

    pub fn drop_where(&mut self, is_unwanted: impl Fn(&HeaderName) -> bool) {
        for name in self.0.keys().filter(|name| is_unwanted(name)).cloned().collect::<Vec<_>>() {
            self.0.remove(name);
        }
    }
}

impl Deref for ForwardedHeaders {
    type Target = HeaderMap;

    fn deref(&self) -> &HeaderMap {
        &self.0
    }
}

impl DerefMut for ForwardedHeaders {
    fn deref_mut(&mut self) -> &mut HeaderMap {
        &mut self.0
    }
}

/// An estimate of the memory that they take, in which a field costs far more than its text.
pub fn footprint(headers: &HeaderMap) -> usize {
    headers.values().map(|value| 128 + value.len()).sum::<usize>()
        + headers.keys().map(|name| name.as_str().len()).sum::<usize>()
}

pub fn content_length<T: FromStr>(headers: &HeaderMap) -> Option<T> {
    headers.get(CONTENT_LENGTH)?.to_str().ok()?.parse().ok()
}
