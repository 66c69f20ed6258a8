//! Whether a cluster is served, and if not, why.

use serde::{Deserialize, Serialize};

use crate::config::ClusterConfig;
use crate::config::vcluster::Obstacle;
use crate::error::SetupError;
use crate::telemetry::log::clip;

#[derive(Clone, Copy, Debug, Deserialize, PartialEq, Serialize)]
pub enum State {
    Ready,
    Starting,
    /// A vcluster that has not written its Secrets yet.
    Pending,
    Paused,
    Asleep,
    Unreachable,
    Broken,
}

#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
pub struct Status {
    pub state: State,
    /// Empty when the cluster is ready.
    pub reason: String,
}

/// A row of `vestibule clusters`.
#[derive(Deserialize, Serialize)]
pub struct Listing {
    pub name: String,
    /// Only a path if the cluster has no name of its own.
    pub url: String,
    #[serde(flatten)]
    pub status: Status,
}

impl State {
    pub const ALL: [Self; 7] =
        [Self::Ready, Self::Starting, Self::Pending, Self::Paused, Self::Asleep, Self::Unreachable, Self::Broken];

    pub fn label(self) -> &'static str {
        ["Ready", "Starting", "Pending", "Paused", "Asleep", "Unreachable", "Broken"][self as usize]
    }

    pub fn because(self, reason: impl Into<String>) -> Status {
        Status { state: self, reason: reason.into() }
    }
}

impl Status {
    /// What anybody may be told. A fault's reason can hold addresses, paths and the words of other servers.
    pub fn summary(&self) -> String {
        match self.state {
            State::Paused | State::Asleep => self.reason.clone(),
            state => format!("the cluster's state is {}; the proxy's log says why", state.label()),
        }
    }
}

impl From<SetupError> for Status {
    fn from(error: SetupError) -> Self {
        State::Broken.because(format!("the cluster can't start: {error}"))
    }
}

impl From<Obstacle> for Status {
    fn from(obstacle: Obstacle) -> Self {
        match obstacle {
            Obstacle::Pending(error) => State::Pending.because(format!("the vcluster is not up: {error}")),
            Obstacle::Unreachable(error) => {
                State::Unreachable.because(format!("the cluster can't be reached: {error}"))
            }
            Obstacle::Broken(error) => error.into(),
        }
    }
}

impl Listing {
    pub fn new(config: &ClusterConfig, status: Status) -> Self {
        let url = match (&config.own_name, config.server_names.first()) {
            (Some(name), _) => format!("https://{name}"),
            (None, Some(name)) => format!("https://{name}{}", config.path_prefix),
            (None, None) if config.path_prefix.is_empty() => "/".into(),
            (None, None) => config.path_prefix.clone(),
        };
        Self { name: config.name.clone(), url, status }
    }
}

pub(super) fn unreachable(cause: &str) -> Status {
    State::Unreachable.because(format!("the cluster can't be reached: {}", clip(cause)))
}
