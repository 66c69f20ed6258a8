//! The proxy's own certificate and token, from wherever its kubeconfig gets them.

use std::convert::Infallible;
use std::future::poll_fn;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use arc_swap::ArcSwap;
use futures_util::FutureExt;
use http::header::AUTHORIZATION;
use http::{HeaderValue, Request, Response};
use kube::client::ConfigExt;
use rustls::sign::CertifiedKey;
use tokio::sync::Mutex;
use tokio::time::timeout;
use tower::util::BoxService;
use tower::{BoxError, Layer, Service, ServiceExt};
use tracing::warn;

use crate::api::credentials::Token;
use crate::error::SetupError;
use crate::files::reload::{Sources, on_own_thread};
use crate::kubeconfig::{Access, Authorization, ExecCredential, Plugin};
use crate::telemetry::Meter;
use crate::telemetry::log::is_within_rate;
use crate::tls;
use crate::tls::pem::Pair;

const RENEWAL_MARGIN: Duration = Duration::from_secs(60);

pub struct OwnCredential {
    pub certificate: Option<Arc<CertifiedKey>>,
    header: Header,
}

enum Header {
    Fixed(Option<HeaderValue>),
    Plugin(Arc<PluginToken>),
    Provider(Arc<Mutex<Provider>>),
}

/// kube's authentication layer, around a service that answers with the header it was given.
type Provider = BoxService<Request<String>, Response<Option<HeaderValue>>, BoxError>;

struct PluginToken {
    plugin: Arc<Plugin>,
    /// The term is None if the token never expires.
    latest: ArcSwap<(Token, Option<Term>)>,
    /// Goes with the work, so that a plugin which hangs is not started again by each caller who gives up.
    renewing: Arc<Mutex<()>>,
    meter: Meter,
}

#[derive(Clone, Copy)]
struct Term {
    renewal: SystemTime,
    expiry: SystemTime,
}

impl OwnCredential {
    /// Runs the credential plugin, if there is one.
    pub fn load(sources: &mut Sources, access: &Access, meter: &Meter) -> Result<Self, SetupError> {
        let header = match &access.authorization {
            Authorization::None => Header::Fixed(None),
            Authorization::Token(token) => Header::Fixed(Some(token.authorization())),
            Authorization::Provider => provider(&access.kube)?,
            Authorization::Plugin(plugin) => return Self::from_plugin(sources, plugin, meter),
        };
        Ok(Self { certificate: access.pair.as_ref().map(Pair::certified).transpose()?, header })
    }

    fn from_plugin(sources: &mut Sources, plugin: &Arc<Plugin>, meter: &Meter) -> Result<Self, SetupError> {
        let ExecCredential { token, pair, expiry } = plugin.run()?;
        let certificate = pair.as_ref().map(Pair::certified).transpose()?;
        // A new certificate needs new connections, so it comes with a reload.
        if let Some(leaf) = certificate.as_ref().and_then(|key| key.cert.first())
            && let Some(end) = tls::expiry(leaf).map(tls::system_time).into_iter().chain(expiry).min()
        {
            sources.renew_at(Term::until(end).renewal.max(SystemTime::now() + RENEWAL_MARGIN / 6));
        }
        let header = token.map_or(Header::Fixed(None), |token| {
            let latest = ArcSwap::from_pointee((token, expiry.map(Term::until)));
            let token = PluginToken { plugin: plugin.clone(), latest, renewing: Arc::default(), meter: meter.clone() };
            Header::Plugin(token.into())
        });
        Ok(Self { certificate, header })
    }

    /// Has the next request ask the plugin again, as client-go does after a 401, unless another has done so already.
    pub fn forget(&self, refused: &HeaderValue) {
        let Header::Plugin(plugin) = &self.header else { return };
        let latest = plugin.latest.load_full();
        if latest.0.authorization() == refused {
            let expired = (latest.0.clone(), Some(Term::until(SystemTime::now())));
            plugin.latest.compare_and_swap(&latest, Arc::new(expired));
        }
    }

