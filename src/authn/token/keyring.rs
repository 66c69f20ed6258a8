//! The upstream's signing keys, issuers and audiences, kept up to date.

use std::sync::Arc;
use std::time::{Duration, Instant};

use arc_swap::ArcSwapOption;
use serde::Deserialize;
use tokio::sync::Mutex;
use tracing::{info, warn};

use super::key::{self, Key};
use crate::authn::apiserver::{ApiError, Apiserver};
use crate::config::Authentication;
use crate::error::SetupError;
use crate::files::reload::Live;
use crate::telemetry::log::clip;
use crate::tls::pem::Pem;

const POLL_INTERVAL: Duration = Duration::from_secs(5);
const RETRY_INTERVAL: Duration = Duration::from_millis(500);
/// Tokens with unknown keys cause at most one refresh in this time.
const DEMAND_INTERVAL: Duration = Duration::from_secs(1);
/// Leaves time for the host's review within three seconds.
const DEMAND_TIMEOUT: Duration = Duration::from_millis(800);

/// Changes whenever the keys or issuers do. A verdict counts only in the generation that it was reached in.
pub type Generation = u64;

#[derive(Debug)]
pub struct Keyring {
    pub generation: Generation,
    /// Empty if the upstream publishes none.
    pub keys: Vec<Key>,
    /// Empty if the upstream publishes none.
    pub issuers: Vec<String>,
    pub audiences: Vec<String>,
}

pub struct KeySource {
    api: Apiserver,
    files: Option<Live<Vec<Key>>>,
    config: Authentication,
    current: ArcSwapOption<Keyring>,
    /// Held during a refresh, so that others wait for it instead of starting their own.
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    last_demand: Option<Instant>,
    up_to_date: bool,
    last_error: Option<String>,
}

impl KeySource {
    pub fn new(api: Apiserver, config: &Authentication) -> Result<Self, SetupError> {
        let paths = config.key_files.clone();
        let files = (!paths.is_empty()).then(|| {
            Live::start("service account keys", api.meter, move |sources| {
                let read = |path: &_| Key::all_in(&Pem::read(sources, "--service-account-key-file", path)?);
                Ok(paths.iter().map(AsRef::as_ref).map(read).collect::<Result<Vec<_>, _>>()?.concat())
            })
        });
        Ok(Self {
            api,
            files: files.transpose()?,
            config: config.clone(),
            current: None.into(),
            state: Mutex::default(),
        })
    }

    /// None until the upstream has answered once.
    pub fn current(&self) -> Option<Arc<Keyring>> {
        self.current.load_full()
    }

    pub fn generation(&self) -> Option<Generation> {
        self.current.load().as_ref().map(|keyring| keyring.generation)
    }

    pub async fn follow(self: Arc<Self>) {
        loop {
            let up_to_date = self.refresh(&mut *self.state.lock().await).await;
            tokio::time::sleep(if up_to_date { POLL_INTERVAL } else { RETRY_INTERVAL }).await;
        }
    }

    /// One refresh, with the error that [`Self::follow`] would log.
    pub async fn read_once(&self) -> Result<Arc<Keyring>, String> {
        let mut state = self.state.lock().await;
        self.refresh(&mut state).await;
        self.current().ok_or_else(|| state.last_error.clone().unwrap_or_default())
    }

    /// Looks for a key that the upstream has only just begun to use. False if the upstream could not be asked.
    pub async fn refresh_on_demand(&self) -> bool {
        let refresh = async {
            let mut state = self.state.lock().await;
            if state.last_demand.is_some_and(|last| last.elapsed() < DEMAND_INTERVAL) {
                return state.up_to_date;
            }
            state.last_demand = Some(Instant::now());
            self.refresh(&mut state).await
        };
        tokio::time::timeout(DEMAND_TIMEOUT, refresh).await.unwrap_or(false)
    }

    async fn refresh(&self, state: &mut State) -> bool {
        state.up_to_date = false;
        let old = self.current();
        let (keys, issuers) = tokio::join!(self.keys(old.as_deref()), self.issuers(old.as_deref()));
        let error = keys.as_ref().err().or(issuers.as_ref().err()).map(|error| error.detail.clone());
        if let Some(error) = error.as_ref().filter(|_| error != state.last_error) {
            warn!(
                cluster = self.api.meter.cluster(),
                error = clip(error),
                "could not read the signing keys and issuer"
            );
        }
        (state.up_to_date, state.last_error) = (error.is_none(), error);

        // Each half keeps its old value on its own, so that a key file counts even while the upstream is down.
        let keys = keys.ok().or_else(|| Some(old.as_ref()?.keys.clone()));
        let issuers = issuers.ok().or_else(|| Some(old.as_ref()?.issuers.clone()));
        if let (Some(keys), Some(issuers)) = (keys, issuers)
            && old.as_ref().is_none_or(|old| old.keys != keys || old.issuers != issuers)
        {
            let wanted = if self.config.audiences.is_empty() { &issuers } else { &self.config.audiences };
            let audiences = [wanted.as_slice(), &self.config.domain_audiences].concat();
            let keyring = Keyring { generation: old.map_or(0, |old| old.generation + 1), keys, issuers, audiences };
            self.announce(&keyring);
            self.current.store(Some(Arc::new(keyring)));
        }
        state.up_to_date
    }

    async fn keys(&self, old: Option<&Keyring>) -> Result<Vec<Key>, ApiError> {
        match &self.files {
            Some(files) => Ok(files.get().to_vec()),
            None => unless_unpublished(key::published(&self.api).await, old.is_some_and(|old| !old.keys.is_empty())),
        }
    }

    async fn issuers(&self, old: Option<&Keyring>) -> Result<Vec<String>, ApiError> {
        #[derive(Deserialize)]
        struct Provider {
            issuer: String,
        }
        if !self.config.issuers.is_empty() {
            return Ok(self.config.issuers.clone());
        }
        let provider = self.api.get::<Provider>("/.well-known/openid-configuration", "application/json").await;
        unless_unpublished(provider.map(|found| vec![found.issuer]), old.is_some_and(|old| !old.issuers.is_empty()))
    }

    fn announce(&self, Keyring { keys, issuers, audiences, .. }: &Keyring) {
        let cluster = self.api.meter.cluster();
        let lacking = match (keys.is_empty(), issuers.is_empty()) {
            (false, false) => {
                return info!(
                    cluster,
                    keys = keys.len(),
                    ?issuers,
                    ?audiences,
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

/// A restart shows as a moment of 403s, or of a gateway's 404s. That must not make us forget what was published.
fn unless_unpublished<T>(answer: Result<Vec<T>, ApiError>, had_some: bool) -> Result<Vec<T>, ApiError> {
    match answer.as_ref().map_err(ApiError::code) {
        Err(Some(403 | 404)) if !had_some => Ok(Vec::new()),
        _ => answer,
    }
}
