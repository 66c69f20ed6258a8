//! Tokens that the proxy can't validate alone, by a cached TokenReview at the upstream or the host.

mod cache;
pub mod host;
mod reviewer;
mod reviewers;

use std::sync::Arc;

use futures_util::FutureExt;
use futures_util::future::BoxFuture;

use self::cache::{CacheKey, ReviewCache};
use self::host::Host;
use self::reviewer::{Priority, Reviewer};
use self::reviewers::{ReviewRequest, TokenReviewers};
use super::apiserver::Apiserver;
use super::authenticator::{Authenticator, Credentials, Outcome};
use super::caller::Caller;
use super::refusal::Refusal;
use super::token::jwt::Jwt;
use super::token::router::TokenRouter;
use crate::api::identity::Carrier;
use crate::config::Authentication;
use crate::telemetry::Meter;
use crate::tls::system_time;

pub struct TokenReviews {
    router: Arc<TokenRouter>,
    cache: Arc<ReviewCache>,
    reviewers: Arc<TokenReviewers>,
    meter: Meter,
}

impl TokenReviews {
    pub fn new(
        config: &Authentication,
        carrier: Carrier,
        upstream: Apiserver,
        host: Option<Host>,
        router: Arc<TokenRouter>,
    ) -> Self {
        Self {
            cache: Arc::new(ReviewCache::new(config, router.accepted.clone())),
            router,
            meter: upstream.meter,
            reviewers: Arc::new(TokenReviewers { upstream: Reviewer::new(upstream, config), host, carrier }),
        }
    }

    async fn verdict(&self, credentials: &Credentials<'_>) -> Result<Option<Arc<Caller>>, Refusal> {
        let Some(bearer) = credentials.token() else { return Ok(None) };
        let routed = self.router.route(bearer).await?.clone();
        self.meter.cache_lookup("review", false);
        let key = CacheKey { digest: bearer.digest, generation: routed.keyring.generation };
        let expiry = routed.jwt.as_ref().and_then(Jwt::expiry).map(system_time);
        let priority = match routed.was_accepted {
            true => Priority::Known,
            false if self.cache.has_failed_often(credentials.client) => Priority::Low,
            false => Priority::Unknown,
        };
        let (reviewers, request) =
            (self.reviewers.clone(), ReviewRequest { token: bearer.token.clone(), routed, priority });
        let review = async move { reviewers.review(&request).await.map(Arc::new) };
        self.cache.get_or_review(key, credentials.client, expiry, review).await.map(Some)
    }
}

impl Authenticator for TokenReviews {
    fn cached(&self, credentials: &Credentials) -> Outcome {
        let key = credentials.token().zip(self.router.generation());
        let verdict =
            key.and_then(|(bearer, generation)| self.cache.get(CacheKey { digest: bearer.digest, generation }));
        verdict.inspect(|_| self.meter.cache_lookup("review", true)).transpose().into()
    }

    fn authenticate<'a>(&'a self, credentials: &'a Credentials) -> BoxFuture<'a, Outcome> {
        self.verdict(credentials).map(Outcome::from).boxed()
    }
}
