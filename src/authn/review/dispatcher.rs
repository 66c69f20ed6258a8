//! Asks the upstream, the host, or both, in the order that the token's destination gives.

use std::sync::Arc;

use super::client::{Priority, ReviewError, TokenReviewClient};
use super::host_fallback::HostFallback;
use crate::api::credentials::Token;
use crate::api::identity::{Carrier, Identity};
use crate::apiserver::Apiserver;
use crate::authn::bound_objects::BoundObjects;
use crate::authn::caller::{Caller, CallerSource};
use crate::authn::digest::Digest;
use crate::authn::login::{Login, Proof};
use crate::authn::person::Person;
use crate::authn::refusal::{Reason, Refusal};
use crate::authn::stale::WarnAfter;
use crate::authn::token::claims::binding_of;
use crate::authn::token::clock::unix_now;
use crate::authn::token::destination::{Destination, HostSignature, TokenKind};
use crate::authn::token::host_keys::DEMAND_TIMEOUT;
use crate::authn::token::jwt::{Jwt, MOST_AUDIENCES};
use crate::authn::token::key::Signature;
use crate::authn::token::router::Routed;
use crate::config::{Accepted, Authentication};
use crate::limits::{Backlog, Place};
use crate::telemetry::Meter;

/// The token, its parsed form, and the review as an object and as JSON.
const COPIES_OF_TOKEN: usize = 5;

pub struct ReviewDispatcher {
    upstream: TokenReviewClient,
    host: Option<HostFallback>,
    bound_objects: Arc<BoundObjects>,
    /// For unknown tokens and for known ones, so that junk takes no room from the others.
    backlogs: [Backlog; 2],
    accepted: Accepted,
    pub carrier: Carrier,
    meter: Meter,
}

pub struct ReviewRequest {
    pub token: Token,
    pub routed: Arc<Routed>,
    /// Unless the reviewer's own key has signed the token.
    pub priority: Priority,
}

impl ReviewDispatcher {
    pub fn new(
        config: &Authentication,
        carrier: Carrier,
        upstream: Apiserver,
        host: Option<HostFallback>,
        bound_objects: Arc<BoundObjects>,
    ) -> Self {
        let backlogs = [(); 2].map(|()| Backlog::new(&upstream.memory));
        let meter = upstream.meter.clone();
        Self {
            upstream: TokenReviewClient::new(upstream, None, config),
            host,
            bound_objects,
            backlogs,
            accepted: config.accepted,
            carrier,
            meter,
        }
    }

    /// Changes with the lists of the host's users who may enter.
    pub fn policy_generation(&self) -> Option<Digest> {
        self.host.as_ref().map(|host| host.policy.generation())
    }

