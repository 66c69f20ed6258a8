//! An OpenID provider's signing keys, fetched once for all clusters and kept up to date.

use std::convert::Infallible;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use http::Uri;
use serde::Deserialize;
use tokio::time::Instant;
use tokio_util::task::AbortOnDropHandle;
use tracing::{info, warn};

use crate::apiserver::{ApiError, DemandLimit, ErrorKind, Refreshed, provider};
use crate::authn::refusal::{Reason, Refusal};
use crate::authn::registry::Registry;
use crate::authn::token::jwt::Signed;
use crate::authn::token::key::{self, Key, KeySet};
use crate::sync::lock;
use crate::telemetry::log::clip;
use crate::telemetry::metrics;
use crate::upstream::fetch;

/// Bounds how long a withdrawn key still counts.
const POLL_INTERVAL: Duration = Duration::from_secs(60);
/// Tokens that no known key signed cause a burst of refreshes, and then one in each interval.
const DEMAND_BURST: u32 = 2;
const DEMAND_INTERVAL: Duration = Duration::from_secs(5);
const DEMAND_TIMEOUT: Duration = Duration::from_secs(3);
/// For a token that names no key, which anyone can make up. A provider with several keys has to name the one it used.
const MOST_KEY_TRIALS: usize = 64;
/// How long a new replica waits for a provider that is down. Its service accounts must not wait for longer.
const START_PATIENCE: Duration = Duration::from_secs(10);

static PROVIDERS: Registry<Endpoint, Provider> = Registry::new();

/// All that decides which keys a provider has.
#[derive(Clone, PartialEq)]
pub struct Endpoint {
    pub issuer: String,
    pub discovery: Uri,
    /// None for the system's.
    pub authorities: Option<Vec<Vec<u8>>>,
}

pub struct Provider {
    issuer: String,
    keys: Arc<Refreshed<Keys>>,
    started: Instant,
    /// The latest failure that the settings caused. An outage after it does not make them right.
    fault: Arc<Mutex<Option<String>>>,
    demands: DemandLimit,
    _polling: AbortOnDropHandle<()>,
}

struct Keys {
    /// Counts from one.
    generation: u64,
    all: Vec<Key>,
    discovered: Discovered,
}

#[derive(Clone)]
struct Discovered {
    keys_url: Uri,
    /// None if the provider does not list them.
    scopes: Option<Vec<String>>,
}

impl Provider {
    pub fn shared(endpoint: Endpoint) -> Arc<Self> {
        let Ok(provider) =
            PROVIDERS.get_or_try_insert(endpoint, |endpoint| Ok::<_, Infallible>(Self::start(endpoint.clone())));
        provider
    }

    /// Those that any cluster of this process has in its file.
    pub fn all() -> Vec<Arc<Self>> {
        PROVIDERS.values()
    }

    fn start(endpoint: Endpoint) -> Self {
        let (issuer, logged, started) = (endpoint.issuer.clone(), endpoint.issuer.clone(), Instant::now());
        let keys = Arc::new(Refreshed::new(move |error| {
            warn!(issuer = logged, error, "could not read the provider's keys; those that are known stay in use");
        }));
        let fault = Arc::<Mutex<_>>::default();
        let polling = AbortOnDropHandle::new(tokio::spawn(endpoint.follow(keys.clone(), fault.clone())));
        let demands = DemandLimit::new(DEMAND_INTERVAL, DEMAND_BURST);
        Self { issuer, keys, started, fault, demands, _polling: polling }
    }

    /// Why a new replica should not yet replace one that may have this provider's keys.
    pub fn why_not_ready(&self) -> Option<String> {
        if self.has_answered() {
            return None;
        }
        match &*lock(&self.fault) {
            Some(fault) => Some(format!("the settings for {} give no keys: {fault}", self.issuer)),
            None => (self.started.elapsed() < START_PATIENCE).then(|| format!("reading the keys of {}", self.issuer)),
        }
    }

    pub fn issuer(&self) -> &str {
        &self.issuer
    }

    /// Changes whenever the keys do. Zero until the provider has answered once.
    pub fn generation(&self) -> u64 {
        self.keys.get().as_ref().map_or(0, |keys| keys.generation)
    }

    pub fn has_answered(&self) -> bool {
        self.keys.get().is_some()
    }

    /// By the keys at hand.
    pub fn has_signed(&self, token: &Signed) -> bool {
        self.keys.get().as_ref().is_some_and(|keys| keys.have_signed(token))
    }

    /// How many keys the provider publishes, or why that is not known.
    pub async fn count_keys(&self) -> Result<usize, String> {
        let is_current = self.keys.succeeded_since(self.started, fetch::TIMEOUT * 2).await;
        self.keys.get().as_ref().filter(|_| is_current).map(|keys| keys.all.len()).ok_or_else(|| self.error())
    }

