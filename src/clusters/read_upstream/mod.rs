//! Sends plain reads around vcluster's proxy, straight to the apiserver behind it.
//!
//! This is the last step after the repairs, so it decides on each request as that is really sent. A read is safe to
//! repeat, so one that the read upstream does not answer, or answers with a 401, goes to the upstream after all.

mod breaker;
mod rule;

use std::hash::{BuildHasher, RandomState};
use std::sync::Arc;
use std::time::{Duration, Instant};

use futures_util::future::BoxFuture;
use http::{Response, StatusCode};
use moka::sync::Cache;
use tracing::{debug, info, warn};

use self::breaker::Breaker;
use crate::api::credentials::Token;
use crate::body::{ReplyBody, RequestBody};
use crate::compat::{Call, Next, Repair, RepairError};
use crate::config::UpstreamConfig;
use crate::error::SetupError;
use crate::telemetry::Meter;
use crate::upstream::{OnBehalfOf, Outbound, Pool, Role, Upstream, UpstreamError};

/// Under 2 MiB, since the memory budget does not count them. A token that is forgotten is only tried anew.
const MOST_TOKENS: u64 = 4096;
const TOKEN_LIFETIME: Duration = Duration::from_secs(600);
const NOT_ACCEPTED: &str = "it does not accept the proxy's credential. Fix: check that --read-upstream-url names the \
                            upstream's own API server, and that its --requestheader-allowed-names has our certificate's";

pub struct ReadUpstream {
    upstream: Arc<Upstream>,
    breaker: Breaker,
    /// Whether the server accepted each forwarded token, by keyed hash. vcluster's proxy knows tokens that its
    /// apiserver does not. This only picks a way, on which the token is validated, so a collision lets nobody in.
    tokens: Cache<u64, bool>,
    hasher: RandomState,
    meter: Meter,
}

impl ReadUpstream {
    pub fn start(config: &UpstreamConfig, role: Role, meter: Meter) -> Result<Self, SetupError> {
        let upstream = Upstream::start(config, role, meter.clone())?;
        info!(cluster = meter.cluster(), read_upstream = %upstream.url(), "forwarding plain reads");
        let tokens = Cache::builder().max_capacity(MOST_TOKENS).time_to_live(TOKEN_LIFETIME).build();
        Ok(Self { upstream, breaker: Breaker::default(), tokens, hasher: RandomState::new(), meter })
    }

    /// None if the upstream has to answer.
    async fn read(&self, request: &Outbound, next: Next<'_>) -> Option<Response<ReplyBody>> {
        match next.who {
            _ if !rule::is_plain_read(request) => None,
            // vcluster's proxy lets anonymous callers in even where its apiserver would not.
            OnBehalfOf::Nobody | OnBehalfOf::Owner => None,
            OnBehalfOf::Bearer(token) => self.read_with_token(request, token, next).await,
            OnBehalfOf::Identity(_) | OnBehalfOf::FrequentToken(..) => self.read_with_identity(request, next).await,
        }
    }

    async fn read_with_token(&self, request: &Outbound, token: &Token, next: Next<'_>) -> Option<Response<ReplyBody>> {
        let key = self.hasher.hash_one(token.expose());
        let known = self.tokens.get(&key);
        let pool = match known {
            Some(true) => request.pool,
            Some(false) => return None,
            // The apiserver closes a shared connection after a 401.
            None => Pool::Dedicated,
        };
        let response = self.send(request, pool, next).await?;
        self.note_success();
        let is_accepted = response.status() != StatusCode::UNAUTHORIZED;
        if known != Some(is_accepted) && !response.status().is_server_error() {
            self.tokens.insert(key, is_accepted);
        }
        is_accepted.then_some(response)
    }

    async fn read_with_identity(&self, request: &Outbound, next: Next<'_>) -> Option<Response<ReplyBody>> {
        let response = self.send(request, request.pool, next).await?;
        if response.status() != StatusCode::UNAUTHORIZED {
            self.note_success();
            return Some(response);
        }
        // The 401 may come from an aggregated API, but every apiserver serves `/api` itself.
        let check = Box::pin(self.upstream.send(Outbound::get("/api"), next.who)).await;
        if check.is_ok_and(|response| response.status() == StatusCode::UNAUTHORIZED) {
            self.note_failure(NOT_ACCEPTED);
        }
        None
    }

    /// Sends a copy, so that the request can still take the ordinary way.
    async fn send(&self, request: &Outbound, pool: Pool, next: Next<'_>) -> Option<Response<ReplyBody>> {
        if !self.breaker.allows(Instant::now()) {
            return None;
        }
        let copy = Outbound { pool, ..request.with_body(RequestBody::default()) };
        match self.upstream.forward(copy, next.who, Some(next.call.consumer)).await {
            Ok(response) => return Some(response),
            Err(UpstreamError::Unreachable(cause)) => self.note_failure(&cause),
            // The fault may concern one request only. If the server is gone, the next dial shows that.
            Err(UpstreamError::Interrupted(error)) => {
                debug!(cluster = self.meter.cluster(), error, "repeating an interrupted read at the upstream");
            }
        }
        None
    }

    fn note_failure(&self, error: &str) {
        if self.breaker.trip(Instant::now()) {
            warn!(cluster = self.meter.cluster(), error, "the read upstream fails, so reads go to the upstream");
        }
    }

    fn note_success(&self) {
        if self.breaker.reset() {
            info!(cluster = self.meter.cluster(), "the read upstream works again");
        }
    }
}

impl Repair for ReadUpstream {
    fn applies(&self, _: &Call) -> bool {
        true
    }

    fn run<'a>(
        &'a self,
        _: &'a Call,
        request: Outbound,
        next: Next<'a>,
    ) -> BoxFuture<'a, Result<Response<ReplyBody>, RepairError>> {
        Box::pin(async move {
            match self.read(&request, next).await {
                Some(response) => Ok(response),
                None => next.send(request).await,
            }
        })
    }
}
