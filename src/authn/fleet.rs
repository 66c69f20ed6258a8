//! Authenticates a person for all of a gateway's clusters at once, and needs none of them to run.
//!
//! This is no link of a chain. It knows no upstream, so a token goes to the gateway's host or nowhere.

use std::sync::Arc;
use std::time::Duration;

use super::admission::Admission;
use super::caller::{Caller, CallerSource};
use super::digest::Digest;
use super::oidc::{OidcPolicy, other_issuers};
use super::pass::Pass;
use super::person::Person;
use super::refusal::{Reason, Refusal};
use super::review::{HostFallback, HostPolicy, LONGEST_DENIAL, Priority, time_left};
use super::shared_host::HostMembership;
use super::token::destination::HostSignature;
use super::token::jwt::Jwt;
use crate::api::credentials::Token;
use crate::api::identity::Carrier;
use crate::apiserver::{Apiserver, Finding, Lookup};
use crate::config::{Authentication, HostConfig};
use crate::error::SetupError;
use crate::kubeconfig::write::Kubelogin;
use crate::limits::Backlog;
use crate::telemetry::Meter;

type Verdict = Result<Arc<Caller>, Refusal>;

pub struct FleetAuthenticator {
    /// The gateway's own, so that a token is judged also while there is no cluster.
    oidc: Option<Arc<OidcPolicy>>,
    host: Option<Arc<HostUsers>>,
    timeout: Duration,
}

struct HostUsers {
    config: HostConfig,
    fallback: HostFallback,
    verdicts: Lookup<Digest, Verdict, Refusal>,
    backlog: Backlog,
}

/// One cluster's rules for people.
pub struct Rules<'a> {
    pub authentication: &'a Authentication,
    /// None if they can't be loaded, and the cluster lets nobody in.
    pub admission: Option<&'a Admission>,
}

impl FleetAuthenticator {
    /// `config` is what holds for every vcluster, and `host` reviews its tokens.
    pub fn start(config: &Authentication, host: Option<Apiserver>) -> Result<Self, SetupError> {
        let host = host.zip(config.host.as_ref().filter(|_| config.accepted.host)).map(|(api, host)| {
            let membership = HostMembership::join(api.client.endpoint(), api.clone(), &host.api, config);
            let lifetime = config.review_cache_ttl;
            Arc::new(HostUsers {
                config: host.clone(),
                verdicts: Lookup::new(config.cache_size, lifetime, lifetime.min(LONGEST_DENIAL), &api.memory),
                backlog: Backlog::new(&api.memory),
                fallback: HostFallback::new(api, membership, host, HostPolicy::new(host).into(), config),
            })
        });
        let oidc =
            config.oidc.as_ref().filter(|_| config.accepted.oidc).map(OidcPolicy::load).transpose()?.map(Arc::new);
        Ok(Self { oidc, host, timeout: config.review_timeout })
    }

    /// The ways to log in that name no cluster.
    pub async fn logins(&self) -> Result<Vec<Kubelogin>, Refusal> {
        match &self.oidc {
            Some(policy) => policy.logins().await,
            None => Ok(Vec::new()),
        }
    }

