//! Bounds the requests that go upstream for callers whom nobody has identified. Each takes a connection of its own.

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use super::{Reason, Refusal};
use crate::config::Authentication;

pub struct Lobby {
    seats: Arc<Semaphore>,
    patience: Duration,
}

/// Held until the upstream has answered.
pub type Seat = OwnedSemaphorePermit;

impl Lobby {
    pub fn new(config: &Authentication) -> Self {
        Self {
            seats: Semaphore::new(config.max_unidentified_requests.get() as usize).into(),
            patience: config.review_timeout,
        }
    }

    pub async fn seat(&self) -> Result<Seat, Refusal> {
        let seat = Box::pin(tokio::time::timeout(self.patience, self.seats.clone().acquire_owned())).await;
        seat.ok()
            .and_then(Result::ok)
            .ok_or_else(|| Reason::Throttled.because("--max-unidentified-requests are in flight"))
    }
}
