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
use super::status::{State, Status};
use super::{events, probe};
use crate::apiserver::Backoff;
use crate::config::IdentityConfig;
use crate::error::SetupError;
use crate::files::reload::on_own_thread;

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
            let ((), has_run) = tokio::join!(biased; Box::pin(self.hold(permit.take())), self.run());
            if has_run {
                backoff.reset();
                sleep(SHORTEST_PAUSE).await;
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

    /// Runs the cluster until it has to stop, and stops it. False if it could not start.
    async fn run(&self) -> bool {
        let started = match self.handle.running() {
            Some(cluster) => Ok(cluster),
            None => Box::pin(self.start()).await,
        };
        let Ok(mut cluster) = started.map_err(|error| self.stop(error.into())) else { return false };
        if self.is_confirmed() {
            self.until_in_doubt(&cluster).await;
        }
        loop {
            match Box::pin(self.check(cluster)).await {
                Ok(checked) => cluster = checked,
                Err(fault) => {
                    self.stop(fault);
                    return true;
                }
            }
            sleep(SHORTEST_PAUSE).await;
            self.until_in_doubt(&cluster).await;
        }
    }

    async fn start(&self) -> Result<Arc<Cluster>, SetupError> {
        if matches!(*self.handle.phase(), Phase::Queued) {
            self.handle.set_phase(Phase::Loading(Instant::now()));
        }
        if !self.handle.config.policy.stops_when_down {
            return self.serve(self.handle.config.identity.clone()).await;
        }
        // First, so that a client can shake hands with a cluster that is down, and be told so.
        let handle = self.handle.clone();
        on_own_thread(move || handle.load_serving()).await??;
        self.serve(self.until_up().await?).await
    }

    async fn serve(&self, identity: IdentityConfig) -> Result<Arc<Cluster>, SetupError> {
        let (handle, host) = (self.handle.clone(), self.host.clone());
        let cluster = on_own_thread(move || handle.load(identity, host.as_ref())).await??;
        self.handle.serve(cluster.clone());
        Ok(cluster)
    }

    /// Returns when a call has failed, whoever made it, or when the cluster is slow to get ready.
    async fn until_in_doubt(&self, cluster: &Cluster) {
        let mut has_failed = false;
        if !self.handle.is_ready() {
            has_failed = timeout(START_PATIENCE, failed_call(cluster)).await.is_ok();
            if !self.handle.is_ready() {
                return;
            }
        }
        if !has_failed {
            failed_call(cluster).await;
        }
        if cluster.config.policy.stops_when_down {
            sleep(SHORTEST_PAUSE).await;
        }
    }

    /// Returns the cluster that serves once the upstream answers, or the fault for which the cluster has to stop.
    async fn check(&self, cluster: Arc<Cluster>) -> Result<Arc<Cluster>, Status> {
        let note = |is_confirmed, outage| {
            self.handle.set_phase(Phase::Running { cluster: cluster.clone(), is_confirmed, outage });
        };
        if cluster.config.policy.stops_when_down {
            match probe::ask(&cluster.upstream, &cluster.config).await {
                Ok(identity) if identity != cluster.config.identity => return Ok(self.serve(identity).await?),
                // A probe that proves nothing stops no cluster.
                Ok(_) | Err(Status { state: State::Starting, .. }) => {}
                Err(fault) => return Err(fault),
            }
        } else {
            let mut backoff = Backoff::default();
            while let Err(outage) = probe::reach(&cluster.upstream).await {
                self.log_if_new(&outage, "waiting for the upstream");
                note(self.is_confirmed(), Some(outage));
                sleep(backoff.next()).await;
            }
        }
        note(true, None);
        Ok(cluster)
    }

    /// A client that asks for the stopped cluster has it probed at once, so it need not wait out a long pause.
    async fn until_up(&self) -> Result<IdentityConfig, SetupError> {
        let (config, mut backoff) = (&self.handle.config, Backoff::default());
        let upstream = probe::connect(config, &config.identity).await?;
        loop {
            match probe::ask(&upstream, config).await {
                Ok(identity) => return Ok(identity),
                Err(fault) => self.stop(fault),
            }
            let pause = backoff.next();
            sleep(SHORTEST_PAUSE).await;
            let _ = timeout(pause.saturating_sub(SHORTEST_PAUSE), self.handle.demand.subscribe().changed()).await;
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

/// A refusal counts only for a cluster that it could stop.
async fn failed_call(cluster: &Cluster) {
    tokio::select! {
        () = cluster.upstream.unreachable() => {}
        () = cluster.upstream.refused(), if cluster.config.policy.stops_when_down => {}
    }
}
