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

    /// A copy without the query. A clone would keep the whole buffer that the request was read into.
    pub fn detached(&self) -> Route {
        let uri = PathAndQuery::try_from(self.raw_path()).unwrap_or_else(|_| self.uri.clone());
        Route { uri, ..self.clone() }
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

    pub fn uri(&self) -> &PathAndQuery {
        &self.uri
    }

    /// The path as it was sent, without the query.
    pub fn raw_path(&self) -> &str {
        self.uri.path()
    }

    /// Whether the query sets this boolean parameter.
    pub fn has_flag(&self, name: &str) -> bool {
        self.uri.query().is_some_and(|query| is_set(query, name))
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

    /// Whether the apiserver passes the whole request on to a pod, a Service or a node.
    pub fn is_proxied(&self) -> bool {
        let is_proxied = |segments: &Segments| &self.path()[segments.subresource.clone()] == "proxy";
        self.verb == Verb::Proxy || self.segments.as_ref().is_some_and(is_proxied)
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
            Method::GET | Method::HEAD if query.is_some_and(|query| is_set(query, "watch")) => Verb::Watch,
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

/// The first parameter of this name decides, and all but two values mean yes. Go drops the pairs that it can't read.
fn is_set(query: &str, name: &str) -> bool {
    let mut values = query.split('&').filter(|pair| !pair.contains(';')).filter_map(|pair| {
        let (key, value) = pair.split_once('=').unwrap_or((pair, ""));
        if unescape(key)? == name { unescape(value) } else { None }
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

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(request: &str) -> Result<Route, RouteError> {
        let (method, uri) = request.split_once(' ').unwrap();
        Route::parse(&method.parse().unwrap(), &uri.parse().unwrap())
    }

    /// `verb group|version|namespace|plural|name|subresource`
    fn describe(request: &str) -> String {
        let route = parse(request).unwrap();
        let parts = route.resource().map(|r| {
            let [namespace, name, subresource] = [r.namespace, r.name, r.subresource].map(Option::unwrap_or_default);
            [r.group, r.version, namespace, r.plural, name, subresource].join("|")
        });
        format!("{} {}", route.verb().as_str(), parts.as_deref().unwrap_or("-"))
    }

    #[test]
    fn requests_are_read_as_upstream_reads_them() {
        for (request, expected) in [
            ("GET /apis/apps/v1", "get -"),
            ("POST /openapi/v3/apis/apps", "other -"),
            ("GET /api/v1/pods/", "list |v1||pods||"),
            ("HEAD /apis/apps/v1/namespaces/a/deployments/b/scale", "get apps|v1|a|deployments|b|scale"),
            ("PUT /api/v1/namespaces/a/finalize", "update |v1|a|namespaces|a|finalize"),
            ("DELETE /api/v1/namespaces/a", "delete |v1|a|namespaces|a|"),
            ("DELETE /api/v1/namespaces/a/pods", "deletecollection |v1|a|pods||"),
            ("GET /api/v1/watch/namespaces/a/pods/b", "watch |v1|a|pods|b|"),
            ("POST /api/v1/proxy/nodes/a/logs", "proxy |v1||nodes|a|"),
            ("GET //api/v1/namespaces//pods", "list |v1||pods||"),
            ("GET /api/v1/nodes/a%2Fproxy", "get |v1||nodes|a|proxy"),
            ("GET /%61pi/v1/nodes/a%20%C3%A9..", "get |v1||nodes|a é..|"),
        ] {
            assert_eq!(describe(request), expected, "{request}");
        }
    }

    #[test]
    fn the_first_readable_watch_parameter_decides() {
        let is_watch = |query| parse(&format!("GET /api/v1/pods?{query}")).unwrap().is_watch();
        for query in ["watch", "watch=", "a=b&watch=no", "w%61tch=1", "watch=1&watch=0", "watch=0;a&watch=1"] {
            assert!(is_watch(query), "{query}");
        }
        for query in ["watch=0", "watch=FALSE", "watch=%30", "watch=0&watch=1", "watch=%", "a=1;watch=1", "Watch=1"] {
            assert!(!is_watch(query), "{query}");
        }
        assert!(!parse("GET /api/v1/nodes/a?watch=1").unwrap().is_watch());
    }

    #[test]
    fn ambiguous_paths_are_refused() {
        for path in ["/healthz/../api", "/api/.", "/a/%2e%2E/b", "/a%2F..%2Fb"] {
            assert_eq!(parse(&format!("GET {path}")).unwrap_err(), RouteError::DotSegment, "{path}");
        }
        assert_eq!(parse("GET /a%2").unwrap_err(), RouteError::BadEscape);
        assert_eq!(parse("OPTIONS *").unwrap_err(), RouteError::NotAbsolute);
    }

    #[test]
    fn each_property_holds_for_its_requests_only() {
        let check = |property: fn(&Route) -> bool, yes: &[&str], no: &[&str]| {
            yes.iter().for_each(|request| assert!(property(&parse(request).unwrap()), "{request}"));
            no.iter().for_each(|request| assert!(!property(&parse(request).unwrap()), "{request}"));
        };
        let (log, pods) = ("GET /api/v1/namespaces/a/pods/b/log", "GET /api/v1/namespaces/a/pods");
        check(Route::is_public, &["GET /readyz?a", "HEAD /version/"], &["POST /livez", "GET //livez", "GET /%6civez"]);
        check(Route::is_relayed, &[log, "GET /api/v1/nodes/a/proxy/b"], &[pods, "GET /api/v1/nodes/log"]);
        check(Route::is_long_running, &[log, "GET /api/v1/watch/pods", "PUT /v2/a"], &[pods, "GET /version"]);
        let others = [pods, "POST /api/v1/namespaces/a/pods/b/binding", "POST /apis/g/v1/namespaces/a/pods"];
        check(Route::is_pod_create, &["POST /api/v1/namespaces/a/pods?dryRun=All"], &others);
    }
}
