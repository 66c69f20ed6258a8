//! One cluster's settings, checked against each other.

use std::num::NonZeroU32;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use http::Uri;
use rustls::pki_types::DnsName;

use super::authenticators::Accepted;
use super::clients::{EmulatedVersion, LinkPolicy, RemovedApisPolicy};
use super::lists::{first_set, names};
use super::oidc::OidcConfig;
use super::options::{ClusterOptions, IdentityMode};
use super::pem::{Inline, PairSource, PemSource};
use super::policy::Policy;
use super::serving::ServingConfig;
use super::stale_tokens::StaleTokens;
use super::units::GoDuration;
use super::vcluster::{Discovered, Obstacle};
use crate::error::SetupError;

#[derive(Clone, Debug, PartialEq)]
pub struct ClusterConfig {
    pub name: String,
    /// In lower case. A cluster with none answers to every name.
    pub server_names: Vec<String>,
    /// Empty, or `/a/b` with no slash at the end.
    pub path_prefix: String,
    /// A name at which the cluster answers too, and needs no prefix.
    pub own_name: Option<String>,
    /// The certificate for its names, where it is not the process's.
    pub serving: Option<ServingConfig>,
    pub upstream: UpstreamConfig,
    /// Where plain reads go, if not to `upstream`. It has the same CA and credentials.
    pub read_upstream: Option<UpstreamConfig>,
    pub identity: IdentityConfig,
    pub authentication: Authentication,
    pub links: LinkPolicy,
    pub removed_apis: RemovedApisPolicy,
    pub repair_pod_priority: bool,
    pub stale_tokens: Option<StaleTokens>,
    pub policy: Policy,
    /// What discovery knows of the cluster, if it has found it.
    pub vcluster: Option<Arc<Discovered>>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct UpstreamConfig {
    pub source: KubeSource,
    pub context: Option<String>,
    pub url: Option<Uri>,
    pub server_name: Option<String>,
    pub rewrite_host: bool,
    pub ping_timeout: Duration,
}

#[derive(Clone, Debug, PartialEq)]
pub enum KubeSource {
    /// `KUBECONFIG`, then `~/.kube/config`, then in-cluster.
    Default,
    File(PathBuf),
    InCluster,
    Inline(Arc<InlineAccess>),
}

/// All that is taken from a tenant's kubeconfig, and the CA that its server must prove itself to.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct InlineAccess {
    pub authority: Option<Inline>,
    pub pair: Option<(Inline, Inline)>,
    pub token: Option<Inline>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum IdentityConfig {
    FrontProxy(PairSource),
    Impersonate,
    Passthrough,
    /// Whoever shows this secret owns the kubeconfig. Only `vestibule run` chooses it, and no flag, key or annotation can.
    Owner(Inline),
}

#[derive(Clone, Debug, PartialEq)]
pub struct Authentication {
    pub accepted: Accepted,
    pub client_ca: Option<PemSource>,
    pub key_files: Vec<PathBuf>,
    pub issuers: Vec<String>,
    /// Empty means those that the upstream accepts.
    pub audiences: Vec<String>,
    /// Accepted in addition, one for each cluster domain.
    pub domain_audiences: Vec<String>,
    pub anonymous: bool,
    pub review_cache_ttl: Duration,
    pub review_timeout: Duration,
    pub cache_size: u64,
    pub max_reviews_in_flight: NonZeroU32,
    pub max_review_rate: NonZeroU32,
    pub max_client_failures: NonZeroU32,
    pub max_unidentified_requests: NonZeroU32,
    pub oidc: Option<OidcConfig>,
    pub host: Option<HostConfig>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct HostConfig {
    pub api: UpstreamConfig,
    pub audiences: Vec<String>,
    pub allow_users: Vec<String>,
    pub allow_groups: Vec<String>,
    pub prefix: String,
}

impl ClusterConfig {
    /// The only cluster of a process that has no clusters file.
    pub fn from_flags(flags: &ClusterOptions) -> Result<Self, SetupError> {
        flags.check_authenticators()?;
        Ok(Self::resolve(flags)?.named("default".into()))
    }

    /// Among several clusters, a login alone does not say where its user belongs.
    pub(super) fn require_oidc_rule(&self) -> Result<(), SetupError> {
        let Authentication { oidc, accepted, .. } = &self.authentication;
        oidc.iter().filter(|_| accepted.oidc).try_for_each(OidcConfig::require_rule)
    }

    /// Tells a vcluster from an earlier one of the same name.
    pub fn uid(&self) -> Option<&str> {
        Some(&self.vcluster.as_ref()?.uid)
    }

    /// Why a vcluster's objects give no upstream.
    pub fn obstacle(&self) -> Option<Obstacle> {
        self.vcluster.as_ref()?.obstacle.clone()
    }

