//! A circuit breaker: it keeps reads away from a server that fails, but for one now and then that tries it again.

use std::sync::{Mutex, MutexGuard};
use std::time::{Duration, Instant};

use crate::sync::lock;

const RETRY_INTERVAL: Duration = Duration::from_secs(2);

#[derive(Default)]
pub struct Breaker {
    /// None while the server works.
    retry_at: Mutex<Option<Instant>>,
}

impl Breaker {
    pub fn allows(&self, now: Instant) -> bool {
        match &mut *self.retry_at() {
            None => true,
            Some(retry_at) if now < *retry_at => false,
            Some(retry_at) => {
                *retry_at = now + RETRY_INTERVAL;
                true
            }
        }
    }

    /// Returns whether the server worked until now.
    pub fn trip(&self, now: Instant) -> bool {
        self.retry_at().replace(now + RETRY_INTERVAL).is_none()
    }

    /// Returns whether the server failed until now.
    pub fn reset(&self) -> bool {
        self.retry_at().take().is_some()
    }

    fn retry_at(&self) -> MutexGuard<'_, Option<Instant>> {
        lock(&self.retry_at)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn one_request_in_each_interval_tries_a_failed_server() {
        let (breaker, start) = (Breaker::default(), Instant::now());
        let allows = |intervals| breaker.allows(start + intervals * RETRY_INTERVAL);
        assert_eq!([allows(0), allows(0)], [true, true]);
        assert_eq!([breaker.trip(start), breaker.trip(start)], [true, false]);
        assert_eq!([allows(0), allows(1), allows(1), allows(2), allows(2)], [false, true, false, true, false]);
        assert_eq!([breaker.reset(), breaker.reset()], [true, false]);
        assert_eq!([allows(2), allows(2)], [true, true]);
    }
}
