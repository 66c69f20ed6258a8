//! Requests to an apiserver, over the connections and with the credentials that `serve` uses.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use http::header::{ACCEPT, CONTENT_TYPE, USER_AGENT};
use http::uri::PathAndQuery;
use http::{HeaderMap, HeaderValue, Method, Request, Response};
use http_body_util::{BodyExt, Limited};
use serde_json::Value;

use super::finding::Check;
use crate::telemetry::log::describe;
use crate::upstream::{BoxError, OnBehalfOf, Outbound, Pool, RequestBody, Upstream};

const TIMEOUT: Duration = Duration::from_secs(15);
const LARGEST_ANSWER: usize = 8 << 20;

pub struct Probe {
    pub side: Side,
    pub upstream: Arc<Upstream>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Side {
    Upstream,
    Host,
}

#[derive(Clone, Copy)]
pub enum Sender<'a> {
    Proxy,
    Caller(OnBehalfOf<'a>),
}

pub struct Answer {
    pub code: u16,
    /// Null if it is not JSON.
    pub body: Value,
}

impl Probe {
    pub fn new(side: Side, upstream: Arc<Upstream>) -> Self {
        Self { side, upstream }
    }

    pub async fn version(&self) -> Result<Answer, String> {
        self.ask(Sender::Caller(OnBehalfOf::Nobody), "/version", None).await
    }

    /// An object or a list that the proxy's own user reads. The error says why it can't.
    pub async fn read(&self, path: &'static str) -> Result<Value, String> {
        let answer = self.ask(Sender::Proxy, path, None).await?;
        if answer.code == 200 { Ok(answer.body) } else { Err(answer.to_string()) }
    }

    /// A GET, or with a body a POST.
    pub async fn ask(&self, sender: Sender<'_>, path: &'static str, body: Option<Value>) -> Result<Answer, String> {
        match tokio::time::timeout(TIMEOUT, self.exchange(sender, path, body)).await {
            Ok(answer) => answer.map_err(|error| describe(&*error)),
            Err(_) => Err(format!("{} did not answer {path} within {TIMEOUT:?}", self.upstream.url())),
        }
    }

    async fn exchange(&self, sender: Sender<'_>, path: &'static str, body: Option<Value>) -> Result<Answer, BoxError> {
        let method = if body.is_some() { Method::POST } else { Method::GET };
        let body = body.map_or_else(Bytes::new, |body| body.to_string().into());
        let json = HeaderValue::from_static("application/json");
        let agent = HeaderValue::from_static(concat!("vestibule-doctor/", env!("CARGO_PKG_VERSION")));
        let headers = HeaderMap::from_iter([(ACCEPT, json.clone()), (CONTENT_TYPE, json), (USER_AGENT, agent)]);
        match sender {
            Sender::Caller(who) => {
                let (path, body) = (PathAndQuery::from_static(path), RequestBody::whole(body));
                let request =
                    Outbound { method, host: None, path, headers: headers.into(), body, pool: Pool::Dedicated };
                Answer::read(self.upstream.send(request, who).await?).await
            }
            Sender::Proxy => {
                let mut request = Request::builder().method(method).uri(path).body(body.into())?;
                *request.headers_mut() = headers;
                match self.upstream.own_client().send(request).await {
                    Ok(response) => Answer::read(response).await,
                    Err(kube::Error::Service(cause)) => Err(cause),
                    Err(other) => Err(other.into()),
                }
            }
        }
    }
}

impl Answer {
    async fn read(response: Response<impl http_body::Body<Error: Into<BoxError>>>) -> Result<Self, BoxError> {
        let code = response.status().as_u16();
        let bytes = Limited::new(response.into_body(), LARGEST_ANSWER).collect().await?.to_bytes();
        Ok(Self { code, body: serde_json::from_slice(&bytes).unwrap_or_default() })
    }

    pub fn message(&self) -> &str {
        self.body["message"].as_str().unwrap_or_default()
    }
}

impl fmt::Display for Answer {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(format!("{} {}", self.code, self.message()).trim_end())
    }
}

impl Side {
    pub fn reachability(self) -> Check {
        self.choose(Check::Upstream, Check::Host)
    }

    pub fn tls(self) -> Check {
        self.choose(Check::UpstreamTls, Check::HostTls)
    }

    pub fn credential(self) -> Check {
        self.choose(Check::Credential, Check::HostCredential)
    }

    pub fn rbac(self) -> Check {
        self.choose(Check::Rbac, Check::HostRbac)
    }

    fn choose<T>(self, upstream: T, host: T) -> T {
        if self == Self::Upstream { upstream } else { host }
    }
}

impl fmt::Display for Side {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(self.choose("upstream", "host"))
    }
}
