//! Gathers the facts about a token that decide where it goes, once for each request.

use std::sync::Arc;
use std::time::Duration;

use moka::policy::EvictionPolicy;
use moka::sync::Cache;
use tokio::sync::OnceCell;
use tokio::task::JoinSet;

use super::digest::Digest;
use super::host_keys::HostKeys;
use super::jwt::Jwt;
use super::key::{Signature, check_signature};
use super::keyring::{Generation, KeySource, Keyring};
use super::routing::{Destination, Facts, HostFacts, TokenKind, destination};
use crate::api::credentials::Token;
use crate::authn::apiserver::Apiserver;
use crate::authn::refusal::{Reason, Refusal};
use crate::config::Authentication;
use crate::error::SetupError;

/// How long a review's acceptance still marks its token as no junk.
const REMEMBERED_FOR: Duration = Duration::from_secs(3600);

pub struct BearerToken {
    pub token: Token,
    pub digest: Digest,
    routed: OnceCell<Arc<Routed>>,
}

pub struct Routed {
    /// Never [`Destination::Refused`].
    pub destination: Destination,
    pub jwt: Option<Jwt>,
    pub facts: Facts,
    /// The keys that `facts` come from.
    pub keyring: Arc<Keyring>,
    /// False if the upstream may have a newer key, and could not be asked.
    pub keys_are_current: bool,
    pub was_accepted: bool,
}

pub struct TokenRouter {
    keys: Arc<KeySource>,
    host_keys: Option<Arc<HostKeys>>,
    host_has_audiences: bool,
    /// Tokens that a review has accepted.
    pub accepted: Cache<Digest, ()>,
    _background: JoinSet<()>,
}

impl BearerToken {
    pub fn new(token: Token) -> Self {
        Self { digest: Digest::of(&token), token, routed: OnceCell::new() }
    }
}

impl Routed {
    /// For a service account token that no known key signed, once `and` has ruled out the host.
    pub fn unknown_key(&self, and: &str) -> Refusal {
        if !self.keys_are_current {
            return Reason::Unavailable
                .because("the token's key is unknown, and the upstream can't be asked for new keys");
        }
        Reason::UnknownKey.because(format!("no known key of the upstream signed the token, and {and}"))
    }
}

impl TokenRouter {
    pub fn start(config: &Authentication, upstream: Apiserver, host: Option<Apiserver>) -> Result<Self, SetupError> {
        let mut background = JoinSet::new();
        let keys = Arc::new(KeySource::new(upstream, config)?);
        background.spawn(keys.clone().follow());
        let host_keys = host.map(|host| {
            let host_keys = Arc::<HostKeys>::default();
            background.spawn(host_keys.clone().follow(host));
            host_keys
        });
        let accepted = Cache::builder().max_capacity(config.cache_size).eviction_policy(EvictionPolicy::lru());
        Ok(Self {
            keys,
            host_keys,
            host_has_audiences: config.host.as_ref().is_some_and(|host| !host.audiences.is_empty()),
            accepted: accepted.time_to_live(REMEMBERED_FOR.max(config.review_cache_ttl)).build(),
            _background: background,
        })
    }

    /// None until the upstream has answered once.
    pub fn generation(&self) -> Option<Generation> {
        self.keys.generation()
    }

    pub async fn route<'a>(&self, bearer: &'a BearerToken) -> Result<&'a Arc<Routed>, Refusal> {
        bearer.routed.get_or_try_init(|| self.examine(bearer)).await
    }

    async fn examine(&self, bearer: &BearerToken) -> Result<Arc<Routed>, Refusal> {
        let no_keys_yet = || Reason::Unavailable.because("the upstream has not answered since the proxy started");
        let mut keyring = self.keys.current().ok_or_else(no_keys_yet)?;
        let (jwt, was_accepted) = (Jwt::parse(&bearer.token), self.accepted.contains_key(&bearer.digest));
        let check =
            |keyring: &Keyring| jwt.as_ref().map_or(Signature::OtherKey, |jwt| check_signature(&keyring.keys, jwt));
        let (kind, mut signature, mut keys_are_current) = (kind_of(jwt.as_ref()), check(&keyring), true);
        if signature == Signature::OtherKey && kind != TokenKind::Other && !was_accepted {
            keys_are_current = self.keys.refresh_on_demand().await;
            if let Some(newer) = self.keys.current().filter(|newer| newer.generation != keyring.generation) {
                (signature, keyring) = (check(&newer), newer);
            }
        }
        let facts = Facts {
            kind,
            signature,
            upstream_has_keys: !keyring.keys.is_empty(),
            upstream_has_issuer: !keyring.issuers.is_empty(),
            host: self.host_keys.as_ref().map(|keys| HostFacts {
                has_signed: jwt.as_ref().and_then(|jwt| keys.have_signed(jwt)),
                has_audiences: self.host_has_audiences,
            }),
        };
        let routed = Routed { destination: destination(facts), jwt, facts, keyring, keys_are_current, was_accepted };
        match routed.destination {
            Destination::Refused(Reason::UnknownKey) => Err(routed.unknown_key("the host fallback is off")),
            Destination::Refused(reason @ Reason::Signature) => {
                Err(reason.because("the key that the token names did not sign it"))
            }
            Destination::Refused(reason) => {
                Err(reason.because("the token's header or signature is unreadable; is it cut short?"))
            }
            _ => Ok(Arc::new(routed)),
        }
    }
}

fn kind_of(jwt: Option<&Jwt>) -> TokenKind {
    match jwt.filter(|jwt| jwt.is_service_account()) {
        None => TokenKind::Other,
        Some(jwt) if jwt.signed.is_none() => TokenKind::Damaged,
        Some(jwt) if jwt.is_legacy() => TokenKind::LegacyServiceAccount,
        Some(_) => TokenKind::BoundServiceAccount,
    }
}