    pub async fn review(&self, request: &ReviewRequest) -> Result<Caller, Refusal> {
        let _place = self.enter_backlog(request)?;
        match request.routed.destination {
            Destination::Local | Destination::Upstream => self.ask_upstream(request).await,
            Destination::Host => match (self.ask_host(request).await, request.routed.facts.host) {
                (Err(Refusal { reason: Reason::Denied, .. }), Some(HostSignature::Unknown)) => Err(Reason::Unavailable
                    .because("the host's signing keys can't be read, so the token can't be shown to the upstream")),
                (Err(Refusal { reason: Reason::Denied, detail }), host) if host != Some(HostSignature::Valid) => {
                    Err(request.routed.unknown_key(&detail))
                }
                (verdict, _) => verdict,
            },
            // Nothing is left to keep from the upstream, so an outage of the host need not lock this caller out.
            Destination::HostThenUpstream if request.routed.accepted_by == Some(CallerSource::UpstreamReview) => {
                self.ask_upstream(request).await
            }
            Destination::HostThenUpstream => match self.ask_host(request).await {
                Err(Refusal { reason: Reason::Denied, .. }) => {
                    self.check_accepted(request.service_account().is_some())?;
                    self.host_disowns(request, self.host.as_ref().map(HostFallback::audiences)).await?;
                    self.ask_upstream(request).await
                }
                verdict => verdict,
            },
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
                match tokio::time::timeout(DEMAND_TIMEOUT, self.host_disowns(request, None)).await.ok()? {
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
        let backlog = &self.backlogs[usize::from(request.priority(is_signed) == Priority::Known)];
        let place = backlog.enter(COPIES_OF_TOKEN * request.token.expose().len());
        place.ok_or_else(|| Reason::Throttled.because("waiting reviews fill the cluster's share of --memory-budget"))
    }

    /// `denied_for` are audiences for which the host has denied the token already.
    async fn host_disowns(&self, request: &ReviewRequest, denied_for: Option<&[String]>) -> Result<(), Refusal> {
        let Some(host) = &self.host else { return Ok(()) };
        // Any other token counts at the host for the host's own audiences, whatever it names.
        let audiences = request.service_account().map_or(Some(Vec::new()), Jwt::audiences).ok_or_else(|| {
            Reason::Audience.because(format!("the token may be the host's, and has over {MOST_AUDIENCES} audiences"))
        })?;
        if denied_for == Some(&audiences) {
            return Ok(());
        }
        let is_signed = request.routed.facts.signature == Signature::Valid && host.has_room_for_upstream_signed();
        host.disowns(&request.token, &audiences, request.priority(is_signed)).await
    }

    /// For a token of the upstream.
    fn check_accepted(&self, is_service_account: bool) -> Result<(), Refusal> {
        let (is_accepted, kind) = match is_service_account {
            true => (self.accepted.service_account, "service-account"),
            false => (self.accepted.review, "review"),
        };
        if is_accepted { Ok(()) } else { Err(switched_off(kind)) }
    }

    async fn ask_upstream(&self, request: &ReviewRequest) -> Result<Caller, Refusal> {
        self.check_accepted(request.service_account().is_some())?;
        let Routed { jwt, facts, keyring, .. } = &*request.routed;
        // With none, the upstream's own apply.
        let audiences = jwt.as_ref().filter(|_| facts.kind == TokenKind::BoundServiceAccount);
        let audiences = audiences.map(|jwt| jwt.audiences_among(keyring.configured_audiences())).unwrap_or_default();
        let priority = request.priority(facts.signature == Signature::Valid);
        self.confirm_account(request, priority).await?;
        let identity = self.upstream.review(&request.token, &audiences, priority).await?;
        // The upstream may read a token as a service account's that the proxy does not.
        if identity.as_service_account().is_some() {
            self.check_accepted(true)?;
        }
        let warn_after = jwt.as_ref().and_then(|jwt| jwt.warn_after()).map(WarnAfter::new);
        Ok(Caller { warn_after, ..Caller::new(identity, self.carrier, CallerSource::UpstreamReview, &self.meter)? })
    }

    /// A tenant can list another cluster's key, or none. Only the account's UID then shows whose token it is.
    async fn confirm_account(&self, request: &ReviewRequest, priority: Priority) -> Result<(), Refusal> {
        let Some(binding) = request.service_account().map(binding_of).transpose()? else { return Ok(()) };
        if self.bound_objects.is_indexed(&binding, unix_now()) {
            return Ok(());
        }
        // Junk must cause no more look-ups than it may cause reviews.
        self.upstream.pace(priority).await?;
        self.bound_objects.confirm(&binding, unix_now()).await
    }

    async fn ask_host(&self, request: &ReviewRequest) -> Result<Caller, Refusal> {
        let host = self.host.as_ref().ok_or_else(|| request.routed.unknown_key("the host fallback is off"))?;
        let priority = request.priority(request.routed.is_signed_by_host());
        if !self.accepted.host {
            // Only a denial lets a token go on to the upstream.
            if !request.routed.is_signed_by_host() {
                host.review(&request.token, priority).await?;
            }
            return Err(switched_off("host"));
        }
        let person = Person::new(host.review(&request.token, priority).await?);
        let identity = host.policy.admit(&person.identity)?;
        let login = Login::new(Proof::Host(person.identity.clone()), &identity);
        let caller = Caller::new(identity, self.carrier, CallerSource::HostReview, &self.meter)?;
        Ok(Caller { person: Some(person), login: Some(login), ..caller })
    }
}

fn switched_off(kind: &str) -> Refusal {
    Reason::SwitchedOff.because(format!("the token needs the authenticator {kind}, which is off"))
}

impl ReviewRequest {
    pub fn service_account(&self) -> Option<&Jwt> {
        self.routed.jwt.as_deref().filter(|jwt| jwt.is_service_account())
    }

    fn priority(&self, is_signed_by_reviewer: bool) -> Priority {
        let is_known = is_signed_by_reviewer && self.routed.jwt.as_ref().is_some_and(|jwt| jwt.is_canonical());
        if is_known { Priority::Known } else { self.priority }
    }
}
