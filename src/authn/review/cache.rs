//! Remembers what reviews said, and makes concurrent requests with one token share one review.

use std::collections::HashMap;
use std::net::IpAddr;
use std::sync::atomic::{AtomicU32, Ordering};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant, SystemTime};

use futures_util::FutureExt;
use futures_util::future::{BoxFuture, Shared};
use moka::sync::Cache;

use crate::authn::caller::Caller;
use crate::authn::refusal::{Reason, Refusal};
use crate::authn::token::digest::Digest;
use crate::authn::token::keyring::Generation;
use crate::config::Authentication;

const LONGEST_DENIAL: Duration = Duration::from_secs(3);
const FAILURE_WINDOW: Duration = Duration::from_secs(60);

type Verdict = Result<Arc<Caller>, Refusal>;
type SharedReview = Shared<BoxFuture<'static, Verdict>>;

#[derive(Clone, Copy, Eq, Hash, PartialEq)]
pub struct CacheKey {
    pub digest: Digest,
    /// A verdict counts only for the keys that it was reached with.
    pub generation: Generation,
}

pub struct ReviewCache {
    lifetime: Duration,
    accepted: Cache<CacheKey, (Instant, Arc<Caller>)>,
    /// Outlasts `accepted`, and tells a token from junk when it is due for another review.
    accepted_before: Cache<Digest, ()>,
    /// Apart, so that junk evicts no accepted token.
    denied: Cache<CacheKey, Refusal>,
    in_flight: Mutex<HashMap<CacheKey, SharedReview>>,
    failures: Cache<IpAddr, Arc<AtomicU32>>,
    max_client_failures: u32,
}

impl ReviewCache {
    pub fn new(config: &Authentication, accepted_before: Cache<Digest, ()>) -> Self {
        let (size, lifetime) = (config.cache_size, config.review_cache_ttl);
        let lru = moka::policy::EvictionPolicy::lru;
        Self {
            lifetime,
            accepted: Cache::builder().max_capacity(size).eviction_policy(lru()).time_to_live(lifetime).build(),
            accepted_before,
            denied: Cache::builder().max_capacity(size).time_to_live(lifetime.min(LONGEST_DENIAL)).build(),
            in_flight: Mutex::default(),
            failures: Cache::builder().max_capacity(size).time_to_live(FAILURE_WINDOW).build(),
            max_client_failures: config.max_client_failures.get(),
        }
    }

    pub fn get(&self, key: CacheKey) -> Option<Verdict> {
        match self.accepted.get(&key) {
            Some((until, caller)) if Instant::now() < until => Some(Ok(caller)),
            _ => self.denied.get(&key).map(Err),
        }
    }

    pub fn has_failed_often(&self, client: IpAddr) -> bool {
        self.failures.get(&client).is_some_and(|count| count.load(Ordering::Relaxed) >= self.max_client_failures)
    }

    /// Runs `review` unless one for the same token is under way or has just ended. `expiry` is the token's.
    pub async fn get_or_review(
        self: &Arc<Self>,
        key: CacheKey,
        client: IpAddr,
        expiry: Option<SystemTime>,
        review: impl Future<Output = Verdict> + Send + 'static,
    ) -> Verdict {
        let shared = {
            let mut in_flight = self.in_flight.lock().unwrap_or_else(PoisonError::into_inner);
            if let Some(verdict) = self.get(key) {
                return verdict;
            }
            let start = || {
                let cache = self.clone();
                // A task of its own, so that the first caller's hanging up does not cancel it for the others.
                let task = tokio::spawn(async move {
                    let verdict = review.await;
                    cache.remember(key, client, expiry, &verdict);
                    cache.in_flight.lock().unwrap_or_else(PoisonError::into_inner).remove(&key);
                    verdict
                });
                task.map(|ended| ended.unwrap_or_else(|_| Err(Reason::Unavailable.because("the review was cancelled"))))
            };
            in_flight.entry(key).or_insert_with(|| start().boxed().shared()).clone()
        };
        shared.await
    }

    fn remember(&self, key: CacheKey, client: IpAddr, expiry: Option<SystemTime>, verdict: &Verdict) {
        match verdict {
            Ok(caller) => {
                let left = expiry.map(|expiry| expiry.duration_since(SystemTime::now()).unwrap_or_default());
                let until = Instant::now() + left.map_or(self.lifetime, |left| left.min(self.lifetime));
                self.accepted.insert(key, (until, caller.clone()));
                self.accepted_before.insert(key.digest, ());
            }
            Err(Refusal { reason: Reason::Unavailable | Reason::Throttled, .. }) => {}
            Err(refusal) => {
                self.accepted.invalidate(&key);
                self.accepted_before.invalidate(&key.digest);
                self.denied.insert(key, refusal.clone());
                self.failures.get_with(client, Arc::default).fetch_add(1, Ordering::Relaxed);
            }
        }
    }
}
