//! Service account tokens that the upstream signed, validated here by the apiserver's own rules.

mod bound_objects;
mod index;

use std::sync::Arc;
use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use moka::sync::Cache;
use tokio::task::JoinSet;

use self::bound_objects::BoundObjects;
use super::apiserver::Apiserver;
use super::authenticator::{Authenticator, Credentials, Outcome, Revocation};
use super::caller::{Caller, CallerSource};
use super::refusal::Refusal;
use super::token::claims::Claims;
use super::token::clock::unix_now;
use super::token::digest::Digest;
use super::token::keyring::Generation;
use super::token::router::{BearerToken, Routed, TokenRouter};
use super::token::routing::Destination;
use crate::api::identity::Carrier;
use crate::config::Authentication;
use crate::telemetry::Meter;

/// Only frees memory: keys, expiry and bound objects are checked on every request.
const VALIDATED_LIFETIME: Duration = Duration::from_secs(1800);

pub struct ServiceAccounts {
    router: Arc<TokenRouter>,
    bound_objects: Arc<BoundObjects>,
    validated: Cache<Digest, Validated>,
    carrier: Carrier,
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

impl ServiceAccounts {
    pub fn start(config: &Authentication, carrier: Carrier, upstream: Apiserver, router: Arc<TokenRouter>) -> Self {
        let mut background = JoinSet::new();
        Self {
            router,
            meter: upstream.meter,
            bound_objects: BoundObjects::start(upstream, config.cache_size, &mut background),
            validated: Cache::builder().max_capacity(config.cache_size).time_to_live(VALIDATED_LIFETIME).build(),
            carrier,
            _background: background,
        }
    }

    fn validated(&self, bearer: &BearerToken, now: i64) -> Option<Arc<Caller>> {
        let known = self.validated.get(&bearer.digest)?;
        (Some(known.generation) == self.router.generation() && now < known.refused_from).then_some(known.caller)
    }

    async fn verdict(&self, credentials: &Credentials<'_>) -> Result<Option<Arc<Caller>>, Refusal> {
        let (Some(bearer), now) = (credentials.token(), unix_now()) else { return Ok(None) };
        let caller = match self.validated(bearer, now) {
            Some(known) => Some(known).inspect(|_| self.meter.cache_lookup("service_account", true)),
            None => self.validate(self.router.route(bearer).await?, bearer.digest)?,
        };
        if let Some(binding) = caller.as_ref().and_then(|caller| caller.binding.as_ref()) {
            self.bound_objects.confirm(binding, now).await?;
        }
        Ok(caller)
    }

    fn validate(&self, routed: &Routed, digest: Digest) -> Result<Option<Arc<Caller>>, Refusal> {
        let Routed { destination: Destination::Local, jwt: Some(jwt), keyring, .. } = routed else { return Ok(None) };
        let claims = Claims::read(jwt)?;
        claims.check_issuer(keyring)?;
        claims.check_audience(keyring)?;
        claims.check_times(unix_now())?;
        if claims.needs_review() {
            return Ok(None);
        }
        self.meter.cache_lookup("service_account", false);
        let binding = Some(Arc::new(claims.binding()?));
        let caller = Caller::new(claims.identity(), self.carrier, CallerSource::ServiceAccount)?;
        let caller = Arc::new(Caller { binding, ..caller });
        let (generation, refused_from) = (keyring.generation, claims.refused_from());
        self.validated.insert(digest, Validated { generation, refused_from, caller: caller.clone() });
        Ok(Some(caller))
    }
}

impl Authenticator for ServiceAccounts {
    fn cached(&self, credentials: &Credentials) -> Outcome {
        let now = unix_now();
        let is_live = |caller: &Arc<Caller>| {
            caller.binding.as_ref().is_some_and(|binding| self.bound_objects.is_indexed(binding, now))
        };
        let caller = credentials.token().and_then(|bearer| self.validated(bearer, now)).filter(is_live);
        Ok(caller.inspect(|_| self.meter.cache_lookup("service_account", true))).into()
    }

    fn authenticate<'a>(&'a self, credentials: &'a Credentials) -> BoxFuture<'a, Outcome> {
        self.verdict(credentials).map(Outcome::from).boxed()
    }

    fn is_ready(&self) -> bool {
        self.router.generation().is_some() && self.bound_objects.is_settled()
    }

    fn revocation(&self, caller: &Caller) -> Option<Revocation> {
        caller.binding.clone().map(|binding| self.bound_objects.revocation(binding))
    }
}
