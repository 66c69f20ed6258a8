//! What happens when memory is short: new work waits, upstreams are not read, and consumers that are stalled are evicted.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Weak};
use std::time::Duration;

use tokio::sync::OwnedSemaphorePermit;
use tokio::time::{Instant, sleep, timeout};
use tracing::warn;

use super::{Budget, Charge, Consumer, WaitsFor};
use crate::limits::account::{Account, Level};
use crate::limits::eviction::{Candidate, choose};
use crate::limits::heap;
use crate::limits::resource::{BudgetError, Resource};
use crate::sync::lock;
use crate::telemetry::log::is_within_rate;
use crate::telemetry::metrics;

/// Eviction begins when less than this part of the memory is free, so that light callers still find room.
const LEAST_FREE: usize = 32;
/// Eviction goes on until this part is free, at which a user who is alone is within its share again.
const FREE_AFTER_EVICTION: usize = 6;
/// After an eviction that found too little to evict, since each has to look at every consumer.
const EVICTION_PAUSE: Duration = Duration::from_millis(50);
/// Evicting smaller ones makes no room for more until they are gone, or a flood of them could come faster than they go.
const LARGE_CONSUMER: usize = 64 * 1024;
/// The unauthenticated are evicted as if they held this many times as much.
const UNAUTHENTICATED_WEIGHT: usize = 4;
/// Past this part of the memory, the unauthenticated get no time to show progress.
const UNAUTHENTICATED_PART: usize = 8;
/// Past the limit by this part, uploads get no such time either. Their windows are granted, and can't be taken back.
const OVERRUN: usize = 32;
/// A cluster whose backlog is below this part of the memory is read even while the budget is full.
const LIGHT_BACKLOG: usize = 64;

/// How long new work waits for room before it is refused.
const PATIENCE: Duration = Duration::from_secs(2);
const POLL: Duration = Duration::from_millis(25);

/// The right of one consumer of a cluster to finish what it holds although its caller is past its share. Without it,
/// consumers that each have a part of something would wait for each other.
pub type Overdraft = OwnedSemaphorePermit;

impl Budget {
    /// Compares the charges with the allocator's own count, so that memory which no charge covers still has a limit.
    pub async fn follow_heap(self: Arc<Self>) {
        let limit = self.limit(Resource::Memory);
        loop {
            let is_busy = self.used(Resource::Memory) > limit / 8;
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
            metrics::budget(resource.label(), self.used(resource), self.limit(resource));
        }
        metrics::heap(heap::allocated());
        for account in clusters.chain([&*self.unauthenticated]) {
            account.meter.memory(account.used(Resource::Memory));
        }
    }

    pub fn is_full(&self) -> bool {
        self.free(Resource::Memory) < self.limit(Resource::Memory) / LEAST_FREE
    }

    pub(super) fn evict_if_full(&self) {
        if self.is_full() {
            self.make_room(0);
        }
    }

    /// Evicts stalled consumers, the heaviest caller's first, until there is room for `wanted` and to spare.
    fn make_room(&self, wanted: usize) {
        let limit = self.limit(Resource::Memory);
        let mut excess = (self.used(Resource::Memory) + wanted + limit / FREE_AFTER_EVICTION).saturating_sub(limit);
        let Some(mut not_before) = self.evicting.try_lock().ok().filter(|at| excess > 0 && **at <= Instant::now())
        else {
            return;
        };
        let is_flooded = self.unauthenticated.used(Resource::Memory) > limit / UNAUTHENTICATED_PART;
        let is_overrun = self.used(Resource::Memory) > limit + limit / OVERRUN;
        let gets_no_time = |consumer: &Consumer, account: &Account| match account.level {
            Level::Address if is_flooded => true,
            _ => {
                let is_heavy = !account.is_within_share(Resource::Memory, limit / LEAST_FREE);
                is_overrun && is_heavy && consumer.is_waiting(WaitsFor::Upload)
            }
        };
        // Upgraded outside the lock, since dropping a consumer takes it.
        let listed =
            self.consumers.iter().flat_map(|list| lock(list).iter().map(|(_, h)| h.clone()).collect::<Vec<_>>());
        let (mut consumers, mut candidates, mut evicted) = (Vec::new(), Vec::new(), Vec::new());
        for consumer in listed.filter_map(|consumer| Weak::upgrade(&consumer)) {
            let (account, used) = lock(&consumer.state).clone();
            match used[Resource::Memory as usize] {
                0 => {}
                amount if consumer.is_evicted() => {
                    excess = excess.saturating_sub(amount);
                    evicted.push(amount);
                }
                amount if consumer.is_stalled() || gets_no_time(&consumer, &account) => {
                    candidates.push(candidate(&consumer, &account, amount));
                    consumers.push((consumer, account));
                }
                _ => {}
            }
        }
        let chosen = choose(&candidates, excess);
        let freed: usize = chosen.iter().map(|&index| candidates[index].amount).sum();
        evicted.extend(chosen.iter().map(|&index| candidates[index].amount));
        self.evicted.store(evicted.into_iter().filter(|amount| *amount > LARGE_CONSUMER).sum(), Relaxed);
        *not_before = Instant::now() + if freed < limit / 16 { EVICTION_PAUSE } else { Duration::ZERO };
        for (place, index) in chosen.into_iter().enumerate() {
            let (consumer, account) = &consumers[index];
            consumer.evict();
            account.note_throttled(Resource::Memory.label(), "evicted");
            if place == 0 && is_within_rate(&account.meter, "evicted") {
                let (cluster, caller) = (account.meter.cluster(), &*account.name);
                warn!(cluster, caller, "memory is short, so this caller's requests that make no progress are cut");
            }
        }
    }
}

