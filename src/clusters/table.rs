//! Picks the cluster for a handshake or a request, by server name and path prefix.

use std::collections::HashMap;
use std::sync::Arc;

use super::entry::Entry;
use crate::tls::Serving;

#[derive(Default)]
pub struct ClusterTable {
    pub all: Vec<Arc<Entry>>,
    named: HashMap<String, ByPrefix>,
    nameless: ByPrefix,
}

#[derive(Default)]
struct ByPrefix {
    clusters: HashMap<String, Arc<Entry>>,
    longest: usize,
}

impl ClusterTable {
    pub fn new(all: Vec<Arc<Entry>>) -> Self {
        let mut table = Self::default();
        for cluster in &all {
            if cluster.config.server_names.is_empty() {
                table.nameless.insert(cluster);
            }
            for name in &cluster.config.server_names {
                table.named.entry(name.clone()).or_default().insert(cluster);
            }
        }
        Self { all, ..table }
    }

    /// Decided for each request, since a connection may be reused for several names. `Host` comes before the
    /// handshake's name, which a terminating ingress does not pass on.
    pub fn select(&self, host: Option<&str>, handshake_name: Option<&str>, path: &str) -> Option<&Arc<Entry>> {
        let named = [host, handshake_name].into_iter().flatten().find_map(|name| self.named(name));
        named.unwrap_or(&self.nameless).select(path)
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
    fn insert(&mut self, cluster: &Arc<Entry>) {
        self.longest = self.longest.max(cluster.config.path_prefix.len());
        self.clusters.insert(cluster.config.path_prefix.clone(), cluster.clone());
    }

    /// The longest prefix that is spelled exactly so and ends where a segment does.
    fn select(&self, path: &str) -> Option<&Arc<Entry>> {
        let ends_segment = |end: &usize| path.as_bytes().get(*end).is_none_or(|&next| next == b'/');
        (0..=self.longest.min(path.len()))
            .rev()
            .filter(ends_segment)
            .find_map(|end| self.clusters.get(path.get(..end)?))
    }
}
