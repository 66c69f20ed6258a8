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

struct Judges {
    upstream: Reviewer,
    host: Option<Arc<Host>>,
    carrier: Carrier,
}

/// Who is asked about a token that the proxy can't judge alone.
enum Referral {
    /// The upstream signed it.
    Upstream { audiences: Vec<String> },
    /// A service account token that the upstream did not sign. Its tenant must never see it, or could replay it.
    Host,
    /// No service account token.
    UpstreamThenHost,
    /// A service account token, while the upstream's keys are unknown. The host is asked first, for the same reason.
    HostThenUpstream,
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
        let standing = self.reviews.standing(digest, client);
        let jwt = Jwt::parse(token);
        let expiry = jwt.as_ref().and_then(Jwt::expiry).map(system_time);
        let case = |keyring: &Keyring| Case { digest, generation: keyring.generation, client, expiry };
        let Some(jwt) = jwt else {
            return self.refer(token, case(&keyring), Referral::UpstreamThenHost, standing, None).await;
        };

        let mut signature = check_signature(&keyring.keys, &jwt);
        let mut keys_are_current = true;
        if signature == Signature::OtherKey && jwt.is_service_account() && standing != Standing::Vouched {
            keys_are_current = self.keys.refresh_on_demand().await;
            if let Some(newer) = self.keys.current().filter(|newer| newer.generation != keyring.generation) {
                signature = check_signature(&newer.keys, &jwt);
                keyring = newer;
            }
        }
        let (referral, standing) = match signature {
            Signature::Valid if jwt.is_legacy() || keyring.issuers.is_empty() => {
                (Referral::Upstream { audiences: Vec::new() }, Standing::Vouched)
            }
            Signature::Valid => {
                let claims = Claims::read(&jwt)?;
                claims.check_issuer(&keyring)?;
                let audiences = claims.check_audience(&keyring)?;
                claims.check_times(unix_now())?;
                if !claims.needs_review() {
                    return self.admit(&claims, digest, keyring.generation);
                }
                (Referral::Upstream { audiences }, Standing::Vouched)
            }
            Signature::Forged => return Err(Reason::Signature.because("the key that the token names did not sign it")),
            Signature::OtherKey if !jwt.is_service_account() => (Referral::UpstreamThenHost, standing),
            Signature::OtherKey if jwt.envelope.is_none() => {
                return Err(
                    Reason::Malformed.because("the token's header or signature is unreadable; is it cut short?")
                );
            }
            Signature::OtherKey if keyring.keys.is_empty() => (Referral::HostThenUpstream, standing),
            Signature::OtherKey => (Referral::Host, standing),
        };
        match self.refer(token, case(&keyring), referral, standing, Some(jwt)).await {
            Err(Refusal { reason: Reason::UnknownKey, .. }) if !keys_are_current => {
                Err(Reason::Unavailable
                    .because("the token's key is unknown, and the upstream can't be asked for new keys"))
            }
            verdict => verdict,
        }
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

    async fn refer(
        &self,
        token: &Token,
        case: Case,
        referral: Referral,
        standing: Standing,
        jwt: Option<Jwt>,
    ) -> Result<Arc<Caller>, Refusal> {
        if matches!(referral, Referral::Host) && self.judges.host.is_none() {
            return Err(
                Reason::UnknownKey.because("no key of the upstream signed the token, and the host fallback is off")
            );
        }
        self.meter.cache_lookup("review", false);
        let (judges, token) = (self.judges.clone(), token.clone());
        let review = async move { judges.review(&token, jwt.as_ref(), referral, standing).await.map(Arc::new) };
        self.reviews.decide(case, review).await
    }
}

impl Judges {
    async fn review(
        &self,
        token: &Token,
        jwt: Option<&Jwt>,
        referral: Referral,
        standing: Standing,
    ) -> Result<Caller, Refusal> {
        let ask_upstream = async |audiences: &[String]| {
            Caller::new(self.upstream.review(token, audiences, standing).await?, self.carrier, "upstream_review")
        };
        let host = match (&referral, &self.host) {
            (Referral::Upstream { audiences }, _) => return ask_upstream(audiences).await,
            (Referral::Host, None) => return Err(Reason::UnknownKey.because("the host fallback is off")),
            (_, None) => return ask_upstream(&[]).await,
            (_, Some(host)) => host,
        };
        let signed_by_host = jwt.and_then(|jwt| host.has_signed(jwt));
        let ask_host = async || {
            let standing = if signed_by_host == Some(true) { Standing::Vouched } else { standing };
            Caller::new(host.review(token, standing).await?, self.carrier, "host_review")
        };
        let denied =
            |verdict: &Result<_, Refusal>| verdict.as_ref().is_err_and(|refusal| refusal.reason == Reason::Denied);
        match referral {
            Referral::UpstreamThenHost => match ask_upstream(&[]).await {
                verdict if denied(&verdict) => ask_host().await,
                verdict => verdict,
            },
            Referral::HostThenUpstream => match ask_host().await {
                Err(_) if signed_by_host == Some(false) => ask_upstream(&[]).await,
                verdict if denied(&verdict) && signed_by_host.is_none() => ask_upstream(&[]).await,
                verdict => verdict,
            },
            Referral::Host | Referral::Upstream { .. } => match ask_host().await {
                Err(Refusal { reason: Reason::Denied, detail }) if signed_by_host != Some(true) => {
                    Err(Reason::UnknownKey.because(format!("no key of the upstream signed the token, and {detail}")))
                }
                verdict => verdict,
            },
        }
    }
}

fn no_keys_yet() -> Refusal {
    Reason::Unavailable.because("the upstream has not answered since the proxy started")
}
