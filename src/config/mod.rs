//! Settings: what users write (flags, variables, the clusters file), and the checked form the rest of the program reads.

mod allow_lists;
mod annotations;
mod authenticators;
mod blank;
mod clients;
mod cluster;
mod discovery_options;
pub mod file;
mod lists;
pub mod oidc;
mod options;
mod pem;
mod policy;
mod process;
mod serving;
mod stale_tokens;
mod template;
pub mod units;
pub mod vcluster;
pub mod yaml;

pub use self::annotations::{ANNOTATION_PREFIX, LONGEST_ANNOTATION};
pub use self::authenticators::Accepted;
pub use self::blank::Blank;
pub use self::clients::{ClientRule, EmulatedVersion, LinkMode, LinkPolicy, RemovedApisMode, RemovedApisPolicy};
pub use self::cluster::{
    Authentication, ClusterConfig, HostConfig, IdentityConfig, InlineAccess, KubeSource, UpstreamConfig,
};
pub use self::discovery_options::{DiscoveryOptions, domain, is_pod};
pub use self::options::ClusterOptions;
pub use self::pem::{Inline, PairSource, PemSource};
pub use self::process::{DEFAULT_ADMIN_ADDRESS, Limits, ProcessOptions, address};
pub use self::serving::{Authority, LOOPBACK_NAMES, ServingConfig, certificate_name};
pub use self::stale_tokens::StaleTokens;
pub use self::template::{Template, VclusterKeys};

/// Where in-cluster clients look for `token`, `namespace` and `ca.crt`.
pub const ACCOUNT_DIR: &str = "/var/run/secrets/kubernetes.io/serviceaccount";
