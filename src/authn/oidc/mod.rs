//! Tokens of the OpenID providers in `--authentication-config`, validated here alone. None is shown to an upstream.
//!
//! A token passes `id_token` for its audience and times, `provider` for its signature, `mapping` for its user, and
//! `policy` for the cluster. `schema` and `configuration` read the file, and `expression` is its CEL.

mod configuration;
mod evaluators;
mod expression;
mod fleet;
mod id_token;
mod mapping;
pub mod other_issuers;
mod policy;
mod provider;
mod rules;
mod schema;
mod scopes;
#[cfg(test)]
mod tests;

use std::sync::Arc;
use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use tokio::time::Instant;
use tracing::warn;

use self::configuration::{Configuration, Issuer};
pub use self::configuration::{IssuerSettings, issuers_in};
use self::id_token::IdToken;
pub use self::other_issuers::{OtherIssuers, configured_issuer};
pub use self::policy::{OidcPolicy, PolicyGeneration};
use super::authenticator::{Authenticator, Credentials, Outcome};
use super::caller::{Caller, CallerSource};
use super::digest::Digest;
use super::login::{Login, Proof};
use super::refusal::{Reason, Refusal};
use super::token::clock::unix_now;
use super::token::jwt::{Jwt, Signed};
use super::token::router::TokenRouter;
use crate::api::identity::Carrier;
use crate::apiserver::{Apiserver, Finding, Lookup};
use crate::config::Authentication;
use crate::limits::Backlog;
use crate::telemetry::Meter;
use crate::telemetry::log::{clip, is_within_rate};

/// Only frees memory: the file, the keys and the expiry are checked on every request.
const VERDICT_LIFETIME: Duration = Duration::from_secs(1800);
/// Brief, since a provider such as GitHub signs a token for anyone, and each would take memory.
const REFUSAL_LIFETIME: Duration = Duration::from_secs(10);

pub struct Oidc(Arc<Validator>);

struct Validator {
    policy: Arc<OidcPolicy>,
    cluster: String,
    router: Arc<TokenRouter>,
    /// By token and generation of the policy.
    verdicts: Lookup<(Digest, PolicyGeneration), Verdict, Refusal>,
    backlog: Backlog,
    timeout: Duration,
    carrier: Carrier,
    meter: Meter,
}

#[derive(Clone)]
struct Verdict {
    basis: Basis,
    caller: Result<Arc<Caller>, Refusal>,
}

/// All that a verdict depends on, besides the token and the policy.
#[derive(Clone, Copy)]
struct Basis {
    issuer: usize,
    key_generation: u64,
    expiry: i64,
}

impl Oidc {
    pub fn new(
        config: &Authentication,
        policy: Arc<OidcPolicy>,
        carrier: Carrier,
        upstream: &Apiserver,
        router: Arc<TokenRouter>,
    ) -> Self {
        let meter = upstream.meter.clone();
        if config.anonymous && policy.file.get().anonymous.is_some() && is_within_rate(&Meter::PROCESS, "anonymous") {
            warn!(
                cluster = meter.cluster(),
                "--anonymous-auth has no effect, since the file has anonymous. Fix: keep one"
            );
        }
        Self(Arc::new(Validator {
            cluster: policy.cluster.clone(),
            policy,
            router,
            verdicts: Lookup::new(config.cache_size, VERDICT_LIFETIME, REFUSAL_LIFETIME, &upstream.memory),
            backlog: Backlog::new(&upstream.memory),
            timeout: config.review_timeout,
            carrier,
            meter,
        }))
    }

    async fn verdict(&self, credentials: &Credentials<'_>) -> Result<Option<Arc<Caller>>, Refusal> {
        let Some(bearer) = credentials.token() else { return Ok(None) };
        let Some((url, jwt)) = Jwt::parse(&bearer.token).and_then(|jwt| Some((id_token::issuer(&jwt)?, jwt))) else {
            return Ok(None);
        };
        let file = self.0.policy.file.share();
        let Some(index) = file.issuers.iter().position(|issuer| issuer.provider.issuer() == url) else {
            return Ok(None);
        };
        // If the file lists the host's issuer, that is the name of every vcluster's too.
        if jwt.is_service_account() && self.0.router.has_issuer(&url) && configured_issuer(&bearer.token).is_none() {
            return Ok(None);
        }
        self.0.validate(bearer.digest, jwt, file, index).await.map(Some)
    }
}