    /// The scopes that the provider supports, if it says.
    pub async fn scopes(&self) -> Result<Option<Vec<String>>, Refusal> {
        if !self.has_answered() {
            self.keys.succeeded_since(self.started, DEMAND_TIMEOUT).await;
        }
        let scopes = self.keys.get().as_ref().map(|keys| keys.discovered.scopes.clone());
        scopes.ok_or_else(|| Reason::Unavailable.because(self.error()))
    }

    /// Returns the generation of the key that signed the token.
    pub async fn verify(&self, token: &Signed) -> Result<u64, Refusal> {
        let deadline = Instant::now() + DEMAND_TIMEOUT;
        if !self.has_answered() {
            self.keys.succeeded_since(self.started, DEMAND_TIMEOUT).await;
        }
        let tried = match self.keys.get().as_deref() {
            Some(known) if known.have_signed(token) => return Ok(known.generation),
            known => known.map(|known| known.generation),
        };
        let is_current = self.keys.succeeded_since(self.demands.since(), deadline - Instant::now()).await;
        match self.keys.get().as_deref() {
            Some(keys) if Some(keys.generation) != tried && keys.have_signed(token) => Ok(keys.generation),
            Some(keys) if token.key_id.is_some() && key::candidates(&keys.all, token).next().is_some() => {
                Err(Reason::Signature.because("the provider's key that the token names did not sign it"))
            }
            _ if is_current => {
                Err(Reason::UnknownKey.because("none of the keys that the provider publishes signed the token"))
            }
            _ => Err(Reason::Unavailable.because(format!("no known key signed the token, and {}", self.error()))),
        }
    }

    fn error(&self) -> String {
        let cause = self.keys.error().map_or("it has not answered yet".into(), |error| error.detail);
        format!("the provider's keys can't be read: {cause}")
    }
}

impl Keys {
    fn have_signed(&self, token: &Signed) -> bool {
        key::candidates(&self.all, token).take(MOST_KEY_TRIALS).any(|(_, key)| key.has_signed_id_token(token))
    }
}

impl Endpoint {
    async fn follow(self, keys: Arc<Refreshed<Keys>>, fault: Arc<Mutex<Option<String>>>) {
        let down = Mutex::new(None);
        let fetch = || async {
            let outcome = self.fetch_keys(&keys).await;
            *lock(&down) = outcome.is_err().then(metrics::provider_down);
            if let Err(ApiError { kind: ErrorKind::Unusable, detail }) = &outcome
                && keys.get().is_none()
                && lock(&fault).replace(clip(detail).into()).is_none()
            {
                warn!(
                    issuer = self.issuer,
                    error = clip(detail),
                    "the settings for a provider give no keys, so a new replica stays unready. \
                     Fix: correct the issuer's url, discoveryURL or certificateAuthority"
                );
            }
            outcome
        };
        keys.follow(POLL_INTERVAL, None, fetch).await;
    }

    async fn fetch_keys(&self, keys: &Refreshed<Keys>) -> Result<Arc<Keys>, ApiError> {
        let old = keys.get().clone();
        // The key set's URL is looked up again only after a failure.
        let discovered = match (&old, keys.error()) {
            (Some(old), None) => old.discovered.clone(),
            _ => self.discover().await?,
        };
        let all = provider::get::<KeySet>(&discovered.keys_url, self.authorities.as_deref()).await?.usable();
        let generation = match old {
            Some(old) if old.all == all => old.generation,
            old => {
                info!(issuer = self.issuer, keys = all.len(), "validating the provider's tokens locally");
                old.map_or(1, |old| old.generation + 1)
            }
        };
        Ok(Arc::new(Keys { generation, all, discovered }))
    }

    async fn discover(&self) -> Result<Discovered, ApiError> {
        #[derive(Deserialize)]
        struct Metadata {
            issuer: String,
            jwks_uri: String,
            /// Of any type, since no token depends on it.
            #[serde(default)]
            scopes_supported: serde_json::Value,
        }
        let url = &self.discovery;
        let Metadata { issuer, jwks_uri, scopes_supported } = provider::get(url, self.authorities.as_deref()).await?;
        if issuer != self.issuer {
            let problem = format!("{url} names the issuer {issuer:?}. Fix: write exactly that as issuer.url");
            return Err(ApiError::unusable(problem));
        }
        let keys_url = jwks_uri.parse().map_err(|_| ApiError::unusable(format!("the jwks_uri of {url} is no URL")))?;
        Ok(Discovered { keys_url, scopes: serde_json::from_value(scopes_supported).ok() })
    }
}
