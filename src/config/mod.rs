//! Settings: what users write (flags, variables, the clusters file), and the checked form the rest of the program reads.

mod clients;
mod cluster;
pub mod file;
mod lists;
mod options;
mod pair;
mod process;
mod serving;
pub mod units;

pub use clients::{ClientRule, LinkMode, LinkPolicy};
pub use cluster::{Authentication, ClusterConfig, HostConfig, IdentityConfig, KubeSource, UpstreamConfig};
pub use options::ClusterOptions;
pub use pair::PairFiles;
pub use process::{Limits, ProcessOptions};
pub use serving::{Authority, LOOPBACK_NAMES, ServingConfig, certificate_name};

/// Where in-cluster clients look for `token`, `namespace` and `ca.crt`.
pub const ACCOUNT_DIR: &str = "/var/run/secrets/kubernetes.io/serviceaccount";
