//! Gathers the facts about a token that decide where it goes, once for each request.

use std::num::NonZeroU32;
use std::sync::Arc;
use std::time::Duration;

use governor::{DefaultDirectRateLimiter, Quota};
use tokio::sync::OnceCell;
use tokio::time::Instant;
use tokio_util::task::AbortOnDropHandle;

use super::damaged::Remains;
use super::destination::{Destination, Facts, HostSignature, TokenKind, destination};
use super::host_keys::HostKeys;
use super::jwt::Jwt;
use super::key::{self, Key, Signature};
use super::keyring::{Generation, KeySource, Keyring};
use crate::api::credentials::Token;
use crate::apiserver::Apiserver;
use crate::authn::caller::CallerSource;
use crate::authn::digest::Digest;
use crate::authn::refusal::{Reason, Refusal};
use crate::config::Authentication;
use crate::error::SetupError;
use crate::limits::cache::Cache;

/// How long a review's acceptance still marks its token as no junk.
const REMEMBERED_FOR: Duration = Duration::from_secs(3600);
/// A token without a key id is tried with every key. Past this many that is rationed, or a tenant with many slow keys
/// could stall the workers that all clusters share.
const FREE_KEY_TRIALS: usize = 4;
const KEY_TRIALS_PER_SECOND: NonZeroU32 = NonZeroU32::new(256).unwrap();

pub struct BearerToken {
    pub token: Token,
    pub digest: Digest,
    routed: OnceCell<Arc<Routed>>,
    routed_for_review: OnceCell<Arc<Routed>>,
}

#[derive(Clone)]
pub struct Routed {
    /// Never [`Destination::Refused`].
    pub destination: Destination,
    pub jwt: Option<Arc<Jwt>>,
    pub facts: Facts,
    /// The keys that `facts` come from.
    pub keyring: Arc<Keyring>,
    /// Which of them signed the token.
    signer: Option<usize>,
    /// False if the upstream may have a newer key, and could not be asked.
    pub keys_are_current: bool,
    pub accepted_by: Option<CallerSource>,
}

pub struct TokenRouter {
    keys: Arc<KeySource>,
    host_keys: Option<Arc<HostKeys>>,
    key_trials: DefaultDirectRateLimiter,
    /// Tokens that a review has accepted, and whose review it was.
    pub accepted: Cache<Digest, CallerSource>,
    /// None where the upstream's keys are of no use.
    polling: Option<AbortOnDropHandle<()>>,
}

impl BearerToken {
    pub fn new(token: Token) -> Self {
        Self { digest: Digest::of(&token), token, routed: OnceCell::new(), routed_for_review: OnceCell::new() }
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

    pub fn is_signed_by_host(&self) -> bool {
        self.facts.host == Some(HostSignature::Valid)
    }

    /// Whether the host's keys, if there is a host to ask, leave no doubt that it is not the host's.
    pub fn may_reach_upstream(&self) -> bool {
        matches!(self.facts.host, None | Some(HostSignature::OtherKey))
    }

    fn signer(&self) -> Option<(&Key, Instant)> {
        Some((self.keyring.keys.get(self.signer?)?, self.keyring.listed_since))
    }

    fn decide(mut self) -> Result<Arc<Self>, Refusal> {
        self.destination = destination(self.facts);
        match self.destination {
            Destination::Refused(Reason::UnknownKey) => Err(self.unknown_key("the host fallback is off")),
            Destination::Refused(reason @ Reason::Signature) => {
                Err(reason.because("the key that the token names did not sign it"))
            }
            Destination::Refused(reason) => {
                Err(reason
                    .because("the token is a damaged service account token; is it cut short, or still in base64?"))
            }
            _ => Ok(Arc::new(self)),
        }
    }
}

impl TokenRouter {
    pub fn start(
        config: &Authentication,
        upstream: Apiserver,
        host_keys: Option<Arc<HostKeys>>,
    ) -> Result<Self, SetupError> {
        let accepted = Cache::new(config.cache_size, REMEMBERED_FOR.max(config.review_cache_ttl), &upstream.memory);
        let keys = Arc::new(KeySource::new(upstream, config)?);
        // New keys are compared with the host's at once, so that a later outage of the host leaves no doubt about them.
        let host = host_keys.clone();
        let polling = if config.accepted.service_account {
            let following = keys.clone().follow(move || host.iter().for_each(|host| host.demand()));
            Some(AbortOnDropHandle::new(tokio::spawn(following)))
        } else {
            keys.stay_empty();
            None
        };
        let key_trials = DefaultDirectRateLimiter::direct(Quota::per_second(KEY_TRIALS_PER_SECOND));
        Ok(Self { keys, host_keys, key_trials, accepted, polling })
    }

    pub fn has_keys(&self) -> bool {
        self.keys.current().is_some()
    }

    pub fn has_issuer(&self, issuer: &str) -> bool {
        self.keys.current().is_some_and(|keyring| keyring.issuers.iter().any(|own| own == issuer))
    }

    /// None until the upstream has answered once, and while the keys of an idle cluster may be out of date.
    pub fn generation(&self) -> Option<Generation> {
        self.keys.generation()
    }

    /// Brings the keys of an idle cluster up to date.
    pub async fn wake(&self) -> Result<(), Refusal> {
        match self.keys.wake().await {
            true => Ok(()),
            false => Err(Reason::Unavailable.because("the cluster was idle, and its signing keys can't be read again")),
        }
    }

