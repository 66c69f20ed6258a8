//! Which audiences the upstream accepts. It publishes none, so one review for each list of audiences finds out.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use tracing::warn;

use crate::authn::apiserver::Apiserver;
use crate::authn::cache::Cache;
use crate::authn::digest::Digest;
use crate::authn::refusal::{Reason, Refusal};
use crate::authn::review::{ReviewError, ReviewRequest, TokenReviewers};
use crate::authn::single_flight::SingleFlight;
use crate::authn::token::clock::unix_now;
use crate::config::Authentication;
use crate::telemetry::Meter;
use crate::telemetry::log::has_room;

/// A restart of the upstream ends it sooner. This is for replicas that are replaced without breaking a watch.
const LEARNED_LIFETIME: Duration = Duration::from_secs(3600);
const PRESUMED_LIFETIME: Duration = Duration::from_secs(10);
const LONGEST_DENIAL: Duration = Duration::from_secs(3);
/// How often a request joins a review of another token that turns out to be denied for reasons of its own.
const MOST_ATTEMPTS: usize = 3;

pub struct Audiences {
    reviewers: Arc<TokenReviewers>,
    verdicts: Cache<Digest, Verdict>,
    /// Tokens that the upstream has denied for other reasons.
    denied: Cache<Digest, Refusal>,
    in_flight: SingleFlight<Digest, Lesson>,
    /// Once true, a 404 is a gateway's and does not mean that the upstream has no TokenReviews.
    has_reviewed: AtomicBool,
    meter: Meter,
}

/// On a list of audiences.
#[derive(Clone, Copy)]
pub struct Verdict {
    pub is_accepted: bool,
    /// The first second in which it no longer counts.
    pub until: i64,
}

#[derive(Clone)]
enum Lesson {
    Verdict(Verdict),
    /// The upstream denies this token, which says nothing about its audiences.
    Denied(Digest, Refusal),
}

impl Audiences {
    pub fn new(config: &Authentication, upstream: &Apiserver, reviewers: Arc<TokenReviewers>) -> Self {
        Self {
            reviewers,
            verdicts: Cache::new(config.cache_size, LEARNED_LIFETIME, &upstream.memory),
            denied: Cache::new(config.cache_size, config.review_cache_ttl.min(LONGEST_DENIAL), &upstream.memory),
            in_flight: SingleFlight::default(),
            has_reviewed: AtomicBool::new(false),
            meter: upstream.meter,
        }
    }

    pub fn get(&self, audiences: &[String]) -> Option<Verdict> {
        self.verdicts.get(&key(audiences)).filter(|verdict| unix_now() < verdict.until)
    }

    pub fn forget(&self) {
        self.verdicts.clear();
    }

    /// `request` is for a token that names `audiences`, and has passed every other test.
    pub async fn learn(self: &Arc<Self>, audiences: &[String], request: ReviewRequest) -> Result<Verdict, Refusal> {
        let (token, request) = (Digest::of(&request.token), Arc::new(request));
        if let Some(refusal) = self.denied.get(&token) {
            return Err(refusal);
        }
        for _ in 0..MOST_ATTEMPTS {
            let (this, audiences, request) = (self.clone(), audiences.to_vec(), request.clone());
            match self.in_flight.run(key(&audiences), async move { this.review(&audiences, &request).await }).await? {
                Lesson::Verdict(verdict) => return Ok(verdict),
                Lesson::Denied(denied, refusal) if denied == token => return Err(refusal),
                Lesson::Denied(..) => {}
            }
        }
        Err(Reason::Unavailable.because("the upstream has denied other tokens, and not yet confirmed these audiences"))
    }

    async fn review(&self, audiences: &[String], request: &ReviewRequest) -> Result<Lesson, Refusal> {
        if let Some(verdict) = self.get(audiences) {
            return Ok(Lesson::Verdict(verdict));
        }
        let names_issuer = audiences.iter().any(|audience| request.routed.keyring.issuers.contains(audience));
        let presume = |cause: &str| {
            if has_room(self.meter, "presumed_audiences") {
                warn!(
                    cluster = self.meter.cluster(),
                    cause,
                    "can't learn the upstream's audiences, and takes them to be its issuer. Fix: set --api-audiences"
                );
            }
            (names_issuer, PRESUMED_LIFETIME)
        };
        let has_reviewed = self.has_reviewed.load(Ordering::Relaxed);
        let (is_accepted, lifetime) = match self.reviewers.review_for_audiences(request).await {
            Some(Ok(_)) => (true, LEARNED_LIFETIME),
            Some(Err(ReviewError { is_about_audiences: true, .. })) => (false, LEARNED_LIFETIME),
            Some(Err(ReviewError { code: Some(404 | 405 | 501), .. })) if !has_reviewed => {
                presume("the upstream serves no TokenReviews")
            }
            Some(Err(ReviewError { refusal, .. })) if refusal.reason == Reason::Denied => {
                let token = Digest::of(&request.token);
                self.denied.insert(token, refusal.clone(), refusal.detail.len());
                return Ok(Lesson::Denied(token, refusal));
            }
            Some(Err(ReviewError { refusal, .. })) => return Err(refusal),
            // An outage of the host must not lock out the upstream's own pods.
            None if names_issuer => presume("the host can't confirm that the token is not its own"),
            None => {
                return Err(Reason::Unavailable
                    .because("the host can't confirm that the token is not its own, so the upstream is not asked"));
            }
        };
        self.has_reviewed.fetch_or(lifetime == LEARNED_LIFETIME, Ordering::Relaxed);
        let verdict = Verdict { is_accepted, until: unix_now().saturating_add_unsigned(lifetime.as_secs()) };
        self.verdicts.insert(key(audiences), verdict, 0);
        Ok(Lesson::Verdict(verdict))
    }
}

/// The same for every order and repetition.
fn key(audiences: &[String]) -> Digest {
    Digest::of_value(&audiences.iter().collect::<std::collections::BTreeSet<_>>())
}
