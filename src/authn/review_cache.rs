//! Remembers what reviews said, and makes concurrent requests with one token share one review.

use std::collections::HashMap;
use std::net::IpAddr;
use std::sync::atomic::{AtomicU32, Ordering};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant, SystemTime};

use futures_util::FutureExt;
use futures_util::future::{BoxFuture, Shared};
use moka::sync::Cache;

use super::digest::Digest;
use super::keyring::Generation;
use super::reviewer::Standing;
use super::{Caller, Reason, Refusal};
use crate::config::Authentication;

const LONGEST_DENIAL: Duration = Duration::from_secs(3);
/// How long an outdated acceptance still marks its token as no junk.
const REPUTATION: Duration = Duration::from_secs(3600);
const FAILURE_WINDOW: Duration = Duration::from_secs(60);

type Verdict = Result<Arc<Caller>, Refusal>;
type Flight = Shared<BoxFuture<'static, Verdict>>;

/// A token that is up for review.
#[derive(Clone, Copy)]
pub struct Case {
    pub digest: Digest,
    pub generation: Generation,
    pub client: IpAddr,
    pub expiry: Option<SystemTime>,
}

pub struct ReviewCache {
    lifetime: Duration,
    accepted: Cache<Digest, (Generation, Instant, Arc<Caller>)>,
    /// Apart, so that junk evicts no accepted token.
    denied: Cache<(Generation, Digest), Refusal>,
    in_flight: Mutex<HashMap<(Generation, Digest), Flight>>,
    failures: Cache<IpAddr, Arc<AtomicU32>>,
    max_client_failures: u32,
}

impl ReviewCache {
    pub fn new(config: &Authentication) -> Self {
        let (size, lifetime) = (config.cache_size, config.review_cache_ttl);
        let lru = moka::policy::EvictionPolicy::lru;
        Self {
            lifetime,
            accepted: Cache::builder()
                .max_capacity(size)
                .eviction_policy(lru())
                .time_to_live(REPUTATION.max(lifetime))
                .build(),
            denied: Cache::builder().max_capacity(size).time_to_live(lifetime.min(LONGEST_DENIAL)).build(),
            in_flight: Mutex::default(),
            failures: Cache::builder().max_capacity(size).time_to_live(FAILURE_WINDOW).build(),
            max_client_failures: config.max_client_failures.get(),
        }
    }

    pub fn get(&self, digest: Digest, generation: Generation) -> Option<Verdict> {
        match self.accepted.get(&digest) {
            Some((of, until, caller)) if of == generation && Instant::now() < until => Some(Ok(caller)),
            _ => self.denied.get(&(generation, digest)).map(Err),
        }
    }

    pub fn standing(&self, digest: Digest, client: IpAddr) -> Standing {
        let failures = || self.failures.get(&client).map_or(0, |count| count.load(Ordering::Relaxed));
        match self.accepted.contains_key(&digest) {
            true => Standing::Vouched,
            false if failures() >= self.max_client_failures => Standing::Suspect,
            false => Standing::Unknown,
        }
    }

    /// Runs `review` unless one for the same token is under way or has just ended.
    pub async fn decide(
        self: &Arc<Self>,
        case: Case,
        review: impl Future<Output = Verdict> + Send + 'static,
    ) -> Verdict {
        let key = (case.generation, case.digest);
        let flight = {
            let mut in_flight = self.in_flight.lock().unwrap_or_else(PoisonError::into_inner);
            if let Some(verdict) = self.get(case.digest, case.generation) {
                return verdict;
            }
            let start = || {
                let cache = self.clone();
                // A task of its own, so that the first caller's hanging up does not cancel it for the others.
                let task = tokio::spawn(async move {
                    let verdict = review.await;
                    cache.remember(case, &verdict);
                    cache.in_flight.lock().unwrap_or_else(PoisonError::into_inner).remove(&key);
                    verdict
                });
                task.map(|ended| ended.unwrap_or_else(|_| Err(Reason::Unavailable.because("the review was cancelled"))))
            };
            in_flight.entry(key).or_insert_with(|| start().boxed().shared()).clone()
        };
        flight.await
    }

    fn remember(&self, case: Case, verdict: &Verdict) {
        match verdict {
            Ok(caller) => {
                let left = case.expiry.map(|expiry| expiry.duration_since(SystemTime::now()).unwrap_or_default());
                let until = Instant::now() + left.map_or(self.lifetime, |left| left.min(self.lifetime));
                self.accepted.insert(case.digest, (case.generation, until, caller.clone()));
            }
            Err(Refusal { reason: Reason::Unavailable | Reason::Throttled, .. }) => {}
            Err(refusal) => {
                self.accepted.invalidate(&case.digest);
                self.denied.insert((case.generation, case.digest), refusal.clone());
                self.failures.get_with(case.client, Arc::default).fetch_add(1, Ordering::Relaxed);
            }
        }
    }
}
