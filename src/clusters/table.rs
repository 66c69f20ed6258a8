//! Picks the cluster for a handshake or a request, by server name and path prefix.

use std::borrow::Cow;
use std::collections::HashMap;
use std::sync::Arc;
use std::time::Instant;

use super::handle::ClusterHandle;
use crate::config::ClusterConfig;
use crate::config::vcluster::PATH_ROOT;
use crate::tls::Serving;

/// Stands for the server name of the clusters that have none. No `Host` and no handshake can spell it.
const ANY_NAME: &str = " ";

#[derive(Default)]
pub struct ClusterTable {
    pub all: Vec<Arc<ClusterHandle>>,
    /// When the sources had first listed all their clusters.
    pub complete_since: Option<Instant>,
    routes: HashMap<String, ByPrefix<Arc<ClusterHandle>>>,
    /// Which cluster of the file last had each route that none has now. Its clients may still send requests there.
    former: HashMap<String, ByPrefix<String>>,
}

#[derive(Clone)]
struct ByPrefix<T> {
    clusters: HashMap<String, T>,
    longest: usize,
}

impl ClusterTable {
    /// The table that follows this one.
    pub fn next(&self, all: Vec<Arc<ClusterHandle>>, complete_since: Option<Instant>) -> Self {
        let mut table = Self { former: self.former.clone(), complete_since, ..Self::default() };
        for config in self.all.iter().map(|handle| &handle.config).filter(|config| config.policy.reserves_routes) {
            for (name, prefix) in routes(config) {
                table.former.entry(name.into()).or_default().insert(prefix, config.name.clone());
            }
        }
        for handle in &all {
            for (name, prefix) in routes(&handle.config) {
                table.routes.entry(name.into()).or_default().insert(prefix, handle.clone());
                if let Some(former) = table.former.get_mut(name) {
                    former.clusters.remove(prefix);
                }
            }
        }
        table.former.retain(|_, former| !former.clusters.is_empty());
        Self { all, ..table }
    }

    /// Decided for each request, since a connection may be reused for several names. `Host` comes before the
    /// handshake's name, which a terminating ingress does not pass on. Also gives the length of the prefix.
    pub fn select(
        &self,
        host: Option<&str>,
        handshake_name: Option<&str>,
        path: &str,
    ) -> Option<(&Arc<ClusterHandle>, usize)> {
        let mut former_owners = Vec::new();
        let mut names = [host, handshake_name, Some(ANY_NAME)].into_iter().flatten().map(normalized);
        let group = names.find_map(|name| {
            former_owners.extend(self.former.get(&*name).and_then(|former| former.select(path)));
            self.routes.get(&*name)
        });
        let (handle, prefix_len) = group?.select(path)?;
        // A tenant whose vcluster gets the gateway's own name must not be sent the requests for the others' paths.
        if handle.config.own_name.is_some() && prefix_len == 0 && path.starts_with(PATH_ROOT) {
            return self.select(None, None, path);
        }
        let is_anothers = former_owners.iter().any(|&(owner, len)| len >= prefix_len && *owner != handle.config.name);
        (!is_anothers).then_some((handle, prefix_len))
    }

    /// Whether no cluster has either name, or has the path under any name.
    pub fn is_unclaimed(&self, host: Option<&str>, handshake_name: Option<&str>, path: &str) -> bool {
        let is_a_clusters = |name| self.routes.contains_key(&*normalized(name));
        ![host, handshake_name].into_iter().flatten().any(is_a_clusters) && self.select(None, None, path).is_none()
    }

    /// The certificate of the clusters with this name, if they have their own.
    pub fn serving(&self, name: &str) -> Option<&Serving> {
        self.routes.get(&*normalized(name))?.clusters.values().find_map(|cluster| cluster.serving())
    }
}

/// Each server name and prefix at which a cluster answers.
fn routes(config: &ClusterConfig) -> impl Iterator<Item = (&str, &str)> {
    let any_name = config.server_names.is_empty().then_some(ANY_NAME);
    let names = config.server_names.iter().map(String::as_str).chain(any_name);
    let own = config.own_name.as_deref().map(|name| (name, ""));
    names.map(|name| (name, config.path_prefix.as_str())).chain(own)
}

fn normalized(name: &str) -> Cow<'_, str> {
    let name = name.trim_matches(['[', ']', '.']);
    if name.bytes().any(|byte| byte.is_ascii_uppercase()) { name.to_ascii_lowercase().into() } else { name.into() }
}

impl<T> Default for ByPrefix<T> {
    fn default() -> Self {
        Self { clusters: HashMap::new(), longest: 0 }
    }
}

impl<T> ByPrefix<T> {
    fn insert(&mut self, prefix: &str, cluster: T) {
        self.longest = self.longest.max(prefix.len());
        self.clusters.insert(prefix.into(), cluster);
    }

    /// The longest prefix that is spelled exactly so and ends where a segment does.
    fn select(&self, path: &str) -> Option<(&T, usize)> {
        let ends_segment = |end: &usize| path.as_bytes().get(*end).is_none_or(|&next| next == b'/');
        (0..=self.longest.min(path.len()))
            .rev()
            .filter(ends_segment)
            .find_map(|end| Some((self.clusters.get(path.get(..end)?)?, end)))
    }
}