    /// Where the token goes by the keys at hand. A review needs [`Self::route_for_review`].
    pub async fn route<'a>(&self, bearer: &'a BearerToken) -> Result<&'a Arc<Routed>, Refusal> {
        bearer.routed.get_or_try_init(|| self.examine(bearer)).await
    }

    /// Where the token goes if it is to be reviewed. Before the upstream first sees a JWT the host's keys are read
    /// again, since the host may have begun to sign with a new one.
    pub async fn route_for_review<'a>(&self, bearer: &'a BearerToken) -> Result<&'a Arc<Routed>, Refusal> {
        let reexamine = async {
            let mut routed = Routed::clone(self.route(bearer).await?);
            routed.facts.is_local = false;
            let is_unknown = routed.facts.host == Some(HostSignature::Unknown);
            if routed.accepted_by == Some(CallerSource::UpstreamReview) && !routed.is_signed_by_host() {
                // The upstream has seen it already, so there is nothing left to keep from it.
                routed.facts.host = routed.facts.host.and(Some(HostSignature::OtherKey));
            } else if let (Some(keys), Some(jwt)) = (&self.host_keys, &routed.jwt)
                && (is_unknown || destination(routed.facts) != Destination::Host)
            {
                let now = Instant::now();
                keys.refresh_since(now).await;
                // Older keys will do for a key that the upstream listed before them, and for a JWT that is no
                // service account's. Otherwise an outage of the host would lock out the upstream's own users.
                let may_be_newer = routed.signer.is_none() && jwt.is_service_account() && !keys.were_read_since(now);
                routed.facts.host = Some(match keys.signature(jwt, routed.signer()) {
                    HostSignature::OtherKey if may_be_newer => HostSignature::Unknown,
                    signature => signature,
                });
            }
            routed.decide()
        };
        bearer.routed_for_review.get_or_try_init(|| reexamine).await
    }

    async fn examine(&self, bearer: &BearerToken) -> Result<Arc<Routed>, Refusal> {
        if !self.has_keys() {
            self.keys.refresh_on_demand().await;
        }
        let no_keys_yet = || Reason::Unavailable.because("the upstream's signing keys could not be read yet");
        let keyring = self.keys.current().ok_or_else(no_keys_yet)?;
        let (jwt, accepted_by) = (Jwt::parse(&bearer.token).map(Arc::new), self.accepted.get(&bearer.digest));
        let kind = kind_of(&bearer.token, jwt.as_deref());
        let mut routed = self.check_keys(jwt, kind, keyring, accepted_by)?;

        let is_service_account = routed.jwt.as_ref().is_some_and(|jwt| jwt.is_service_account());
        let is_unknown = routed.facts.signature == Signature::OtherKey && !routed.is_signed_by_host();
        if is_service_account && is_unknown && accepted_by.is_none() && self.polling.is_some() {
            let keys_are_current = self.keys.refresh_on_demand().await;
            if let Some(newer) = self.keys.current().filter(|newer| newer.generation != routed.keyring.generation) {
                routed = self.check_keys(routed.jwt, kind, newer, accepted_by)?;
            }
            routed.keys_are_current = keys_are_current;
        }
        routed.decide()
    }

    fn check_keys(
        &self,
        jwt: Option<Arc<Jwt>>,
        kind: TokenKind,
        keyring: Arc<Keyring>,
        accepted_by: Option<CallerSource>,
    ) -> Result<Routed, Refusal> {
        let signed = jwt.as_ref().and_then(|jwt| jwt.signed.as_ref());
        let trials = signed.map_or(0, |signed| key::candidates(&keyring.keys, signed).count());
        if let Some(rationed) = NonZeroU32::new(trials.saturating_sub(FREE_KEY_TRIALS) as u32)
            && !matches!(self.key_trials.check_n(rationed), Ok(Ok(())))
        {
            return Err(Reason::Throttled.because("tokens without a key id arrive too fast to try every key on each"));
        }
        let (signature, signer) =
            jwt.as_ref().map_or((Signature::OtherKey, None), |jwt| key::check_signature(&keyring.keys, jwt));
        let facts = Facts {
            kind,
            signature,
            upstream_has_keys: !keyring.keys.is_empty(),
            is_local: kind != TokenKind::LegacyServiceAccount && !keyring.issuers.is_empty(),
            host: None,
        };
        let destination = destination(facts);
        let mut routed = Routed { destination, jwt, facts, keyring, signer, keys_are_current: true, accepted_by };
        routed.facts.host = self.host_keys.as_ref().map(|keys| match &routed.jwt {
            Some(jwt) => keys.signature(jwt, routed.signer()),
            None => HostSignature::OtherKey,
        });
        Ok(routed)
    }
}

fn kind_of(token: &Token, jwt: Option<&Jwt>) -> TokenKind {
    match jwt {
        _ if Remains::of(token, jwt).is_some_and(|remains| remains.is_service_account()) => TokenKind::Damaged,
        None => TokenKind::Opaque,
        Some(jwt) if !jwt.is_service_account() => TokenKind::OtherJwt,
        Some(jwt) if jwt.signed.is_none() => TokenKind::Damaged,
        Some(jwt) if jwt.is_legacy() => TokenKind::LegacyServiceAccount,
        Some(_) => TokenKind::BoundServiceAccount,
    }
}
