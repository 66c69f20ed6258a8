//! The clusters that the process fronts.
//!
//! A [`source`] says which should exist, the reconciler gives each a handle and a supervisor, and the table picks one
//! for a request.

mod accounting;
mod cluster;
mod directory;
mod events;
mod handle;
mod people;
pub mod probe;
mod proof;
mod read_upstream;
mod reconciler;
pub mod source;
mod status;
mod supervisor;
mod table;

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use arc_swap::ArcSwap;
use rustls::server::{ClientHello, ResolvesServerCert};
use rustls::sign::CertifiedKey;
use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;

pub use self::accounting::Accounting;
pub use self::cluster::Cluster;
pub use self::directory::{Directory, Listed};
pub use self::handle::ClusterHandle;
use self::reconciler::Reconciler;
use self::source::ClusterSources;
pub use self::status::{Listing, State, Status};
use self::table::ClusterTable;
use crate::authn::OidcPolicy;
use crate::config::{ClusterConfig, ClusterOptions, ProcessOptions, ServingConfig};
use crate::error::SetupError;
use crate::limits::Budget;
use crate::telemetry::Meter;
use crate::tls::{Roots, Serving};

/// After this long, no tenant who keeps changing a vcluster can keep a new replica unready.
const DISCOVERY_PATIENCE: Duration = Duration::from_secs(30);

pub struct Clusters {
    /// For every server name that has no certificate of its own.
    pub serving: Serving,
    /// Only in a gateway.
    pub directory: Option<Directory>,
    table: Arc<ArcSwap<ClusterTable>>,
    _reconciler: AbortOnDropHandle<()>,
    /// Keeps the process's file and its providers' keys while no cluster runs.
    _oidc: Option<OidcPolicy>,
}

impl Clusters {
    /// `draining` retires every cluster.
    pub fn start(
        process: &ProcessOptions,
        flags: &ClusterOptions,
        budget: Arc<Budget>,
        draining: CancellationToken,
    ) -> Result<Self, SetupError> {
        let certificate = ServingConfig::of_process(process, flags)?;
        let serving = Serving::start(&certificate, Meter::PROCESS)?;
        let oidc = OidcPolicy::from_flags(flags)?;
        let sources = ClusterSources::open(process, flags)?;
        let directory = sources.discovery.as_ref().map(|discovery| {
            let roots = Roots::start(process.discovery.root_ca_file.as_deref(), &certificate, &serving)?;
            Directory::start(discovery, roots, &budget)
        });
        let directory = directory.transpose()?;
        Ok(Self { directory, ..Self::of(sources, serving, oidc, budget, draining)? })
    }

    /// One cluster that no flag or file describes.
    pub fn only(
        cluster: ClusterConfig,
        serving: &ServingConfig,
        budget: Arc<Budget>,
        draining: CancellationToken,
    ) -> Result<Self, SetupError> {
        Self::of(ClusterSources::only(cluster), Serving::start(serving, Meter::PROCESS)?, None, budget, draining)
    }

    fn of(
        sources: ClusterSources,
        serving: Serving,
        oidc: Option<OidcPolicy>,
        budget: Arc<Budget>,
        draining: CancellationToken,
    ) -> Result<Self, SetupError> {
        let mut reconciler = Reconciler::new(budget, sources.host(), draining);
        let (first, updates) = sources.follow();
        reconciler.reconcile(first)?;
        let table = reconciler.table.clone();
        let reconciler = AbortOnDropHandle::new(tokio::spawn(reconciler.follow(updates)));
        Ok(Self { serving, directory: None, table, _reconciler: reconciler, _oidc: oidc })
    }

    pub fn all(&self) -> Vec<Arc<ClusterHandle>> {
        self.table.load().all.clone()
    }

    /// None while discovery has not found all that was there at the start.
    pub fn all_once_complete(&self) -> Option<Vec<Arc<ClusterHandle>>> {
        let table = self.table.load();
        table.complete_since.map(|_| table.all.clone())
    }

    /// See [`ClusterTable::is_unclaimed`].
    pub fn is_unclaimed(&self, host: Option<&str>, handshake_name: Option<&str>, path: &str) -> bool {
        self.table.load().is_unclaimed(host, handshake_name, path)
    }

    /// What a new replica still waits for before it takes traffic: that it serves every healthy cluster, and has
    /// the keys of every OpenID provider that is up.
    pub fn why_not_ready(&self) -> Option<String> {
        let table = self.table.load();
        let Some(since) = table.complete_since else { return Some("looking for the host's vclusters".into()) };
        let counts =
            |handle: &ClusterHandle| !handle.config.policy.is_self_service || since.elapsed() < DISCOVERY_PATIENCE;
        let unsettled = table.all.iter().find(|handle| counts(handle) && !handle.is_settled());
        // If none of the operator's own clusters works, the fault is more likely in this replica.
        let own = table.all.first().filter(|first| !first.config.policy.is_self_service);
        let unready = unsettled.or(own.filter(|_| !table.all.iter().any(|handle| handle.is_ready())));
        unready.map(|handle| handle.status().summary()).or_else(OidcPolicy::why_not_ready)
    }

    pub fn are_several(&self) -> bool {
        self.table.load().all.len() > 1
    }

    /// See [`ClusterTable::select`].
    pub fn select(
        &self,
        host: Option<&str>,
        handshake_name: Option<&str>,
        path: &str,
    ) -> Option<(Arc<ClusterHandle>, usize)> {
        self.table.load().select(host, handshake_name, path).map(|(handle, prefix_len)| (handle.clone(), prefix_len))
    }
}

impl ResolvesServerCert for Clusters {
    fn resolve(&self, hello: ClientHello<'_>) -> Option<Arc<CertifiedKey>> {
        let table = self.table.load();
        Some(hello.server_name().and_then(|name| table.serving(name)).unwrap_or(&self.serving).key())
    }
}

impl fmt::Debug for Clusters {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("Clusters")
    }
}
