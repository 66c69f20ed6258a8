//! A cluster that should exist, and how far it has come. Requests read that, and only the cluster's task changes it.

use std::sync::{Arc, OnceLock};
use std::time::Duration;

use arc_swap::ArcSwap;
use tokio::sync::{Notify, watch};
use tokio::time::{Instant, timeout};
use tokio_util::sync::CancellationToken;

use super::accounting::Accounting;
use super::cluster::Cluster;
use super::source::discovery::HostClient;
use super::status::{State, Status};
use crate::authn::Admission;
use crate::config::{ClusterConfig, IdentityConfig};
use crate::error::SetupError;
use crate::tls::Serving;

/// After this long, a cluster that is not ready is taken to be unhealthy.
pub(super) const START_PATIENCE: Duration = Duration::from_secs(10);
/// How long a request waits for a cluster that is starting.
const REQUEST_PATIENCE: Duration = Duration::from_secs(3);

pub struct ClusterHandle {
    /// Its allow lists are those of the start. [`Self::admission`] has the ones in force.
    pub config: ClusterConfig,
    pub accounting: Accounting,
    /// Ends the cluster's watches, at shutdown or when its source replaces it.
    pub retired: CancellationToken,
    /// Apart from the rest, so that a client can shake hands with a broken cluster and be told why.
    serving: OnceLock<Arc<Serving>>,
    phase: ArcSwap<Phase>,
    /// Tells that an attempt to start or reach the cluster has ended.
    pub(super) attempted: Notify,
    /// Requests ask for an attempt here. The cluster's task subscribes while it would make one.
    pub(super) demand: watch::Sender<()>,
    /// Also while the cluster does not run, no other may be shown its providers' tokens.
    admission: OnceLock<Arc<Admission>>,
}

pub(super) enum Phase {
    Queued,
    /// Since then, the first attempt has been reading files, running a credential plugin or probing a vcluster.
    Loading(Instant),
    Running {
        cluster: Arc<Cluster>,
        /// False until the upstream has answered, where no authenticator calls it unasked, as in passthrough mode.
        is_confirmed: bool,
        /// What the latest probe has found wrong.
        outage: Option<Status>,
    },
    /// New requests are refused, and open ones go on.
    Stopped {
        fault: Status,
        /// What the host says if somebody has stopped the vcluster on purpose.
        purpose: Option<Status>,
    },
}

impl ClusterHandle {
    pub fn new(
        config: ClusterConfig,
        accounting: Accounting,
        retired: CancellationToken,
        replaced: Option<&Self>,
    ) -> Arc<Self> {
        let handle = Self {
            admission: OnceLock::new(),
            config,
            accounting,
            retired,
            serving: OnceLock::new(),
            phase: ArcSwap::from_pointee(Phase::Queued),
            attempted: Notify::new(),
            demand: watch::Sender::default(),
        };
        // `load` tries again, and reports the error.
        _ = handle.load_admission();
        handle.apply_admission();
        match replaced.filter(|old| old.config.serving == handle.config.serving).and_then(|old| old.serving.get()) {
            Some(serving) => _ = handle.serving.set(serving.clone()),
            // A tenant chooses how long its CA takes to sign, so that is left to the cluster's task.
            None if handle.config.policy.is_self_service => {}
            // Loaded now, because a TLS handshake can't wait for it. `load` tries again, and reports the error.
            None => _ = handle.load_serving(),
        }
        Arc::new(handle)
    }

    /// Reads files, and may run a credential plugin. `host` is where the cluster was discovered.
    pub(super) fn load(&self, identity: IdentityConfig, host: Option<&HostClient>) -> Result<Arc<Cluster>, SetupError> {
        self.load_serving()?;
        let config = ClusterConfig { identity, ..self.config.clone() };
        let (admission, accounting) = (self.load_admission()?, self.accounting.clone());
        Cluster::start(config, admission, accounting, self.retired.clone(), host).map(Arc::new)
    }

    fn load_admission(&self) -> Result<&Admission, SetupError> {
        if let Some(admission) = self.admission() {
            return Ok(admission);
        }
        let admission = Admission::load(&self.config.authentication).map_err(|error| self.config.reword(error))?;
        Ok(self.admission.get_or_init(|| admission))
    }

    /// Has these rules judge the streams that are open under the cluster's name.
    fn apply_admission(&self) {
        if let Some(admission) = self.admission.get() {
            self.accounting.people.set_admission(admission.clone());
        }
    }

