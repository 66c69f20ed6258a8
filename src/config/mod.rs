//! Settings: what users write (flags, variables, the clusters file), and the checked form the rest of the program reads.

mod cluster;
pub mod file;
mod link_policy;
mod lists;
mod options;
mod process;
mod serving;
pub mod units;

pub use cluster::{Authentication, ClusterConfig, HostConfig, IdentityConfig, KubeSource, PairFiles, UpstreamConfig};
pub use link_policy::LinkPolicy;
pub use options::ClusterOptions;
pub use process::{Limits, LogFormat, LogOptions, ProcessOptions};
pub use serving::{Authority, LOOPBACK_NAMES, ServingConfig, certificate_name};

/// Where in-cluster clients look for `token`, `namespace` and `ca.crt`.
pub const ACCOUNT_DIR: &str = "/var/run/secrets/kubernetes.io/serviceaccount";

/// A setting or file that can't be used. Every one says what is wrong and what to do about it.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[error("{problem}. Fix: {fix}")]
pub struct SetupError {
    pub problem: String,
    pub fix: String,
}

impl SetupError {
    pub fn new(problem: impl Into<String>, fix: impl Into<String>) -> Self {
        Self { problem: problem.into(), fix: fix.into() }
    }

    /// Names the file or cluster that the problem is in.
    pub fn within(self, place: impl std::fmt::Display) -> Self {
        Self { problem: format!("{place}: {}", self.problem), ..self }
    }
}
