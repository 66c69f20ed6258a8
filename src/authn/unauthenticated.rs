//! Bounds the requests that go upstream for callers whom nobody has identified. Each takes a connection of its own.

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use super::refusal::{Reason, Refusal};
use crate::config::Authentication;

pub struct UnauthenticatedLimit {
    permits: Arc<Semaphore>,
    timeout: Duration,
}

/// Held until the upstream has answered.
pub type Permit = OwnedSemaphorePermit;

impl UnauthenticatedLimit {
    pub fn new(config: &Authentication) -> Self {
        Self {
            permits: Semaphore::new(config.max_unidentified_requests.get() as usize).into(),
            timeout: config.review_timeout,
        }
    }

    pub async fn acquire(&self) -> Result<Permit, Refusal> {
        let permit = Box::pin(tokio::time::timeout(self.timeout, self.permits.clone().acquire_owned())).await;
        permit
            .ok()
            .and_then(Result::ok)
            .ok_or_else(|| Reason::Throttled.because("--max-unidentified-requests are in flight"))
    }
}
