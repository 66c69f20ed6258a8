//! Sources say which clusters should exist. Each gives a first list, and then a stream of the lists that follow.

mod desired;
pub mod discovery;
mod file;

use futures_util::future::{Either, ready};
use futures_util::stream::{self, BoxStream};
use futures_util::{StreamExt, TryStreamExt};

pub use self::desired::DesiredClusters;
use self::discovery::{Discovery, HostClient};
use crate::config::{ClusterConfig, ClusterOptions, ProcessOptions};
use crate::error::SetupError;

/// Each item replaces the one before. After an error the last good list stays in use.
pub type Updates<T = DesiredClusters> = BoxStream<'static, Result<T, SetupError>>;

/// The sources that the settings choose.
pub struct ClusterSources {
    /// The clusters of the flags or the file.
    listed: Vec<ClusterConfig>,
    edits: Updates<Vec<ClusterConfig>>,
    discovery: Option<Discovery>,
}

impl ClusterSources {
    pub fn open(process: &ProcessOptions, flags: &ClusterOptions) -> Result<Self, SetupError> {
        let options = &process.discovery;
        let discovery = options.discover_vclusters.then(|| Discovery::new(options, flags)).transpose()?;
        let (listed, edits) = match &process.config {
            Some(path) => file::open(path.clone(), process, flags).map(|(first, edits)| (first, edits.boxed()))?,
            None if discovery.is_some() => (Vec::new(), stream::pending().boxed()),
            None => (vec![ClusterConfig::from_flags(flags)?], stream::pending().boxed()),
        };
        let (listed, process) = (placed_in(process, listed)?, process.clone());
        Ok(Self { listed, edits: edits.map(move |edit| placed_in(&process, edit?)).boxed(), discovery })
    }

    pub fn only(cluster: ClusterConfig) -> Self {
        Self { listed: vec![cluster], edits: stream::pending().boxed(), discovery: None }
    }

    pub fn host(&self) -> Option<HostClient> {
        self.discovery.as_ref().map(|discovery| discovery.host.clone())
    }

    /// The clusters as they are now, for a command. With `only`, no vcluster of another name is read.
    pub async fn snapshot(&self, only: Option<&str>) -> Result<Vec<ClusterConfig>, SetupError> {
        let is_listed = self.listed.iter().any(|cluster| Some(cluster.name.as_str()) == only);
        let clusters = match self.discovery.as_ref().filter(|_| !is_listed) {
            Some(discovery) => discovery.snapshot(only.map(str::parse).transpose()?.as_ref()).await?,
            None => Vec::new(),
        };
        Ok(DesiredClusters { clusters, is_complete: true }.beside(&self.listed).clusters)
    }

    pub fn follow(self) -> (DesiredClusters, Updates) {
        let found = DesiredClusters { clusters: Vec::new(), is_complete: self.discovery.is_none() };
        let first = found.clone().beside(&self.listed);
        let finds = stream::iter(self.discovery.map(Discovery::follow)).flatten();
        let changes = stream::select(self.edits.map_ok(Either::Left), finds.map(Either::Right).map(Ok));
        let updates = changes.scan((self.listed, found), |(listed, found), change| {
            ready(Some(change.map(|change| {
                match change {
                    Either::Left(edited) => *listed = edited,
                    Either::Right(new) => *found = new,
                }
                found.clone().beside(listed)
            })))
        });
        (first, updates.boxed())
    }
}

fn placed_in(process: &ProcessOptions, mut clusters: Vec<ClusterConfig>) -> Result<Vec<ClusterConfig>, SetupError> {
    let mut stale_tokens = clusters.iter_mut().filter_map(|cluster| cluster.stale_tokens.as_mut());
    stale_tokens.try_for_each(|settings| settings.place_in(process))?;
    Ok(clusters)
}