    /// None while the authentication configuration or the allow expression is unusable.
    pub fn admission(&self) -> Option<&Admission> {
        self.admission.get().map(Arc::as_ref)
    }

    /// Whether the cluster can take `config` as it runs.
    pub(super) fn can_take(&self, config: &ClusterConfig) -> bool {
        match self.admission() {
            Some(_) => self.config.is_same_but_for_allow_lists(config),
            None => self.config == *config,
        }
    }

    pub(super) fn set_allow_lists(&self, config: &ClusterConfig) -> Result<(), SetupError> {
        let outcome = self.admission().map_or(Ok(()), |admission| admission.set_allow_lists(&config.authentication));
        outcome.map_err(|error| config.reword(error).within(format_args!("cluster {:?}", config.name)))
    }

    pub(super) fn load_serving(&self) -> Result<(), SetupError> {
        if let Some(config) = self.config.serving.as_ref().filter(|_| self.serving.get().is_none()) {
            let serving = Serving::start(config, self.accounting.meter.clone());
            let serving = serving.map_err(|error| self.config.reword(error))?;
            self.serving.get_or_init(|| serving.into());
        }
        Ok(())
    }

    pub(super) fn phase(&self) -> Arc<Phase> {
        self.phase.load_full()
    }

    pub(super) fn set_phase(&self, phase: Phase) {
        self.phase.store(phase.into());
    }

    pub(super) fn serve(&self, cluster: Arc<Cluster>) {
        self.apply_admission();
        let is_confirmed =
            self.config.identity != IdentityConfig::Passthrough && self.config.authentication.accepted.service_account;
        self.conclude(Phase::Running { cluster, is_confirmed, outage: None });
    }

    /// Ends an attempt, and wakes the requests that wait for it.
    pub(super) fn conclude(&self, phase: Phase) {
        self.accounting.meter.started(matches!(phase, Phase::Running { .. }));
        self.set_phase(phase);
        self.attempted.notify_waiters();
    }

    /// The error says why the cluster is not running.
    pub async fn cluster(&self) -> Result<Arc<Cluster>, Status> {
        match self.running() {
            Some(cluster) => Ok(cluster),
            None => Box::pin(self.wait_for_attempt()).await,
        }
    }

    async fn wait_for_attempt(&self) -> Result<Arc<Cluster>, Status> {
        let attempted = self.attempted.notified();
        let is_heard = self.demand.send(()).is_ok();
        let is_coming = match *self.phase() {
            Phase::Queued | Phase::Loading(_) => true,
            Phase::Running { .. } => false,
            Phase::Stopped { .. } => is_heard,
        };
        if is_coming {
            let _ = timeout(REQUEST_PATIENCE, attempted).await;
        }
        self.running().ok_or_else(|| self.status())
    }

    pub(super) fn running(&self) -> Option<Arc<Cluster>> {
        match &**self.phase.load() {
            Phase::Running { cluster, .. } => Some(cluster.clone()),
            _ => None,
        }
    }

    pub fn serving(&self) -> Option<&Serving> {
        self.serving.get().map(Arc::as_ref)
    }

    /// A running cluster stays ready through outages, when a 503 tells clients more than a refused connection.
    pub fn is_ready(&self) -> bool {
        matches!(&*self.phase(), Phase::Running { cluster, is_confirmed: true, .. } if cluster.authenticators.is_ready())
    }

    /// Whether the cluster is ready, or there is no point in waiting for it.
    pub fn is_settled(&self) -> bool {
        match &*self.phase() {
            Phase::Queued => false,
            Phase::Loading(since) => since.elapsed() > START_PATIENCE,
            Phase::Running { cluster, outage: None, .. } => {
                self.is_ready() || cluster.started.elapsed() > START_PATIENCE
            }
            Phase::Running { outage: Some(_), .. } | Phase::Stopped { .. } => true,
        }
    }

    pub fn status(&self) -> Status {
        match &*self.phase() {
            Phase::Queued | Phase::Loading(_) => State::Starting.because("the cluster is starting"),
            Phase::Running { outage: Some(outage), .. } => outage.clone(),
            Phase::Running { .. } if self.is_ready() => State::Ready.because(""),
            Phase::Running { .. } => State::Starting.because("waiting for the upstream; the log says why"),
            Phase::Stopped { fault, purpose } => purpose.as_ref().unwrap_or(fault).clone(),
        }
    }
}
