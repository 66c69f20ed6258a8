//! Turns the upstream's redirect to itself into a path that a client can follow through the proxy.

use http::header::LOCATION;
use http::uri::Authority;
use http::{HeaderMap, HeaderValue, Uri};

/// `server` is the upstream's URL, and `host` the name that the request was sent with.
///
/// The path in `server` is put before every request, so a redirect that kept it would have it twice.
pub fn make_relative(headers: &mut HeaderMap, server: &Uri, host: &Authority) {
    if let Some(location) = headers.get_mut(LOCATION)
        && let Some(relative) = location.to_str().ok().and_then(|text| relative(text, server, host))
        && let Ok(relative) = HeaderValue::try_from(relative)
    {
        *location = relative;
    }
}

fn relative(location: &str, server: &Uri, host: &Authority) -> Option<String> {
    let scheme = server.scheme_str()?;
    let path = match location.strip_prefix(scheme).and_then(|rest| rest.strip_prefix("://")) {
        Some(rest) => {
            let (authority, path) = rest.split_at(rest.find('/')?);
            let is_own = [server.authority()?, host].into_iter().any(|own| own == authority);
            is_own.then_some(path)?
        }
        None => Some(location).filter(|path| path.starts_with('/'))?,
    };
    let rest = path.strip_prefix(server.path().trim_end_matches('/'))?;
    match rest.as_bytes() {
        // A client would take these for another host.
        [b'/', b'/' | b'\\', ..] => None,
        [b'/', ..] => Some(rest.into()),
        [] | [b'?' | b'#', ..] => Some(format!("/{rest}")),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_redirect_to_the_upstream_itself_changes() {
        let (server, host) = (Uri::from_static("https://far.test:6443/k8s/c/"), Authority::from_static("near.test"));
        for (location, expected) in [
            ("/k8s/c/api/?a=/k8s/c#b", Some("/api/?a=/k8s/c#b")),
            ("/k8s/c?a", Some("/?a")),
            ("https://FAR.test:6443/k8s/c/api", Some("/api")),
            ("https://near.test/k8s/c/api", Some("/api")),
            ("/k8s/cd/api", None),
            ("/openapi/v3", None),
            ("k8s/c/api", None),
            ("/k8s/c//other.test", None),
            ("https://other.test/k8s/c/api", None),
            ("http://far.test:6443/k8s/c/api", None),
        ] {
            assert_eq!(relative(location, &server, &host).as_deref(), expected, "{location}");
        }
    }
}
