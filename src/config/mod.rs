//! Settings: what users write (flags, variables, the clusters file), and the checked form the rest of the program reads.

mod annotations;
mod clients;
mod cluster;
mod discovery_options;
pub mod file;
mod lists;
pub mod oidc;
mod options;
mod pem;
mod process;
mod serving;
mod stale_tokens;
mod template;
pub mod units;
pub mod vcluster;
pub mod yaml;

pub use annotations::{ANNOTATION_PREFIX, LONGEST_ANNOTATION};
pub use clients::{ClientRule, LinkMode, LinkPolicy, RemovedApisMode, RemovedApisPolicy};
pub use cluster::{
    Authentication, ClusterConfig, HostConfig, IdentityConfig, InlineAccess, KubeSource, Origin, UpstreamConfig,
};
pub use discovery_options::{DiscoveryOptions, domain};
pub use options::ClusterOptions;
pub use pem::{Inline, PairSource, PemSource};
pub use process::{DEFAULT_ADMIN_ADDRESS, Limits, ProcessOptions, address};
pub use serving::{Authority, LOOPBACK_NAMES, ServingConfig, certificate_name};
pub use stale_tokens::StaleTokens;
pub use template::{Template, VclusterKeys};

/// Where in-cluster clients look for `token`, `namespace` and `ca.crt`.
pub const ACCOUNT_DIR: &str = "/var/run/secrets/kubernetes.io/serviceaccount";
