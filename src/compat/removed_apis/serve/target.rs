//! What a request for a removed version is about, and where the upstream has that.

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};

use super::served::Successor;
use crate::api::route::{Resource, Route};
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
    /// `None` if the path spells its version with escapes or doubled slashes, as no client does.
    pub fn new(route: &'a Route, removed: &'static Removed, successor: Successor) -> Option<Self> {
        let (asked, rest) =
            (route.resource()?, route.raw_path().strip_prefix("/apis/")?.strip_prefix(removed.api_version)?);
        let (group, version) = split(successor.api_version);
        let translation = Translation::new(removed, successor.api_version, asked.subresource);
        Some(Self { removed, successor, translation, resource: Resource { group, version, ..asked }, rest })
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
