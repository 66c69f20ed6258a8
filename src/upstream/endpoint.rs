//! All of an upstream that comes from files. A change replaces it whole, and open streams keep their old connections.

use std::sync::Arc;
use std::time::Duration;

use http::header::AUTHORIZATION;
use http::{HeaderMap, Uri};
use kube::client::ConfigExt;
use rustls::ClientConfig;
use rustls::sign::{CertifiedKey, SingleCertAndKey};
use tokio::sync::Notify;

use super::connections::Connections;
use super::error::UpstreamError;
use super::own_credential::OwnCredential;
use super::server_verifier::ServerVerifier;
use crate::config::{IdentityConfig, PairSource, UpstreamConfig};
use crate::error::{BoxError, SetupError};
use crate::files::reload::Sources;
use crate::kubeconfig::{Access, ChosenContext};
use crate::telemetry::{CertificateRole, Meter};
use crate::tls;
use crate::tls::pem::Pair;

const RENEWAL_TIMEOUT: Duration = Duration::from_secs(5);

/// What the proxy is to the apiserver, which decides the credentials that it loads.
#[derive(Clone)]
pub enum Role {
    FrontProxy(PairSource),
    Impersonator,
    /// Loads no credential at all.
    Passthrough,
    /// Only makes calls of its own, as at the host.
    Client,
    /// Stands in for the kubeconfig's own user.
    Owner,
}

impl From<&IdentityConfig> for Role {
    fn from(identity: &IdentityConfig) -> Self {
        match identity {
            IdentityConfig::FrontProxy(pair) => Self::FrontProxy(pair.clone()),
            IdentityConfig::Impersonate => Self::Impersonator,
            IdentityConfig::Passthrough => Self::Passthrough,
            IdentityConfig::Owner(_) => Self::Owner,
        }
    }
}

pub struct Endpoint {
    pub url: Uri,
    /// All that decides which server is reached.
    pub server: String,
    pub no_certificate: Connections,
    pub front_proxy: Option<Connections>,
    pub context: ChosenContext,
    pub is_owners: bool,
    own: Connections,
    pub(super) credential: OwnCredential,
}

impl Endpoint {
    pub fn load(
        sources: &mut Sources,
        access: &Access,
        config: &UpstreamConfig,
        role: &Role,
        meter: &Meter,
        unreachable: &Arc<Notify>,
    ) -> Result<Self, SetupError> {
        let Access { kube: settings, origin, .. } = access;
        let base_tls = without_certificate(settings)
            .map_err(|error| SetupError::new(error.to_string(), "check its certificate-authority").within(origin))?;
        let connections = |key: Option<&Arc<CertifiedKey>>, role| {
            if let Some(expiry) = key.and_then(|key| key.cert.first()).and_then(tls::expiry) {
                meter.certificate_expiry(role, expiry);
            }
            Connections::new(settings, config, presenting(base_tls.clone(), key), unreachable.clone())
                .map_err(|error| error.within(origin))
        };

        let front_proxy = match role {
            Role::FrontProxy(files) => {
                let pair = Pair::read(sources, ["--proxy-client-cert-file", "--proxy-client-key-file"], files)?;
                Some(connections(Some(&pair.certified()?), CertificateRole::FrontProxy)?)
            }
            _ => None,
        };
        let credential = OwnCredential::load(sources, access, meter).map_err(|error| error.within(origin))?;
        let own_role = match role {
            Role::Client => CertificateRole::HostClient,
            _ => CertificateRole::UpstreamClient,
        };
        Ok(Self {
            url: settings.cluster_url.clone(),
            server: format!("{} {:?} {:?}", settings.cluster_url, settings.tls_server_name, settings.proxy_url),
            no_certificate: connections(None, own_role)?,
            own: connections(credential.certificate.as_ref(), own_role)?,
            context: access.context.clone(),
            is_owners: matches!(role, Role::Owner),
            front_proxy,
            credential,
        })
    }

    /// Adds the proxy's own token, and returns the connections that present its own certificate.
    pub async fn authorize(&self, headers: &mut HeaderMap) -> Result<&Connections, UpstreamError> {
        // The owner may be asked to log in, and has no other way to the cluster meanwhile.
        let patience = if self.is_owners { Duration::MAX } else { RENEWAL_TIMEOUT };
        if let Some(value) = self.credential.authorization(patience).await.map_err(UpstreamError::Unreachable)? {
            headers.insert(AUTHORIZATION, value);
        }
        Ok(&self.own)
    }
}

pub(super) fn without_certificate(settings: &kube::Config) -> Result<ClientConfig, BoxError> {
    // The verifier below takes over the CAs, of which kube would refuse all if rustls can't use one.
    let mut anonymous = kube::Config::new(settings.cluster_url.clone());
    anonymous.root_cert = settings.root_cert.as_ref().map(|_| Vec::new());
    anonymous.accept_invalid_certs = settings.accept_invalid_certs;
    let mut tls = anonymous.rustls_client_config()?;
    if let Some(trusted) = settings.root_cert.as_ref().filter(|_| !settings.accept_invalid_certs) {
        tls.dangerous().set_certificate_verifier(Arc::new(ServerVerifier::new(trusted)?));
    }
    Ok(tls)
}

fn presenting(mut tls: ClientConfig, key: Option<&Arc<CertifiedKey>>) -> ClientConfig {
    // A resumed session keeps its client certificate, so no two sets of connections may share sessions.
    tls.resumption = rustls::client::Resumption::disabled();
    if let Some(key) = key {
        tls.client_auth_cert_resolver = Arc::new(SingleCertAndKey::from(key.clone()));
    }
    tls
}
