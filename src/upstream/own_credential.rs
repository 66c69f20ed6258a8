//! The proxy's own certificate and token, from wherever its kubeconfig gets them.

use std::convert::Infallible;
use std::future::poll_fn;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use futures_util::FutureExt;
use http::header::AUTHORIZATION;
use http::{HeaderValue, Request, Response};
use kube::client::{AuthError, ConfigExt};
use rustls::SignatureScheme;
use rustls::sign::CertifiedKey;
use secrecy::ExposeSecret;
use tokio::sync::Mutex;
use tokio::time::timeout;
use tower::util::BoxService;
use tower::{BoxError, Layer, Service, ServiceExt};

use super::kubeconfig::Access;
use crate::api::credentials::Token;
use crate::error::SetupError;
use crate::files::reload::Sources;
use crate::tls;

const RENEWAL_MARGIN: Duration = Duration::from_secs(60);
const RENEWAL_TIMEOUT: Duration = Duration::from_secs(5);
const SCHEMES: [SignatureScheme; 5] = [
    SignatureScheme::RSA_PSS_SHA256,
    SignatureScheme::ECDSA_NISTP256_SHA256,
    SignatureScheme::ECDSA_NISTP384_SHA384,
    SignatureScheme::ECDSA_NISTP521_SHA512,
    SignatureScheme::ED25519,
];

pub struct OwnCredential {
    pub certificate: Option<Arc<CertifiedKey>>,
    header: Header,
}

enum Header {
    Fixed(Option<HeaderValue>),
    Renewed(Arc<Mutex<Renewer>>),
}

/// kube's authentication layer, around a service that answers with the header it was given.
type Renewer = BoxService<Request<String>, Response<Option<HeaderValue>>, BoxError>;

impl OwnCredential {
    /// Runs the exec plugin, if there is one.
    pub fn load(sources: &mut Sources, access: &Access) -> Result<Self, SetupError> {
        let user = &access.kube.auth_info;
        let mut certificate = access.pair.as_ref().map(tls::pem::Pair::certified).transpose()?;
        if let Some(token) = &user.token {
            let token = Token::new(token.expose_secret().as_bytes());
            let token =
                token.map_err(|error| SetupError::new(error.to_string(), "write the bare token, on one line"))?;
            return Ok(Self { certificate, header: Header::Fixed(Some(token.authorization())) });
        }
        let header = match access.kube.auth_layer().map_err(|error| plugin_failed(access, &error))? {
            Some(layer) => {
                let echo = tower::service_fn(|mut request: Request<String>| {
                    std::future::ready(Ok::<_, Infallible>(Response::new(request.headers_mut().remove(AUTHORIZATION))))
                });
                Header::Renewed(Arc::new(Mutex::new(layer.layer(echo.map_err(BoxError::from)).boxed())))
            }
            None => Header::Fixed(None),
        };
        if user.exec.is_some() && matches!(header, Header::Fixed(None)) {
            let config = access.kube.rustls_client_config().map_err(|error| plugin_failed(access, &error))?;
            certificate = config.client_auth_cert_resolver.resolve(&[], &SCHEMES).or(certificate);
            if let Some(expiry) = certificate.as_ref().and_then(|key| key.cert.first()).and_then(tls::expiry) {
                let due = tls::system_time(expiry) - RENEWAL_MARGIN;
                sources.renew_at(due.max(SystemTime::now() + RENEWAL_MARGIN / 6));
            }
        }
        Ok(Self { certificate, header })
    }

    pub async fn authorization(&self) -> Result<Option<HeaderValue>, String> {
        match &self.header {
            Header::Fixed(value) => Ok(value.clone()),
            Header::Renewed(service) => match Box::pin(timeout(RENEWAL_TIMEOUT, renewed(service.clone()))).await {
                Ok(Some(value)) => Ok(value),
                _ => Err("the kubeconfig's credential plugin did not renew the proxy's token".into()),
            },
        }
    }
}

/// Keeps the lock in a task of its own, so that a plugin which hangs is not started again by each caller who gives up.
async fn renewed(service: Arc<Mutex<Renewer>>) -> Option<Option<HeaderValue>> {
    let mut service = service.lock_owned().await;
    let renewing = async move {
        // The plugin's error may quote its output, and with it a token.
        poll_fn(|cx| service.poll_ready(cx).map(Result::ok)).await?;
        service.call(Request::default()).map(Result::ok).await
    };
    Some(tokio::spawn(renewing).await.ok()??.into_body())
}

fn plugin_failed(access: &Access, error: &kube::Error) -> SetupError {
    let cause = match error {
        kube::Error::Auth(AuthError::AuthExecStart(error)) => format!("could not be started: {error}"),
        kube::Error::Auth(AuthError::AuthExecRun { out, .. }) => format!("failed with {}", out.status),
        _ => "gave no usable credential".into(),
    };
    let command = access.kube.auth_info.exec.as_ref().and_then(|exec| exec.command.as_deref());
    SetupError::new(
        format!("its credential plugin {} {cause}", command.unwrap_or("(auth-provider)")),
        "make `kubectl get --raw /version` work with this kubeconfig first",
    )
}
