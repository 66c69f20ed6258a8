//! What the API server will make of a request.
//!
//! This follows `RequestInfoFactory` in k8s.io/apiserver, which works on the percent-decoded path. The proxy must
//! never read a path differently from its upstream, so the few paths that servers disagree about are refused.

use std::borrow::Cow;
use std::ops::Range;

use http::Method;
use http::uri::PathAndQuery;
use percent_encoding::percent_decode_str;

const PUBLIC_PATHS: [&str; 5] = ["/healthz", "/livez", "/readyz", "/version", "/version/"];
const RELAYED_SUBRESOURCES: [&str; 5] = ["attach", "exec", "log", "portforward", "proxy"];
/// The first is the API server's. vcluster adds the others, for its registry and its downloads.
const LONG_RUNNING_PREFIXES: [&str; 4] = ["/debug/pprof/", "/v2", "/node/download", "/node/control-plane-download"];

/// A classified request. Making one allocates only if the path holds a percent escape.
#[derive(Clone, Debug)]
pub struct Route {
    uri: PathAndQuery,
    /// The decoded path, if it differs from the one sent.
    decoded: Option<Box<str>>,
    segments: Option<Segments>,
    verb: Verb,
    is_head: bool,
}

impl Route {
    /// Classifies `uri`, the path and query exactly as the upstream will get them.
    pub fn parse(method: &Method, uri: &PathAndQuery) -> Result<Route, RouteError> {
        let decoded = decode_path(uri.path())?;
        let path = decoded.as_deref().unwrap_or(uri.path());
        if path.contains("/.") && path.split('/').any(|segment| matches!(segment, "." | "..")) {
            return Err(RouteError::DotSegment);
        }
        let segments = Segments::of(path);
        let verb = match &segments {
            Some(segments) => segments.verb(method, uri.query()),
            None => Verb::of_plain_path(method),
        };
        Ok(Route { uri: uri.clone(), decoded, segments, verb, is_head: method == Method::HEAD })
    }

    pub fn verb(&self) -> Verb {
        self.verb
    }

    /// The resource that the path names. Discovery, health and OpenAPI paths name none.
    pub fn resource(&self) -> Option<Resource<'_>> {
        let segments = self.segments.as_ref()?;
        let text = |span: &Range<usize>| &self.path()[span.clone()];
        let optional = |span: &Range<usize>| (!span.is_empty()).then(|| text(span));
        Some(Resource {
            group: text(&segments.group),
            version: text(&segments.version),
            plural: text(&segments.plural),
            namespace: optional(&segments.namespace),
            name: optional(&segments.name),
            subresource: optional(&segments.subresource),
        })
    }

    /// The path as it was sent, without the query.
    pub fn raw_path(&self) -> &str {
        self.uri.path()
    }

    /// Whether the request needs no credential. No other spelling of these paths counts.
    pub fn is_public(&self) -> bool {
        self.verb == Verb::Get && PUBLIC_PATHS.contains(&self.raw_path())
    }

    pub fn is_head(&self) -> bool {
        self.is_head
    }

    pub fn is_watch(&self) -> bool {
        self.verb == Verb::Watch
    }

    /// Whether the upstream exempts the request from its own timeout.
    pub fn is_long_running(&self) -> bool {
        match self.segments {
            Some(_) => self.is_watch() || self.is_relayed(),
            None => LONG_RUNNING_PREFIXES.iter().any(|prefix| self.path().starts_with(prefix)),
        }
    }

    /// Whether the reply comes from behind the API server: from a kubelet, a pod or a service.
    pub fn is_relayed(&self) -> bool {
        let is_relayed =
            |segments: &Segments| RELAYED_SUBRESOURCES.contains(&&self.path()[segments.subresource.clone()]);
        self.verb == Verb::Proxy || self.segments.as_ref().is_some_and(is_relayed)
    }

    pub fn is_pod_create(&self) -> bool {
        self.verb == Verb::Create
            && matches!(
                self.resource(),
                Some(Resource { group: "", plural: "pods", name: None, subresource: None, .. })
            )
    }

    fn path(&self) -> &str {
        self.decoded.as_deref().unwrap_or(self.uri.path())
    }
}

/// The decoded parts of a resource path.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Resource<'a> {
    /// Empty for the core group.
    pub group: &'a str,
    pub version: &'a str,
    pub plural: &'a str,
    /// As upstream, a request for a Namespace counts as being inside that namespace.
    pub namespace: Option<&'a str>,
    /// The name in the path. A field selector is not consulted.
    pub name: Option<&'a str>,
    pub subresource: Option<&'a str>,
}

/// The verb that authorization sees, from a closed set so that it can label a metric.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Verb {
    Get,
    List,
    Watch,
    Create,
    Update,
    Patch,
    Delete,
    DeleteCollection,
    Proxy,
    Other,
}

