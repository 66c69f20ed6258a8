//! Which cluster a request is for, and what it asks of that cluster.

use std::sync::Arc;

use http::Method;
use http::header::{self, HOST};
use http::request::Parts;
use http::uri::{Authority, PathAndQuery};

use super::failure::Failure;
use super::peer::Peer;
use crate::api::route::Route;
use crate::clusters::{ClusterHandle, Clusters};

pub struct Target {
    pub handle: Arc<ClusterHandle>,
    pub host: Option<Authority>,
    pub is_prefixed: bool,
    /// As the client spelled it, less the cluster's prefix. `route` is made from exactly what is sent on.
    pub path: PathAndQuery,
    pub route: Route,
}

impl Target {
    pub fn of(head: &mut Parts, peer: &Peer, clusters: &Clusters) -> Result<Self, Failure> {
        if head.method == Method::CONNECT {
            return Err(Failure::Connect);
        }
        let host = take_host(head)?;
        let full_path = head.uri.path();
        let handle = clusters.select(host.as_ref().map(Authority::host), peer.server_name.as_deref(), full_path);
        let (handle, prefix_len) = handle.ok_or(Failure::NoCluster)?;
        let path = match (prefix_len, head.uri.path_and_query()) {
            (0, Some(whole)) if whole.as_str().starts_with('/') => whole.clone(),
            _ => {
                let rest = full_path.get(prefix_len..).filter(|rest| !rest.is_empty()).unwrap_or("/");
                let text = head.uri.query().map_or_else(|| rest.into(), |query| format!("{rest}?{query}"));
                text.try_into().map_err(|_| Failure::BadRequest("the request's target is not a path".into()))?
            }
        };
        let route = Route::parse(&head.method, &path).map_err(|error| Failure::BadRequest(error.to_string()))?;
        Ok(Self { handle, host, is_prefixed: prefix_len > 0, path, route })
    }
}

/// The target's own authority wins over `Host`, as in Go.
pub fn take_host(head: &mut Parts) -> Result<Option<Authority>, Failure> {
    let bad_host = || Failure::BadRequest("the Host header is repeated or is not a host and port".into());
    let header = match head.headers.entry(HOST) {
        header::Entry::Occupied(values) if values.iter().count() > 1 => return Err(bad_host()),
        header::Entry::Occupied(value) => Some(value.remove()).filter(|value| !value.is_empty()),
        header::Entry::Vacant(_) => None,
    };
    let host = match (head.uri.authority(), header) {
        (Some(authority), _) => authority.clone(),
        (None, Some(header)) => header.as_bytes().try_into().map_err(|_| bad_host())?,
        (None, None) => return Ok(None),
    };
    if host.as_str().contains('@') { Err(bad_host()) } else { Ok(Some(host)) }
}