fn candidate(consumer: &Consumer, account: &Account, amount: usize) -> Candidate {
    Candidate {
        cluster: account.parent.as_ref().map_or(0, |parent| Arc::as_ptr(parent).addr()),
        caller: std::ptr::from_ref(account).addr(),
        amount,
        weight: if account.level == Level::Address { UNAUTHENTICATED_WEIGHT } else { 1 },
        sequence: consumer.sequence,
        is_stream: consumer.connection.is_some(),
    }
}

impl Account {
    /// Counts that this caller was held back.
    pub fn note_throttled(&self, resource: &'static str, action: &'static str) {
        self.meter.throttled(resource, action);
    }
}

impl Consumer {
    pub fn is_within_share(&self) -> bool {
        self.check(Resource::Memory, 0).is_ok()
    }

    /// Waits a little until `amount` more fits, for a caller who is known. Stalled consumers have to make room.
    pub async fn wait_for(&self, resource: Resource, amount: usize) -> Result<(), BudgetError> {
        let (account, deadline) = (self.account(), Instant::now() + PATIENCE);
        let mut has_waited = false;
        loop {
            match self.check(resource, amount) {
                Err(_) if account.level != Level::Address && Instant::now() < deadline => {}
                outcome => return outcome,
            }
            if !std::mem::replace(&mut has_waited, true) {
                account.note_throttled(resource.label(), "delayed");
            }
            if resource == Resource::Memory {
                self.budget.make_room(amount);
            }
            sleep(POLL).await;
        }
    }

    /// For what has begun, and so can't be refused. Returns once the caller is within its share, or may overdraw it.
    pub async fn room_to_grow(self: Arc<Self>) -> Option<Overdraft> {
        let account = self.account();
        account.note_throttled(Resource::Memory.label(), "delayed");
        let overdrafts = &account.parent.as_ref().unwrap_or(&account).overdrafts;
        while !self.is_within_share() {
            if let Ok(overdraft) = timeout(4 * POLL, overdrafts.clone().acquire_owned()).await {
                return overdraft.ok();
            }
            self.budget.make_room(0);
        }
        None
    }

    /// Whether a connection to the upstream has to wait until its clients have read what it has brought.
    pub fn cluster_must_pause(&self) -> bool {
        if self.budget.free(Resource::Memory) > 0 {
            return false;
        }
        let account = self.account();
        let backlog = account.parent.as_ref().unwrap_or(&account).used(Resource::Backlog);
        backlog > self.budget.limit(Resource::Memory) / LIGHT_BACKLOG
    }
}

impl Charge {
    /// Grows to `bytes`, which are not in use yet, once there is room for them.
    pub async fn reserve(&mut self, bytes: usize) -> Result<(), BudgetError> {
        if bytes > self.consumer.budget.limit(Resource::Memory) / 4 * 3 {
            return Err(BudgetError::TooLarge(bytes));
        }
        if self.try_set(bytes).is_err() {
            Box::pin(self.consumer.wait_for(Resource::Memory, bytes.saturating_sub(self.amount))).await?;
            self.set(bytes);
        }
        Ok(())
    }
}
