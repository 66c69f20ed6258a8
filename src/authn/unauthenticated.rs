//! Bounds the requests that go upstream for callers whom nobody has identified. Each takes a connection of its own.

use std::net::IpAddr;
use std::time::Duration;

use super::fairness::{self, FairSemaphore};
use super::refusal::{Reason, Refusal};
use crate::config::Authentication;
use crate::limits::network_of;

pub struct UnauthenticatedLimit {
    permits: FairSemaphore<IpAddr>,
    total: usize,
    /// The most for one address.
    share: usize,
    timeout: Duration,
}

/// Held until the upstream has answered.
pub type Permit = fairness::Permit<IpAddr>;

impl UnauthenticatedLimit {
    /// An address gets an eighth, which is plenty for probes and `/version`.
    pub fn for_anonymous(config: &Authentication) -> Self {
        Self::new(config, |total| total.div_ceil(8))
    }

    /// An address gets three quarters, since all of a sidecar's requests come from one.
    pub fn for_unknown_tokens(config: &Authentication) -> Self {
        Self::new(config, |total| total - total / 4)
    }

    fn new(config: &Authentication, share: fn(usize) -> usize) -> Self {
        let total = config.max_unidentified_requests.get() as usize;
        Self { permits: FairSemaphore::default(), total, share: share(total), timeout: config.review_timeout }
    }

    pub async fn acquire(&self, client: IpAddr) -> Result<Permit, Refusal> {
        let permit = self.permits.acquire(network_of(client), self.share, self.total);
        Box::pin(tokio::time::timeout(self.timeout, permit)).await.map_err(|_| {
            Reason::Throttled.because("--max-unidentified-requests are in flight, or this address's share of them")
        })
    }
}