    /// Waits for a renewal no longer than `patience`.
    pub async fn authorization(&self, patience: Duration) -> Result<Option<HeaderValue>, String> {
        let value = match &self.header {
            Header::Fixed(value) => return Ok(value.clone()),
            Header::Plugin(token) => Box::pin(token.authorization(patience)).await,
            Header::Provider(provider) => {
                Box::pin(timeout(patience, ask_provider(provider.clone()))).await.ok().flatten()
            }
        };
        value.map(Some).ok_or_else(|| "the kubeconfig's credential plugin did not renew the proxy's token".into())
    }
}

impl Term {
    /// A plugin may print the same token until that expires, so near the end it is asked after half of what is left.
    fn until(expiry: SystemTime) -> Self {
        let left = expiry.duration_since(SystemTime::now()).unwrap_or_default();
        Self { renewal: expiry - RENEWAL_MARGIN.min(left / 2), expiry }
    }
}

impl PluginToken {
    /// None if the token has expired, and the plugin fails or hangs.
    async fn authorization(self: &Arc<Self>, patience: Duration) -> Option<HeaderValue> {
        let is_left_to_another = self.is_valid() && self.renewing.try_lock().is_err();
        let mut is_renewed = false;
        if self.is_due() && !is_left_to_another {
            is_renewed = timeout(patience, self.clone().renew()).await.unwrap_or(false);
        }
        (is_renewed || self.is_valid()).then(|| self.latest.load().0.authorization())
    }

    fn is_due(&self) -> bool {
        self.latest.load().1.is_some_and(|term| term.renewal <= SystemTime::now())
    }

    fn is_valid(&self) -> bool {
        self.latest.load().1.is_none_or(|term| SystemTime::now() < term.expiry)
    }

    /// Returns whether the plugin has given a token.
    async fn renew(self: Arc<Self>) -> bool {
        let renewing = self.renewing.clone().lock_owned().await;
        if !self.is_due() {
            return false;
        }
        let run = move || {
            let _renewing = renewing;
            let (old_token, old_term) = (*self.latest.load_full()).clone();
            let credential = self.plugin.run().inspect_err(|error| {
                if is_within_rate(&self.meter, "plugin") {
                    warn!(
                        cluster = self.meter.cluster(),
                        error = error.to_string(),
                        "could not renew the proxy's token"
                    );
                }
            });
            let renewed = credential.ok().and_then(|new| Some((new.token?, new.expiry)));
            let is_renewed = renewed.is_some();
            let (token, expiry) = renewed.unwrap_or((old_token, old_term.map(|term| term.expiry)));
            self.latest.store((token, expiry.map(Term::until)).into());
            is_renewed
        };
        on_own_thread(run).await.unwrap_or(false)
    }
}

async fn ask_provider(provider: Arc<Mutex<Provider>>) -> Option<HeaderValue> {
    let mut provider = provider.lock_owned().await;
    let renewing = async move {
        // The provider's error may quote a token.
        poll_fn(|cx| provider.poll_ready(cx).map(Result::ok)).await?;
        provider.call(Request::default()).map(Result::ok).await
    };
    tokio::spawn(renewing).await.ok()??.into_body()
}

fn provider(kube: &kube::Config) -> Result<Header, SetupError> {
    let layer = kube.auth_layer().ok().flatten().ok_or_else(|| {
        SetupError::new(
            "its auth-provider gave no usable credential",
            "make `kubectl get --raw /version` work with this kubeconfig first",
        )
    })?;
    let echo = tower::service_fn(|mut request: Request<String>| {
        std::future::ready(Ok::<_, Infallible>(Response::new(request.headers_mut().remove(AUTHORIZATION))))
    });
    Ok(Header::Provider(Arc::new(Mutex::new(ServiceExt::boxed(layer.layer(echo.map_err(BoxError::from)))))))
}
