//! Makes a discovered vcluster's settings from the flags, which the operator wrote, and from what its tenant has stored.

use std::net::SocketAddr;
use std::sync::Arc;

use clap::ValueEnum;

use super::annotations;
use super::cluster::{Authentication, ClusterConfig, IdentityConfig, InlineAccess, KubeSource, UpstreamConfig};
use super::discovery_options::{DiscoveryOptions, is_pod};
use super::lists::first_set;
use super::oidc::{NAMESPACE, split_name};
use super::options::{ClusterOptions, CredentialKind, IdentityMode};
use super::pem::{Inline, PairSource, PemSource};
use super::policy::Policy;
use super::serving::{Authority, ServingConfig};
use super::vcluster::{Discovered, Obstacle, VclusterService};
use crate::error::SetupError;

/// Every vcluster's certificate has it, while not every one has its Service's address.
const SERVER_NAME: &str = "localhost";

/// What is kept of a vcluster's two Secrets.
#[derive(Default)]
pub struct VclusterKeys {
    pub access: InlineAccess,
    pub server_ca_key: Option<Inline>,
    pub client_ca: Option<Inline>,
    pub front_proxy: Option<(Inline, Inline)>,
    /// Where it is not `cluster.local`.
    pub cluster_domain: Option<String>,
}

pub struct Template {
    options: ClusterOptions,
    /// What `options` resolve to.
    defaults: ClusterConfig,
    identity: Option<IdentityMode>,
    domain: Option<String>,
    /// Where vclusters are found.
    pub host: UpstreamConfig,
}

impl Template {
    pub fn new(discovery: &DiscoveryOptions, flags: &ClusterOptions) -> Result<Self, SetupError> {
        check_flags(discovery, flags)?;
        let (mut options, source) = (flags.clone(), host_source(discovery));
        if !discovery.discovery_host_fallback
            && options.authenticators.is_empty()
            && flags.identity != Some(IdentityMode::Passthrough)
        {
            options.authenticators = CredentialKind::value_variants().into();
            options.authenticators.retain(|kind| *kind != CredentialKind::Host);
        }
        // Each vcluster brings the pair that this mode would ask for.
        options.identity.take_if(|mode| *mode == IdentityMode::FrontProxy);
        // Also where no host user is let in, the host's keys keep its tokens from being shown to a tenant.
        if flags.identity != Some(IdentityMode::Passthrough) {
            if options.host_kubeconfig.is_none() && !options.host_in_cluster {
                options.host_kubeconfig = discovery.discovery_kubeconfig.clone();
                options.host_in_cluster = source == KubeSource::InCluster;
                options.host_in_default_kubeconfig = source == KubeSource::Default;
            }
            if options.host_allow_users.is_none() && options.host_allow_groups.is_none() {
                options.host_allow_groups = Some(default_host_group(discovery).into_iter().collect());
            }
        }
        let defaults = ClusterConfig::resolve(&options)?;
        if !discovery.host_authorization {
            defaults.require_oidc_rule()?;
        }
        let host = UpstreamConfig { source, server_name: None, rewrite_host: true, ..defaults.upstream.clone() };
        Ok(Self { options, defaults, identity: flags.identity, domain: discovery.discovery_domain.clone(), host })
    }

    /// What holds for every vcluster.
    pub fn authentication(&self) -> &Authentication {
        &self.defaults.authentication
    }

    /// Where the host fallback sends its reviews.
    pub fn reviewer(&self) -> Option<&UpstreamConfig> {
        self.defaults.authentication.host.as_ref().map(|host| &host.api)
    }

    pub fn cluster(&self, service: &VclusterService, keys: Result<VclusterKeys, Obstacle>) -> ClusterConfig {
        let (id, mut options) = (&service.id, self.options.clone());
        let mut ignored = annotations::apply(&service.annotations, &mut options);
        let mut config = ClusterConfig::resolve(&options).unwrap_or_else(|error| {
            ignored = Some(error.within("its annotations are ignored"));
            self.defaults.clone()
        });
        config = config.named(id.to_string());
        config.path_prefix = id.path_prefix();
        config.own_name = self.domain.as_ref().map(|domain| id.server_name(domain));
        config.own_name.take_if(|name| self.options.tls_san.iter().any(|own| own.trim().eq_ignore_ascii_case(name)));
        // Without an address and a CA this reaches nothing, least of all the operator's own kubeconfig.
        config.upstream.source = KubeSource::Inline(Arc::default());
        self.set_allow_lists(&mut config);
        let obstacle = match (&service.address, keys) {
            (Err(obstacle), _) => Some(obstacle.clone()),
            (_, Err(obstacle)) => Some(obstacle),
            (Ok(address), Ok(keys)) => self.connect(&mut config, *address, keys).err().map(Obstacle::Broken),
        };
        let may_impersonate = self.identity.is_none();
        let discovered = Discovered { id: id.clone(), uid: service.uid.clone(), obstacle, ignored, may_impersonate };
        ClusterConfig { policy: Policy::DISCOVERY, vcluster: Some(discovered.into()), ..config }
    }

