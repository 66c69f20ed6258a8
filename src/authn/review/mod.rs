//! Tokens that the proxy can't validate alone, by a cached TokenReview at the upstream or the host.
//!
//! `dispatcher` decides whom to ask, `client` asks one apiserver, `host_fallback` adds the rules for the host,
//! and `host_policy` says which of its users may enter.

mod client;
mod dispatcher;
mod host_fallback;
mod host_policy;

use std::net::IpAddr;
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::{Duration, SystemTime};

use futures_util::FutureExt;
use futures_util::future::BoxFuture;

pub use self::client::{Priority, ReviewError};
pub use self::dispatcher::{ReviewDispatcher, ReviewRequest};
pub use self::host_fallback::HostFallback;
pub use self::host_policy::HostPolicy;
use super::authenticator::{Authenticator, Credentials, Outcome};
use super::caller::Caller;
use super::digest::Digest;
use super::refusal::{Reason, Refusal};
use super::token::clock::unix_now;
use super::token::jwt::Jwt;
use super::token::keyring::Generation;
use super::token::router::TokenRouter;
use crate::apiserver::{Apiserver, Finding, Lookup};
use crate::config::Authentication;
use crate::limits::cache::Cache;
use crate::limits::network_of;
use crate::telemetry::Meter;
use crate::tls::system_time;

pub const LONGEST_DENIAL: Duration = Duration::from_secs(3);
const FAILURE_WINDOW: Duration = Duration::from_secs(60);

type Verdict = Result<Arc<Caller>, Refusal>;

pub struct ReviewAuthenticator(Arc<Inner>);

struct Inner {
    /// Its record of acceptances outlasts `verdicts`, and tells a token from junk when it is due for another review.
    router: Arc<TokenRouter>,
    dispatcher: Arc<ReviewDispatcher>,
    /// A verdict counts only for the keys and the allow lists that it was reached with.
    verdicts: Lookup<(Digest, Generation, Option<Digest>), Verdict, Refusal>,
    failures: Cache<IpAddr, Arc<AtomicU32>>,
    max_client_failures: u32,
    meter: Meter,
}

impl ReviewAuthenticator {
    pub fn new(
        config: &Authentication,
        upstream: &Apiserver,
        router: Arc<TokenRouter>,
        dispatcher: Arc<ReviewDispatcher>,
    ) -> Self {
        let (size, lifetime) = (config.cache_size, config.review_cache_ttl);
        Self(Arc::new(Inner {
            router,
            dispatcher,
            verdicts: Lookup::new(size, lifetime, lifetime.min(LONGEST_DENIAL), &upstream.memory),
            failures: Cache::new(size, FAILURE_WINDOW, &upstream.memory),
            max_client_failures: config.max_client_failures.get(),
            meter: upstream.meter.clone(),
        }))
    }

    async fn verdict(&self, credentials: &Credentials<'_>) -> Result<Option<Arc<Caller>>, Refusal> {
        let Some(bearer) = credentials.token() else { return Ok(None) };
        let (inner, client) = (&self.0, network_of(credentials.client));
        let routed = inner.router.route_for_review(bearer).await?.clone();
        inner.meter.cache_lookup("review", false);
        let key = (bearer.digest, routed.keyring.generation, inner.dispatcher.policy_generation());
        let priority = match routed.accepted_by.is_some() {
            true => Priority::Known,
            false if inner.has_failed_often(client) => Priority::Low,
            false => Priority::Unknown,
        };
        let request = ReviewRequest { token: bearer.token.clone(), routed, priority };
        let caller = inner.verdicts.get_or_ask(key, inner.clone().review(request, bearer.digest, client)).await??;
        caller.note_use(unix_now, &inner.meter);
        Ok(Some(caller))
    }
}

impl Inner {
    async fn review(
        self: Arc<Self>,
        request: ReviewRequest,
        digest: Digest,
        client: IpAddr,
    ) -> Result<Finding<Verdict>, Refusal> {
        match self.dispatcher.review(&request).await {
            Ok(caller) => {
                self.router.accepted.insert(digest, caller.source, 0);
                let left = time_left(request.routed.jwt.as_deref());
                let size = caller.size();
                Ok(Finding::new(Ok(Arc::new(caller)), true).with_heap_size(size).for_at_most(left))
            }
            Err(failure @ Refusal { reason: Reason::Unavailable | Reason::Throttled, .. }) => Err(failure),
            Err(refusal) => {
                self.router.accepted.remove(&digest);
                match self.failures.get(&client) {
                    Some(count) => _ = count.fetch_add(1, Ordering::Relaxed),
                    None => self.failures.insert(client, Arc::new(1.into()), 0),
                }
                let size = refusal.detail.len();
                Ok(Finding::new(Err(refusal), false).with_heap_size(size))
            }
        }
    }

    fn has_failed_often(&self, client: IpAddr) -> bool {
        self.failures.get(&client).is_some_and(|count| count.load(Ordering::Relaxed) >= self.max_client_failures)
    }
}

/// How long a review's acceptance can hold for this token.
pub fn time_left(jwt: Option<&Jwt>) -> Duration {
    let expiry = jwt.and_then(Jwt::expiry).map(system_time);
    expiry.map_or(Duration::MAX, |at| at.duration_since(SystemTime::now()).unwrap_or_default())
}

impl Authenticator for ReviewAuthenticator {
    fn cached(&self, credentials: &Credentials) -> Outcome {
        let Inner { router, dispatcher, verdicts, meter, .. } = &*self.0;
        let key = credentials.token().map(|bearer| bearer.digest).zip(router.generation());
        let verdict = key.and_then(|(digest, keys)| verdicts.get(&(digest, keys, dispatcher.policy_generation())));
        if let Some(Ok(caller)) = &verdict {
            caller.note_use(unix_now, meter);
        }
        verdict.inspect(|_| meter.cache_lookup("review", true)).transpose().into()
    }

    fn authenticate<'a>(&'a self, credentials: &'a Credentials) -> BoxFuture<'a, Outcome> {
        self.verdict(credentials).map(Outcome::from).boxed()
    }
}
