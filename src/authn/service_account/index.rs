//! The uids of all pods or all service accounts, kept current by a metadata watch.
//!
//! kube's `watcher` does not fit. It reports a finished list before its watch is open, and reconnects after a stall
//! without a word, while this index may be trusted only as long as a watch is known to be open.

use std::collections::HashMap;
use std::pin::pin;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, PoisonError, RwLock};
use std::time::{Duration, Instant};

use futures_util::StreamExt;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use kube::api::{ListParams, ObjectList, WatchEvent, WatchParams};
use kube::core::Request;
use serde::Deserialize;
use tracing::{info, warn};

use crate::authn::apiserver::{ApiError, Apiserver};
use crate::authn::token::clock::LEEWAY;
use crate::telemetry::log::clip;

const PAGE_SIZE: u32 = 500;
/// Several times what Kubernetes supports. Past it every token is checked at the upstream.
const MOST_ENTRIES: usize = 1_000_000;
const PAGE_TIMEOUT: Duration = Duration::from_secs(30);
/// The server ends each watch after this long. One that outlives the deadline has stalled, and that bounds how long
/// a deletion can go unseen.
const WATCH_SECONDS: u32 = 20;
const WATCH_DEADLINE: Duration = Duration::from_secs(25);
const RETRY_INTERVAL: Duration = Duration::from_secs(1);
const SLOWEST_RETRY: Duration = Duration::from_secs(16);

pub struct Index {
    /// `pods` or `serviceaccounts`.
    pub resource: &'static str,
    /// By `namespace/name`. Empty while the watch is down, so that every token is then checked at the upstream.
    entries: RwLock<Entries>,
    settled: AtomicBool,
}

type Entries = HashMap<Box<str>, Entry>;

pub struct Entry {
    uid: Box<str>,
    /// When the object stops keeping its tokens alive, because it has been terminating for too long.
    refused_from: i64,
}

/// The few fields of an object's metadata that matter here. The rest is skipped, not stored.
#[derive(Clone, Deserialize)]
pub struct Listed {
    metadata: Metadata,
}

#[derive(Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Metadata {
    namespace: String,
    name: String,
    uid: String,
    resource_version: String,
    deletion_timestamp: Option<Time>,
}

impl Listed {
    pub fn into_entry(self) -> (Box<str>, Entry) {
        let Metadata { namespace, name, uid, deletion_timestamp, .. } = self.metadata;
        let refused_from = deletion_timestamp.map_or(i64::MAX, |Time(time)| time.as_second() + LEEWAY);
        (format!("{namespace}/{name}").into(), Entry { uid: uid.into(), refused_from })
    }
}

impl Entry {
    pub fn is_live(&self, uid: &str, now: i64) -> bool {
        *self.uid == *uid && now < self.refused_from
    }
}

impl Index {
    pub fn new(resource: &'static str) -> Self {
        Self { resource, entries: RwLock::default(), settled: AtomicBool::new(false) }
    }

    /// False proves nothing: the object may be newer than the index.
    pub fn contains(&self, key: &str, uid: &str, now: i64) -> bool {
        let entries = self.entries.read().unwrap_or_else(PoisonError::into_inner);
        entries.get(key).is_some_and(|entry| entry.is_live(uid, now))
    }

    /// Whether the index has been filled once, or the upstream has said that it may not be.
    pub fn is_settled(&self) -> bool {
        self.settled.load(Ordering::Relaxed)
    }

    pub async fn follow(self: Arc<Self>, api: Apiserver) {
        let (cluster, resource) = (api.meter.cluster(), self.resource);
        let (mut pause, mut last_error) = (RETRY_INTERVAL, None);
        loop {
            api.meter.watch_up(resource, false);
            let started = Instant::now();
            let Err(error) = self.list_and_watch(&api, &mut last_error).await;
            self.replace(Entries::new());
            api.meter.watch_up(resource, false);
            if error.code() == Some(403) {
                self.settled.store(true, Ordering::Relaxed);
            }
            // 410 only means that the watch fell behind etcd's compaction.
            if error.code() != Some(410) && last_error.as_ref() != Some(&error.detail) {
                warn!(
                    cluster,
                    resource,
                    error = clip(&error.detail),
                    "the revocation watch is down; asking for each token"
                );
                last_error = Some(error.detail);
            }
            // A server that answers but keeps failing is spared; one that is unreachable costs nothing to try.
            let struggling = error.status.is_some() && started.elapsed() < WATCH_DEADLINE / 2;
            pause = if struggling { (pause * 2).min(SLOWEST_RETRY) } else { RETRY_INTERVAL };
            tokio::time::sleep(pause / 2).await;
        }
    }

