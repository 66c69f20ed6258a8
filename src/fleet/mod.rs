//! The clusters that the process fronts, and which of them a handshake or a request is for.

mod roster;

use std::collections::HashMap;
use std::fmt;
use std::sync::Arc;

use rustls::server::{ClientHello, ResolvesServerCert};
use rustls::sign::CertifiedKey;
use tokio_util::sync::CancellationToken;

use self::roster::Roster;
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
        let mut roster = Roster::new(draining, process.config.is_some());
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
