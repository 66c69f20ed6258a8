//! Sources say which clusters should exist. Each gives a first list, and then a stream of the lists that follow.

mod file;

use futures_util::StreamExt;
use futures_util::stream::{self, BoxStream};

use crate::config::{ClusterConfig, ClusterOptions, ProcessOptions};
use crate::error::SetupError;

/// Each item replaces the one before. After an error the last good list stays in use.
pub type Updates = BoxStream<'static, Result<Vec<ClusterConfig>, SetupError>>;

/// The source that the settings choose.
pub fn open(process: &ProcessOptions, flags: &ClusterOptions) -> Result<(Vec<ClusterConfig>, Updates), SetupError> {
    let (first, updates) = match &process.config {
        Some(path) => file::open(path.clone(), process, flags).map(|(first, updates)| (first, updates.boxed()))?,
        None => (vec![ClusterConfig::from_flags(flags)?], stream::pending().boxed()),
    };
    let process = process.clone();
    Ok((placed_in(&process, first)?, updates.map(move |update| placed_in(&process, update?)).boxed()))
}

fn placed_in(process: &ProcessOptions, mut clusters: Vec<ClusterConfig>) -> Result<Vec<ClusterConfig>, SetupError> {
    let mut stale_tokens = clusters.iter_mut().filter_map(|cluster| cluster.stale_tokens.as_mut());
    stale_tokens.try_for_each(|settings| settings.place_in(process))?;
    Ok(clusters)
}
