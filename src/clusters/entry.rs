//! A cluster that should exist, and how far it has come. One that can't start holds up no other.

use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use tokio::sync::{Notify, Semaphore, watch};
use tokio::time::{sleep, timeout};
use tokio_util::sync::CancellationToken;
use tracing::warn;

use super::cluster::Cluster;
use super::registration::Registration;
use crate::config::ClusterConfig;
use crate::error::SetupError;
use crate::files::reload::POLL_INTERVAL;
use crate::tls::Serving;

/// A cluster that is not ready by then makes way for the next to start.
const START_TURN: Duration = Duration::from_secs(1);
/// After this long, an upstream that has not answered is taken to be unhealthy.
const START_PATIENCE: Duration = Duration::from_secs(10);
/// How long a request waits for a cluster that is starting.
const REQUEST_PATIENCE: Duration = Duration::from_secs(3);
const READY_POLL: Duration = Duration::from_millis(20);

pub struct Entry {
    pub config: ClusterConfig,
    pub registration: Registration,
    /// Ends the cluster's watches, at shutdown or when its source replaces it.
    pub retired: CancellationToken,
    /// Apart from the rest, so that a client can shake hands with a broken cluster and be told why.
    serving: OnceLock<Serving>,
    running: OnceLock<(Arc<Cluster>, Instant)>,
    /// Why the latest start failed. It changes after each attempt.
    failure: watch::Sender<Option<SetupError>>,
    is_wanted: Notify,
}

impl Entry {
    pub fn new(config: ClusterConfig, registration: Registration, retired: CancellationToken) -> Arc<Self> {
        let (serving, running, failure, is_wanted) = Default::default();
        let entry = Self { config, registration, retired, serving, running, failure, is_wanted };
        // Loaded now, because a TLS handshake can't wait for it. `start` tries again, and reports the error.
        let _ = entry.load_serving();
        Arc::new(entry)
    }

    /// Reads files, and may run a credential plugin.
    pub fn start(&self) -> Result<(), SetupError> {
        self.load_serving()?;
        let cluster = Cluster::start(self.config.clone(), self.registration.clone(), self.retired.clone())?;
        self.running.get_or_init(|| (Arc::new(cluster), Instant::now()));
        Ok(())
    }

    /// Tries until it has started. Few clusters have one of the `turns` at a time, because dials that all begin together
    /// share the CPU, time out together, and begin together again. A cluster that a client asks for needs none.
    pub async fn keep_starting(self: Arc<Self>, turns: Arc<Semaphore>) {
        loop {
            let turn = tokio::select! {
                turn = turns.acquire() => turn.ok(),
                () = self.is_wanted.notified() => None,
            };
            let entry = self.clone();
            let Ok(started) = tokio::task::spawn_blocking(move || entry.start()).await else { return };
            let error = started.err();
            if let Some(error) = error.as_ref().filter(|_| *self.failure.borrow() != error) {
                let (cluster, error) = (self.registration.meter.cluster(), error.to_string());
                warn!(cluster, error, "the cluster can't start, and answers 503 until it can");
            }
            self.registration.meter.started(error.is_none());
            self.failure.send_replace(error);
            if self.running.get().is_some() {
                let since = Instant::now();
                while !self.is_settled() && since.elapsed() < START_TURN {
                    sleep(READY_POLL).await;
                }
                return;
            }
            drop(turn);
            sleep(POLL_INTERVAL).await;
        }
    }

    /// The error says why it is not running.
    pub async fn cluster(&self) -> Result<Arc<Cluster>, String> {
        match self.running.get() {
            Some((cluster, _)) => Ok(cluster.clone()),
            None => Box::pin(self.wait_for_start()).await,
        }
    }

    async fn wait_for_start(&self) -> Result<Arc<Cluster>, String> {
        let mut failure = self.failure.subscribe();
        if failure.borrow().is_none() && self.running.get().is_none() {
            self.is_wanted.notify_one();
            let _ = timeout(REQUEST_PATIENCE, failure.changed()).await;
        }
        self.running.get().map(|(cluster, _)| cluster.clone()).ok_or_else(|| self.why_not_ready())
    }

    pub fn serving(&self) -> Option<&Serving> {
        self.serving.get()
    }

    pub fn is_ready(&self) -> bool {
        self.running.get().is_some_and(|(cluster, _)| cluster.is_ready())
    }

    /// Whether it is ready, or there is no point in waiting for it.
    pub fn is_settled(&self) -> bool {
        match self.running.get() {
            Some((cluster, since)) => {
                cluster.is_ready() || cluster.upstream.is_unreachable() || since.elapsed() > START_PATIENCE
            }
            None => self.failure.borrow().is_some(),
        }
    }

    pub fn why_not_ready(&self) -> String {
        match (&*self.failure.borrow(), self.running.get()) {
            (Some(error), _) => format!("the cluster can't start: {error}"),
            (None, None) => "the cluster is starting".into(),
            (None, Some(_)) => "waiting for the upstream; the log says why".into(),
        }
    }

    fn load_serving(&self) -> Result<(), SetupError> {
        if let Some(config) = self.config.serving.as_ref().filter(|_| self.serving.get().is_none()) {
            let serving = Serving::start(config, self.registration.meter).map_err(|error| self.config.reword(error))?;
            self.serving.get_or_init(|| serving);
        }
        Ok(())
    }
}
