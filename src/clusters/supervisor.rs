//! A cluster's one task, which starts the cluster, probes the upstream when there is reason to, and starts it again.
//!
//! While the cluster is healthy, the task never wakes.

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::{Semaphore, SemaphorePermit, watch};
use tokio::time::{Instant, sleep, timeout};
use tokio_util::task::AbortOnDropHandle;
use tracing::warn;

use super::cluster::Cluster;
use super::handle::{ClusterHandle, Phase, START_PATIENCE};
use super::source::discovery::HostClient;
use super::status::Status;
use super::{events, probe};
use crate::apiserver::Backoff;
use crate::error::SetupError;
use crate::files::reload::on_own_thread;
use crate::upstream::Upstream;

/// A cluster that has not settled by then makes way for the next to start.
const LONGEST_PERMIT: Duration = Duration::from_secs(1);
const SETTLED_POLL: Duration = Duration::from_millis(20);
/// However many clients ask for a stopped cluster, it is tried no more often. Nor does a shorter outage stop one.
const SHORTEST_PAUSE: Duration = Duration::from_secs(1);

pub struct Supervisor {
    pub handle: Arc<ClusterHandle>,
    /// Few clusters start at a time, because dials that all begin together share the CPU, time out together, and begin
    /// together again.
    pub starts: Arc<Semaphore>,
    /// Where the cluster was discovered, if it was.
    pub host: Option<HostClient>,
}

impl Supervisor {
    pub fn spawn(self) -> AbortOnDropHandle<()> {
        let demand = self.handle.demand.subscribe();
        AbortOnDropHandle::new(tokio::spawn(async move {
            // Side by side, so that a slow host never delays a vcluster's return.
            tokio::join!(self.keep_running(demand), events::report(&self.handle, self.host.as_ref()));
        }))
    }

    async fn keep_running(&self, mut demand: watch::Receiver<()>) {
        if let Some(obstacle) = self.handle.config.obstacle() {
            return self.stop(obstacle.into());
        }
        // A cluster that a client asks for needs no permit.
        let mut permit = tokio::select! {
            permit = self.starts.acquire() => permit.ok(),
            _ = demand.changed() => None,
        };
        drop(demand);
        let mut backoff = Backoff::default();
        loop {
            let ((), started) = tokio::join!(biased; Box::pin(self.hold(permit.take())), self.run());
            if let Some(upstream) = started {
                backoff.reset();
                Box::pin(self.until_up(&upstream)).await;
            } else {
                // Time may cure the error, as it does a missing file, or a CA that is not yet valid.
                sleep(backoff.next().max(SHORTEST_PAUSE)).await;
                permit = self.starts.acquire().await.ok();
            }
        }
    }

    /// Keeps the permit while the cluster starts.
    async fn hold(&self, permit: Option<SemaphorePermit<'_>>) {
        let settling = async {
            self.handle.attempted.notified().await;
            while !self.handle.is_settled() {
                sleep(SETTLED_POLL).await;
            }
        };
        if permit.is_some() {
            let _ = timeout(LONGEST_PERMIT, settling).await;
        }
    }

    /// Runs the cluster until it has to stop, and stops it. Returns its upstream, unless it could not start.
    async fn run(&self) -> Option<Arc<Upstream>> {
        let cluster = match self.handle.running() {
            Some(cluster) => cluster,
            None => Box::pin(self.start()).await.map_err(|error| self.stop(error.into())).ok()?,
        };
        if self.is_confirmed() {
            self.until_in_doubt(&cluster).await;
        }
        loop {
            if let Err(fault) = Box::pin(self.check(&cluster)).await {
                self.stop(fault);
                return Some(cluster.upstream.clone());
            }
            sleep(SHORTEST_PAUSE).await;
            self.until_in_doubt(&cluster).await;
        }
    }

    async fn start(&self) -> Result<Arc<Cluster>, SetupError> {
        if matches!(*self.handle.phase(), Phase::Queued) {
            self.handle.set_phase(Phase::Loading(Instant::now()));
        }
        let (handle, host) = (self.handle.clone(), self.host.clone());
        let cluster = on_own_thread(move || handle.load(host.as_ref())).await??;
        self.handle.serve(cluster.clone());
        Ok(cluster)
    }

    /// Returns when a call has not reached the upstream, whoever made it, or when the cluster is slow to get ready.
    async fn until_in_doubt(&self, cluster: &Cluster) {
        let mut has_failed = false;
        if !self.handle.is_ready() {
            has_failed = timeout(START_PATIENCE, cluster.upstream.unreachable()).await.is_ok();
            if !self.handle.is_ready() {
                return;
            }
        }
        if !has_failed {
            cluster.upstream.unreachable().await;
        }
        if cluster.config.policy.stops_when_down {
            sleep(SHORTEST_PAUSE).await;
        }
    }

    /// Returns once the upstream answers, or with the fault for which the cluster has to stop.
    async fn check(&self, cluster: &Arc<Cluster>) -> Result<(), Status> {
        let note = |is_confirmed, outage| {
            self.handle.set_phase(Phase::Running { cluster: cluster.clone(), is_confirmed, outage });
        };
        if cluster.config.policy.stops_when_down {
            probe::ask(&cluster.upstream, &cluster.config).await?;
        } else {
            let mut backoff = Backoff::default();
            while let Err(outage) = probe::reach(&cluster.upstream).await {
                self.log_if_new(&outage, "waiting for the upstream");
                note(self.is_confirmed(), Some(outage));
                sleep(backoff.next()).await;
            }
        }
        note(true, None);
        Ok(())
    }

    /// A client that asks for the stopped cluster has it probed at once, so it need not wait out a long pause.
    async fn until_up(&self, upstream: &Arc<Upstream>) {
        let mut backoff = Backoff::default();
        loop {
            let pause = backoff.next();
            sleep(SHORTEST_PAUSE).await;
            let _ = timeout(pause.saturating_sub(SHORTEST_PAUSE), self.handle.demand.subscribe().changed()).await;
            match probe::ask(upstream, &self.handle.config).await {
                Ok(()) => return,
                Err(fault) => self.stop(fault),
            }
        }
    }

    fn stop(&self, fault: Status) {
        // A vcluster's state is logged with its Event.
        if self.host.is_none() {
            self.log_if_new(&fault, "the cluster can't start, and answers 503 until it can");
        }
        let purpose = match &*self.handle.phase() {
            Phase::Stopped { purpose, .. } => purpose.clone(),
            _ => None,
        };
        self.handle.conclude(Phase::Stopped { fault, purpose });
    }

    fn is_confirmed(&self) -> bool {
        matches!(*self.handle.phase(), Phase::Running { is_confirmed: true, .. })
    }

    fn log_if_new(&self, status: &Status, message: &str) {
        if self.handle.status() != *status {
            warn!(cluster = self.handle.config.name, error = status.reason, "{message}");
        }
    }
}
