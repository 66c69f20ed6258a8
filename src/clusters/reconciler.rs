//! Takes the process from one list of clusters to the next.

use std::sync::Arc;

use arc_swap::ArcSwap;
use futures_util::{FutureExt, StreamExt};
use tokio_util::sync::CancellationToken;

use super::cluster::Cluster;
use super::source::Updates;
use super::table::ClusterTable;
use crate::config::ClusterConfig;
use crate::error::SetupError;
use crate::files::reload::{POLL_INTERVAL, ReloadLog};
use crate::telemetry::Meter;

pub struct Reconciler {
    running: Vec<Arc<Cluster>>,
    /// Also those of an attempt that failed further on, so that the next attempt need not start them again.
    started: Vec<Arc<Cluster>>,
    draining: CancellationToken,
}

impl Reconciler {
    pub fn new(draining: CancellationToken) -> Self {
        Self { running: Vec::new(), started: Vec::new(), draining }
    }

    /// Keeps `table` in step with a source. A list that can't be started is tried again until the next one comes.
    pub async fn follow(mut self, mut updates: Updates, table: Arc<ArcSwap<ClusterTable>>) {
        let (mut log, mut failed) = (ReloadLog::new("clusters", Meter::PROCESS), None);
        loop {
            let update = tokio::select! {
                Some(update) = updates.next() => update,
                Some(wanted) = tokio::time::sleep(POLL_INTERVAL).map(|()| failed.clone()), if failed.is_some() => Ok(wanted),
                else => return,
            };
            failed = update.as_ref().ok().cloned();
            // Starting a cluster reads files, and may run a credential plugin.
            let reconciling = move || (update.and_then(|wanted| self.reconcile(wanted)), self);
            let Ok((outcome, reconciler)) = tokio::task::spawn_blocking(reconciling).await else { return };
            self = reconciler;
            failed.take_if(|_| outcome.is_ok());
            log.note(outcome.map(|next| table.store(next.into())));
        }
    }

    /// Starts what is new or changed, and only if all of that works retires what it replaces. The rest is not disturbed.
    pub fn reconcile(&mut self, wanted: Vec<ClusterConfig>) -> Result<ClusterTable, SetupError> {
        let next = wanted.into_iter().map(|config| self.keep_or_start(config)).collect::<Result<Vec<_>, _>>()?;
        for old in self.started.iter().filter(|old| !next.iter().any(|new| Arc::ptr_eq(old, new))) {
            old.retired.cancel();
            forget_unless_in(&next, old.meter);
        }
        (self.running, self.started) = (next.clone(), next.clone());
        Ok(ClusterTable::new(next))
    }

    fn keep_or_start(&mut self, config: ClusterConfig) -> Result<Arc<Cluster>, SetupError> {
        if let Some(unchanged) = self.started.iter().find(|cluster| cluster.config == config) {
            return Ok(unchanged.clone());
        }
        let (meter, is_from_file) = (Meter::new(&config.name), config.is_from_file);
        let cluster = Arc::new(Cluster::start(config, self.draining.child_token()).map_err(|error| {
            forget_unless_in(&self.running, meter);
            if is_from_file { error.within(format_args!("cluster {:?}", meter.cluster())) } else { error }
        })?);
        self.started.push(cluster.clone());
        Ok(cluster)
    }
}

fn forget_unless_in(clusters: &[Arc<Cluster>], meter: Meter) {
    if clusters.iter().all(|cluster| cluster.config.name != meter.cluster()) {
        meter.forget();
    }
}
