//! A semaphore at which parties take turns, however many requests each has waiting.

use std::collections::HashMap;
use std::hash::Hash;
use std::sync::{Arc, Mutex};

use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use crate::sync::lock;

pub struct FairSemaphore<K> {
    permits: Arc<Semaphore>,
    state: Arc<Mutex<State<K>>>,
}

struct State<K> {
    total: usize,
    /// Those that hold a permit or wait for one, each with the number of such requests.
    parties: HashMap<K, (Arc<Party>, usize)>,
}

struct Party {
    share: Arc<Semaphore>,
    /// Only its holder queues for a permit. tokio's queue is in order, so the parties go round.
    turn: tokio::sync::Mutex<()>,
}

pub struct Permit<K: Copy + Eq + Hash> {
    _permits: Option<[OwnedSemaphorePermit; 2]>,
    key: K,
    state: Arc<Mutex<State<K>>>,
}

impl<K> Default for FairSemaphore<K> {
    fn default() -> Self {
        let state = State { total: 0, parties: HashMap::new() };
        Self { permits: Semaphore::new(0).into(), state: Arc::new(Mutex::new(state)) }
    }
}

impl<K: Copy + Eq + Hash> FairSemaphore<K> {
    /// Waits until `key` holds fewer than `share` permits, and all parties together fewer than `total`.
    pub async fn acquire(&self, key: K, share: usize, total: usize) -> Permit<K> {
        let party = {
            let mut state = lock(&self.state);
            // A reload may change the total. Permits that are out are taken back by a later call.
            match total.checked_sub(state.total) {
                Some(more) => {
                    self.permits.add_permits(more);
                    state.total = total;
                }
                None => state.total -= self.permits.forget_permits(state.total - total),
            }
            let new = || Party { share: Semaphore::new(share.max(1)).into(), turn: tokio::sync::Mutex::new(()) };
            let (party, requests) = state.parties.entry(key).or_insert_with(|| (Arc::new(new()), 0));
            *requests += 1;
            party.clone()
        };
        // Made before the wait, so that a cancelled one is counted out too.
        let mut permit = Permit { _permits: None, key, state: self.state.clone() };
        let own = party.share.clone().acquire_owned().await;
        let _turn = party.turn.lock().await;
        let common = self.permits.clone().acquire_owned().await;
        // Neither semaphore is ever closed.
        permit._permits = own.ok().zip(common.ok()).map(Into::into);
        permit
    }
}

impl<K: Copy + Eq + Hash> Drop for Permit<K> {
    fn drop(&mut self) {
        self._permits = None;
        let parties = &mut lock(&self.state).parties;
        if let Some((_, requests)) = parties.get_mut(&self.key) {
            *requests -= 1;
            if *requests == 0 {
                parties.remove(&self.key);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use futures_util::FutureExt;

    use super::*;

    #[test]
    fn a_party_stops_at_its_share_and_is_forgotten_with_its_last_request() {
        let semaphore = FairSemaphore::default();
        let take = |key| semaphore.acquire(key, 2, 3).now_or_never();
        let permits = ["a", "a", "a", "b", "c"].map(take);
        assert_eq!(permits.each_ref().map(Option::is_some), [true, true, false, true, false]);
        drop(permits);
        assert!(lock(&semaphore.state).parties.is_empty());
    }

    #[test]
    fn a_newcomer_waits_behind_one_request_of_a_flood_and_not_behind_all() {
        let semaphore = FairSemaphore::default();
        let held = semaphore.acquire("flood", 100, 1).now_or_never();
        let mut waiting = ["flood", "flood", "flood", "quiet"].map(|key| Box::pin(semaphore.acquire(key, 100, 1)));
        assert!(waiting.iter_mut().all(|request| request.now_or_never().is_none()));
        drop(held);
        let served = waiting.each_mut().map(|request| request.now_or_never().is_some());
        assert_eq!(served, [true, false, false, true]);
    }

    #[test]
    fn the_total_follows_a_reload() {
        let semaphore = FairSemaphore::default();
        let granted =
            |total| [1, 2, 3].map(|key| semaphore.acquire(key, 1, total).now_or_never()).iter().flatten().count();
        assert_eq!([2, 3, 1].map(granted), [2, 3, 1]);
    }
}