impl Verb {
    pub fn as_str(self) -> &'static str {
        match self {
            Verb::Get => "get",
            Verb::List => "list",
            Verb::Watch => "watch",
            Verb::Create => "create",
            Verb::Update => "update",
            Verb::Patch => "patch",
            Verb::Delete => "delete",
            Verb::DeleteCollection => "deletecollection",
            Verb::Proxy => "proxy",
            Verb::Other => "other",
        }
    }

    fn of_plain_path(method: &Method) -> Verb {
        match *method {
            Method::GET | Method::HEAD => Verb::Get,
            Method::PATCH => Verb::Patch,
            Method::DELETE => Verb::Delete,
            _ => Verb::Other,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum RouteError {
    #[error("the request's path does not start with '/'; send an absolute path such as /api/v1/pods")]
    NotAbsolute,
    #[error("the request's path has a '%' without two hexadecimal digits after it; write a literal '%' as %25")]
    BadEscape,
    #[error("the request's path has a '.' or '..' segment, which servers read differently; send the resolved path")]
    DotSegment,
}

/// Where the parts of a resource path lie in the decoded path. A part that is absent is empty.
#[derive(Clone, Debug)]
struct Segments {
    /// From the old `/watch/` and `/proxy/` segments, which override the method.
    path_verb: Option<Verb>,
    group: Range<usize>,
    version: Range<usize>,
    namespace: Range<usize>,
    plural: Range<usize>,
    name: Range<usize>,
    subresource: Range<usize>,
}

impl Segments {
    fn of(path: &str) -> Option<Segments> {
        let text = |span: &Range<usize>| &path[span.clone()];
        let mut start = path.len() - path.trim_start_matches('/').len();
        let mut parts = path.trim_matches('/').as_bytes().split(|&byte| byte == b'/').map(|part| {
            let span = start..start + part.len();
            start = span.end + 1;
            span
        });

        let group = match text(&parts.next()?) {
            "api" => 0..0,
            "apis" => parts.next()?,
            _ => return None,
        };
        let version = parts.next()?;
        let mut plural = parts.next()?;
        let path_verb = match text(&plural) {
            "watch" => Some(Verb::Watch),
            "proxy" => Some(Verb::Proxy),
            _ => None,
        };
        if path_verb.is_some() {
            plural = parts.next()?;
        }

        let (mut name, mut subresource, mut namespace) = (parts.next(), parts.next(), None);
        if text(&plural) == "namespaces" {
            namespace = name.clone();
            if let Some(inner) = subresource.take_if(|next| !matches!(text(next), "status" | "finalize")) {
                (plural, name, subresource) = (inner, parts.next(), parts.next());
            }
        }
        Some(Segments {
            path_verb,
            group,
            version,
            namespace: namespace.unwrap_or_default(),
            plural,
            name: name.unwrap_or_default(),
            subresource: subresource.filter(|_| path_verb != Some(Verb::Proxy)).unwrap_or_default(),
        })
    }

    fn verb(&self, method: &Method, query: Option<&str>) -> Verb {
        let is_named = !self.name.is_empty();
        self.path_verb.unwrap_or_else(|| match *method {
            Method::GET | Method::HEAD if is_named => Verb::Get,
            Method::GET | Method::HEAD if query.is_some_and(asks_to_watch) => Verb::Watch,
            Method::GET | Method::HEAD => Verb::List,
            Method::POST => Verb::Create,
            Method::PUT => Verb::Update,
            Method::PATCH => Verb::Patch,
            Method::DELETE if is_named => Verb::Delete,
            Method::DELETE => Verb::DeleteCollection,
            _ => Verb::Other,
        })
    }
}

/// `None` if there is nothing to decode.
fn decode_path(path: &str) -> Result<Option<Box<str>>, RouteError> {
    if !path.starts_with('/') {
        return Err(RouteError::NotAbsolute);
    }
    if !path.contains('%') {
        return Ok(None);
    }
    unescape(path).map(|path| Some(path.into())).ok_or(RouteError::BadEscape)
}

/// The first `watch` parameter decides, and all but two values mean yes. Go drops the pairs that it can't read.
fn asks_to_watch(query: &str) -> bool {
    let mut values = query.split('&').filter(|pair| !pair.contains(';')).filter_map(|pair| {
        let (key, value) = pair.split_once('=').unwrap_or((pair, ""));
        if unescape(key)? == "watch" { unescape(value) } else { None }
    });
    // Go compares under Unicode case folding, in which the long s is an s.
    values
        .next()
        .is_some_and(|value| value != "0" && !["false", "falſe"].iter().any(|no| value.eq_ignore_ascii_case(no)))
}

/// `None` if an escape is malformed.
fn unescape(text: &str) -> Option<Cow<'_, str>> {
    let is_escape =
        |rest: &str| rest.as_bytes().get(..2).is_some_and(|digits| digits.iter().all(u8::is_ascii_hexdigit));
    text.split('%').skip(1).all(is_escape).then(|| percent_decode_str(text).decode_utf8_lossy())
}
