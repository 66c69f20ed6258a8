//! Picks the cluster for a handshake or a request, by server name and path prefix.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Instant;

use super::entry::Entry;
use crate::config::vcluster::PATH_ROOT;
use crate::tls::Serving;

#[derive(Default)]
pub struct ClusterTable {
    pub all: Vec<Arc<Entry>>,
    /// When the sources had first listed all their clusters.
    pub complete_since: Option<Instant>,
    named: HashMap<String, ByPrefix>,
    nameless: ByPrefix,
}

#[derive(Default)]
struct ByPrefix {
    clusters: HashMap<String, Arc<Entry>>,
    longest: usize,
}

impl ClusterTable {
    pub fn new(all: Vec<Arc<Entry>>, complete_since: Option<Instant>) -> Self {
        let mut table = Self::default();
        for cluster in &all {
            if cluster.config.server_names.is_empty() {
                table.nameless.insert(&cluster.config.path_prefix, cluster);
            }
            for name in &cluster.config.server_names {
                table.named.entry(name.clone()).or_default().insert(&cluster.config.path_prefix, cluster);
            }
            if let Some(name) = &cluster.config.own_name {
                table.named.entry(name.clone()).or_default().insert("", cluster);
            }
        }
        Self { all, complete_since, ..table }
    }

    /// Decided for each request, since a connection may be reused for several names. `Host` comes before the
    /// handshake's name, which a terminating ingress does not pass on. Also gives the length of the prefix.
    pub fn select(&self, host: Option<&str>, handshake_name: Option<&str>, path: &str) -> Option<(&Arc<Entry>, usize)> {
        let named = [host, handshake_name].into_iter().flatten().find_map(|name| self.named(name));
        let selected = named.unwrap_or(&self.nameless).select(path)?;
        // A tenant whose vcluster gets the gateway's own name must not be sent the requests for the others' paths.
        if selected.0.config.own_name.is_some() && selected.1 == 0 && path.starts_with(PATH_ROOT) {
            return self.nameless.select(path);
        }
        Some(selected)
    }

    /// The certificate of the clusters with this name, if they have their own.
    pub fn serving(&self, name: &str) -> Option<&Serving> {
        self.named(name)?.clusters.values().find_map(|cluster| cluster.serving())
    }

    fn named(&self, name: &str) -> Option<&ByPrefix> {
        if self.named.is_empty() {
            return None;
        }
        self.named.get(&name.trim_matches(['[', ']', '.']).to_ascii_lowercase())
    }
}

impl ByPrefix {
    fn insert(&mut self, prefix: &str, cluster: &Arc<Entry>) {
        self.longest = self.longest.max(prefix.len());
        self.clusters.insert(prefix.into(), cluster.clone());
    }

    /// The longest prefix that is spelled exactly so and ends where a segment does.
    fn select(&self, path: &str) -> Option<(&Arc<Entry>, usize)> {
        let ends_segment = |end: &usize| path.as_bytes().get(*end).is_none_or(|&next| next == b'/');
        (0..=self.longest.min(path.len()))
            .rev()
            .filter(ends_segment)
            .find_map(|end| Some((self.clusters.get(path.get(..end)?)?, end)))
    }
}
