//! Picks the service account tokens that are worth sending on to the upstream, in place of the identity's headers.
//!
//! An apiserver verifies the front proxy's certificate anew for every request, but remembers a token for seconds. A
//! token that it does not remember costs more than the certificate, and at vcluster's proxy a whole TokenReview.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

/// As long as vcluster's proxy remembers a token, in seconds.
const WINDOW: u64 = 5;
/// In one window. Then the requests that find the token remembered pay for the one that does not.
const LEAST_USES: u64 = 16;
/// vcluster's proxy remembers 512 tokens. That is enough for two replicas, each with those of two windows.
const MOST_TOKENS: u64 = 128;

/// Of one cluster.
#[derive(Default)]
pub struct FrequentTokens(Counter);

/// Of one token.
pub struct Uses {
    cluster: Arc<FrequentTokens>,
    counter: Counter,
    frequent_until: AtomicU64,
}

impl Uses {
    pub fn new(cluster: Arc<FrequentTokens>) -> Self {
        Self { cluster, counter: Counter::default(), frequent_until: 0.into() }
    }

    /// Returns whether the token is frequent.
    pub fn add(&self, now: i64) -> bool {
        let window = now.unsigned_abs() / WINDOW;
        if self.counter.add(window) == LEAST_USES && self.cluster.0.add(window) <= MOST_TOKENS {
            self.frequent_until.store(window + 1, Relaxed);
        }
        window <= self.frequent_until.load(Relaxed)
    }
}

/// The window in the upper half, and the count within it in the lower.
#[derive(Default)]
struct Counter(AtomicU64);

impl Counter {
    fn add(&self, window: u64) -> u64 {
        self.0.fetch_max(window << 32, Relaxed);
        (self.0.fetch_add(1, Relaxed) + 1) & u64::from(u32::MAX)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const NOW: i64 = 1_800_000_000;

    fn frequent_of(uses: &Uses, count: u64, now: i64) -> usize {
        (0..count).filter(|_| uses.add(now)).count()
    }

    #[test]
    fn a_token_is_frequent_from_its_sixteenth_use_until_a_window_has_had_fewer() {
        let uses = Uses::new(Arc::default());
        let windows = [(15, 0), (20, 5), (3, 10), (3, 15)];
        assert_eq!(windows.map(|(count, later)| frequent_of(&uses, count, NOW + later)), [0, 5, 3, 0]);
    }

    #[test]
    fn only_so_many_tokens_of_a_cluster_are() {
        let cluster = Arc::<FrequentTokens>::default();
        let frequent: usize = (0..1000).map(|_| frequent_of(&Uses::new(cluster.clone()), LEAST_USES, NOW)).sum();
        assert_eq!(frequent as u64, MOST_TOKENS);
    }
}
