//! Reads a vcluster's two Secrets, and picks out what the proxy can use.

use std::collections::BTreeMap;

use futures_util::future::try_join;
use k8s_openapi::ByteString;
use x509_parser::extensions::GeneralName;

use super::authorities;
use super::host::{HostClient, explain};
use super::object::Object;
use crate::api::identity::is_dns_subdomain;
use crate::apiserver::ApiError;
use crate::config::vcluster::{Obstacle, VclusterId};
use crate::config::{Inline, InlineAccess, VclusterKeys};
use crate::error::SetupError;
use crate::files::text;
use crate::kubeconfig::inline;
use crate::tls::pem::Pem;

/// Several times what vcluster writes with the longest RSA keys.
const LARGEST_KUBECONFIG: usize = 32 << 10;
const LARGEST_PEM: usize = 16 << 10;
const REWRITE: &str = "put back what vcluster wrote there";

struct Data {
    secret: String,
    values: BTreeMap<String, ByteString>,
}

/// The outer error says nothing about the vcluster.
pub async fn keys(host: &HostClient, id: &VclusterId) -> Result<Result<VclusterKeys, Obstacle>, ApiError> {
    let names = [id.kubeconfig_secret(), id.certificates_secret()];
    let (kubeconfig, certificates) =
        try_join(host.secret(&id.namespace, &names[0]), host.secret(&id.namespace, &names[1])).await?;
    // k3s and k0s had no Secret with certificates at first.
    let certificates = certificates.map(|secret| Data::of(&names[1], Some(secret))).transpose();
    Ok(certificates.and_then(|certificates| Ok(pick(&Data::of(&names[0], kubeconfig)?, certificates.as_ref())?)))
}

/// The credential that a vcluster exports, and its CA. Whoever may not read its certificates gets the CA of its
/// kubeconfig.
pub async fn access(host: &HostClient, id: &VclusterId) -> Result<InlineAccess, SetupError> {
    let name = id.kubeconfig_secret();
    let exported = Data::of(&name, host.secret(&id.namespace, &name).await.map_err(explain)?)?.access("config")?;
    Ok(match keys(host, id).await {
        Ok(Ok(keys)) => InlineAccess { authority: keys.access.authority, ..exported },
        _ => exported,
    })
}

fn pick(kubeconfig: &Data, certificates: Option<&Data>) -> Result<VclusterKeys, SetupError> {
    let exported = kubeconfig.access("config")?;
    if let Some(keys) = certificates.map(|data| from_certificates(data, &exported)).transpose()?.flatten() {
        return Ok(keys);
    }
    if exported.authority.is_none() {
        return Err(SetupError::new(
            format!(
                "the kubeconfig in the Secret {} has no CA, and no other Secret has the vcluster's",
                kubeconfig.secret
            ),
            "turn off exportKubeConfig.insecure",
        ));
    }
    Ok(VclusterKeys { client_ca: authorities::client_ca(&exported), access: exported, ..VclusterKeys::default() })
}

/// None if the vcluster does not run under these certificates. One that a release before 0.25 created has only
/// `ca.crt`, for servers and clients alike.
fn from_certificates(certificates: &Data, exported: &InlineAccess) -> Result<Option<VclusterKeys>, SetupError> {
    let pem = |key| certificates.text(key, LARGEST_PEM);
    let (server_ca, server_ca_key) = match (pem("server-ca.crt")?, pem("ca.crt")?) {
        (Some(certificate), _) => (certificate, pem("server-ca.key")?),
        (None, Some(certificate)) => (certificate, pem("ca.key")?),
        (None, None) => return Ok(None),
    };
    let client_ca = pem("client-ca.crt")?.or(pem("ca.crt")?);
    if !authorities::are_in_use(exported, &server_ca, client_ca.as_ref()) {
        return Ok(None);
    }
    // The exported user may be a service account with few rights.
    let is_valid = |admin: &InlineAccess| client_ca.as_ref().is_some_and(|ca| authorities::has_signed(ca, admin));
    let own = certificates.access("admin.conf").ok().filter(is_valid).unwrap_or_else(|| exported.clone());
    Ok(Some(VclusterKeys {
        access: InlineAccess { authority: Some(server_ca), ..own },
        server_ca_key,
        client_ca,
        front_proxy: pem("front-proxy-client.crt")?.zip(pem("front-proxy-client.key")?),
        cluster_domain: pem("apiserver.crt")?.and_then(|certificate| cluster_domain(&certificate)),
    }))
}

fn cluster_domain(apiserver: &Inline) -> Option<String> {
    let chain = Pem::from(apiserver).certificates().ok()?;
    let (_, leaf) = x509_parser::parse_x509_certificate(chain.first()?).ok()?;
    let mut domains = leaf.subject_alternative_name().ok()??.value.general_names.iter().filter_map(|name| match name {
        GeneralName::DNSName(name) => name.strip_prefix("kubernetes.default.svc."),
        _ => None,
    });
    domains.find(|domain| *domain != "cluster.local" && is_dns_subdomain(domain)).map(String::from)
}

impl Data {
    fn of(name: &str, secret: Option<Object>) -> Result<Self, Obstacle> {
        match secret {
            Some(secret) if secret.metadata.is_synced() => Err(Obstacle::Broken(SetupError::new(
                format!("the Secret {name} was synced out of a vcluster"),
                "delete it there, and restart this vcluster",
            ))),
            Some(secret) => Ok(Self { secret: name.into(), values: secret.data.unwrap_or_default() }),
            None => Err(Obstacle::Pending(SetupError::new(
                format!("the Secret {name} does not exist"),
                "wait for the vcluster to start, since it writes that Secret then",
            ))),
        }
    }

    fn access(&self, key: &'static str) -> Result<InlineAccess, SetupError> {
        let config = self.text(key, LARGEST_KUBECONFIG)?.ok_or_else(|| self.lacks(key))?;
        inline::read(&config.text)
            .map_err(|error| error.within(format!("the kubeconfig in the Secret {}", self.secret)))
    }

    fn text(&self, key: &'static str, largest: usize) -> Result<Option<Inline>, SetupError> {
        let unusable = |why: &str| SetupError::new(format!("{key} in the Secret {} {why}", self.secret), REWRITE);
        match self.values.get(key).map(|value| value.0.as_slice()) {
            None | Some([]) => Ok(None),
            Some(bytes) if bytes.len() > largest => Err(unusable(&format!("is larger than {} KiB", largest >> 10))),
            Some(bytes) => {
                let text = text::decode(bytes).ok_or_else(|| unusable("is not text"))?;
                Ok(Some(Inline { origin: key, text: text.into() }))
            }
        }
    }

    fn lacks(&self, key: &str) -> SetupError {
        SetupError::new(format!("the Secret {} has no {key}", self.secret), REWRITE)
    }
}
