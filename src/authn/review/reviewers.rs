//! Asks the upstream, the host, or both, in the order that the token's destination gives.

use std::sync::Arc;

use super::host::Host;
use super::reviewer::{Priority, Reviewer};
use crate::api::credentials::Token;
use crate::api::identity::Carrier;
use crate::authn::caller::{Caller, CallerSource};
use crate::authn::refusal::{Reason, Refusal};
use crate::authn::token::jwt::Jwt;
use crate::authn::token::key::Signature;
use crate::authn::token::router::Routed;
use crate::authn::token::routing::{Destination, TokenKind};

pub struct TokenReviewers {
    pub upstream: Reviewer,
    pub host: Option<Host>,
    pub carrier: Carrier,
}

pub struct ReviewRequest {
    pub token: Token,
    pub routed: Arc<Routed>,
    /// Unless the reviewer's own key has signed the token.
    pub priority: Priority,
}

impl TokenReviewers {
    pub async fn review(&self, request: &ReviewRequest) -> Result<Caller, Refusal> {
        let reason = |verdict: &Result<Caller, Refusal>| verdict.as_ref().err().map(|refusal| refusal.reason);
        let destination = request.routed.destination;
        match destination {
            Destination::Local | Destination::Upstream => self.ask_upstream(request).await,
            Destination::UpstreamThenHost => match self.ask_upstream(request).await {
                verdict if reason(&verdict) == Some(Reason::Denied) => self.ask_host(request).await,
                verdict => verdict,
            },
            Destination::Host => match self.ask_host(request).await {
                Err(Refusal { reason: Reason::Denied, detail }) if !request.is_signed_by_host() => {
                    Err(request.routed.unknown_key(&detail))
                }
                verdict => verdict,
            },
            Destination::HostThenUpstream | Destination::HostOrElseUpstream => {
                let verdict = self.ask_host(request).await;
                match (reason(&verdict), destination) {
                    (Some(Reason::Denied), _)
                    | (Some(Reason::Unavailable | Reason::Throttled), Destination::HostOrElseUpstream) => {
                        self.ask_upstream(request).await
                    }
                    _ => verdict,
                }
            }
            Destination::Refused(reason) => Err(reason.because("the token is not for review")),
        }
    }

    async fn ask_upstream(&self, request: &ReviewRequest) -> Result<Caller, Refusal> {
        let Routed { jwt, facts, keyring, .. } = &*request.routed;
        // With none, the upstream's own apply.
        let audiences = jwt.as_ref().filter(|_| facts.kind == TokenKind::BoundServiceAccount);
        let audiences = audiences.map(|jwt| jwt.audiences_among(&keyring.audiences)).unwrap_or_default();
        let priority = request.priority(facts.signature == Signature::Valid);
        let identity = self.upstream.review(&request.token, &audiences, priority).await?;
        Caller::new(identity, self.carrier, CallerSource::UpstreamReview)
    }

    async fn ask_host(&self, request: &ReviewRequest) -> Result<Caller, Refusal> {
        let host = self.host.as_ref().ok_or_else(|| request.routed.unknown_key("the host fallback is off"))?;
        let identity = host.review(&request.token, request.priority(request.is_signed_by_host())).await?;
        Caller::new(identity, self.carrier, CallerSource::HostReview)
    }
}

impl ReviewRequest {
    fn is_signed_by_host(&self) -> bool {
        self.routed.facts.host.is_some_and(|host| host.has_signed == Some(true))
    }

    fn priority(&self, is_signed_by_reviewer: bool) -> Priority {
        let is_known = is_signed_by_reviewer && self.routed.jwt.as_ref().is_some_and(Jwt::is_canonical);
        if is_known { Priority::Known } else { self.priority }
    }
}
