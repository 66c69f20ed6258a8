//! The uids of all pods or all service accounts, trusted only while a watch is open to keep them current.

use std::convert::Infallible;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, PoisonError, RwLock, RwLockWriteGuard};
use std::time::Duration;

use kube::api::{GetParams, ListParams};
use tracing::{info, warn};

use super::entries::Entries;
use super::streams::Streams;
use crate::apiserver::list_watch::{Collection, Event, ListWatch, core_request};
use crate::apiserver::{ApiError, Apiserver, IdleTracker, Outage};
use crate::authn::binding::ObjectId;
use crate::telemetry::log::clip;

const PAGE_SIZE: u32 = 500;
/// A list that takes longer no longer keeps the cluster unready, provided that look-ups are answered.
const LIST_PATIENCE: Duration = Duration::from_secs(3);
/// A stall shows only when a watch should have ended, so this bounds how long a deletion can go unseen.
const WATCH_DURATION: Duration = Duration::from_secs(20);
/// While no token needs the index, which is not trusted meanwhile, so that a stall does no harm.
const IDLE_WATCH_DURATION: Duration = Duration::from_secs(280);

pub struct Index {
    /// `pods` or `serviceaccounts`.
    pub resource: &'static str,
    /// None while the watch is down, so that every token is then checked at the upstream.
    entries: RwLock<Option<Entries>>,
    idle: IdleTracker,
    settled: AtomicBool,
    streams: Arc<Streams>,
}

impl Index {
    pub fn new(resource: &'static str, streams: Arc<Streams>) -> Self {
        Self { resource, entries: RwLock::default(), idle: IdleTracker::default(), settled: false.into(), streams }
    }

    /// False proves nothing: the object may be newer than the index.
    pub fn contains(&self, id: &ObjectId, now: i64) -> bool {
        let entries = || self.entries.read().unwrap_or_else(PoisonError::into_inner);
        self.idle.touch() && entries().as_ref().is_some_and(|entries| entries.contains(id, now))
    }

    /// Whether the index has been filled once, or the upstream has answered and look-ups have to do.
    pub fn is_settled(&self) -> bool {
        self.settled.load(Ordering::Relaxed)
    }

    /// Calls `on_break` when an open watch breaks, as happens when the upstream restarts.
    pub async fn follow(self: Arc<Self>, api: Apiserver, on_break: impl Fn()) {
        let (cluster, resource) = (api.meter.cluster(), self.resource);
        let mut outage = Outage::default();
        api.meter.watch_up(resource, false);
        loop {
            let Err(error) = tokio::select! {
                failed = self.list_and_watch(&api, &mut outage) => failed,
                never = self.settle_if_slow(&api) => match never {},
            };
            let was_up = self.replace(None).is_some();
            self.streams.recheck();
            api.meter.watch_up(resource, false);
            // A server that is starting answers 503, and soon does better.
            if error.is_answer() && !matches!(error.code(), Some(401 | 502..=504)) {
                self.settled.store(true, Ordering::Relaxed);
            }
            // 410 only means that the watch fell behind etcd's compaction.
            if was_up && error.code() != Some(410) {
                on_break();
            }
            if outage.is_news(&error) {
                warn!(
                    cluster,
                    resource,
                    error = clip(&error.detail),
                    "the revocation watch is down; asking for each token"
                );
            }
            tokio::time::sleep(outage.pause_after(error)).await;
        }
    }

    /// Begins with a list each time, since a resumed watch would be trusted before it has caught up.
    async fn list_and_watch(&self, api: &Apiserver, outage: &mut Outage) -> Result<Infallible, ApiError> {
        let params = ListParams::default().limit(PAGE_SIZE);
        let mut events =
            ListWatch::new(api, Collection { resource: self.resource.into(), params, ..Collection::default() });
        let (mut listed, mut is_idle) = (Some(Entries::new(&api.memory)), false);
        loop {
            let is_resting = is_idle && events.is_open();
            let event = tokio::select! {
                event = events.next(if is_idle { IDLE_WATCH_DURATION } else { WATCH_DURATION }) => event?,
                () = self.idle.wanted(), if is_resting => {
                    events.close();
                    Event::Closed
                }
            };
            match (event, &mut listed) {
                (Event::Listing | Event::Listed, _) => {}
                (Event::Applied(object), Some(entries)) => {
                    entries.insert(&object);
                    if entries.is_partial {
                        events.cut_list_short();
                    }
                }
                (Event::Applied(object), None) => self.update(|entries| entries.insert(&object)),
                (Event::Deleted(object), _) => self.update(|entries| entries.remove(&object)),
                (Event::Open, _) => {
                    // A list counts only once a watch is there to correct it.
                    if let Some(entries) = listed.take() {
                        self.install(entries, api, outage);
                    }
                    if !is_idle {
                        self.idle.resume();
                    }
                }
                (Event::Closed, _) => {
                    is_idle = self.idle.try_rest();
                    // Open streams use the index too, and their check keeps it from resting.
                    self.streams.recheck();
                }
            }
        }
    }

    async fn settle_if_slow(&self, api: &Apiserver) -> Infallible {
        loop {
            if !self.is_settled() {
                tokio::time::sleep(LIST_PATIENCE).await;
            }
            if self.is_settled() {
                return std::future::pending().await;
            }
            let request = || core_request("default", self.resource).get_metadata("default", &GetParams::default());
            let answer = Box::pin(api.within(api.timeout, "get", api.open("get", request()))).await;
            if matches!(answer.map_err(|error| error.code()), Ok(_) | Err(Some(404))) {
                self.settled.store(true, Ordering::Relaxed);
            }
        }
    }

    fn install(&self, entries: Entries, api: &Apiserver, outage: &mut Outage) {
        let (cluster, resource) = (api.meter.cluster(), self.resource);
        if entries.is_partial {
            warn!(cluster, resource, "the index has no room for all objects; asking for each token of the others");
        }
        self.replace(Some(entries));
        self.settled.store(true, Ordering::Relaxed);
        api.meter.watch_up(resource, true);
        if outage.end() {
            info!(cluster, resource, "the revocation watch is up again");
        }
    }

    /// `change` returns whether it may have revoked a token.
    fn update(&self, change: impl FnOnce(&mut Entries) -> bool) {
        if self.write().as_mut().is_some_and(change) {
            self.streams.recheck();
        }
    }

    /// Returns the old entries, so that they are freed after the lock is released.
    fn replace(&self, entries: Option<Entries>) -> Option<Entries> {
        std::mem::replace(&mut *self.write(), entries)
    }

    fn write(&self) -> RwLockWriteGuard<'_, Option<Entries>> {
        self.entries.write().unwrap_or_else(PoisonError::into_inner)
    }
}
