//! A token bucket whose last tokens are kept for the parties that have taken little.

use std::collections::HashMap;
use std::hash::Hash;
use std::sync::Mutex;
use std::time::{Duration, Instant};

use crate::sync::lock;

/// The bucket's size, in seconds of its rate.
const BURST_SECONDS: f64 = 5.0;
/// The part of it that is closed to a party past its share.
const RESERVE_SECONDS: f64 = 2.0;
const SWEEP_INTERVAL: Duration = Duration::from_secs(1);

/// A party that is alone may use the whole rate. Under contention each is sure of an equal share of it.
pub struct FairRate<K>(Mutex<Option<State<K>>>);

struct State<K> {
    taken: Leaky,
    parties: HashMap<K, Leaky>,
    swept: Instant,
}

/// A count that drains with time.
#[derive(Clone, Copy)]
struct Leaky {
    level: f64,
    at: Instant,
}

impl Leaky {
    fn drain(&mut self, rate: f64, now: Instant) -> f64 {
        self.level = (self.level - rate * now.saturating_duration_since(self.at).as_secs_f64()).max(0.0);
        self.at = self.at.max(now);
        self.level
    }
}

impl<K> Default for FairRate<K> {
    fn default() -> Self {
        Self(Mutex::new(None))
    }
}

impl<K: Eq + Hash> FairRate<K> {
    /// Takes one token for `key`, from a bucket that fills at `rate` a second.
    pub fn check(&self, key: K, rate: u32, now: Instant) -> bool {
        let (rate, empty) = (f64::from(rate), Leaky { level: 0.0, at: now });
        let mut state = lock(&self.0);
        let State { taken, parties, swept } =
            state.get_or_insert_with(|| State { taken: empty, parties: HashMap::new(), swept: now });
        // One share more than there are parties, so that a newcomer's is always there.
        let share = rate / (parties.len() + usize::from(!parties.contains_key(&key)) + 1) as f64;
        if now.saturating_duration_since(*swept) >= SWEEP_INTERVAL {
            parties.retain(|_, used| used.drain(share, now) > 0.0);
            parties.shrink_to_fit();
            *swept = now;
        }
        let allowance = share * RESERVE_SECONDS;
        let used = parties.get_mut(&key).map_or(0.0, |used| used.drain(share, now));
        let open = if used < allowance { BURST_SECONDS } else { BURST_SECONDS - RESERVE_SECONDS };
        if taken.drain(rate, now) + 1.0 > rate * open {
            return false;
        }
        taken.level += 1.0;
        // Capped, so that what a party took while nobody else wanted it is not held against it for long.
        parties.insert(key, Leaky { level: (used + 1.0).min(2.0 * allowance + 1.0), at: now });
        true
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// For 20 s, each flooder asks 1,000 times a second and one quiet party 5 times. Returns what both sides got.
    fn contend(flooders: usize) -> (usize, usize) {
        let (limit, start) = (FairRate::default(), Instant::now());
        let (mut flood, mut quiet) = (0, 0);
        for millisecond in 1..=20_000 {
            let now = start + Duration::from_millis(millisecond);
            flood += (1..=flooders).filter(|key| limit.check(*key, 100, now)).count();
            quiet += usize::from(millisecond % 200 == 0 && limit.check(0, 100, now));
        }
        (flood, quiet)
    }

    #[test]
    fn a_quiet_party_loses_nothing_and_floods_get_the_rest() {
        for flooders in [1, 3, 10] {
            let (flood, quiet) = contend(flooders);
            assert_eq!(quiet, 100, "beside {flooders}");
            assert!((2000..=2500).contains(&(flood + quiet)), "{flooders} got {flood}");
        }
    }
}