    /// Gives these allow lists to a vcluster, which may have been found under earlier ones.
    pub fn set_allow_lists(&self, vcluster: &mut ClusterConfig) {
        vcluster.copy_allow_lists(&self.defaults);
        let (namespace, _) = split_name(&vcluster.name);
        if let Some(host) = &mut vcluster.authentication.host {
            let entries = host.allow_users.iter_mut().chain(&mut host.allow_groups);
            entries.for_each(|entry| *entry = entry.replace(NAMESPACE, namespace));
        }
    }

    /// Takes from `keys` only what these settings use.
    fn connect(&self, config: &mut ClusterConfig, address: SocketAddr, keys: VclusterKeys) -> Result<(), SetupError> {
        let VclusterKeys { mut access, server_ca_key, client_ca, front_proxy, cluster_domain } = keys;
        if let (Some(name), Some(certificate), Some(key)) = (&config.own_name, &access.authority, server_ca_key) {
            let authority = Authority::Given(PairSource::inline(certificate.clone(), key));
            config.serving = Some(ServingConfig::Issued { authority, names: vec![name.clone()] });
        }
        config.identity = match (self.identity, front_proxy) {
            (Some(IdentityMode::Passthrough), _) => IdentityConfig::Passthrough,
            (Some(IdentityMode::Impersonate), _) | (None, None) => IdentityConfig::Impersonate,
            (_, Some((certificate, key))) => IdentityConfig::FrontProxy(PairSource::inline(certificate, key)),
            (Some(IdentityMode::FrontProxy), None) => {
                return Err(SetupError::new(
                    "its certificates lack front-proxy-client.crt or its key",
                    "add them to the Secret, or run the gateway without --identity=front-proxy",
                ));
            }
        };
        if config.identity == IdentityConfig::Passthrough {
            (access.pair, access.token) = (None, None);
        } else {
            config.authentication.client_ca =
                client_ca.filter(|_| config.authentication.accepted.certificate).map(PemSource::Inline);
            let audience = cluster_domain.map(|domain| format!("https://kubernetes.default.svc.{domain}"));
            config.authentication.domain_audiences.extend(audience);
        }
        config.upstream.reach_vcluster(address, access);
        Ok(())
    }
}

impl UpstreamConfig {
    pub fn reach_vcluster(&mut self, address: SocketAddr, access: InlineAccess) {
        self.source = KubeSource::Inline(access.into());
        self.url = format!("https://{address}").parse().ok();
        self.server_name.get_or_insert_with(|| SERVER_NAME.into());
    }
}

/// A pod's `KUBECONFIG` may well be that of a vcluster, so in a pod only the flag names another host.
fn host_source(discovery: &DiscoveryOptions) -> KubeSource {
    match &discovery.discovery_kubeconfig {
        Some(path) => KubeSource::File(path.clone()),
        None if is_pod() => KubeSource::InCluster,
        None => KubeSource::Default,
    }
}

/// The host's users that get past the allow-lists where the operator has written none.
fn default_host_group(discovery: &DiscoveryOptions) -> Option<String> {
    match (discovery.discovery_host_fallback, discovery.host_authorization) {
        (false, _) => None,
        (true, false) => Some(format!("system:serviceaccounts:{NAMESPACE}")),
        // The host's RBAC is then the only rule, also for the namespace's own accounts.
        (true, true) => Some("system:authenticated".into()),
    }
}

fn check_flags(discovery: &DiscoveryOptions, flags: &ClusterOptions) -> Result<(), SetupError> {
    let of_one_cluster = first_set([
        ("--kubeconfig", flags.kubeconfig.is_some()),
        ("--context", flags.context.is_some()),
        ("--upstream-url", flags.upstream_url.is_some()),
        ("--read-upstream-url", flags.read_upstream_url.is_some()),
        ("--proxy-client-cert-file", flags.proxy_client_cert_file.is_some()),
        ("--proxy-client-key-file", flags.proxy_client_key_file.is_some()),
        ("--client-ca-file", flags.client_ca_file.is_some()),
        ("--service-account-key-file", !flags.service_account_key_file.is_empty()),
        ("--service-account-issuer", !flags.service_account_issuer.is_empty()),
        ("--replace-stale-tokens", flags.replace_stale_tokens.is_some()),
    ]);
    if let Some(flag) = of_one_cluster {
        return Err(SetupError::new(
            format!("{flag} describes one cluster, while --discover-vclusters finds each one's settings"),
            format!("drop {flag}; the host's kubeconfig is given as --discovery-kubeconfig"),
        ));
    }
    if discovery.host_authorization && flags.identity == Some(IdentityMode::Passthrough) {
        return Err(SetupError::new(
            "--host-authorization can't work with --identity=passthrough, where the upstream alone authenticates callers",
            "keep one of them",
        ));
    }
    if !discovery.discovery_host_fallback && (flags.host_allow_users.is_some() || flags.host_allow_groups.is_some()) {
        return Err(SetupError::new(
            "--discovery-host-fallback=false is combined with an allow-list of host users",
            "keep one of them",
        ));
    }
    flags.check_authenticators_of_gateway(discovery.discovery_host_fallback)
}
