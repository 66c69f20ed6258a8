//! Tokens of the OpenID providers in `--authentication-config`, validated here alone. None is shown to an upstream.
//!
//! A token passes `id_token` for its audience and times, `provider` for its signature, `mapping` for its user, and
//! `policy` for the cluster. `schema` and `configuration` read the file, and `expression` is its CEL.

mod configuration;
mod expression;
mod id_token;
mod mapping;
mod policy;
mod provider;
mod rules;
mod schema;
#[cfg(test)]
mod tests;

use std::sync::Arc;
use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use tokio::sync::Semaphore;

use self::configuration::Configuration;
pub use self::configuration::{IssuerSettings, issuers_in};
use self::id_token::IdToken;
pub use self::policy::OidcPolicy;
use self::provider::Provider;
use super::authenticator::{Authenticator, Credentials, Outcome};
use super::cache::Cache;
use super::caller::{Caller, CallerSource};
use super::digest::Digest;
use super::memory::Memory;
use super::refusal::{Reason, Refusal};
use super::single_flight::SingleFlight;
use super::token::clock::unix_now;
use super::token::jwt::Jwt;
use crate::api::identity::Carrier;
use crate::config::Authentication;
use crate::config::oidc::fill_template;
use crate::error::SetupError;
use crate::telemetry::Meter;
use crate::telemetry::log::clip;

/// Only frees memory: the file, the keys and the expiry are checked on every request.
const VERDICT_LIFETIME: Duration = Duration::from_secs(1800);

/// Expressions run off the workers, since one may take as long as its cost limit allows.
static EVALUATIONS: Semaphore = Semaphore::const_new(2);

pub struct Oidc(Option<Arc<Validator>>);

struct Validator {
    policy: OidcPolicy,
    cluster: String,
    /// Only of tokens that a provider has signed, so that junk evicts nothing.
    verdicts: Cache<Digest, Verdict>,
    in_flight: SingleFlight<(Digest, Basis), Arc<Caller>>,
    carrier: Carrier,
    meter: Meter,
}

#[derive(Clone)]
struct Verdict {
    basis: Basis,
    caller: Result<Arc<Caller>, Refusal>,
}

/// All that a verdict depends on, besides the token.
#[derive(Clone, Copy, Eq, Hash, PartialEq)]
struct Basis {
    file_generation: u64,
    issuer: usize,
    key_generation: u64,
    expiry: i64,
}

/// The issuer that a token claims, if any cluster of this process has it in its file.
pub fn configured_issuer(jwt: &Jwt) -> Option<String> {
    id_token::issuer(jwt).filter(|issuer| Provider::is_configured(Some(issuer)))
}

impl Oidc {
    pub fn start(config: &Authentication, carrier: Carrier, memory: &Memory, meter: Meter) -> Result<Self, SetupError> {
        let Some(oidc) = &config.oidc else { return Ok(Self(None)) };
        let policy = OidcPolicy::load(oidc)?;
        let file = policy.file.share();
        if config.anonymous && file.anonymous.is_some() {
            return Err(SetupError::new("--anonymous-auth and anonymous in the file are both set", "keep one of them"));
        }
        if let Some(index) =
            file.issuers.iter().position(|it| config.issuers.iter().any(|own| own == it.provider.issuer()))
        {
            let problem = format!("jwt[{index}].issuer.url of --authentication-config is a --service-account-issuer");
            return Err(SetupError::new(problem, "remove it from the file, as that link validates such tokens"));
        }
        let verdicts = Cache::new(config.cache_size, VERDICT_LIFETIME, memory);
        let (cluster, in_flight) = (oidc.cluster.clone(), SingleFlight::default());
        Ok(Self(Some(Arc::new(Validator { policy, cluster, verdicts, in_flight, carrier, meter }))))
    }

