//! The fallback to the host cluster, whose users are let in under a prefix.

use std::sync::Arc;

use super::client::{Priority, TokenReviewClient};
use super::host_policy::HostPolicy;
use crate::api::credentials::Token;
use crate::api::identity::Identity;
use crate::apiserver::Apiserver;
use crate::authn::refusal::{Reason, Refusal};
use crate::authn::shared_host::HostMembership;
use crate::authn::token::host_keys::HostKeys;
use crate::config::{Authentication, HostConfig};
use crate::limits::{Gate, GateLimits};

/// An apiserver answers a review even if one of its authenticators has failed. These are the words in which it tells
/// of an OpenID provider or a webhook that it could not ask.
const FAILURES: [&str; 10] = [
    "not initialized",
    "fetching keys",
    "Post \"",
    "Post http",
    "context canceled",
    "context deadline exceeded",
    "an error on the server",
    "Internal error occurred",
    "the server is currently unable",
    "the server has received too many requests",
];

pub struct HostFallback {
    client: TokenReviewClient,
    audiences: Vec<String>,
    pub policy: Arc<HostPolicy>,
    keys: Arc<HostKeys>,
    upstream_signed_rate: Gate,
}

impl HostFallback {
    pub fn new(
        api: Apiserver,
        membership: HostMembership,
        config: &HostConfig,
        policy: Arc<HostPolicy>,
        authentication: &Authentication,
    ) -> Self {
        let limits = GateLimits::new(Some(authentication.max_review_rate), authentication.max_reviews_in_flight);
        Self {
            keys: membership.keys(),
            client: TokenReviewClient::new(api, Some(membership), authentication),
            audiences: config.audiences.clone(),
            policy,
            upstream_signed_rate: Gate::new(limits),
        }
    }

    pub fn keys(&self) -> Arc<HostKeys> {
        self.keys.clone()
    }

    /// Empty for the host's own.
    pub fn audiences(&self) -> &[String] {
        &self.audiences
    }

    /// Whether one more token that the upstream signed may count as known here. A tenant can sign any number, so
    /// they have a rate too, apart from that of junk.
    pub fn has_room_for_upstream_signed(&self) -> bool {
        self.upstream_signed_rate.try_pace()
    }

    /// Succeeds if the host denies the token for `audiences`, all that it could be good for. Then it is of no use to a thief.
    pub async fn disowns(&self, token: &Token, audiences: &[String], priority: Priority) -> Result<(), Refusal> {
        match self.ask(token, audiences, priority).await {
            Ok(_) => Err(Reason::Audience.because("the token is the host's, for an audience that is not accepted")),
            Err(refusal) if refusal.reason == Reason::Denied => Ok(()),
            Err(refusal) => Err(refusal),
        }
    }

    /// A failure must not pass for a denial, after which the token would go to the tenant.
    async fn ask(&self, token: &Token, audiences: &[String], priority: Priority) -> Result<Identity, Refusal> {
        self.client.review(token, audiences, priority).await.map_err(|refusal| {
            match refusal.reason == Reason::Denied && FAILURES.iter().any(|words| refusal.detail.contains(words)) {
                true => Reason::Unavailable.because(refusal.detail),
                false => refusal,
            }
        })
    }

    /// The user as the host knows them.
    pub async fn review(&self, token: &Token, priority: Priority) -> Result<Identity, Refusal> {
        self.ask(token, &self.audiences, priority).await
    }
}
