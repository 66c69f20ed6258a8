//! A kubeconfig for a vcluster behind a gateway, with the credential from that vcluster's own Secret.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use http::Uri;
use serde_json::{Map, Value};

use crate::clusters::source::discovery::{self, Host};
use crate::config::vcluster::VclusterId;
use crate::config::{Inline, InlineAccess, UpstreamConfig};
use crate::error::SetupError;

/// Where a client reaches a vcluster.
pub struct Route {
    pub server: String,
    /// Whether the gateway presents a certificate of the vcluster's own CA there.
    pub has_own_certificate: bool,
}

/// `server` may be the vcluster's whole URL, or only the gateway's.
pub fn route(id: &VclusterId, server: Option<&str>, domain: Option<&str>) -> Result<Route, SetupError> {
    let server = server.map(String::from).or_else(|| Some(format!("https://{}", id.server_name(domain?))));
    let server = server.ok_or_else(|| {
        SetupError::new("the gateway's address is not known", "give its --discovery-domain, or its URL as --server")
    })?;
    let url = server.parse::<Uri>().unwrap_or_default();
    let has_own_certificate = url.host().is_some_and(|host| host.to_lowercase().starts_with(&id.server_name("")));
    let needs_path = !has_own_certificate && url.path() == "/";
    Ok(Route { server: if needs_path { server + &id.path_prefix() } else { server }, has_own_certificate })
}

/// Only inline data is taken from it, so that a tenant's plugin can't run for whoever uses the result.
pub async fn secret(id: &VclusterId, host: &UpstreamConfig) -> Result<InlineAccess, SetupError> {
    discovery::access(&Host::connect(host, None)?, id).await.map_err(|error| SetupError {
        fix: format!("check --cluster, and that your kubeconfig is the host's and may get secrets in {}", id.namespace),
        ..error
    })
}

/// The `user` of a kubeconfig.
pub fn user(access: &InlineAccess) -> Map<String, Value> {
    let pair = access.pair.iter();
    let pair = pair.flat_map(|(certificate, key)| [data("client-certificate", certificate), data("client-key", key)]);
    pair.chain(access.token.iter().map(|token| ("token".into(), (*token.text).into()))).collect()
}

/// The `-data` twin of a kubeconfig's `key`, and its value.
pub fn data(key: &str, pem: &Inline) -> (String, Value) {
    (format!("{key}-data"), STANDARD.encode(&*pem.text).into())
}