    async fn verdict(&self, credentials: &Credentials<'_>) -> Result<Option<Arc<Caller>>, Refusal> {
        let Some(bearer) = credentials.token().filter(|_| Provider::is_configured(None)) else { return Ok(None) };
        let Some((url, jwt)) = Jwt::parse(&bearer.token).and_then(|jwt| Some((configured_issuer(&jwt)?, jwt))) else {
            return Ok(None);
        };
        if let Some(validator) = &self.0 {
            let file = validator.policy.file.share();
            if let Some(issuer) = file.issuers.iter().position(|issuer| issuer.provider.issuer() == url) {
                return validator.validate(bearer.digest, jwt, file, issuer).await.map(Some);
            }
        }
        // This tenant could replay it at that cluster. Service accounts are spared, as clusters share their issuer's name.
        if !jwt.is_service_account() {
            return Err(Reason::Issuer.because("only another cluster's authentication configuration has its issuer"));
        }
        Ok(None)
    }
}

impl Validator {
    fn cached(&self, digest: &Digest) -> Option<Result<Arc<Caller>, Refusal>> {
        let Verdict { basis, caller } = self.verdicts.get(digest)?;
        let file = self.policy.file.get();
        let is_current = basis.file_generation == file.generation
            && basis.key_generation == file.issuers.get(basis.issuer)?.provider.generation()
            && unix_now() < basis.expiry;
        is_current.then_some(caller).inspect(|_| self.meter.cache_lookup("oidc", true))
    }

    async fn validate(
        self: &Arc<Self>,
        digest: Digest,
        jwt: Jwt,
        file: Arc<Configuration>,
        index: usize,
    ) -> Result<Arc<Caller>, Refusal> {
        self.meter.cache_lookup("oidc", false);
        let issuer = &file.issuers[index];
        let unreadable =
            || Reason::Malformed.because("the token's header or signature is unreadable; is it cut short?");
        let signed = jwt.signed.as_ref().ok_or_else(unreadable)?;
        let audiences: Vec<_> = issuer.audiences.iter().filter_map(|it| fill_template(it, &self.cluster)).collect();
        let expiry = IdToken::check(&jwt, &audiences, unix_now())?;
        if !signed.has_id_token_algorithm() {
            let algorithm = clip(&signed.algorithm);
            return Err(Reason::Signature.because(format!("Kubernetes takes no signature of the kind {algorithm:?}")));
        }
        let key_generation = issuer.provider.verify(signed).await?;
        let basis = Basis { file_generation: file.generation, issuer: index, key_generation, expiry };

        let (this, payload) = (self.clone(), jwt.payload);
        let evaluate = move || this.cached(&digest).unwrap_or_else(|| this.evaluate(digest, &payload, &file, basis));
        let evaluating = async {
            let _permit = EVALUATIONS.acquire().await;
            let cancelled = |_| Err(Reason::Unavailable.because("the evaluation was cancelled"));
            tokio::task::spawn_blocking(evaluate).await.unwrap_or_else(cancelled)
        };
        self.in_flight.run((digest, basis), evaluating).await
    }

    fn evaluate(
        &self,
        digest: Digest,
        payload: &[u8],
        file: &Configuration,
        basis: Basis,
    ) -> Result<Arc<Caller>, Refusal> {
        let user = self.policy.admit(&file.issuers[basis.issuer], payload, &self.cluster);
        let caller = user.and_then(|user| Caller::new(user, self.carrier, CallerSource::Oidc)).map(Arc::new);
        // An expression's error may quote a claim of any size.
        let caller = caller.map_err(|refusal| refusal.reason.because(clip(&refusal.detail)));
        let size = caller.as_ref().map_or_else(|refusal| refusal.detail.len(), |caller| caller.size());
        self.verdicts.insert(digest, Verdict { basis, caller: caller.clone() }, size);
        caller
    }
}

impl Authenticator for Oidc {
    fn cached(&self, credentials: &Credentials) -> Outcome {
        let known = self.0.as_ref().zip(credentials.token());
        known.and_then(|(validator, bearer)| validator.cached(&bearer.digest)).transpose().into()
    }

    fn authenticate<'a>(&'a self, credentials: &'a Credentials) -> BoxFuture<'a, Outcome> {
        self.verdict(credentials).map(Outcome::from).boxed()
    }

    fn allows_anonymous(&self, path: &str) -> Option<bool> {
        let file = self.0.as_ref()?.policy.file.get();
        let schema::Anonymous { enabled, conditions } = file.anonymous.as_ref()?;
        Some(*enabled && (conditions.is_empty() || conditions.iter().any(|condition| condition.path == path)))
    }
}
