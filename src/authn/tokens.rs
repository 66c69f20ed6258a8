//! Sends each token to its judge. The signing key decides, never the issuer, which host and upstream often share.

use std::net::IpAddr;
use std::sync::Arc;
use std::time::Duration;

use moka::sync::Cache;
use tokio::task::JoinSet;

use super::api::Api;
use super::claims::{Claims, unix_now};
use super::digest::Digest;
use super::existence::{Existence, Revocation};
use super::host::Host;
use super::judges::{Judges, Origin, Referral};
use super::jwt::Jwt;
use super::key::{Signature, check_signature};
use super::keyring::{Generation, KeySource, Keyring};
use super::review_cache::{Case, ReviewCache};
use super::reviewer::{Reviewer, Standing};
use super::{Caller, Reason, Refusal};
use crate::config::{Authentication, SetupError};
use crate::credentials::Token;
use crate::identity::Carrier;
use crate::telemetry::Meter;
use crate::tls::system_time;

/// Only frees memory: keys, expiry and existence are checked on every request.
const VALIDATED_LIFETIME: Duration = Duration::from_secs(1800);

pub struct Tokens {
    keys: Arc<KeySource>,
    existence: Arc<Existence>,
    validated: Cache<Digest, Validated>,
    reviews: Arc<ReviewCache>,
    judges: Arc<Judges>,
    meter: Meter,
    _background: JoinSet<()>,
}

/// A token whose signature, issuer and audience are known to be good.
#[derive(Clone)]
struct Validated {
    generation: Generation,
    refused_from: i64,
    caller: Arc<Caller>,
}

impl Tokens {
    pub fn start(
        config: &Authentication,
        carrier: Carrier,
        upstream: Api,
        host: Option<Api>,
    ) -> Result<Self, SetupError> {
        let mut background = JoinSet::new();
        let keys = Arc::new(KeySource::new(upstream.clone(), config)?);
        background.spawn(keys.clone().follow());
        let host = host.zip(config.host.as_ref()).map(|(api, host)| Arc::new(Host::new(api, host, config)));
        if let Some(host) = &host {
            background.spawn(host.clone().follow_keys());
        }
        Ok(Self {
            keys,
            existence: Existence::start(upstream.clone(), config.cache_size, &mut background),
            validated: Cache::builder().max_capacity(config.cache_size).time_to_live(VALIDATED_LIFETIME).build(),
            reviews: Arc::new(ReviewCache::new(config)),
            meter: upstream.meter,
            judges: Arc::new(Judges { upstream: Reviewer::new(upstream, config), host, carrier }),
            _background: background,
        })
    }

    pub fn is_ready(&self) -> bool {
        self.keys.generation().is_some() && self.existence.is_settled()
    }

    pub fn revocation(&self, caller: &Caller) -> Option<Revocation> {
        caller.binding.clone().map(|binding| self.existence.revocation(binding))
    }

    pub async fn authenticate(&self, token: &Token, client: IpAddr) -> Result<Arc<Caller>, Refusal> {
        let (digest, now) = (Digest::of(token), unix_now());
        let generation = self.keys.generation().ok_or_else(no_keys_yet)?;
        let caller = match self.validated.get(&digest) {
            Some(known) if known.generation == generation && now < known.refused_from => {
                self.meter.cache_lookup("service_account", true);
                known.caller
            }
            _ => match self.reviews.get(digest, generation) {
                Some(verdict) => {
                    self.meter.cache_lookup("review", true);
                    verdict?
                }
                None => Box::pin(self.judge(token, digest, client)).await?,
            },
        };
        if let Some(binding) = &caller.binding {
            self.existence.confirm(binding, now).await?;
        }
        Ok(caller)
    }

    async fn judge(&self, token: &Token, digest: Digest, client: IpAddr) -> Result<Arc<Caller>, Refusal> {
        let mut keyring = self.keys.current().ok_or_else(no_keys_yet)?;
        let (jwt, standing) = (Jwt::parse(token), self.reviews.standing(digest, client));
        let mut referral =
            Referral { token: token.clone(), jwt: None, origin: Origin::Elsewhere, audiences: Vec::new(), standing };
        let mut keys_are_current = true;
        if let Some(jwt) = &jwt {
            let mut signature = check_signature(&keyring.keys, jwt);
            if signature == Signature::OtherKey && jwt.is_service_account() && standing != Standing::Vouched {
                keys_are_current = self.keys.refresh_on_demand().await;
                if let Some(newer) = self.keys.current().filter(|newer| newer.generation != keyring.generation) {
                    (signature, keyring) = (check_signature(&newer.keys, jwt), newer);
                }
            }
            referral.origin = origin(jwt, signature, &keyring)?;
            if referral.origin == Origin::Upstream && !jwt.is_legacy() && !keyring.issuers.is_empty() {
                let claims = Claims::read(jwt)?;
                claims.check_issuer(&keyring)?;
                claims.check_audience(&keyring)?;
                claims.check_times(unix_now())?;
                if !claims.needs_review() {
                    return self.admit(&claims, digest, keyring.generation);
                }
            }
            if referral.origin == Origin::Upstream && jwt.is_pristine() {
                referral.standing = Standing::Vouched;
            }
            if jwt.is_service_account() && !jwt.is_legacy() {
                referral.audiences = jwt.audiences_among(&keyring.audiences);
            }
        }

        self.meter.cache_lookup("review", false);
        let expiry = jwt.as_ref().and_then(Jwt::expiry).map(system_time);
        let (judges, referral) = (self.judges.clone(), Referral { jwt, ..referral });
        let needs_no_review = referral.origin == Origin::OtherCluster && judges.host.is_none();
        let review = async move {
            match judges.review(&referral).await {
                Err(refusal) if refusal.reason == Reason::UnknownKey && !keys_are_current => Err(Reason::Unavailable
                    .because("the token's key is unknown, and the upstream can't be asked for new keys")),
                verdict => verdict.map(Arc::new),
            }
        };
        if needs_no_review {
            return review.await;
        }
        self.reviews.decide(Case { digest, generation: keyring.generation, client, expiry }, review).await
    }

    fn admit(&self, claims: &Claims, digest: Digest, generation: Generation) -> Result<Arc<Caller>, Refusal> {
        self.meter.cache_lookup("service_account", false);
        let binding = Some(Arc::new(claims.binding()?));
        let caller =
            Arc::new(Caller { binding, ..Caller::new(claims.identity(), self.judges.carrier, "service_account")? });
        self.validated
            .insert(digest, Validated { generation, refused_from: claims.refused_from(), caller: caller.clone() });
        Ok(caller)
    }
}

fn origin(jwt: &Jwt, signature: Signature, keyring: &Keyring) -> Result<Origin, Refusal> {
    match signature {
        Signature::Valid => Ok(Origin::Upstream),
        Signature::Forged => Err(Reason::Signature.because("the key that the token names did not sign it")),
        Signature::OtherKey if !jwt.is_service_account() => Ok(Origin::Elsewhere),
        Signature::OtherKey if jwt.envelope.is_none() => {
            Err(Reason::Malformed.because("the token's header or signature is unreadable; is it cut short?"))
        }
        Signature::OtherKey if keyring.keys.is_empty() => Ok(Origin::AnyCluster),
        Signature::OtherKey => Ok(Origin::OtherCluster),
    }
}

fn no_keys_yet() -> Refusal {
    Reason::Unavailable.because("the upstream has not answered since the proxy started")
}
