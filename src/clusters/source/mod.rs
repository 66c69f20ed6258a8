//! Sources say which clusters should exist. Each gives a first list, and then a stream of the lists that follow.

mod desired;
pub mod discovery;
mod settings;

use futures_util::future::{Either, ready};
use futures_util::stream::{self, BoxStream};
use futures_util::{StreamExt, TryStreamExt};

pub use self::desired::DesiredClusters;
use self::discovery::{Discovery, HostClient};
use self::settings::Settings;
use crate::config::{ClusterConfig, ClusterOptions, ProcessOptions};
use crate::error::SetupError;

/// Each item replaces the one before. After an error the last good list stays in use.
pub type Updates<T = DesiredClusters> = BoxStream<'static, Result<T, SetupError>>;

/// The sources that the settings choose.
pub struct ClusterSources {
    settings: Settings,
    edits: Updates<Settings>,
    pub discovery: Option<Discovery>,
}

impl ClusterSources {
    pub fn open(process: &ProcessOptions, flags: &ClusterOptions) -> Result<Self, SetupError> {
        let (options, (settings, edits)) = (&process.discovery, Settings::open(process, flags)?);
        let discovery = options.discover_vclusters.then(|| Discovery::new(options, &settings.flags)).transpose()?;
        Ok(Self { settings, edits, discovery })
    }

    pub fn only(cluster: ClusterConfig) -> Self {
        let settings = Settings { flags: ClusterOptions::default(), listed: vec![cluster], template: None };
        Self { settings, edits: stream::pending().boxed(), discovery: None }
    }

    pub fn host(&self) -> Option<HostClient> {
        self.discovery.as_ref().map(|discovery| discovery.host.clone())
    }

    /// The clusters as they are now, for a command. With `only`, no vcluster of another name is read.
    pub async fn snapshot(&self, only: Option<&str>) -> Result<Vec<ClusterConfig>, SetupError> {
        let is_listed = self.settings.listed.iter().any(|cluster| Some(cluster.name.as_str()) == only);
        let clusters = match self.discovery.as_ref().filter(|_| !is_listed) {
            Some(discovery) => discovery.snapshot(only.map(str::parse).transpose()?.as_ref()).await?,
            None => Vec::new(),
        };
        Ok(DesiredClusters { clusters, is_complete: true }.beside(&self.settings.listed).clusters)
    }

    pub fn follow(self) -> (DesiredClusters, Updates) {
        let found = DesiredClusters { clusters: Vec::new(), is_complete: self.discovery.is_none() };
        let first = self.settings.apply_to(found.clone());
        let finds = stream::iter(self.discovery.map(Discovery::follow)).flatten();
        let changes = stream::select(self.edits.map_ok(Either::Left), finds.map(Either::Right).map(Ok));
        let updates = changes.scan((self.settings, found), |(settings, found), change| {
            ready(Some(change.map(|change| {
                match change {
                    Either::Left(edited) => *settings = edited,
                    Either::Right(new) => *found = new,
                }
                settings.apply_to(found.clone())
            })))
        });
        (first, updates.boxed())
    }
}