    /// Who the token's bearer is, and which clusters let them in, in the order of `clusters`.
    pub async fn admit(&self, token: &Token, clusters: &[Rules<'_>]) -> Result<(Arc<Caller>, Vec<Pass>), Refusal> {
        let is_accounts = Jwt::parse(token).is_some_and(|jwt| jwt.is_service_account());
        // A service account's token may only share the name of an issuer in the file.
        if (!is_accounts || other_issuers::configured_issuer(token).is_some())
            && let Some(admitted) = self.admit_by_provider(token, clusters).await?
        {
            return Ok(admitted);
        }
        if let Some(refusal) = other_issuers::refusal(token) {
            return Err(refusal);
        }
        let host = self.host.as_ref().ok_or_else(|| {
            Reason::SwitchedOff.because("no provider has issued the token, and host users are not let in")
        })?;
        let caller = host.caller(token).await?;
        let allows = |Rules { authentication, admission }: &Rules| {
            // Another host would not know the token, and must not see it.
            let is_same_host = |own: &HostConfig| own.api == host.config.api && own.audiences == host.config.audiences;
            let policy = admission.and_then(|admission| admission.host.as_ref());
            authentication.accepted.host
                && authentication.host.as_ref().is_some_and(is_same_host)
                && policy
                    .zip(caller.person.as_ref())
                    .is_some_and(|(policy, person)| policy.admit(&person.identity).is_ok())
        };
        let admitting = clusters.iter().enumerate().filter(|(_, rules)| allows(rules));
        let passes = admitting.map(|(index, _)| Pass { index, caller: caller.clone(), login: None }).collect();
        Ok((caller, passes))
    }

    /// The clusters of a clusters file may have authentication files of their own, and each file judges the token.
    async fn admit_by_provider(
        &self,
        token: &Token,
        clusters: &[Rules<'_>],
    ) -> Result<Option<(Arc<Caller>, Vec<Pass>)>, Refusal> {
        let mut files = Vec::from_iter(self.oidc.clone().map(|own| (own, Vec::new())));
        for (index, rules) in clusters.iter().enumerate() {
            let policy = rules.admission.and_then(|admission| admission.oidc.clone());
            let Some(policy) = policy.filter(|_| rules.authentication.accepted.oidc) else { continue };
            match files.iter_mut().find(|(first, _)| first.identifies_like(&policy)) {
                Some((_, clusters)) => clusters.push((index, policy)),
                None => files.push((policy.clone(), vec![(index, policy)])),
            }
        }
        let (mut known, mut refused, mut passes) = (None, None, Vec::new());
        for (policy, clusters) in files {
            match policy.admit_to_each(token, clusters, self.timeout).await {
                Ok(Some((caller, more))) => {
                    known.get_or_insert(caller);
                    passes.extend(more);
                }
                Ok(None) => {}
                Err(refusal) if is_failure(&refusal) => return Err(refusal),
                Err(refusal) => _ = refused.get_or_insert(refusal),
            }
        }
        passes.sort_by_key(|pass| pass.index);
        match known {
            Some(caller) => Ok(Some((caller, passes))),
            None => refused.map_or(Ok(None), Err),
        }
    }
}

impl HostUsers {
    async fn caller(self: &Arc<Self>, token: &Token) -> Verdict {
        self.verdicts.get_or_ask(Digest::of(token), self.clone().review(token.clone())).await?
    }

    async fn review(self: Arc<Self>, token: Token) -> Result<Finding<Verdict>, Refusal> {
        let full = || Reason::Throttled.because("waiting reviews fill the lists' share of --memory-budget");
        let _place = self.backlog.enter(token.expose().len()).ok_or_else(full)?;
        let jwt = Jwt::parse(&token);
        let is_hosts =
            |jwt: &Jwt| jwt.is_canonical() && self.fallback.keys().signature(jwt, None) == HostSignature::Valid;
        let priority = if jwt.as_ref().is_some_and(is_hosts) { Priority::Known } else { Priority::Unknown };
        let user = self.fallback.review(&token, priority).await;
        let caller = user.and_then(|user| {
            let identity = HostPolicy::prefixed(&user, &self.config.prefix);
            let caller = Caller::new(identity, Carrier::FrontProxy, CallerSource::HostReview, &Meter::PROCESS)?;
            Ok(Caller { person: Some(Person::new(user)), ..caller })
        });
        match caller {
            Ok(caller) => {
                let left = time_left(jwt.as_ref());
                let size = caller.size();
                Ok(Finding::new(Ok(Arc::new(caller)), true).with_heap_size(size).for_at_most(left))
            }
            Err(refusal) if is_failure(&refusal) => Err(refusal),
            Err(refusal) => {
                let size = refusal.detail.len();
                Ok(Finding::new(Err(refusal), false).with_heap_size(size))
            }
        }
    }
}

/// Whether the token could not be judged.
fn is_failure(refusal: &Refusal) -> bool {
    matches!(refusal.reason, Reason::Unavailable | Reason::Throttled | Reason::ListIncomplete)
}
