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
    match &process.config {
        Some(path) => file::open(path.clone(), process, flags).map(|(first, updates)| (first, updates.boxed())),
        None => Ok((vec![ClusterConfig::from_flags(flags)?], stream::pending().boxed())),
    }
}
