//! The upstream's signing keys, issuers and audiences, kept up to date.

use std::sync::Arc;
use std::time::Duration;

use serde::Deserialize;
use tokio::time::Instant;
use tracing::{info, warn};

use super::key::{self, Key};
use crate::apiserver::{ApiError, Apiserver, DemandLimit, Refreshed};
use crate::config::Authentication;
use crate::error::SetupError;
use crate::files::reload::Live;
use crate::limits::memory::Footprint;
use crate::tls::pem::Pem;

const POLL_INTERVAL: Duration = Duration::from_secs(5);
/// For a cluster that no token has come for. The next token has its keys read first.
const IDLE_POLL_INTERVAL: Duration = Duration::from_secs(600);
/// Tokens with unknown keys cause at most one refresh in this time.
const DEMAND_INTERVAL: Duration = Duration::from_secs(1);
/// Leaves time for the host's review within three seconds.
const DEMAND_TIMEOUT: Duration = Duration::from_millis(800);
const DISCOVERY_PATH: &str = "/.well-known/openid-configuration";
/// An apiserver's has about 300 bytes.
const LARGEST_DISCOVERY: usize = 16 << 10;
const LONGEST_ISSUER: usize = 2048;

/// Changes whenever the keys or issuers do. A verdict counts only in the generation that it was reached in.
pub type Generation = u64;

pub struct Keyring {
    pub generation: Generation,
    /// Empty if the upstream publishes none.
    pub keys: Vec<Key>,
    /// Empty if the upstream publishes none.
    pub issuers: Vec<String>,
    audiences: Vec<String>,
    learns_audiences: bool,
    /// Since when the upstream is known to list all of `keys`.
    pub listed_since: Instant,
    _footprint: Footprint,
}

impl Keyring {
    /// The audiences that are accepted whatever the upstream says.
    pub fn configured_audiences(&self) -> &[String] {
        &self.audiences
    }

    /// Whether the upstream decides about all other audiences.
    pub fn learns_audiences(&self) -> bool {
        self.learns_audiences
    }
}

pub struct KeySource {
    api: Apiserver,
    files: Option<Live<Vec<Key>>>,
    issuers: Vec<String>,
    audiences: Vec<String>,
    domain_audiences: Vec<String>,
    keyring: Refreshed<Keyring>,
    demands: DemandLimit,
}

impl KeySource {
    pub fn new(api: Apiserver, config: &Authentication) -> Result<Self, SetupError> {
        let paths = config.key_files.clone();
        let files = (!paths.is_empty()).then(|| {
            Live::start("service account keys", api.meter.clone(), move |sources| {
                let read = |path: &_| Key::all_in(&Pem::read(sources, "--service-account-key-file", path)?);
                Ok(paths.iter().map(AsRef::as_ref).map(read).collect::<Result<Vec<_>, _>>()?.concat())
            })
        });
        let meter = api.meter.clone();
        let warn =
            move |error: &str| warn!(cluster = meter.cluster(), error, "could not read the signing keys and issuer");
        Ok(Self {
            api,
            files: files.transpose()?,
            issuers: config.issuers.clone(),
            audiences: config.audiences.clone(),
            domain_audiences: config.domain_audiences.clone(),
            keyring: Refreshed::new(warn),
            demands: DemandLimit::new(DEMAND_INTERVAL, 1),
        })
    }

    /// For a cluster that takes no service account token, in place of [`Self::follow`].
    pub fn stay_empty(&self) {
        self.keyring.set(Arc::new(Keyring {
            generation: 0,
            keys: Vec::new(),
            issuers: Vec::new(),
            audiences: Vec::new(),
            learns_audiences: false,
            listed_since: Instant::now(),
            _footprint: self.api.memory.charge(),
        }));
    }

    /// None until the upstream has answered once.
    pub fn current(&self) -> Option<Arc<Keyring>> {
        self.keyring.get().clone()
    }

    /// None also while the cluster is idle, since a key may then have been withdrawn unnoticed.
    pub fn generation(&self) -> Option<Generation> {
        self.keyring.get().as_ref().filter(|_| self.keyring.touch()).map(|keyring| keyring.generation)
    }

    /// Reads the keys of an idle cluster again. False until that succeeds, since the old ones went unwatched.
    pub async fn wake(&self) -> bool {
        let now = Instant::now();
        let recently = now.checked_sub(POLL_INTERVAL).unwrap_or(now);
        self.keyring.touch() || Box::pin(self.keyring.succeeded_since(recently, self.api.timeout)).await
    }

