//! Settings: what users write (flags, variables, the clusters file), and the checked form the rest of the program reads.

mod clients;
mod cluster;
pub mod file;
mod lists;
mod options;
mod pair;
mod process;
mod serving;
mod stale_tokens;
pub mod units;

pub use clients::{ClientRule, LinkMode, LinkPolicy, RemovedApisMode, RemovedApisPolicy};
pub use cluster::{Authentication, ClusterConfig, HostConfig, IdentityConfig, KubeSource, UpstreamConfig};
pub use options::ClusterOptions;
pub use pair::PairFiles;
pub use process::{DEFAULT_ADMIN_ADDRESS, Limits, ProcessOptions, address};
pub use serving::{Authority, LOOPBACK_NAMES, ServingConfig, certificate_name};
pub use stale_tokens::StaleTokens;

/// Where in-cluster clients look for `token`, `namespace` and `ca.crt`.
pub const ACCOUNT_DIR: &str = "/var/run/secrets/kubernetes.io/serviceaccount";
