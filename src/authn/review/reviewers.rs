//! Asks the upstream, the host, or both, in the order that the token's destination gives.

use std::sync::Arc;

use super::backlog::{Backlog, Place};
use super::host::Host;
use super::reviewer::{Priority, ReviewError, Reviewer};
use crate::api::credentials::Token;
use crate::api::identity::{Carrier, Identity};
use crate::authn::apiserver::Apiserver;
use crate::authn::caller::{Caller, CallerSource};
use crate::authn::refusal::{Reason, Refusal};
use crate::authn::stale::WarnAfter;
use crate::authn::token::destination::{Destination, HostSignature, TokenKind};
use crate::authn::token::host_keys::DEMAND_TIMEOUT;
use crate::authn::token::jwt::MOST_AUDIENCES;
use crate::authn::token::key::Signature;
use crate::authn::token::router::Routed;
use crate::config::Authentication;

pub struct TokenReviewers {
    upstream: Reviewer,
    host: Option<Host>,
    /// For unknown tokens and for known ones, so that junk takes no room from the others.
    backlogs: [Backlog; 2],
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
        let backlogs = [(); 2].map(|()| Backlog::new(config.max_reviews_in_flight.get() as usize, &upstream.memory));
        Self { upstream: Reviewer::new(upstream, None, config), host, backlogs, carrier }
    }

    pub fn upstream_has_reviewed(&self) -> bool {
        self.upstream.has_answered()
    }

    pub async fn review(&self, request: &ReviewRequest) -> Result<Caller, Refusal> {
        let reason = |verdict: &Result<Caller, Refusal>| verdict.as_ref().err().map(|refusal| refusal.reason);
        let _place = self.enter_backlog(request)?;
        match request.routed.destination {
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
            Destination::HostOrElseUpstream => self.ask_host_or_else_upstream(request).await,
            Destination::Refused(reason) => Err(reason.because("the token is not for review")),
        }
    }

    /// Has the upstream review a token that its key signed, for its own audiences. None if the host can't be asked
    /// whether the token is its own.
    pub async fn review_for_audiences(&self, request: &ReviewRequest) -> Option<Result<Identity, ReviewError>> {
        let _place = match self.enter_backlog(request) {
            Ok(place) => place,
            Err(refusal) => return Some(Err(refusal.into())),
        };
        match request.routed.destination {
            Destination::Upstream => {}
            Destination::HostThenUpstream => {
                match tokio::time::timeout(DEMAND_TIMEOUT, self.host_disowns(request)).await.ok()? {
                    Ok(()) => {}
                    Err(Refusal { reason: Reason::Unavailable, .. }) => return None,
                    Err(refusal) => return Some(Err(refusal.into())),
                }
            }
            _ => return None,
        }
        Some(self.upstream.review_in_detail(&request.token, &[], request.priority(true)).await)
    }

    fn enter_backlog(&self, request: &ReviewRequest) -> Result<Place<'_>, Refusal> {
        let is_signed = request.routed.facts.signature == Signature::Valid || request.routed.is_signed_by_host();
        self.backlogs[usize::from(request.priority(is_signed) == Priority::Known)].enter(request.token.expose().len())
    }

    /// The host may sign with a key that it does not publish, so the token may be its own after all.
    async fn ask_host_or_else_upstream(&self, request: &ReviewRequest) -> Result<Caller, Refusal> {
        let ReviewError { refusal, is_outage, .. } = match self.ask_host_in_detail(request).await {
            Ok(caller) => return Ok(caller),
            Err(error) => error,
        };
        let upstream_has_seen_it = request.routed.accepted_by == Some(CallerSource::UpstreamReview);
        match refusal.reason {
            Reason::Denied | Reason::Unavailable | Reason::Throttled if upstream_has_seen_it => {}
            Reason::Denied => self.host_disowns(request).await?,
            // An outage of the host must not lock out the upstream's own pods.
            Reason::Unavailable if is_outage && request.routed.accepted_by.is_none() => {}
            _ => return Err(refusal),
        }
        self.ask_upstream(request).await
    }

    async fn host_disowns(&self, request: &ReviewRequest) -> Result<(), Refusal> {
        let Some((host, jwt)) = self.host.as_ref().zip(request.routed.jwt.as_ref()) else { return Ok(()) };
        let audiences = jwt.audiences().ok_or_else(|| {
            Reason::Audience.because(format!("the token may be the host's, and has over {MOST_AUDIENCES} audiences"))
        })?;
        let is_signed = request.routed.facts.signature == Signature::Valid && host.has_room_for_upstream_signed();
        host.disowns(&request.token, &audiences, request.priority(is_signed)).await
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
        self.ask_host_in_detail(request).await.map_err(|error| error.refusal)
    }

    async fn ask_host_in_detail(&self, request: &ReviewRequest) -> Result<Caller, ReviewError> {
        let host = self.host.as_ref().ok_or_else(|| request.routed.unknown_key("the host fallback is off"))?;
        let identity = host.review(&request.token, request.priority(request.routed.is_signed_by_host())).await?;
        Ok(Caller::new(identity, self.carrier, CallerSource::HostReview)?)
    }
}

impl ReviewRequest {
    fn priority(&self, is_signed_by_reviewer: bool) -> Priority {
        let is_known = is_signed_by_reviewer && self.routed.jwt.as_ref().is_some_and(|jwt| jwt.is_canonical());
        if is_known { Priority::Known } else { self.priority }
    }
}
