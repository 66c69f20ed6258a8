//! TokenReviews at one apiserver, at a rate that junk can't raise.

use std::num::NonZeroU32;

use governor::{DefaultDirectRateLimiter, Quota};
use k8s_openapi::api::authentication::v1::{TokenReview, TokenReviewSpec, TokenReviewStatus};
use kube::api::PostParams;
use tokio::sync::Semaphore;

use crate::api::credentials::{Token, redact};
use crate::api::identity::Identity;
use crate::authn::apiserver::Apiserver;
use crate::authn::refusal::{Reason, Refusal};
use crate::config::Authentication;
use crate::telemetry::log::clip;

const BURST_SECONDS: NonZeroU32 = NonZeroU32::new(5).unwrap();

/// What is known about a token before its review, which decides the queue that it joins.
#[derive(Clone, Copy, PartialEq)]
pub enum Priority {
    /// Accepted before, or signed by the reviewer's own key. Junk is never this, so junk never delays it.
    Known,
    Unknown,
    /// Unknown, and from a client with many recent failures. Such tokens get half the rate between them.
    Low,
}

pub struct Reviewer {
    api: Apiserver,
    known_slots: Semaphore,
    unknown_slots: Semaphore,
    unknown_rate: DefaultDirectRateLimiter,
    low_rate: DefaultDirectRateLimiter,
}

impl Reviewer {
    pub fn new(api: Apiserver, config: &Authentication) -> Self {
        let slots = || Semaphore::new(config.max_reviews_in_flight.get() as usize);
        let limiter = |rate: NonZeroU32| {
            DefaultDirectRateLimiter::direct(Quota::per_second(rate).allow_burst(rate.saturating_mul(BURST_SECONDS)))
        };
        let rate = config.max_review_rate;
        Self {
            api,
            known_slots: slots(),
            unknown_slots: slots(),
            unknown_rate: limiter(rate),
            low_rate: limiter(NonZeroU32::new(rate.get() / 2).unwrap_or(rate)),
        }
    }

    /// With no `audiences`, the apiserver's own apply.
    pub async fn review(&self, token: &Token, audiences: &[String], priority: Priority) -> Result<Identity, Refusal> {
        let token = String::from_utf8_lossy(token.expose());
        let outcome = self.ask(&token, audiences, priority).await.and_then(|status| self.verdict(status, audiences));
        let result = match outcome.as_ref().map_err(|refusal| refusal.reason) {
            Ok(_) => "accepted",
            Err(Reason::Throttled) => "throttled",
            Err(Reason::Unavailable) => "failed",
            Err(_) => "denied",
        };
        self.api.meter.review(self.api.name, result);
        outcome.map_err(|refusal| refusal.reason.because(clip(&redact(&refusal.detail, token.as_bytes()))))
    }

    async fn ask(&self, token: &str, audiences: &[String], priority: Priority) -> Result<TokenReviewStatus, Refusal> {
        let slots = match priority {
            Priority::Known => &self.known_slots,
            Priority::Low if self.low_rate.check().is_err() => {
                return Err(
                    Reason::Throttled.because("the client is past --max-client-failures and its share of reviews")
                );
            }
            _ if self.unknown_rate.check().is_err() => {
                return Err(Reason::Throttled.because("unknown tokens arrive faster than --max-review-rate"));
            }
            _ => &self.unknown_slots,
        };
        let audiences = Some(audiences.to_vec()).filter(|audiences| !audiences.is_empty());
        let review =
            TokenReview { spec: TokenReviewSpec { token: Some(token.into()), audiences }, ..Default::default() };
        let creating = async {
            let _slot = slots.acquire().await;
            kube::Api::all(self.api.client.clone()).create(&PostParams::default(), &review).await
        };
        const PERMISSION: &str = "create tokenreviews.authentication.k8s.io";
        let status = self.api.call(PERMISSION, creating).await?.status;
        Ok(status.ok_or_else(|| self.api.unanswered(PERMISSION, "its answer has no status"))?)
    }

    fn verdict(&self, status: TokenReviewStatus, wanted: &[String]) -> Result<Identity, Refusal> {
        let name = self.api.name;
        let Some(user) = status.user.filter(|_| status.authenticated == Some(true)) else {
            let said = status.error.unwrap_or_else(|| "it gave no reason".into());
            return Err(Reason::Denied.because(format!("the {name} does not accept the token: {said}")));
        };
        if !wanted.is_empty() && !status.audiences.iter().flatten().any(|audience| wanted.contains(audience)) {
            return Err(Reason::Audience.because(format!("the {name} confirms none of the audiences {wanted:?}")));
        }
        Ok(Identity {
            username: user
                .username
                .filter(|name| !name.is_empty())
                .ok_or_else(|| Reason::Denied.because("it names no user"))?,
            uid: user.uid.filter(|uid| !uid.is_empty()),
            groups: user.groups.unwrap_or_default(),
            extra: user.extra.unwrap_or_default(),
        })
    }
}