    /// Calls `on_change` whenever there is a new keyring.
    pub async fn follow(self: Arc<Self>, on_change: impl Fn()) {
        self.keyring.follow(POLL_INTERVAL, Some(IDLE_POLL_INTERVAL), || self.fetch(&on_change)).await;
    }

    /// One fetch, with the error that [`Self::follow`] would log.
    pub async fn read_once(&self) -> Result<Arc<Keyring>, String> {
        self.fetch(|| ()).await.map_err(|error| error.detail)
    }

    /// Looks for a key that the upstream has only just begun to use. False if the upstream could not be asked.
    pub async fn refresh_on_demand(&self) -> bool {
        self.keyring.succeeded_since(self.demands.since(), DEMAND_TIMEOUT).await
    }

    async fn fetch(&self, on_change: impl Fn()) -> Result<Arc<Keyring>, ApiError> {
        let old = self.current();
        let (keys, issuers) = tokio::join!(self.keys(old.as_deref()), self.issuers(old.as_deref()));
        let error = keys.as_ref().err().or(issuers.as_ref().err()).cloned();

        // Each half keeps its old value on its own, so that a key file counts even while the upstream is down.
        let keys = keys.or_else(|error| old.as_ref().map(|old| old.keys.clone()).ok_or(error))?;
        let issuers = issuers.or_else(|error| old.as_ref().map(|old| old.issuers.clone()).ok_or(error))?;
        let keyring = match old {
            Some(old) if old.keys == keys && old.issuers == issuers => old,
            old => {
                let keyring = self.new_keyring(old.map_or(0, |old| old.generation + 1), keys, issuers)?;
                self.announce(&keyring);
                self.keyring.set(keyring.clone());
                on_change();
                keyring
            }
        };
        error.map_or(Ok(keyring), Err)
    }

    fn new_keyring(
        &self,
        generation: Generation,
        keys: Vec<Key>,
        issuers: Vec<String>,
    ) -> Result<Arc<Keyring>, ApiError> {
        let mut footprint = self.api.memory.charge();
        if !footprint.resize(keys.iter().map(Key::size).sum()) {
            return Err(self.api.unusable("keep the keys", "they do not fit the cluster's share of --memory-budget"));
        }
        Ok(Arc::new(Keyring {
            generation,
            audiences: [&self.audiences[..], &self.domain_audiences].concat(),
            learns_audiences: self.audiences.is_empty() && !issuers.is_empty(),
            keys,
            issuers,
            listed_since: Instant::now(),
            _footprint: footprint,
        }))
    }

    async fn keys(&self, old: Option<&Keyring>) -> Result<Vec<Key>, ApiError> {
        let had_some = old.is_some_and(|old| !old.keys.is_empty());
        match &self.files {
            Some(files) => Ok(files.get().to_vec()),
            None => key::unless_unpublished(key::published(&self.api).await, had_some),
        }
    }

    async fn issuers(&self, old: Option<&Keyring>) -> Result<Vec<String>, ApiError> {
        #[derive(Deserialize)]
        struct Provider {
            issuer: String,
        }
        if !self.issuers.is_empty() {
            return Ok(self.issuers.clone());
        }
        let issuers = match self.api.get(DISCOVERY_PATH, "application/json", LARGEST_DISCOVERY).await {
            Ok(Provider { issuer }) if issuer.len() > LONGEST_ISSUER => {
                let problem = format!("its issuer is longer than {LONGEST_ISSUER} bytes");
                Err(self.api.unusable(&format!("get {DISCOVERY_PATH}"), &problem))
            }
            answer => answer.map(|provider| vec![provider.issuer]),
        };
        key::unless_unpublished(issuers, old.is_some_and(|old| !old.issuers.is_empty()))
    }

    fn announce(&self, keyring: &Keyring) {
        let (Keyring { keys, issuers, .. }, audiences) = (keyring, keyring.configured_audiences());
        let cluster = self.api.meter.cluster();
        let lacking = match (keys.is_empty(), issuers.is_empty()) {
            (false, false) => {
                return info!(
                    cluster,
                    keys = keys.len(),
                    ?issuers,
                    ?audiences,
                    learns_audiences = keyring.learns_audiences(),
                    "validating service account tokens locally"
                );
            }
            (true, _) => "keys",
            (false, true) => "issuer",
        };
        warn!(
            cluster,
            "the upstream publishes no {lacking} to the proxy, so its TokenReview validates all tokens. Fix: set \
             --service-account-key-file and --service-account-issuer, or bind the ClusterRole \
             system:service-account-issuer-discovery to the proxy's user"
        );
    }
}
