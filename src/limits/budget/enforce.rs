//! What happens when callers compete: the heaviest is evicted, or waits for room.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use tokio::time::sleep;
use tracing::warn;

use super::{Budget, Charge, Holder};
use crate::limits::account::{Account, Level};
use crate::limits::eviction::{Candidate, choose};
use crate::limits::heap;
use crate::limits::resource::{BudgetError, Resource};
use crate::sync::lock;
use crate::telemetry::Meter;
use crate::telemetry::log::is_within_rate;

/// Eviction begins when less than this part of the memory is free, so that light callers still find room.
const LEAST_FREE: usize = 32;
/// It goes on until this part is free, since each eviction has to look at every holder.
const FREE_AFTER_EVICTION: usize = 8;
/// After an eviction that found too little to evict.
const EVICTION_PAUSE: Duration = Duration::from_millis(20);
/// Evicting smaller ones makes no room for more until they are gone, or a flood of them could come faster than they go.
const LARGE_HOLDER: usize = 64 * 1024;
/// The unauthenticated are evicted as if they held this many times as much.
const UNAUTHENTICATED_WEIGHT: usize = 4;

const RESERVE_WAIT: Duration = Duration::from_secs(2);
const RESERVE_POLL: Duration = Duration::from_millis(10);
const POLLS_BETWEEN_EVICTIONS: usize = 25;

impl Budget {
    /// Compares the charges with the allocator's own count, so that memory which no charge covers still has a limit.
    pub async fn follow_heap(self: Arc<Self>) {
        let limit = self.limit(Resource::Memory);
        loop {
            let is_busy = self.used(Resource::Memory) > limit / 8 || self.process.used(Resource::Streams) > 0;
            sleep(Duration::from_millis(if is_busy { 100 } else { 1000 })).await;
            // What is freed or allocated during the reading must not look as if it had no charge.
            let (charged, allocated) = (self.process.used(Resource::Memory), heap::allocated());
            let unaccounted = allocated.saturating_sub(charged.max(self.process.used(Resource::Memory)));
            // Capped, so that the overhead of very many clusters still leaves room for clients.
            self.unaccounted.store(unaccounted.min(limit / 4 * 3), Relaxed);
            self.evict_if_full();
        }
    }

    /// Sets the gauges, for a scrape.
    pub fn report<'a>(&'a self, clusters: impl Iterator<Item = &'a Account>) {
        for resource in Resource::ALL {
            Meter::budget(resource.label(), self.used(resource), self.limit(resource));
        }
        for account in clusters.chain([&*self.unauthenticated]) {
            account.meter.memory(account.used(Resource::Memory));
        }
    }

    pub(super) fn evict_if_full(&self) {
        let limit = self.limit(Resource::Memory);
        if self.free(Resource::Memory) < limit / LEAST_FREE {
            self.evict(Resource::Memory, limit / FREE_AFTER_EVICTION, None);
        }
    }

    /// Evicts until `wanted` is free, but nobody who is lighter than `waiting` would be with it.
    fn evict(&self, resource: Resource, wanted: usize, waiting: Option<&Account>) {
        let Ok(mut not_before) = self.evicting.try_lock() else { return };
        if waiting.is_none() && Instant::now() < *not_before {
            return;
        }
        // Upgraded outside the lock, since dropping a holder takes it.
        let listed = self.holders.iter().flat_map(|list| lock(list).iter().map(|(_, h)| h.clone()).collect::<Vec<_>>());
        let (mut holders, mut candidates, mut evicted) = (Vec::new(), Vec::new(), Vec::new());
        let mut excess = (self.used(resource) + wanted).saturating_sub(self.limit(resource));
        for holder in listed.filter_map(|holder| Weak::upgrade(&holder)) {
            let (account, used) = lock(&holder.state).clone();
            match used[resource as usize] {
                0 => {}
                amount if holder.is_evicted.load(Relaxed) => {
                    excess = excess.saturating_sub(amount);
                    evicted.push(amount);
                }
                amount => {
                    candidates.push(Candidate { sequence: holder.sequence, ..candidate(&account, amount) });
                    holders.push((holder, account));
                }
            }
        }
        candidates.extend(waiting.map(|account| Candidate { is_wanted: true, ..candidate(account, wanted) }));
        let chosen = choose(&candidates, excess);
        let freed: usize = chosen.iter().map(|&index| candidates[index].amount).sum();
        if resource == Resource::Memory {
            evicted.extend(chosen.iter().map(|&index| candidates[index].amount));
            self.evicted.store(evicted.into_iter().filter(|amount| *amount > LARGE_HOLDER).sum(), Relaxed);
        }
        *not_before = Instant::now() + if freed < wanted / 2 { EVICTION_PAUSE } else { Duration::ZERO };
        for (place, index) in chosen.into_iter().enumerate() {
            let (holder, account) = &holders[index];
            holder.evict();
            account.note_throttled(resource.label(), "evicted");
            if place == 0 && is_within_rate(account.meter, "evicted") {
                let (cluster, caller, resource) = (account.meter.cluster(), &*account.name, resource.label());
                warn!(cluster, caller, resource, "the budget is full, so the heaviest caller's requests are cut");
            }
        }
    }
}

fn candidate(account: &Account, amount: usize) -> Candidate {
    Candidate {
        cluster: account.parent.as_ref().map_or(0, |parent| Arc::as_ptr(parent).addr()),
        caller: std::ptr::from_ref(account).addr(),
        amount,
        weight: if account.level == Level::Address { UNAUTHENTICATED_WEIGHT } else { 1 },
        sequence: 0,
        is_wanted: false,
    }
}

impl Account {
    /// Counts that this caller was held back.
    pub fn note_throttled(&self, resource: &'static str, action: &'static str) {
        self.meter.throttled(resource, action);
    }
}

impl Holder {
    /// For many bytes that are not in use yet. It waits a little for room, and heavier callers have to make it.
    pub async fn reserve(self: &Arc<Self>, resource: Resource, bytes: usize) -> Result<Charge, BudgetError> {
        // Clear of the point at which the reservation itself would be evicted.
        let margin = 2 * self.budget.limit(Resource::Memory) / LEAST_FREE;
        let needs = || {
            resource
                .counted_in()
                .map(|part| (part, bytes.saturating_add(margin * usize::from(part == Resource::Memory))))
        };
        if let Some((part, _)) = needs().find(|(part, amount)| *amount > self.budget.limit(*part)) {
            return Err(BudgetError::TooLarge(part, bytes));
        }
        let (started, mut polls) = (Instant::now(), 0);
        loop {
            let Some((part, amount)) = needs().find(|(part, amount)| self.check(*part, *amount).is_err()) else {
                return self.try_charge(resource, bytes);
            };
            if started.elapsed() > RESERVE_WAIT {
                return Err(BudgetError::OverShare(part));
            }
            let account = self.account();
            if polls % POLLS_BETWEEN_EVICTIONS == 0 && self.budget.used(part) > 2 * account.used(part) + amount {
                self.budget.evict(part, amount, Some(&account));
            }
            polls += 1;
            sleep(RESERVE_POLL).await;
        }
    }
}
