//! One cluster's settings as users write them. Each is a flag, and under its camelCase name a key of the clusters file.

use std::num::NonZeroU32;
use std::path::PathBuf;

use clap::{Args, Command, ValueEnum};
use serde::Deserialize;

use super::clients::{ClientRule, EmulatedVersion, LinkMode, RemovedApisMode};
use super::lists::{allow_list, one_or_many};
use super::units::GoDuration;

#[derive(Args, Clone, Debug, Deserialize, PartialEq)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct ClusterOptions {
    // Only the clusters file has these three.
    #[arg(skip)]
    pub name: String,
    #[arg(skip)]
    #[serde(deserialize_with = "one_or_many")]
    pub server_names: Vec<String>,
    #[arg(skip)]
    pub path_prefix: Option<String>,

    /// Serving certificate, with any intermediates [default: self-issued]
    #[arg(long, value_name = "FILE", help_heading = "Serving certificate")]
    pub tls_cert_file: Option<PathBuf>,

    /// Key of the serving certificate
    #[arg(long, value_name = "FILE", help_heading = "Serving certificate")]
    pub tls_private_key_file: Option<PathBuf>,

    /// Issue and renew the serving certificate under this CA, such as vcluster's server-ca.crt
    #[arg(long, value_name = "FILE", help_heading = "Serving certificate")]
    pub tls_ca_cert_file: Option<PathBuf>,

    /// Key of that CA
    #[arg(long, value_name = "FILE", help_heading = "Serving certificate")]
    pub tls_ca_key_file: Option<PathBuf>,

    /// Names and addresses for an issued certificate, besides loopback's
    #[arg(long, value_name = "NAME", value_delimiter = ',', help_heading = "Serving certificate")]
    #[serde(deserialize_with = "one_or_many")]
    pub tls_san: Vec<String>,

    /// The upstream and the proxy's own credential [default: $KUBECONFIG, ~/.kube/config, in-cluster]
    #[arg(long, value_name = "FILE", help_heading = "Upstream")]
    pub kubeconfig: Option<PathBuf>,

    /// The kubeconfig's context [default: its current one]
    #[arg(long, value_name = "NAME", help_heading = "Upstream")]
    pub context: Option<String>,

    /// Replaces the kubeconfig's server
    #[arg(long, value_name = "URL", help_heading = "Upstream")]
    pub upstream_url: Option<String>,

    /// Send plain gets, lists and watches to this server: vcluster's inner API server [default: the upstream]
    #[arg(long, value_name = "URL", help_heading = "Upstream")]
    pub read_upstream_url: Option<String>,

    /// The name to expect in the upstream's certificate
    #[arg(long, value_name = "NAME", help_heading = "Upstream")]
    pub upstream_server_name: Option<String>,

    /// Send the upstream's own name as Host, for an upstream behind a proxy that routes by it
    #[arg(long, help_heading = "Upstream")]
    pub rewrite_host: bool,

    /// How long an upstream connection may leave a ping unanswered
    #[arg(long, value_name = "DURATION", default_value = "10s", help_heading = "Upstream")]
    pub upstream_ping_timeout: GoDuration,

    /// How the upstream learns who calls [default: front-proxy if its pair is given, else impersonate]
    #[arg(long, value_name = "MODE", help_heading = "Upstream")]
    pub identity: Option<IdentityMode>,

    /// Client certificate that the upstream trusts as a front proxy
    #[arg(long, value_name = "FILE", help_heading = "Upstream")]
    pub proxy_client_cert_file: Option<PathBuf>,

    /// Key of the front-proxy certificate
    #[arg(long, value_name = "FILE", help_heading = "Upstream")]
    pub proxy_client_key_file: Option<PathBuf>,

    /// Take only these of certificate, service-account, oidc, review and host [default: all that are configured]
    #[arg(long, value_name = "LIST", value_delimiter = ',', hide_possible_values = true)]
    #[arg(help_heading = "Authentication")]
    #[serde(deserialize_with = "one_or_many")]
    pub authenticators: Vec<CredentialKind>,

    /// Accept client certificates of this CA
    #[arg(long, value_name = "FILE", help_heading = "Authentication")]
    pub client_ca_file: Option<PathBuf>,

    /// PEM keys that sign service account tokens [default: the upstream's JWKS]
    #[arg(long, value_name = "FILE", value_delimiter = ',', help_heading = "Authentication")]
    #[serde(deserialize_with = "one_or_many")]
    pub service_account_key_file: Vec<PathBuf>,

    /// Issuers of service account tokens [default: the one the upstream publishes]
    #[arg(long, value_name = "ISSUER", value_delimiter = ',', help_heading = "Authentication")]
    #[serde(deserialize_with = "one_or_many")]
    pub service_account_issuer: Vec<String>,

    /// Accepted audiences [default: those that the upstream accepts]
    #[arg(long, value_name = "AUDIENCE", value_delimiter = ',', help_heading = "Authentication")]
    #[serde(deserialize_with = "one_or_many")]
    pub api_audiences: Vec<String>,

    /// Also accept the audience https://kubernetes.default.svc.DOMAIN
    #[arg(long, value_name = "DOMAIN", value_delimiter = ',', help_heading = "Authentication")]
    #[serde(deserialize_with = "one_or_many")]
    pub cluster_domain: Vec<String>,

    /// Forward every request that has no credential, for the upstream to treat as anonymous
    #[arg(long, help_heading = "Authentication")]
    pub anonymous_auth: bool,

    /// Life of a review's answer, never past the token's expiry
    #[arg(long, value_name = "DURATION", default_value = "10s", help_heading = "Authentication")]
    pub review_cache_ttl: GoDuration,

    /// Time an apiserver gets to answer a review or a look-up
    #[arg(long, value_name = "DURATION", default_value = "2s", help_heading = "Authentication")]
    pub review_timeout: GoDuration,

    /// Most tokens in each cache
    #[arg(long, value_name = "COUNT", default_value = "20000", help_heading = "Authentication")]
    pub token_cache_size: NonZeroU32,

    /// Most look-ups, and most reviews of each kind, in flight at one apiserver
    #[arg(long, value_name = "COUNT", default_value = "64", help_heading = "Authentication")]
    pub max_reviews_in_flight: NonZeroU32,

    /// Most TokenReviews of unknown tokens, and most SubjectAccessReviews, a second at one apiserver
    #[arg(long, value_name = "COUNT", default_value = "100", help_heading = "Authentication")]
    pub max_review_rate: NonZeroU32,

    /// Failed reviews a minute after which a client's unknown tokens come second to others'
    #[arg(long, value_name = "COUNT", default_value = "120", help_heading = "Authentication")]
    pub max_client_failures: NonZeroU32,

    /// Most requests in flight that have no credential, and most with a passed-through token that is not yet known
    #[arg(long, value_name = "COUNT", default_value = "256", help_heading = "Authentication")]
    pub max_unidentified_requests: NonZeroU32,

    /// Validate OpenID Connect tokens as this AuthenticationConfiguration file of kube-apiserver says
    #[arg(long, value_name = "FILE", help_heading = "OpenID Connect")]
    pub authentication_config: Option<PathBuf>,

    /// Groups whose members may enter, in which {namespace} and {name} stand for the cluster's
    #[arg(long, value_name = "GROUP", value_delimiter = ',', help_heading = "OpenID Connect")]
    #[serde(deserialize_with = "allow_list")]
    pub oidc_allow_groups: Option<Vec<String>>,

    /// Those for whom this CEL expression over claims, user and cluster is true may enter; true is everyone
    #[arg(long, value_name = "EXPRESSION", help_heading = "OpenID Connect")]
    pub oidc_allow_expression: Option<String>,

    /// Turn the host fallback on, with this kubeconfig
    #[arg(long, value_name = "FILE", help_heading = "Host fallback")]
    pub host_kubeconfig: Option<PathBuf>,

    /// Turn the host fallback on, with the pod's own service account
    #[arg(long, help_heading = "Host fallback")]
    pub host_in_cluster: bool,

    /// Turns the host fallback on, with `KUBECONFIG` or `~/.kube/config`. Only discovery sets it.
    #[arg(skip)]
    #[serde(skip)]
    pub host_in_default_kubeconfig: bool,

    /// Audiences of which a host token must name one [default: the host's own]
    #[arg(long, value_name = "AUDIENCE", value_delimiter = ',', help_heading = "Host fallback")]
    #[serde(deserialize_with = "one_or_many")]
    pub host_audiences: Vec<String>,

    /// Host users that are let in, without the prefix
    #[arg(long, value_name = "USER", value_delimiter = ',', help_heading = "Host fallback")]
    #[serde(deserialize_with = "allow_list")]
    pub host_allow_users: Option<Vec<String>>,

    /// Host groups whose members are let in, without the prefix; system:authenticated is everyone
    #[arg(long, value_name = "GROUP", value_delimiter = ',', help_heading = "Host fallback")]
    #[serde(deserialize_with = "allow_list")]
    pub host_allow_groups: Option<Vec<String>>,

    /// Put before the names of host users and groups
    #[arg(long, value_name = "PREFIX", default_value = "host:", help_heading = "Host fallback")]
    pub host_prefix: String,

    /// Who gets metadata.selfLink; auto is everyone but Kubernetes components of 1.20 and later
    #[arg(long, value_name = "MODE", default_value = "auto", help_heading = "Repairs")]
    pub self_link: LinkMode,

    /// Clients that always get links: agent:PATTERN, user:PATTERN or group:PATTERN, with * as wildcard
    #[arg(long, value_name = "RULE", value_delimiter = ',', help_heading = "Repairs")]
    #[serde(deserialize_with = "one_or_many")]
    pub self_link_always: Vec<ClientRule>,

    /// Clients that get no links, unless --self-link-always names them too
    #[arg(long, value_name = "RULE", value_delimiter = ',', help_heading = "Repairs")]
    #[serde(deserialize_with = "one_or_many")]
    pub self_link_never: Vec<ClientRule>,

    /// Who is served the API versions that Kubernetes has removed, translated to their successors
    #[arg(long, value_name = "MODE", default_value = "never", help_heading = "Repairs")]
    pub removed_apis: RemovedApisMode,

    /// Clients that are served removed API versions in any mode: agent:PATTERN, user:PATTERN or group:PATTERN
    #[arg(long, value_name = "RULE", value_delimiter = ',', help_heading = "Repairs")]
    #[serde(deserialize_with = "one_or_many")]
    pub removed_apis_for: Vec<ClientRule>,

    /// Serve all clients, or those of a rule, as that Kubernetes release did; implies the removed versions
    #[arg(long, value_name = "[RULE=]1.N", value_delimiter = ',', help_heading = "Repairs")]
    #[serde(deserialize_with = "one_or_many")]
    pub emulated_version: Vec<EmulatedVersion>,

    /// Accept PodSecurityPolicies from those clients and discard them, so that old charts install; none is enforced
    #[arg(long, help_heading = "Repairs")]
    pub discard_pod_security_policies: bool,

    /// Retry a pod create that priority admission refuses, without priority and preemptionPolicy
    #[arg(long, help_heading = "Repairs")]
    pub repair_pod_priority: bool,

    /// The pod's rotating token, sent in place of its earlier ones; for a passthrough sidecar on loopback
    #[arg(long, value_name = "FILE", help_heading = "Repairs")]
    pub replace_stale_tokens: Option<PathBuf>,
}

