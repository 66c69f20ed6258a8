//! The headers that concern one connection only, which no proxy passes on (RFC 9110, section 7.6.1).

use http::header::{CONNECTION, CONTENT_LENGTH, TRANSFER_ENCODING};
use http::{HeaderMap, HeaderName};

/// Also drops the headers that `Connection` names, and those that `also` picks.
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