    /// Whether `path` is the cluster's prefix, or lies below it.
    pub fn covers_path(&self, path: &str) -> bool {
        path.strip_prefix(&self.path_prefix).is_some_and(|rest| rest.is_empty() || rest.starts_with('/'))
    }

    pub(super) fn named(mut self, name: String) -> Self {
        if let Some(oidc) = &mut self.authentication.oidc {
            oidc.cluster = name.clone();
        }
        Self { name, ..self }
    }

    /// All but how the cluster is named and chosen.
    pub(super) fn resolve(options: &ClusterOptions) -> Result<Self, SetupError> {
        let upstream = UpstreamConfig {
            source: options.kubeconfig.clone().map_or(KubeSource::Default, KubeSource::File),
            context: not_blank("--context", options.context.as_ref())?,
            url: options.upstream_url.as_deref().map(|text| url("--upstream-url", text)).transpose()?,
            server_name: not_blank("--upstream-server-name", options.upstream_server_name.as_ref())?,
            rewrite_host: options.rewrite_host,
            ping_timeout: above_zero("--upstream-ping-timeout", options.upstream_ping_timeout)?,
        };
        let read_url = options.read_upstream_url.as_deref().map(|text| url("--read-upstream-url", text)).transpose()?;
        let accepted = Accepted::of(options);
        Ok(Self {
            read_upstream: read_url.map(|url| UpstreamConfig { url: Some(url), ..upstream.clone() }),
            name: String::new(),
            server_names: Vec::new(),
            path_prefix: String::new(),
            own_name: None,
            serving: None,
            identity: identity(options)?,
            authentication: Authentication {
                accepted,
                client_ca: options.client_ca_file.clone().filter(|_| accepted.certificate).map(PemSource::File),
                key_files: options.service_account_key_file.clone(),
                issuers: names("--service-account-issuer", &options.service_account_issuer)?,
                audiences: names("--api-audiences", &options.api_audiences)?,
                domain_audiences: names("--cluster-domain", &options.cluster_domain)?
                    .iter()
                    .map(|domain| domain_audience(domain))
                    .collect::<Result<_, _>>()?,
                anonymous: options.anonymous_auth,
                review_cache_ttl: options.review_cache_ttl.0,
                review_timeout: above_zero("--review-timeout", options.review_timeout)?,
                cache_size: options.token_cache_size.get().into(),
                max_reviews_in_flight: options.max_reviews_in_flight,
                max_review_rate: options.max_review_rate,
                max_client_failures: options.max_client_failures,
                max_unidentified_requests: options.max_unidentified_requests,
                oidc: OidcConfig::of(options)?,
                // Also where no host user is let in, the host's keys keep its tokens from the upstream.
                host: host(options, upstream.ping_timeout)?.filter(|_| accepted.has_reviews()),
            },
            upstream,
            links: LinkPolicy {
                mode: options.self_link,
                always: options.self_link_always.clone(),
                never: options.self_link_never.clone(),
            },
            removed_apis: removed_apis(options)?,
            repair_pod_priority: options.repair_pod_priority,
            stale_tokens: StaleTokens::of(options)?,
            policy: Policy::FLAGS,
            vcluster: None,
        })
    }
}

fn removed_apis(options: &ClusterOptions) -> Result<RemovedApisPolicy, SetupError> {
    EmulatedVersion::check_agreement(&options.emulated_version)?;
    let policy = RemovedApisPolicy {
        mode: options.removed_apis,
        clients: options.removed_apis_for.clone(),
        emulated: options.emulated_version.clone(),
        discards_pod_security_policies: options.discard_pod_security_policies,
    };
    if policy.discards_pod_security_policies && !policy.is_on() {
        return Err(SetupError::new(
            "--discard-pod-security-policies applies only to clients that are served removed API versions",
            "add --removed-apis=always, --removed-apis-for or --emulated-version, or drop it",
        ));
    }
    Ok(policy)
}

fn identity(options: &ClusterOptions) -> Result<IdentityConfig, SetupError> {
    let pair = PairSource::both_or_neither(
        ("--proxy-client-cert-file", &options.proxy_client_cert_file),
        ("--proxy-client-key-file", &options.proxy_client_key_file),
    )?;
    match (options.identity, pair) {
        (None | Some(IdentityMode::FrontProxy), Some(pair)) => Ok(IdentityConfig::FrontProxy(pair)),
        (Some(IdentityMode::FrontProxy), None) => Err(SetupError::new(
            "--identity=front-proxy needs a certificate that the upstream trusts as a front proxy",
            "set --proxy-client-cert-file and --proxy-client-key-file, or use --identity=impersonate",
        )),
        (Some(_), Some(_)) => Err(SetupError::new(
            "--proxy-client-cert-file is used only with --identity=front-proxy",
            "drop --identity, or drop the front-proxy pair",
        )),
        (None | Some(IdentityMode::Impersonate), None) => Ok(IdentityConfig::Impersonate),
        (Some(IdentityMode::Passthrough), None) => match authentication_flag(options) {
            None => Ok(IdentityConfig::Passthrough),
            Some(flag) => Err(SetupError::new(
                format!(
                    "{flag} can't work with --identity=passthrough, where the upstream alone authenticates callers"
                ),
                format!("drop {flag}, or use --identity=front-proxy or --identity=impersonate"),
            )),
        },
    }
}

fn authentication_flag(options: &ClusterOptions) -> Option<&'static str> {
    first_set([
        ("--authenticators", !options.authenticators.is_empty()),
        ("--client-ca-file", options.client_ca_file.is_some()),
        ("--service-account-key-file", !options.service_account_key_file.is_empty()),
        ("--service-account-issuer", !options.service_account_issuer.is_empty()),
        ("--api-audiences", !options.api_audiences.is_empty()),
        ("--cluster-domain", !options.cluster_domain.is_empty()),
        ("--authentication-config", options.authentication_config.is_some()),
        ("--host-kubeconfig", options.host_kubeconfig.is_some()),
        ("--host-in-cluster", options.host_in_cluster),
    ])
}

fn host(options: &ClusterOptions, ping_timeout: Duration) -> Result<Option<HostConfig>, SetupError> {
    let [users, groups] =
        [&options.host_allow_users, &options.host_allow_groups].map(|list| list.as_deref().unwrap_or_default());
    let source = match (&options.host_kubeconfig, options.host_in_cluster) {
        (Some(path), false) => KubeSource::File(path.clone()),
        (None, true) => KubeSource::InCluster,
        (Some(_), true) => {
            return Err(SetupError::new("--host-kubeconfig and --host-in-cluster are both set", "keep one of them"));
        }
        (None, false) if options.host_in_default_kubeconfig => KubeSource::Default,
        (None, false) => {
            let stray = first_set([
                ("--host-audiences", !options.host_audiences.is_empty()),
                ("--host-allow-users", !users.is_empty()),
                ("--host-allow-groups", !groups.is_empty()),
            ]);
            let Some(flag) = stray else { return Ok(None) };
            return Err(SetupError::new(
                format!("{flag} is set, but the host fallback is off"),
                format!("add --host-kubeconfig or --host-in-cluster, or drop {flag}"),
            ));
        }
    };
    let prefix = &options.host_prefix;
    if "system:".starts_with(prefix) || prefix.starts_with("system:") || prefix.trim() != prefix {
        return Err(SetupError::new(
            format!("--host-prefix {prefix:?} does not keep host names apart from the cluster's own system: names"),
            "use a prefix such as host:",
        ));
    }
    if Accepted::of(options).host && options.host_allow_users.is_none() && options.host_allow_groups.is_none() {
        return Err(SetupError::new(
            "the host fallback is on, and no list says which of the host's users may enter",
            "name them with --host-allow-users or --host-allow-groups, or let in every user and pod of the host with \
             --host-allow-groups=system:authenticated",
        ));
    }
    Ok(Some(HostConfig {
        api: UpstreamConfig { source, context: None, url: None, server_name: None, rewrite_host: true, ping_timeout },
        audiences: names("--host-audiences", &options.host_audiences)?,
        allow_users: names("--host-allow-users", users)?,
        allow_groups: names("--host-allow-groups", groups)?,
        prefix: prefix.clone(),
    }))
}

fn not_blank(flag: &str, given: Option<&String>) -> Result<Option<String>, SetupError> {
    names(flag, given.cloned().as_slice()).map(|_| given.cloned())
}

fn domain_audience(domain: &str) -> Result<String, SetupError> {
    let name = format!("kubernetes.default.svc.{}", domain.trim_matches('.'));
    if DnsName::try_from(name.as_str()).is_err() {
        return Err(SetupError::new(
            format!("--cluster-domain {domain:?} is not a domain"),
            "write it as in vcluster's networking.advanced.clusterDomain, such as k8s.example",
        ));
    }
    Ok(format!("https://{name}"))
}

fn above_zero(flag: &str, GoDuration(duration): GoDuration) -> Result<Duration, SetupError> {
    if duration.is_zero() {
        return Err(SetupError::new(format!("{flag} is zero"), "write a duration such as 10s"));
    }
    Ok(duration)
}

fn url(flag: &str, text: &str) -> Result<Uri, SetupError> {
    let url = text.parse::<Uri>().ok().filter(|url| matches!(url.scheme_str(), Some("https" | "http")));
    url.ok_or_else(|| SetupError::new(format!("{flag} is not an https URL"), "write it as https://HOST:PORT"))
}
