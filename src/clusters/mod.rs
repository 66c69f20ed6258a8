//! The clusters that the process fronts.
//!
//! A [`source`] says which should exist, the reconciler starts and retires them, and the table picks one for a request.

mod cluster;
mod entry;
mod reconciler;
mod registration;
pub mod source;
mod table;

use std::fmt;
use std::sync::Arc;

use arc_swap::ArcSwap;
use rustls::server::{ClientHello, ResolvesServerCert};
use rustls::sign::CertifiedKey;
use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;

pub use self::cluster::Cluster;
pub use self::entry::Entry;
use self::reconciler::Reconciler;
pub use self::registration::Registration;
use self::table::ClusterTable;
use crate::config::{ClusterOptions, ProcessOptions, ServingConfig};
use crate::error::SetupError;
use crate::limits::Budget;
use crate::telemetry::Meter;
use crate::tls::Serving;

pub struct Clusters {
    /// For every server name that has no certificate of its own.
    pub serving: Serving,
    table: Arc<ArcSwap<ClusterTable>>,
    _reconciler: AbortOnDropHandle<()>,
}

impl Clusters {
    /// `draining` retires every cluster.
    pub fn start(
        process: &ProcessOptions,
        flags: &ClusterOptions,
        budget: Arc<Budget>,
        draining: CancellationToken,
    ) -> Result<Self, SetupError> {
        let serving = Serving::start(&ServingConfig::of_process(process, flags)?, Meter::PROCESS)?;
        let (first, updates) = source::open(process, flags)?;
        let mut reconciler = Reconciler::new(budget, draining);
        reconciler.reconcile(first)?;
        let table = reconciler.table.clone();
        Ok(Self { serving, table, _reconciler: AbortOnDropHandle::new(tokio::spawn(reconciler.follow(updates))) })
    }

    pub fn all(&self) -> Vec<Arc<Entry>> {
        self.table.load().all.clone()
    }

    /// See [`ClusterTable::select`].
    pub fn select(&self, host: Option<&str>, handshake_name: Option<&str>, path: &str) -> Option<Arc<Entry>> {
        self.table.load().select(host, handshake_name, path).cloned()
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
