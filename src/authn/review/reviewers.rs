//! Asks the upstream, the host, or both, in the order that the token's destination gives.

use std::sync::Arc;

use super::host::Host;
use super::reviewer::{Priority, ReviewError, Reviewer};
use crate::api::credentials::Token;
use crate::api::identity::{Carrier, Identity};
use crate::authn::apiserver::Apiserver;
use crate::authn::caller::{Caller, CallerSource};
use crate::authn::refusal::{Reason, Refusal};
use crate::authn::stale::WarnAfter;
use crate::authn::token::host_keys::DEMAND_TIMEOUT;
use crate::authn::token::key::Signature;
use crate::authn::token::router::Routed;
use crate::authn::token::routing::{Destination, HostSignature, TokenKind};
use crate::config::Authentication;

pub struct TokenReviewers {
    upstream: Reviewer,
    host: Option<Host>,
    pub carrier: Carrier,
}

pub struct ReviewRequest {
    pub token: Token,
    pub routed: Arc<Routed>,
    /// Unless the reviewer's own key has signed the token.
    pub priority: Priority,
}

impl TokenReviewers {
    pub fn new(config: &Authentication, carrier: Carrier, upstream: Apiserver, host: Option<Host>) -> Self {
        Self { upstream: Reviewer::new(upstream, None, config), host, carrier }
    }

    pub async fn review(&self, request: &ReviewRequest) -> Result<Caller, Refusal> {
        let reason = |verdict: &Result<Caller, Refusal>| verdict.as_ref().err().map(|refusal| refusal.reason);
        let destination = request.routed.destination;
        match destination {
            Destination::Local | Destination::Upstream => self.ask_upstream(request).await,
            Destination::UpstreamThenHost => match self.ask_upstream(request).await {
                verdict if reason(&verdict) == Some(Reason::Denied) => self.ask_host(request).await,
                verdict => verdict,
            },
            Destination::Host => match (self.ask_host(request).await, request.routed.facts.host) {
                (Err(Refusal { reason: Reason::Denied, .. }), Some(HostSignature::Unknown)) => Err(Reason::Unavailable
                    .because("the host's signing keys can't be read, so the token can't be shown to the upstream")),
                (Err(Refusal { reason: Reason::Denied, detail }), host) if host != Some(HostSignature::Valid) => {
                    Err(request.routed.unknown_key(&detail))
                }
                (verdict, _) => verdict,
            },
            Destination::HostThenUpstream => match self.ask_host(request).await {
                verdict if reason(&verdict) == Some(Reason::Denied) => {
                    self.host_disowns(request).await?;
                    self.ask_upstream(request).await
                }
                verdict => verdict,
            },
            Destination::HostOrElseUpstream => match self.ask_host(request).await {
                Err(Refusal { reason: Reason::Denied | Reason::Unavailable | Reason::Throttled, .. }) => {
                    self.ask_upstream(request).await
                }
                verdict => verdict,
            },
            Destination::Refused(reason) => Err(reason.because("the token is not for review")),
        }
    }

    /// Has the upstream review a token that its key signed, for its own audiences. None if the token may be the host's.
    pub async fn review_for_audiences(&self, request: &ReviewRequest) -> Option<Result<Identity, ReviewError>> {
        match request.routed.destination {
            Destination::Upstream => {}
            Destination::HostThenUpstream => {
                tokio::time::timeout(DEMAND_TIMEOUT, self.host_disowns(request)).await.ok()?.ok()?;
            }
            _ => return None,
        }
        Some(self.upstream.review_in_detail(&request.token, &[], request.priority(true)).await)
    }

    async fn host_disowns(&self, request: &ReviewRequest) -> Result<(), Refusal> {
        let Some((host, jwt)) = self.host.as_ref().zip(request.routed.jwt.as_ref()) else { return Ok(()) };
        host.disowns(&request.token, &jwt.audiences(), request.priority).await
    }

    async fn ask_upstream(&self, request: &ReviewRequest) -> Result<Caller, Refusal> {
        let Routed { jwt, facts, keyring, .. } = &*request.routed;
        // With none, the upstream's own apply.
        let audiences = jwt.as_ref().filter(|_| facts.kind == TokenKind::BoundServiceAccount);
        let audiences = audiences.map(|jwt| jwt.audiences_among(keyring.configured_audiences())).unwrap_or_default();
        let priority = request.priority(facts.signature == Signature::Valid);
        let identity = self.upstream.review(&request.token, &audiences, priority).await?;
        let warn_after = jwt.as_ref().and_then(|jwt| jwt.warn_after()).map(WarnAfter::new);
        Ok(Caller { warn_after, ..Caller::new(identity, self.carrier, CallerSource::UpstreamReview)? })
    }

    async fn ask_host(&self, request: &ReviewRequest) -> Result<Caller, Refusal> {
        let host = self.host.as_ref().ok_or_else(|| request.routed.unknown_key("the host fallback is off"))?;
        let identity = host.review(&request.token, request.priority(request.routed.is_signed_by_host())).await?;
        Caller::new(identity, self.carrier, CallerSource::HostReview)
    }
}

impl ReviewRequest {
    fn priority(&self, is_signed_by_reviewer: bool) -> Priority {
        let is_known = is_signed_by_reviewer && self.routed.jwt.as_ref().is_some_and(|jwt| jwt.is_canonical());
        if is_known { Priority::Known } else { self.priority }
    }
}
