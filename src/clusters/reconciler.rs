//! Takes the process from one list of clusters to the next.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Instant;

use arc_swap::ArcSwap;
use futures_util::StreamExt;
use tokio::sync::Semaphore;
use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;

use super::accounting::Accounting;
use super::handle::ClusterHandle;
use super::source::discovery::HostClient;
use super::source::{DesiredClusters, Updates};
use super::supervisor::Supervisor;
use super::table::ClusterTable;
use crate::config::ClusterConfig;
use crate::error::SetupError;
use crate::files::reload::ReloadLog;
use crate::limits::Budget;
use crate::telemetry::Meter;

/// Each opens one connection, or four to an upstream without HTTP/2.
const STARTING_AT_ONCE: usize = 16;

pub struct Reconciler {
    /// By name, each with its task.
    handles: HashMap<String, (Arc<ClusterHandle>, AbortOnDropHandle<()>)>,
    pub table: Arc<ArcSwap<ClusterTable>>,
    budget: Arc<Budget>,
    starts: Arc<Semaphore>,
    /// Where vclusters are discovered.
    host: Option<HostClient>,
    draining: CancellationToken,
}

impl Reconciler {
    pub fn new(budget: Arc<Budget>, host: Option<HostClient>, draining: CancellationToken) -> Self {
        let (handles, table) = Default::default();
        Self { handles, table, budget, starts: Semaphore::new(STARTING_AT_ONCE).into(), host, draining }
    }

    /// Keeps the table in step with a source.
    pub async fn follow(mut self, mut updates: Updates) {
        let mut log = ReloadLog::new("clusters", Meter::PROCESS);
        while let Some(update) = updates.next().await {
            // A cluster's certificate is read or issued.
            let reconciling = move || (update.and_then(|desired| self.reconcile(desired)), self);
            let Ok((outcome, reconciler)) = tokio::task::spawn_blocking(reconciling).await else { return };
            self = reconciler;
            log.note(outcome);
        }
    }

    /// Starts what is new or changed, retires what that replaces, and leaves the rest undisturbed. New allow lists
    /// replace no cluster. An error is of a required cluster, or of lists that were left as they were.
    pub fn reconcile(&mut self, desired: DesiredClusters) -> Result<(), SetupError> {
        let (mut old, mut replaced, mut all) = (std::mem::take(&mut self.handles), Vec::new(), Vec::new());
        let mut outcome = Ok(());
        for config in desired.clusters {
            let (handle, task) = match old.remove(&config.name) {
                Some(kept) if kept.0.can_take(&config) => {
                    outcome = outcome.and(kept.0.set_allow_lists(&config));
                    kept
                }
                Some((changed, _)) => {
                    replaced.push(changed.retired.clone());
                    let accounting = if changed.config.uid() == config.uid() {
                        changed.accounting.clone()
                    } else {
                        changed.accounting.remove();
                        Accounting::new(&config.name, &self.budget)
                    };
                    self.start(config, accounting, Some(&changed))?
                }
                None => {
                    let accounting = Accounting::new(&config.name, &self.budget);
                    self.start(config, accounting, None)?
                }
            };
            all.push(handle.clone());
            self.handles.insert(handle.config.name.clone(), (handle, task));
        }
        let previous = self.table.load_full();
        let complete_since = previous.complete_since.or(desired.is_complete.then(Instant::now));
        // First, so that a client whose watch ends finds the new cluster.
        self.table.store(previous.next(all, complete_since).into());
        replaced.iter().for_each(CancellationToken::cancel);
        for (removed, _) in old.into_values() {
            removed.retired.cancel();
            removed.accounting.remove();
        }
        outcome
    }

    fn start(
        &self,
        config: ClusterConfig,
        accounting: Accounting,
        replaced: Option<&ClusterHandle>,
    ) -> Result<(Arc<ClusterHandle>, AbortOnDropHandle<()>), SetupError> {
        let handle = ClusterHandle::new(config, accounting, self.draining.child_token(), replaced);
        if handle.config.policy.is_required {
            handle.serve(handle.load(handle.config.identity.clone(), None)?);
        }
        let host = self.host.clone().filter(|_| handle.config.vcluster.is_some());
        let task = Supervisor { handle: handle.clone(), starts: self.starts.clone(), host }.spawn();
        Ok((handle, task))
    }
}
