//! Keeps a plugin's token, which may count at every vcluster, from a server that a tenant could pose as.

use std::net::IpAddr;
use std::path::Path;

use http::Uri;
use x509_parser::parse_x509_certificate;

use super::{KubeconfigArgs, vcluster};
use crate::config::vcluster::VclusterId;
use crate::error::SetupError;
use crate::files::reload::Sources;
use crate::tls::pem::Pem;

/// What kubeadm and vcluster, k0s, and k3s call a cluster's CA. k3s adds `@` and a time.
const CLUSTER_CA_NAMES: [&str; 3] = ["kubernetes", "kubernetes-ca", "k3s-server-ca"];
/// As in `NAME.NAMESPACE.example.com`.
const LABELS_OF_OWN_NAME: usize = 4;

/// `wanted` is the vcluster that the kubeconfig is for, if that is known.
pub fn refuse(wanted: Option<&VclusterId>, server: &str, args: &KubeconfigArgs) -> Result<(), SetupError> {
    // With the system's CAs, the certificate is that of an ingress.
    if args.system_ca {
        return Ok(());
    }
    let (url, domain) = (server.parse::<Uri>().unwrap_or_default(), args.discovery_domain.as_deref());
    let mut names = url.host().into_iter().chain(args.tls_server_name.as_deref());
    let own = wanted.filter(|id| vcluster::has_own_certificate(id, server, args.tls_server_name.as_deref()));
    if let Some(owner) = own.cloned().or_else(|| names.clone().find_map(|name| vcluster::named(name, domain?))) {
        return Err(SetupError::new(
            format!(
                "the own name of {owner} is served under its tenant's CA, so the tenant could take the login's token"
            ),
            format!(
                "give the gateway's own URL as --server, its CA as --certificate-authority, and --cluster {}",
                wanted.unwrap_or(&owner)
            ),
        ));
    }
    // Without the domain, only the CA tells a vcluster's own name from the gateway's.
    let is_undiscovered = wanted.is_none() && args.issuer.cluster.is_some();
    let is_in_doubt = domain.is_none() && !is_undiscovered && names.any(may_be_own_name);
    match &args.certificate_authority {
        Some(file) if is_in_doubt && has_cluster_ca(file)? => Err(SetupError::new(
            "--certificate-authority is a cluster's own, and may be a tenant's CA, so the tenant could take the login's token",
            "give the gateway's own URL, CA and --discovery-domain, or name the cluster of a single proxy as --cluster NAME",
        )),
        _ => Ok(()),
    }
}

fn may_be_own_name(name: &str) -> bool {
    name.parse::<IpAddr>().is_err() && name.split('.').count() >= LABELS_OF_OWN_NAME
}

fn has_cluster_ca(file: &Path) -> Result<bool, SetupError> {
    let certificates = Pem::read(&mut Sources::default(), "--certificate-authority", file)?.certificates()?;
    let is_clusters = |name: &str| name.split('@').next().is_some_and(|name| CLUSTER_CA_NAMES.contains(&name));
    let mut parsed = certificates.iter().filter_map(|der| parse_x509_certificate(der).ok());
    Ok(parsed.any(|(_, ca)| ca.subject().iter_common_name().any(|name| name.as_str().is_ok_and(is_clusters))))
}
