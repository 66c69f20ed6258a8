//! Runs a discovered vcluster while it answers, stops it while it does not, and tells its tenant with Events.
//!
//! A stopped one holds no index, cache or connection, and costs one dial now and then.

use std::sync::Arc;
use std::time::{Duration, Instant};

use tokio::sync::Semaphore;
use tokio::time::sleep;
use tracing::{info, warn};

use super::cluster::Cluster;
use super::entry::Entry;
use super::probe;
use super::source::discovery::Host;
use super::status::{State, Status};
use crate::authn::Backoff;
use crate::config::vcluster::Discovered;
use crate::upstream::Upstream;

const CHECK_INTERVAL: Duration = Duration::from_secs(2);
/// The host is asked why a vcluster is down after a quarter of the outage so far, within these bounds.
const INQUIRY_PAUSES: (Duration, Duration) = (Duration::from_secs(3), Duration::from_secs(300));

pub struct Supervisor {
    pub entry: Arc<Entry>,
    pub vcluster: Arc<Discovered>,
    pub host: Host,
}

impl Supervisor {
    pub async fn run(self, turns: Arc<Semaphore>) {
        let ignoring = async {
            if let Some(error) = self.vcluster.ignored.as_ref().map(ToString::to_string) {
                warn!(cluster = self.entry.config.name, error, "an annotation has no effect");
                self.host.record(&self.vcluster, true, "AnnotationIgnored", &error).await;
            }
        };
        let running = async {
            let status = self.keep_running(turns).await;
            self.stop(status).await;
        };
        tokio::join!(Box::pin(ignoring), running);
    }

    /// Returns what only a change of the vcluster's objects can cure.
    async fn keep_running(&self, turns: Arc<Semaphore>) -> Status {
        if let Some(obstacle) = self.vcluster.obstacle.clone() {
            return obstacle.into();
        }
        let mut turns = Some(turns);
        loop {
            let is_recovery = turns.is_none();
            let cluster = match self.entry.start_in_turn(turns.take(), self.host.reviewer.clone()).await {
                Ok(cluster) => cluster,
                Err(error) => return error.into(),
            };
            if is_recovery {
                info!(cluster = self.entry.config.name, "the vcluster answers again");
                Box::pin(self.host.record(&self.vcluster, false, "Ready", "the gateway serves the vcluster again"))
                    .await;
            }
            let (status, upstream) = (self.until_down(&cluster).await, cluster.upstream.clone());
            drop(cluster);
            Box::pin(self.until_up(&upstream, status)).await;
        }
    }

    async fn until_down(&self, cluster: &Cluster) -> Status {
        let mut backoff = Backoff::default();
        loop {
            if cluster.is_ready() && !cluster.upstream.is_unreachable() || !self.entry.is_settled() {
                backoff.reset();
            } else if let Err(status) = Box::pin(probe::ask(&cluster.upstream, &cluster.config)).await {
                return status;
            }
            sleep(backoff.next(Instant::now()).max(CHECK_INTERVAL)).await;
        }
    }

    /// A client that asks for the vcluster has it probed at once, so it need not wait out a long pause.
    async fn until_up(&self, upstream: &Arc<Upstream>, mut status: Status) {
        let (since, mut backoff) = (Instant::now(), Backoff::default());
        let (mut next_inquiry, mut on_purpose) = (since, None);
        loop {
            if Instant::now() >= next_inquiry {
                on_purpose = probe::why_stopped(&self.vcluster.id, &self.host).await;
                next_inquiry = Instant::now() + (since.elapsed() / 4).clamp(INQUIRY_PAUSES.0, INQUIRY_PAUSES.1);
            }
            self.stop(on_purpose.clone().unwrap_or(status)).await;
            self.entry.until_wanted(backoff.next(Instant::now())).await;
            match probe::ask(upstream, &self.entry.config).await {
                Ok(()) => return,
                Err(latest) => status = latest,
            }
        }
    }

    async fn stop(&self, status: Status) {
        if self.entry.stop(status.clone()).is_none_or(|earlier| earlier.state != status.state) {
            let (cluster, state, reason) = (&self.entry.config.name, status.state.label(), &status.reason);
            match status.state {
                State::Unreachable | State::Broken => warn!(cluster, state, reason, "the vcluster answers 503"),
                _ => info!(cluster, state, reason, "the vcluster answers 503"),
            }
            Box::pin(self.host.record(&self.vcluster, true, state, reason)).await;
        }
    }
}
