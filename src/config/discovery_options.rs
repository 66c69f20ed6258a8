//! The flags that say where to look for vclusters.

use std::num::NonZeroU32;
use std::path::PathBuf;

use clap::{ArgAction, Args};
use rustls::pki_types::DnsName;

use super::lists::first_set;
use super::vcluster::is_name;
use crate::error::SetupError;

#[derive(Args, Clone, Debug)]
#[command(next_help_heading = "Discovery")]
pub struct DiscoveryOptions {
    /// Be a gateway for every vcluster on the host; the other flags are then their defaults
    #[arg(long)]
    pub discover_vclusters: bool,

    /// The host, and the proxy's credential there [default: in-cluster in a pod, else $KUBECONFIG, ~/.kube/config]
    #[arg(long, value_name = "FILE")]
    pub discovery_kubeconfig: Option<PathBuf>,

    /// Serve each vcluster as NAME.NAMESPACE.DOMAIN, besides /clusters/NAMESPACE/NAME
    #[arg(long, value_name = "DOMAIN", value_parser = domain)]
    pub discovery_domain: Option<String>,

    /// Look only in these namespaces [default: all]
    #[arg(long, value_name = "NAME", value_delimiter = ',', value_parser = namespace)]
    pub discovery_namespaces: Vec<String>,

    /// Take only the vclusters whose Service matches this label selector
    #[arg(long, value_name = "SELECTOR", value_parser = selector)]
    pub discovery_selector: Option<String>,

    /// Most vclusters; at the limit, the namespace that has the most gives way
    #[arg(long, value_name = "COUNT", default_value = "2000")]
    pub discovery_max_clusters: NonZeroU32,

    /// Let host users in: those of --host-allow-users and --host-allow-groups, or else the service accounts of each
    /// vcluster's own namespace
    #[arg(long, value_name = "BOOL", default_value = "true", action = ArgAction::Set, hide_possible_values = true)]
    #[arg(num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    pub discovery_host_fallback: bool,

    /// Let the host's RBAC decide who of OpenID Connect's and the host's users enters a vcluster, and as what
    #[arg(long)]
    pub host_authorization: bool,

    /// The CA that GET /kubeconfig has clients trust [default: that of the gateway's certificate, if it is at hand]
    #[arg(long, value_name = "FILE")]
    pub root_ca_file: Option<PathBuf>,
}

impl DiscoveryOptions {
    pub(super) fn check(&self) -> Result<(), SetupError> {
        let given = first_set([
            ("--discovery-kubeconfig", self.discovery_kubeconfig.is_some()),
            ("--discovery-domain", self.discovery_domain.is_some()),
            ("--discovery-namespaces", !self.discovery_namespaces.is_empty()),
            ("--discovery-selector", self.discovery_selector.is_some()),
            ("--host-authorization", self.host_authorization),
            ("--root-ca-file", self.root_ca_file.is_some()),
        ]);
        match given.filter(|_| !self.discover_vclusters) {
            Some(flag) => Err(SetupError::new(
                format!("{flag} is set, but discovery is off"),
                format!("add --discover-vclusters, or drop {flag}"),
            )),
            None => Ok(()),
        }
    }
}

pub fn is_pod() -> bool {
    std::env::var_os("KUBERNETES_SERVICE_HOST").is_some_and(|host| !host.is_empty())
}

/// Takes the domain also as it stands in a wildcard record.
pub fn domain(text: &str) -> Result<String, &'static str> {
    let name = text.trim().trim_start_matches("*.").trim_matches('.').to_lowercase();
    DnsName::try_from(name.as_str()).map_err(|_| "write a domain without scheme or port, such as k8s.example.com")?;
    Ok(name)
}

fn namespace(text: &str) -> Result<String, &'static str> {
    Some(text.trim().to_owned()).filter(|name| is_name(name)).ok_or("write namespaces' names, with commas between")
}

/// The host validates the syntax. A blank one is refused here, since it would select every vcluster.
fn selector(text: &str) -> Result<String, &'static str> {
    Some(text.trim().to_owned()).filter(|text| !text.is_empty()).ok_or("write it as for kubectl, such as tier=gold")
}