#[derive(ValueEnum, Clone, Copy, Debug, Deserialize, PartialEq)]
#[serde(rename_all = "kebab-case")]
pub enum IdentityMode {
    FrontProxy,
    Impersonate,
    Passthrough,
}

#[derive(ValueEnum, Clone, Copy, Debug, Deserialize, PartialEq)]
#[serde(rename_all = "kebab-case")]
pub enum CredentialKind {
    Certificate,
    ServiceAccount,
    Oidc,
    Review,
    Host,
}

impl Default for ClusterOptions {
    fn default() -> Self {
        defaults()
    }
}

/// The flags' defaults, so that each is written once.
#[expect(clippy::expect_used, reason = "no flag is required, and no input is involved")]
pub(super) fn defaults<T: Args>() -> T {
    let matches = T::augment_args(Command::new("defaults")).get_matches_from(["defaults"]);
    T::from_arg_matches(&matches).expect("every flag is optional or has a default")
}

impl ClusterOptions {
    pub(super) fn files_mut(&mut self) -> impl Iterator<Item = &mut PathBuf> {
        let single = [
            &mut self.tls_cert_file,
            &mut self.tls_private_key_file,
            &mut self.tls_ca_cert_file,
            &mut self.tls_ca_key_file,
            &mut self.kubeconfig,
            &mut self.proxy_client_cert_file,
            &mut self.proxy_client_key_file,
            &mut self.client_ca_file,
            &mut self.authentication_config,
            &mut self.host_kubeconfig,
            &mut self.replace_stale_tokens,
        ];
        single.into_iter().flatten().chain(&mut self.service_account_key_file)
    }
}