    async fn list_and_watch(
        &self,
        api: &Apiserver,
        last_error: &mut Option<String>,
    ) -> Result<std::convert::Infallible, ApiError> {
        let collection = Request::new(format!("/api/v1/{}", self.resource));
        let (entries, mut version) = self.list(api, &collection).await?;
        let mut listed = Some(entries);
        let permission = format!("watch {}", self.resource);
        loop {
            let started = Instant::now();
            let request = collection.watch_metadata(&WatchParams::default().timeout(WATCH_SECONDS), &version);
            let opening = async { api.client.request_events(request.map_err(kube::Error::BuildRequest)?).await };
            let mut events = pin!(api.call(&permission, opening).await?);
            // A list counts only once a watch is there to correct it.
            if let Some(entries) = listed.take() {
                self.replace(entries);
                self.settled.store(true, Ordering::Relaxed);
                api.meter.watch_up(self.resource, true);
                if last_error.take().is_some() {
                    info!(cluster = api.meter.cluster(), resource = self.resource, "the revocation watch is up again");
                }
            }
            let applying = async {
                while let Some(event) = events.next().await.transpose()? {
                    version = self.apply(event)?;
                }
                Ok(())
            };
            api.call_within(WATCH_DEADLINE, &permission, applying).await?;
            if started.elapsed() < RETRY_INTERVAL {
                return Err(api.unanswered(&permission, "it ended the watch at once"));
            }
        }
    }

    async fn list(&self, api: &Apiserver, collection: &Request) -> Result<(Entries, String), ApiError> {
        let (mut entries, mut params) = (Entries::new(), ListParams::default().limit(PAGE_SIZE));
        loop {
            let listing = async {
                api.client.request(collection.list_metadata(&params).map_err(kube::Error::BuildRequest)?).await
            };
            let page: ObjectList<Listed> =
                api.call_within(PAGE_TIMEOUT, &format!("list {}", self.resource), listing).await?;
            entries.extend(page.items.into_iter().map(Listed::into_entry));
            if entries.len() > MOST_ENTRIES {
                return Err(api.unanswered(&format!("list {}", self.resource), "there are too many to index"));
            }
            params.continue_token = page.metadata.continue_.filter(|token| !token.is_empty());
            if params.continue_token.is_none() {
                return Ok((entries, page.metadata.resource_version.unwrap_or_default()));
            }
        }
    }

    /// Returns the resource version to resume from.
    fn apply(&self, event: WatchEvent<Listed>) -> kube::Result<String> {
        let (object, exists) = match event {
            WatchEvent::Added(object) | WatchEvent::Modified(object) => (object, true),
            WatchEvent::Deleted(object) => (object, false),
            WatchEvent::Bookmark(bookmark) => return Ok(bookmark.metadata.resource_version),
            WatchEvent::Error(status) => return Err(kube::Error::Api(status)),
        };
        let version = object.metadata.resource_version.clone();
        let (key, entry) = object.into_entry();
        let mut entries = self.entries.write().unwrap_or_else(PoisonError::into_inner);
        if exists && entries.len() < MOST_ENTRIES {
            entries.insert(key, entry)
        } else {
            entries.remove(&key)
        };
        Ok(version)
    }

    fn replace(&self, entries: Entries) {
        let old = std::mem::replace(&mut *self.entries.write().unwrap_or_else(PoisonError::into_inner), entries);
        // Freed here, after the lock is released.
        drop(old);
    }
}
