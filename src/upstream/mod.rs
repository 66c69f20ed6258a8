//! Requests to one apiserver, and its replies.

mod channel;
mod client_body;
mod dial;
mod http1;
mod http2;
pub mod kubeconfig;
mod own_credential;
mod request_body;
mod response_body;
mod transport;
mod turns;

use std::sync::Arc;

use bytes::Bytes;
use http::header::AUTHORIZATION;
use http::uri::{Authority, PathAndQuery};
use http::{HeaderMap, Method, Request, Response, Uri};
use http_body_util::{BodyExt, Either, Full, Limited};
use rustls::pki_types::CertificateDer;

pub use self::client_body::ClientBody;
pub use self::http1::MOST_HEADERS;
pub use self::request_body::RequestBody;
pub use self::response_body::ResponseBody;
use self::transport::Transport;
use crate::config::{PairFiles, SetupError, UpstreamConfig};
use crate::credentials::{Token, redact};
use crate::identity::IdentityHeaders;
use crate::reload::Live;
use crate::telemetry::Meter;

pub type BoxError = Box<dyn std::error::Error + Send + Sync>;

/// kube holds a reply whole, and one tenant's apiserver must not be able to fill the process's memory.
const LARGEST_OWN_REPLY: usize = 64 * 1024 * 1024;

pub struct Upstream {
    transport: Live<Transport>,
}

/// What the proxy is to the apiserver, which decides the credentials that it loads.
#[derive(Clone)]
pub enum Role {
    FrontProxy(PairFiles),
    Impersonator,
    /// Loads no credential at all.
    Relay,
    /// Only makes calls of its own, as at the host.
    Reviewer,
}

/// Whom a request is sent as. There is no way to forward one under the proxy's credential alone.
#[derive(Clone, Copy)]
pub enum OnBehalfOf<'a> {
    Nobody,
    Bearer(&'a Token),
    Identity(&'a IdentityHeaders),
}

/// The connections that a request may share.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Lane {
    /// HTTP/2, with other short requests.
    Short,
    /// HTTP/2, with other watches.
    Watch,
    /// HTTP/1.1, alone while it lasts: for what may make the apiserver close the connection, or may clog it.
    Alone,
    /// A new HTTP/1.1 connection that is never used again.
    Upgrade,
}

pub struct Outbound {
    pub method: Method,
    /// The client's `Host`.
    pub host: Option<Authority>,
    pub path: PathAndQuery,
    pub headers: HeaderMap,
    pub body: RequestBody,
    pub lane: Lane,
}

impl Outbound {
    pub fn get(path: &'static str) -> Self {
        let (path, body) = (PathAndQuery::from_static(path), RequestBody::whole(Default::default()));
        Self { method: Method::GET, host: None, path, headers: HeaderMap::new(), body, lane: Lane::Alone }
    }

    pub fn with_body(&self, body: RequestBody) -> Self {
        let Self { method, host, path, headers, lane, .. } = self;
        Self {
            method: method.clone(),
            host: host.clone(),
            path: path.clone(),
            headers: headers.clone(),
            body,
            lane: *lane,
        }
    }
}

#[derive(Clone, Debug, thiserror::Error)]
pub enum UpstreamError {
    /// The request provably did not reach the apiserver.
    #[error("{0}")]
    Unreachable(String),
    /// The request may have taken effect.
    #[error("the connection broke before the reply: {0}")]
    Interrupted(String),
}

impl Upstream {
    pub fn start(config: &UpstreamConfig, role: Role, meter: Meter) -> Result<Arc<Self>, SetupError> {
        let config = config.clone();
        let what = if matches!(role, Role::Reviewer) { "host credentials" } else { "upstream credentials" };
        let mut first_url = None;
        let transport = Live::start(what, meter, move |sources| {
            let access = kubeconfig::load(sources, &config, !matches!(role, Role::Relay))?;
            // After `kubectl config use-context`, one cluster's callers would be let into another.
            if *first_url.get_or_insert_with(|| access.kube.cluster_url.clone()) != access.kube.cluster_url {
                let error = SetupError::new("now names another server", "restart the proxy if it is to front that one");
                return Err(error.within(access.origin));
            }
            Transport::load(sources, &access, &config, &role, meter)
        })?;
        Ok(Arc::new(Self { transport }))
    }

    pub fn url(&self) -> Uri {
        self.transport.get().url.clone()
    }

    pub async fn send(
        &self,
        mut request: Outbound,
        who: OnBehalfOf<'_>,
    ) -> Result<Response<ResponseBody>, UpstreamError> {
        let transport = self.transport.share();
        let channel = match who {
            OnBehalfOf::Nobody => &transport.bare,
            OnBehalfOf::Bearer(token) => {
                request.headers.insert(AUTHORIZATION, token.authorization());
                &transport.bare
            }
            OnBehalfOf::Identity(identity) => {
                identity.write(&mut request.headers);
                match &transport.front_proxy {
                    Some(channel) => channel,
                    None => transport.authorize(&mut request.headers).await?,
                }
            }
        };
        channel.send(request).await
    }

    /// The chain that the server presents in a new handshake. Empty if there is none, or it is not trusted.
    pub async fn server_certificates(&self) -> Vec<CertificateDer<'static>> {
        self.transport.share().bare.dialer.server_certificates().await
    }

    /// A client for the proxy's own calls, under its own name. It retries nothing.
    pub fn own_client(self: &Arc<Self>) -> kube::Client {
        let upstream = self.clone();
        kube::Client::new(tower::service_fn(move |request| upstream.clone().send_own(request)), "default")
    }

    async fn send_own(
        self: Arc<Self>,
        request: Request<kube::client::Body>,
    ) -> Result<Response<Either<Limited<ResponseBody>, Full<Bytes>>>, BoxError> {
        let (mut head, body) = request.into_parts();
        let path = head.uri.path_and_query().cloned().ok_or("a request without a path")?;
        let is_watch = path.query().is_some_and(|query| query.split('&').any(|pair| pair == "watch=true"));
        head.headers.insert(http::header::USER_AGENT, concat!("vestibule/", env!("CARGO_PKG_VERSION")).try_into()?);
        let body = RequestBody::whole(body.collect().await?.to_bytes());
        let transport = self.transport.share();
        let channel = transport.authorize(&mut head.headers).await?;
        let lane = if is_watch { Lane::Watch } else { Lane::Short };
        let authorization = head.headers.get(AUTHORIZATION).cloned();
        let outbound = Outbound { method: head.method, host: None, path, headers: head.headers, body, lane };
        let response = channel.send(outbound).await?.map(|body| Limited::new(body, LARGEST_OWN_REPLY));
        let Some(authorization) = authorization.filter(|_| !response.status().is_success()) else {
            return Ok(response.map(Either::Left));
        };
        // An error's text goes into the log.
        let (head, error) = response.into_parts();
        let token = authorization.as_bytes().splitn(2, |&byte| byte == b' ').nth(1).unwrap_or_default();
        let error = redact(&String::from_utf8_lossy(&error.collect().await?.to_bytes()), token);
        Ok(Response::from_parts(head, Either::Right(error.into())))
    }
}
