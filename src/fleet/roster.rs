//! Takes the process from one list of clusters to the next.

use std::sync::Arc;

use tokio_util::sync::CancellationToken;

use crate::cluster::Cluster;
use crate::config::{self, ClusterConfig, SetupError};
use crate::telemetry::Meter;

pub struct Roster {
    running: Vec<Arc<Cluster>>,
    /// Also those of an attempt that failed further on, so that the next attempt need not start them again.
    started: Vec<Arc<Cluster>>,
    draining: CancellationToken,
    is_from_file: bool,
}

impl Roster {
    pub fn new(draining: CancellationToken, is_from_file: bool) -> Self {
        Self { running: Vec::new(), started: Vec::new(), draining, is_from_file }
    }

    /// Starts what is new or changed, and only if all of that works retires what it replaces. The rest is not disturbed.
    pub fn reconcile(&mut self, wanted: Vec<ClusterConfig>) -> Result<Vec<Arc<Cluster>>, SetupError> {
        let next = wanted.into_iter().map(|config| self.keep_or_start(config)).collect::<Result<Vec<_>, _>>()?;
        for old in self.started.iter().filter(|old| !next.iter().any(|new| Arc::ptr_eq(old, new))) {
            old.retired.cancel();
            forget_unless_in(&next, old.meter);
        }
        (self.running, self.started) = (next.clone(), next.clone());
        Ok(next)
    }

    fn keep_or_start(&mut self, config: ClusterConfig) -> Result<Arc<Cluster>, SetupError> {
        if let Some(unchanged) = self.started.iter().find(|cluster| cluster.config == config) {
            return Ok(unchanged.clone());
        }
        let meter = Meter::new(&config.name);
        let cluster = Arc::new(Cluster::start(config, self.draining.child_token()).map_err(|error| {
            forget_unless_in(&self.running, meter);
            if self.is_from_file {
                config::file::with_keys(error).within(format_args!("cluster {:?}", meter.cluster()))
            } else {
                error
            }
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
