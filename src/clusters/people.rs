//! Ends the open streams of people who may no longer enter a cluster, which the apiserver would leave open.
//!
//! Each login has one task while it has streams open, however many those are.

use std::collections::HashMap;
use std::future::pending;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use arc_swap::ArcSwapOption;
use tokio::sync::oneshot;
use tokio::time::sleep;
use tracing::info;

use crate::access::{Grants, Role};
use crate::authn::{Admission, Caller, Digest, Login, Reason, Refusal, Revocation};
use crate::sync::lock;
use crate::telemetry::Meter;
use crate::telemetry::log::clip;

/// These checks make no call.
const CHECK_INTERVAL: Duration = Duration::from_secs(1);

/// A login, and the role that its streams were opened with.
type Key = (Digest, Role);

pub struct People {
    streams: Mutex<HashMap<Key, Vec<oneshot::Sender<Refusal>>>>,
    /// The rules of the cluster's latest usable settings, also for the streams that were opened under earlier ones.
    admission: ArcSwapOption<Admission>,
    meter: Meter,
}

impl People {
    pub fn new(meter: Meter) -> Self {
        Self { streams: Mutex::default(), admission: ArcSwapOption::empty(), meter }
    }

    pub fn set_admission(&self, admission: Arc<Admission>) {
        self.admission.store(Some(admission));
    }

    /// Registers an open stream. None if the caller is no person.
    pub fn revocation(self: &Arc<Self>, caller: &Caller, grants: Option<&Grants>) -> Option<Revocation> {
        let login = caller.login.as_ref()?;
        let key = (login.digest, Role::of(&caller.identity));
        let (sender, revocation) = oneshot::channel();
        let mut streams = lock(&self.streams);
        let open = streams.entry(key).or_insert_with(|| {
            let loss = grants.and_then(|grants| grants.until_lost(caller));
            tokio::spawn(self.clone().follow(key, login.clone(), caller.identity.username.clone(), loss));
            Vec::new()
        });
        open.push(sender);
        Some(revocation)
    }

    /// `loss` is that of the role from the host, where the host has a say.
    async fn follow(
        self: Arc<Self>,
        key: Key,
        login: Arc<Login>,
        user: String,
        loss: Option<impl Future<Output = Refusal>>,
    ) {
        let lost = async {
            match loss {
                Some(loss) => loss.await,
                None => pending().await,
            }
        };
        let refusal = tokio::select! {
            () = self.until_all_closed(&key) => return,
            refusal = self.until_refused(&login) => refusal,
            refusal = lost => refusal,
        };
        let open = lock(&self.streams).remove(&key).unwrap_or_default();
        let streams = open.into_iter().filter_map(|stream| stream.send(refusal.clone()).ok()).count();
        let (cluster, user) = (self.meter.cluster(), clip(&user));
        let (reason, detail) = (refusal.reason.label(), clip(&refusal.detail));
        info!(cluster, user, streams, reason, detail, "ended a person's streams");
    }

    /// Also forgets the key, so that its next stream starts a new task.
    async fn until_all_closed(&self, key: &Key) {
        loop {
            sleep(CHECK_INTERVAL).await;
            let mut streams = lock(&self.streams);
            let Some(open) = streams.get_mut(key) else { return };
            open.retain(|stream| !stream.is_closed());
            if open.is_empty() {
                streams.remove(key);
                return;
            }
        }
    }

    async fn until_refused(&self, login: &Login) -> Refusal {
        // None at first, since the rules may have changed while the stream was being opened.
        let mut confirmed_by = None;
        loop {
            sleep(CHECK_INTERVAL).await;
            let Some(admission) = self.admission.load_full() else { continue };
            let generation = Some(admission.generation());
            if generation == confirmed_by {
                continue;
            }
            match admission.confirm(login).await {
                Ok(()) => confirmed_by = generation,
                // The evaluators are busy, which says nothing about the person.
                Err(Refusal { reason: Reason::Throttled | Reason::Unavailable, .. }) => {}
                Err(refusal) => return refusal,
            }
        }
    }
}
