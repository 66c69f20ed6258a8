//! A path is read as a plain transcription of the API server's rules reads it, however it is escaped.
#![no_main]

use http::Method;
use http::uri::PathAndQuery;
use percent_encoding::{NON_ALPHANUMERIC, percent_decode_str, percent_encode};
use vestibule::internals::{Route, RouteError};

const METHODS: [Method; 5] = [Method::GET, Method::POST, Method::DELETE, Method::PATCH, Method::OPTIONS];

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    let [method, ref uri @ ..] = *data else { return };
    let Ok(uri) = PathAndQuery::try_from(uri) else { return };
    let method = &METHODS[usize::from(method) % METHODS.len()];
    let bytes: Vec<u8> = percent_decode_str(uri.path()).collect();
    let path = String::from_utf8_lossy(&bytes);
    let has_dots = path.split('/').any(|segment| segment == "." || segment == "..");
    let route = match Route::parse(method, &uri) {
        Ok(route) => route,
        Err(error) => return assert!(has_dots || error != RouteError::DotSegment),
    };

    assert!(!has_dots);
    let parts = route.resource().map(|r| {
        let [namespace, name, subresource] = [r.namespace, r.name, r.subresource].map(Option::unwrap_or_default);
        [r.group, r.version, namespace, r.plural, name, subresource]
    });
    assert_eq!(parts, request_info(&path));
    assert!(!route.is_public() || (method == Method::GET && parts.is_none() && path == uri.path()));

    let escaped = format!("/{}?{}", percent_encode(&bytes[1..], NON_ALPHANUMERIC), uri.query().unwrap_or_default());
    let Ok(escaped) = escaped.parse() else { return };
    let twin = Route::parse(method, &escaped).unwrap();
    assert_eq!((twin.verb(), twin.resource()), (route.verb(), route.resource()));
    assert_eq!((twin.is_long_running(), twin.is_relayed()), (route.is_long_running(), route.is_relayed()));
});

fn request_info(path: &str) -> Option<[&str; 6]> {
    let segments: Vec<_> = path.trim_matches('/').split('/').collect();
    let (group, version, mut parts) = match &segments[..] {
        ["api", version, parts @ ..] => ("", *version, parts),
        ["apis", group, version, parts @ ..] => (*group, *version, parts),
        _ => return None,
    };
    let is_proxy = *parts.first()? == "proxy";
    if is_proxy || parts[0] == "watch" {
        parts = &parts[1..];
    }
    let mut namespace = "";
    if let ["namespaces", name, rest @ ..] = parts {
        namespace = name;
        if !matches!(rest, [] | ["status" | "finalize", ..]) {
            parts = rest;
        }
    }
    let part = |index: usize| parts.get(index).copied().unwrap_or_default();
    Some([group, version, namespace, parts.first()?, part(1), if is_proxy { "" } else { part(2) }])
}
