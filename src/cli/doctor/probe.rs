//! Requests to an apiserver, over the connections and with the credentials that `serve` uses.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use http::header::{ACCEPT, CONTENT_TYPE};
use http::{Method, Request, StatusCode};
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::finding::Check;
use crate::apiserver::{Answer, ApiError, Apiserver};
use crate::error::BoxError;
use crate::upstream::{Sender, Upstream};

const TIMEOUT: Duration = Duration::from_secs(15);
const LARGEST_ANSWER: usize = 8 << 20;

pub struct Probe {
    pub side: Side,
    pub upstream: Arc<Upstream>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Side {
    Upstream,
    Host,
}

impl Probe {
    pub fn new(side: Side, upstream: Arc<Upstream>) -> Self {
        Self { side, upstream }
    }

    /// An object or a list that the proxy's own user reads.
    pub async fn read<T: DeserializeOwned>(&self, path: &str) -> Result<T, ApiError> {
        let answer = self.get(Sender::Proxy, path).await?;
        if answer.code == StatusCode::OK { answer.parse() } else { Err(ApiError::unusable(answer.to_string())) }
    }

    pub async fn get(&self, sender: Sender<'_>, path: &str) -> Result<Answer, ApiError> {
        self.ask(sender, Method::GET, path, Vec::new()).await
    }

    pub async fn post(&self, sender: Sender<'_>, path: &str, object: &impl Serialize) -> Result<Answer, ApiError> {
        self.ask(sender, Method::POST, path, serde_json::to_vec(object).map_err(BoxError::from)?).await
    }

    async fn ask(&self, sender: Sender<'_>, method: Method, path: &str, body: Vec<u8>) -> Result<Answer, ApiError> {
        const JSON: &str = "application/json";
        let request = Request::builder().method(method).uri(path).header(ACCEPT, JSON).header(CONTENT_TYPE, JSON);
        self.apiserver().ask(sender, request.body(body), LARGEST_ANSWER).await
    }

    pub fn apiserver(&self) -> Apiserver {
        Apiserver::new(self.side.choose("upstream", "host"), self.upstream.clone(), TIMEOUT)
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
