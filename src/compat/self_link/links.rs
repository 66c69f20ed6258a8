//! Which link an object or a list gets: what kube-apiserver 1.23 answers with `RemoveSelfLink=false`.

use http::HeaderValue;

use crate::api::route::{Route, Verb};

/// These serve measurements under paths that look like resources. What they return has no `ObjectMeta`.
const GROUPS_WITHOUT_OBJECTS: [&str; 2] = ["custom.metrics.k8s.io", "external.metrics.k8s.io"];

/// Far above any real one. Each item of a list gets a part of the path, so a longer one would multiply its size.
const LONGEST_PATH: usize = 4096;

/// The links for the reply to one request. They come from its path and each object's name, never from `kind`.
#[derive(Clone, Debug)]
pub struct Links {
    route: Route,
    may_be_table: bool,
}

impl Links {
    /// `None` if replies to this request are never touched.
    pub fn for_route(route: &Route) -> Option<Links> {
        let resource = route.resource()?;
        let has_objects = !route.is_relayed()
            && !route.is_head()
            && route.raw_path().len() <= LONGEST_PATH
            && route.verb() != Verb::Other
            && !GROUPS_WITHOUT_OBJECTS.contains(&resource.group);
        let kept = || if route.is_watch() { route.detached() } else { route.clone() };
        has_objects.then(|| Links { route: kept(), may_be_table: true })
    }

    /// Takes note of the request's `Accept` header: a reply is a Table only if one was asked for.
    pub fn accepting(self, accept: Option<&HeaderValue>) -> Links {
        let may_be_table = accept.is_some_and(|accept| accept.as_bytes().windows(5).any(|word| word == b"Table"));
        Links { may_be_table, ..self }
    }

    pub(super) fn is_watch(&self) -> bool {
        self.route.is_watch()
    }

    /// The request decides this, since a custom resource may have `items` of its own, or a kind that ends in `List`.
    pub fn is_collection(&self) -> bool {
        matches!(self.route.verb(), Verb::List | Verb::DeleteCollection)
    }

    /// What a reply, or the object of a watch event, is.
    pub(super) fn shape(&self, type_meta: TypeMeta) -> Shape {
        match type_meta {
            TypeMeta { is_core: true, is_status: true, .. } => Shape::Status,
            TypeMeta { is_meta: true, is_table: true, .. } if self.may_be_table => Shape::Table,
            _ if self.is_collection() => Shape::List,
            _ => Shape::Object,
        }
    }

    pub(super) fn list_link(&self) -> &[u8] {
        self.route.raw_path().as_bytes()
    }

    /// The link of the object with this namespace and name, either of which may be empty. It is built in `link`.
    pub(super) fn object_link<'a>(&self, namespace: &[u8], name: &[u8], link: &'a mut Vec<u8>) -> Option<&'a [u8]> {
        let resource = self.route.resource()?;
        let name = match name {
            // What has no name in a watch is a bookmark or an error.
            [] if self.is_watch() => return None,
            [] => resource.name?.as_bytes(),
            name => name,
        };
        let namespace = match namespace {
            [] if resource.plural != "namespaces" => resource.namespace.unwrap_or_default().as_bytes(),
            namespace => namespace,
        };

        link.clear();
        link.reserve(self.route.raw_path().len() + "/namespaces//".len() + namespace.len() + name.len());
        if resource.group.is_empty() {
            link.extend_from_slice(b"/api");
        } else {
            link.extend_from_slice(b"/apis");
            push_segment(link, resource.group.as_bytes(), Escaping::Path);
        }
        push_segment(link, resource.version.as_bytes(), Escaping::Path);
        if !namespace.is_empty() {
            link.extend_from_slice(b"/namespaces");
            push_segment(link, namespace, Escaping::Path);
        }
        push_segment(link, resource.plural.as_bytes(), Escaping::Path);
        // A quirk of the original: `clusterroles/system%3Anode`, but `roles/system:node`.
        push_segment(link, name, if namespace.is_empty() { Escaping::Query } else { Escaping::Path });
        if let Some(subresource) = resource.subresource {
            push_segment(link, subresource.as_bytes(), Escaping::Path);
        }
        Some(link)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Shape {
    Object,
    List,
    /// Has the list's link if the request is for a collection, and otherwise the link of its one row.
    Table,
    /// Has no link.
    Status,
}

/// What `apiVersion` and `kind` have shown so far. It takes both, as a custom resource may be a `Status` or `Table`.
#[derive(Clone, Copy, Default)]
pub(super) struct TypeMeta {
    is_core: bool,
    is_meta: bool,
    is_status: bool,
    is_table: bool,
}

impl TypeMeta {
    pub fn set_api_version(&mut self, api_version: &[u8]) {
        self.is_core = api_version == b"v1";
        self.is_meta = api_version.starts_with(b"meta.k8s.io/");
    }

    pub fn set_kind(&mut self, kind: &[u8]) {
        self.is_status = kind == b"Status";
        self.is_table = kind == b"Table";
    }
}

/// Go's `URL.EscapedPath` and `url.QueryEscape`.
#[derive(Clone, Copy, PartialEq)]
enum Escaping {
    Path,
    Query,
}

/// The bytes that both leave as they are.
const UNRESERVED: [bool; 256] = {
    let (mut table, mut byte) = ([false; 256], 0u8);
    while byte.is_ascii() {
        table[byte as usize] = byte.is_ascii_alphanumeric() || matches!(byte, b'-' | b'_' | b'.' | b'~');
        byte += 1;
    }
    table
};

fn push_segment(link: &mut Vec<u8>, segment: &[u8], escaping: Escaping) {
    let is_unreserved = |byte: u8| UNRESERVED[usize::from(byte)];
    link.push(b'/');
    if segment.iter().all(|&byte| is_unreserved(byte)) {
        return link.extend_from_slice(segment);
    }
    for &byte in segment {
        match (byte, escaping) {
            _ if is_unreserved(byte) => link.push(byte),
            (b'$' | b'&' | b'+' | b',' | b'/' | b':' | b';' | b'=' | b'@', Escaping::Path) => link.push(byte),
            (b' ', Escaping::Query) => link.push(b'+'),
            _ => link.extend_from_slice(percent_encoding::percent_encode_byte(byte).as_bytes()),
        }
    }
}
