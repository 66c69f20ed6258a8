//! A request on its way to an apiserver.

use http::Method;
use http::uri::{Authority, PathAndQuery};
use http_body::Body;

use crate::api::credentials::Token;
use crate::api::headers::ForwardedHeaders;
use crate::api::identity::IdentityHeaders;
use crate::body::RequestBody;

/// Whom a request is sent as. `serve` has no way to forward one under the proxy's credential alone.
#[derive(Clone, Copy)]
pub enum OnBehalfOf<'a> {
    Nobody,
    Bearer(&'a Token),
    Identity(&'a IdentityHeaders),
    /// The caller's own token, which the upstream takes for the same identity at less cost. Only reads are sent with it.
    FrequentToken(&'a Token, &'a IdentityHeaders),
    /// The kubeconfig's own user. Only an upstream that `vestibule run` has started sends its credential for this.
    Owner,
}

/// The connections that a request may share.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Pool {
    /// HTTP/2, with other short requests.
    Short,
    /// HTTP/2, with other watches.
    Watch,
    /// HTTP/2, for the proxy's own calls and watches. They share one lean connection, since every idle cluster has it.
    Own,
    /// HTTP/1.1, alone while it lasts: for what may make the apiserver close the connection, or may clog it.
    Dedicated,
    /// A new HTTP/1.1 connection that is never used again.
    Upgrade,
}

pub struct Outbound {
    pub method: Method,
    /// The client's `Host`.
    pub host: Option<Authority>,
    pub path: PathAndQuery,
    pub headers: ForwardedHeaders,
    pub body: RequestBody,
    pub pool: Pool,
}

impl Outbound {
    pub fn get(path: &'static str) -> Self {
        let (path, body) = (PathAndQuery::from_static(path), RequestBody::whole(Default::default()));
        Self { method: Method::GET, host: None, path, headers: Default::default(), body, pool: Pool::Dedicated }
    }

    /// Whether the request can be repeated, and goes over a shared connection.
    pub fn is_plain_read(&self) -> bool {
        self.method == Method::GET && self.body.is_end_stream() && matches!(self.pool, Pool::Short | Pool::Watch)
    }

    pub fn with_body(&self, body: RequestBody) -> Self {
        let Self { method, host, path, headers, pool, body: _ } = self;
        Self {
            method: method.clone(),
            host: host.clone(),
            path: path.clone(),
            headers: headers.clone(),
            body,
            pool: *pool,
        }
    }
}
