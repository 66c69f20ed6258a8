//! What a request for a removed version is about, and where the upstream has that.

use http::StatusCode;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};

use super::exchange::Exchange;
use super::served::Successor;
use crate::api::route::Resource;
use crate::compat::removed_apis::status_error::StatusError;
use crate::compat::removed_apis::translation::Translation;
use crate::compat::removed_apis::versions::{Removed, split};

const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');

pub struct Target<'a> {
    pub removed: &'static Removed,
    pub successor: Successor,
    pub translation: Translation,
    /// In the successor's group and version.
    pub resource: Resource<'a>,
    /// The request's path after the version.
    pub rest: &'a str,
}

impl<'a> Target<'a> {
    pub fn new(exchange: &Exchange<'a>, removed: &'static Removed, successor: Successor) -> Result<Self, StatusError> {
        let route = exchange.call.route;
        let rest = route.raw_path().strip_prefix("/apis/").and_then(|path| path.strip_prefix(removed.api_version));
        let (Some(asked), Some(rest)) = (route.resource(), rest) else {
            let message = format!("write /apis/{} without escapes or doubled slashes", removed.api_version);
            return Err(StatusError::new(StatusCode::NOT_FOUND, message));
        };
        let (group, version) = split(successor.api_version);
        let translation = Translation::new(removed, successor.api_version, asked.subresource);
        Ok(Self { removed, successor, translation, resource: Resource { group, version, ..asked }, rest })
    }
}

pub fn path_of(resource: Resource) -> String {
    let Resource { group, version, plural, namespace, name, subresource } = resource;
    let root = if group.is_empty() { vec!["api", version] } else { vec!["apis", group, version] };
    let namespace = namespace.filter(|_| plural != "namespaces").into_iter().flat_map(|name| ["namespaces", name]);
    let segments = root.into_iter().chain(namespace).chain([plural]).chain(name).chain(subresource);
    segments.flat_map(|segment| ["/".into(), escaped(segment)]).collect()
}

pub fn escaped(text: &str) -> String {
    utf8_percent_encode(text, ESCAPED).to_string()
}