impl Validator {
    fn cached(&self, digest: &Digest) -> Option<Result<Arc<Caller>, Refusal>> {
        let file = self.policy.file.get();
        let Verdict { basis, caller } = self.verdicts.get(&(*digest, self.policy.generation_with(&file)))?;
        let is_current =
            basis.key_generation == file.issuers.get(basis.issuer)?.provider.generation() && unix_now() < basis.expiry;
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
        let signed = signed_part(&jwt)?;
        let expiry = IdToken::check(&jwt, &issuer.audiences_at(&self.cluster), unix_now())?;
        let key_generation = issuer.provider.verify(signed).await?;
        let basis = Basis { issuer: index, key_generation, expiry };

        // One signature fits thousands of spellings of a token, which must not each take a place in the cache.
        let digest = if jwt.is_canonical() { digest } else { Digest::of_value(&signed.message) };

        if let Some(caller) = self.cached(&digest) {
            return caller;
        }
        // A verdict that is still there was reached with other keys.
        let key = (digest, self.policy.generation_with(&file));
        self.verdicts.forget(&key);
        self.verdicts.get_or_ask(key, self.clone().queue_evaluation(jwt.payload, file, basis)).await?.caller
    }

    async fn queue_evaluation(
        self: Arc<Self>,
        payload: Vec<u8>,
        file: Arc<Configuration>,
        basis: Basis,
    ) -> Result<Finding<Verdict>, Refusal> {
        let full = || Reason::Throttled.because("waiting tokens fill the cluster's share of --memory-budget");
        let _place = self.backlog.enter(payload.len()).ok_or_else(full)?;
        let this = self.clone();
        evaluators::run(&self.cluster, Instant::now() + self.timeout, move || this.evaluate(&payload, &file, basis))
            .await
    }

    fn evaluate(&self, payload: &[u8], file: &Configuration, basis: Basis) -> Finding<Verdict> {
        let caller = self.caller(&file.issuers[basis.issuer], payload);
        // An expression's error may quote a claim of any size.
        let caller = caller.map_err(|refusal| refusal.reason.because(clip(&refusal.detail)));
        let size = caller.as_ref().map_or_else(|refusal| refusal.detail.len(), |caller| caller.size());
        let is_accepted = caller.is_ok();
        Finding::new(Verdict { basis, caller }, is_accepted).with_heap_size(size)
    }

    fn caller(&self, issuer: &Issuer, payload: &[u8]) -> Result<Arc<Caller>, Refusal> {
        let user = self.policy.admit(issuer, payload, &self.cluster)?;
        let login = Login::new(Proof::Oidc { issuer: issuer.provider.issuer().into(), claims: payload.into() }, &user);
        let caller = Caller::new(user, self.carrier, CallerSource::Oidc, &self.meter)?;
        Ok(Arc::new(Caller { login: Some(login), ..caller }))
    }
}

fn signed_part(jwt: &Jwt) -> Result<&Signed, Refusal> {
    let unreadable = || Reason::Malformed.because("the token's header or signature is unreadable; is it cut short?");
    let signed = jwt.signed.as_ref().ok_or_else(unreadable)?;
    if !signed.has_id_token_algorithm() {
        let algorithm = clip(&signed.algorithm);
        return Err(Reason::Signature.because(format!("Kubernetes takes no signature of the kind {algorithm:?}")));
    }
    Ok(signed)
}

impl Authenticator for Oidc {
    fn cached(&self, credentials: &Credentials) -> Outcome {
        credentials.token().and_then(|bearer| self.0.cached(&bearer.digest)).transpose().into()
    }

    fn authenticate<'a>(&'a self, credentials: &'a Credentials) -> BoxFuture<'a, Outcome> {
        self.verdict(credentials).map(Outcome::from).boxed()
    }

    fn allows_anonymous(&self, path: &str) -> Option<bool> {
        let file = self.0.policy.file.get();
        let schema::Anonymous { enabled, conditions } = file.anonymous.as_ref()?;
        Some(*enabled && conditions.as_ref().is_none_or(|all| all.iter().any(|condition| condition.path == path)))
    }
}
