//! The clusters that the process fronts, and which of them a handshake or a request is for.

use std::collections::HashMap;
use std::fmt;
use std::sync::Arc;

use rustls::server::{ClientHello, ResolvesServerCert};
use rustls::sign::CertifiedKey;
use tokio_util::sync::CancellationToken;

use crate::cluster::Cluster;
use crate::config::{self, ClusterConfig, ClusterOptions, ProcessOptions, ServingConfig, SetupError};
use crate::reload::{Live, Sources};
use crate::telemetry::Meter;
use crate::tls::Serving;

pub struct Fleet {
    /// For every server name that has no certificate of its own.
    pub serving: Serving,
    directory: Live<Directory>,
}

#[derive(Default)]
struct Directory {
    all: Vec<Arc<Cluster>>,
    named: HashMap<String, ByPrefix>,
    nameless: ByPrefix,
}

#[derive(Default)]
struct ByPrefix {
    clusters: HashMap<String, Arc<Cluster>>,
    longest: usize,
}

/// The clusters that the settings describe right now.
pub fn configured_clusters(
    process: &ProcessOptions,
    flags: &ClusterOptions,
    sources: &mut Sources,
) -> Result<Vec<ClusterConfig>, SetupError> {
    let Some(path) = &process.config else { return Ok(vec![ClusterConfig::from_flags(flags)?]) };
    config::file::check_flags(flags)?;
    config::file::parse(path, &sources.read("--config", path)?, &ServingConfig::of_process(process, flags)?)
}

impl Fleet {
    /// `draining` retires every cluster.
    pub fn start(
        process: &ProcessOptions,
        flags: &ClusterOptions,
        draining: CancellationToken,
    ) -> Result<Self, SetupError> {
        let serving = Serving::start(&ServingConfig::of_process(process, flags)?, Meter::PROCESS)?;
        let (process, flags) = (process.clone(), flags.clone());
        let mut roster =
            Roster { running: Vec::new(), started: Vec::new(), draining, is_from_file: process.config.is_some() };
        let directory = Live::start("clusters", Meter::PROCESS, move |sources| {
            roster.reconcile(configured_clusters(&process, &flags, sources)?).map(Directory::new)
        })?;
        Ok(Self { serving, directory })
    }

    pub fn all(&self) -> Vec<Arc<Cluster>> {
        self.directory.get().all.clone()
    }

    /// Decided for each request, since a connection may be reused for several names. `Host` comes before the
    /// handshake's name, which a terminating ingress does not pass on.
    pub fn select(&self, host: Option<&str>, handshake_name: Option<&str>, path: &str) -> Option<Arc<Cluster>> {
        let directory = self.directory.get();
        let named = [host, handshake_name].into_iter().flatten().find_map(|name| directory.named(name));
        named.unwrap_or(&directory.nameless).select(path).cloned()
    }
}

impl ResolvesServerCert for Fleet {
    fn resolve(&self, hello: ClientHello<'_>) -> Option<Arc<CertifiedKey>> {
        let directory = self.directory.get();
        let named = hello.server_name().and_then(|name| directory.named(name));
        let own = named.and_then(|named| named.clusters.values().find_map(|cluster| cluster.serving.as_ref()));
        Some(own.unwrap_or(&self.serving).key())
    }
}

impl fmt::Debug for Fleet {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("Fleet")
    }
}

/// Takes the process from one list of clusters to the next.
struct Roster {
    running: Vec<Arc<Cluster>>,
    /// Also those of an attempt that failed further on, so that the next attempt need not start them again.
    started: Vec<Arc<Cluster>>,
    draining: CancellationToken,
    is_from_file: bool,
}

impl Roster {
    /// Starts what is new or changed, and only if all of that works retires what it replaces. The rest is not disturbed.
    fn reconcile(&mut self, wanted: Vec<ClusterConfig>) -> Result<Vec<Arc<Cluster>>, SetupError> {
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

impl Directory {
    fn new(all: Vec<Arc<Cluster>>) -> Self {
        let mut directory = Self::default();
        for cluster in &all {
            if cluster.config.server_names.is_empty() {
                directory.nameless.insert(cluster);
            }
            for name in &cluster.config.server_names {
                directory.named.entry(name.clone()).or_default().insert(cluster);
            }
        }
        Self { all, ..directory }
    }

    fn named(&self, name: &str) -> Option<&ByPrefix> {
        if self.named.is_empty() {
            return None;
        }
        self.named.get(&name.trim_matches(['[', ']', '.']).to_ascii_lowercase())
    }
}

impl ByPrefix {
    fn insert(&mut self, cluster: &Arc<Cluster>) {
        self.longest = self.longest.max(cluster.config.path_prefix.len());
        self.clusters.insert(cluster.config.path_prefix.clone(), cluster.clone());
    }

    /// The longest prefix that is spelled exactly so and ends where a segment does.
    fn select(&self, path: &str) -> Option<&Arc<Cluster>> {
        let ends_segment = |end: &usize| path.as_bytes().get(*end).is_none_or(|&next| next == b'/');
        (0..=self.longest.min(path.len()))
            .rev()
            .filter(ends_segment)
            .find_map(|end| self.clusters.get(path.get(..end)?))
    }
}
