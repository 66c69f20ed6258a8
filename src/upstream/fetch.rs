//! Sends one request, without a credential, to an OpenID provider.

use std::time::Duration;

use bytes::Bytes;
use http::header::USER_AGENT;
use http::{Request, Response};
use http_body_util::Empty;
use hyper::body::Incoming;

use super::dial::{Dialer, Fixes, Protocol};
use super::endpoint::without_certificate;
use super::error::AttemptError;
use super::http1::Http1Pool;
use super::own_client::AGENT;
use crate::body::RequestBody;
use crate::error::BoxError;
use crate::kubeconfig::proxy_url;
use crate::telemetry::log::describe;

pub const TIMEOUT: Duration = Duration::from_secs(10);
const FIXES: Fixes = Fixes {
    wrong_name: "use one of those names in the issuer's url or discoveryURL",
    unknown_ca: "put the provider's CA into the issuer's certificateAuthority",
};

/// A failure that waiting does not cure, because the URL or the CA is wrong.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Misconfigured(String);

/// Trusts `authorities`, or else the system's. Each step of a redirect passes here, so none leaves HTTPS.
pub async fn send(
    request: Request<Empty<Bytes>>,
    authorities: Option<&[Vec<u8>]>,
) -> Result<Response<Incoming>, BoxError> {
    let url = request.uri();
    if url.scheme_str() != Some("https") {
        return Err(Misconfigured("it is no https URL, or redirects to one that is not".into()).into());
    }
    if url.authority().is_some_and(|authority| authority.as_str().contains('@')) {
        return Err(
            Misconfigured("it has a user name or password in its URL, or redirects to one that has".into()).into()
        );
    }
    let mut settings = kube::Config::new(url.clone());
    settings.root_cert = authorities.map(Vec::from);
    settings.proxy_url = proxy_url::from_environment(url).and_then(|(_, proxy)| proxy.ok());
    let tls = without_certificate(&settings).map_err(|error| Misconfigured(describe(&*error)))?;
    let dialer = Dialer::new(&settings, tls, TIMEOUT, FIXES).map_err(|error| Misconfigured(error.problem))?;

    let mut request = request.map(|_| RequestBody::whole(Bytes::new()));
    request.headers_mut().insert(USER_AGENT, AGENT);
    let sent = Http1Pool::default().send(&dialer, Protocol::Http1, request, false).await;
    sent.map_err(|error| match error {
        AttemptError::Unprocessed(cause) => cause.into(),
        AttemptError::Final(error) if dialer.met_wrong_server() => Misconfigured(error.to_string()).into(),
        AttemptError::Final(error) => error.into(),
    })
}
