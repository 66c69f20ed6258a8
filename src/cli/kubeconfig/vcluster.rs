//! A kubeconfig for a vcluster behind a gateway, with the credential from that vcluster's own Secret.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use http::Uri;
use serde_json::{Map, Value};

use crate::clusters::source::discovery::{self, HostClient};
use crate::config::vcluster::{PATH_ROOT, VclusterId};
use crate::config::{Inline, InlineAccess, UpstreamConfig};
use crate::error::SetupError;

/// Where a client reaches a vcluster. `given` may be the vcluster's whole URL, or only the gateway's.
pub fn server(id: &VclusterId, given: Option<&str>, domain: Option<&str>) -> Result<String, SetupError> {
    let server = given.map(String::from).or_else(|| Some(format!("https://{}", id.server_name(domain?))));
    let server = server.ok_or_else(|| {
        SetupError::new("the gateway's address is not known", "give its --discovery-domain, or its URL as --server")
    })?;
    let needs_path = !has_own_certificate(id, &server, None) && server.parse::<Uri>().unwrap_or_default().path() == "/";
    Ok(if needs_path { server + &id.path_prefix() } else { server })
}

/// The vcluster that a gateway serves at this URL, by its path or by its own name under `domain`.
pub fn at(server: &str, domain: Option<&str>) -> Option<VclusterId> {
    let url = server.parse::<Uri>().ok()?;
    if let Some(id) = url.path().strip_prefix(PATH_ROOT) {
        return id.parse().ok();
    }
    named(url.host()?, domain?)
}

/// The vcluster whose own name under `domain` this is.
pub fn named(host: &str, domain: &str) -> Option<VclusterId> {
    let host = host.trim_end_matches('.').to_lowercase();
    let (name, namespace) = host.strip_suffix(domain)?.strip_suffix('.')?.split_once('.')?;
    format!("{namespace}/{name}").parse().ok()
}

/// Whether the gateway presents a certificate of the vcluster's own CA to this client.
pub fn has_own_certificate(id: &VclusterId, server: &str, tls_server_name: Option<&str>) -> bool {
    let url = server.parse::<Uri>().unwrap_or_default();
    url.host().into_iter().chain(tls_server_name).any(|name| name.to_lowercase().starts_with(&id.server_name("")))
}

/// Only inline data is taken from it, so that a tenant's plugin can't run for whoever uses the result.
pub async fn secret(id: &VclusterId, host: &UpstreamConfig) -> Result<InlineAccess, SetupError> {
    discovery::access(&HostClient::connect(host, None)?, id).await.map_err(|error| SetupError {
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
