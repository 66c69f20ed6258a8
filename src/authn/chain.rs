//! One cluster's authenticators, in the order in which they are asked.

use std::sync::Arc;

use super::access_review::AccessReviews;
use super::admission::Admission;
use super::authenticator::{Admitted, Authenticator, Credentials, Outcome, Revocation};
use super::bound_objects::BoundObjects;
use super::caller::Caller;
use super::certificate::ClientCertificates;
use super::impersonation;
use super::oidc::{Oidc, OtherIssuers};
use super::owner::Owner;
use super::passthrough::Passthrough;
use super::refusal::{Reason, Refusal};
use super::request_header::RequestHeaders;
use super::review::{HostFallback, ReviewAuthenticator, ReviewDispatcher};
use super::service_account::ServiceAccounts;
use super::shared_host::HostMembership;
use super::token::router::TokenRouter;
use super::unauthenticated::UnauthenticatedLimit;
use crate::api::headers::ForwardedHeaders;
use crate::api::identity::{Carrier, Identity};
use crate::apiserver::Apiserver;
use crate::config::{Accepted, Authentication};
use crate::error::SetupError;
use crate::limits::Consumer;
use crate::limits::memory::Memory;
use crate::telemetry::Meter;
use crate::upstream::Upstream;

/// No verdict that it reaches is shared with another cluster.
pub struct Authenticators {
    chain: Vec<Box<dyn Authenticator>>,
    /// None where the proxy does not know its callers.
    impersonation: Option<AccessReviews>,
    /// None unless the upstream takes the proxy for a front proxy.
    request_headers: Option<RequestHeaders>,
    accepted: Accepted,
    anonymous_everywhere: bool,
    anonymous_limit: UnauthenticatedLimit,
    meter: Meter,
}

impl Authenticators {
    pub fn validating(
        config: &Authentication,
        admission: &Admission,
        carrier: Carrier,
        upstream: Arc<Upstream>,
        host: Option<Arc<Upstream>>,
        caches: Arc<Consumer>,
        meter: Meter,
    ) -> Result<Self, SetupError> {
        let (timeout, memory) = (config.review_timeout, Memory::new(caches));
        let api = |name, server: Arc<Upstream>| Apiserver {
            name,
            client: server,
            timeout,
            meter: meter.clone(),
            memory: memory.clone(),
        };
        let upstream = api("upstream", upstream);
        let host = host.zip(config.host.as_ref()).zip(admission.host.clone()).map(|((server, host), policy)| {
            let (endpoint, api) = (server.endpoint(), api("host", server));
            HostFallback::new(api.clone(), HostMembership::join(endpoint, api, &host.api, config), host, policy, config)
        });

        let mut chain = Vec::<Box<dyn Authenticator>>::new();
        if let Some(authority) = &config.client_ca {
            chain.push(Box::new(ClientCertificates::start(authority.clone(), carrier, meter.clone())?));
        }
        let router = Arc::new(TokenRouter::start(config, upstream.clone(), host.as_ref().map(HostFallback::keys))?);
        // Before any link that could show a token to the upstream.
        if let Some(policy) = admission.oidc.as_ref().filter(|_| config.accepted.oidc) {
            chain.push(Box::new(Oidc::new(config, policy.clone(), carrier, &upstream, router.clone())));
        }
        chain.push(Box::new(OtherIssuers));
        let objects = Arc::new(BoundObjects::new(upstream.clone(), config));
        let dispatcher = Arc::new(ReviewDispatcher::new(config, carrier, upstream.clone(), host, objects.clone()));
        if config.accepted.service_account {
            let accounts =
                ServiceAccounts::start(config, upstream.clone(), router.clone(), dispatcher.clone(), objects);
            chain.push(Box::new(accounts));
        }
        if config.accepted.has_reviews() {
            chain.push(Box::new(ReviewAuthenticator::new(config, &upstream, router, dispatcher)));
        }

        Ok(Self {
            request_headers: (carrier == Carrier::FrontProxy).then(|| RequestHeaders::new(upstream.clone())),
            impersonation: Some(AccessReviews::new(upstream, "impersonation", config)),
            ..Self::new(chain, config, meter)
        })
    }

    pub fn passthrough(config: &Authentication, caches: Arc<Consumer>, meter: Meter) -> Self {
        Self::new(vec![Box::new(OtherIssuers), Box::new(Passthrough::new(config, &Memory::new(caches)))], config, meter)
    }

    pub fn owner(secret: &str, config: &Authentication, meter: Meter) -> Self {
        Self::new(vec![Box::new(Owner::new(secret))], config, meter)
    }

    fn new(chain: Vec<Box<dyn Authenticator>>, config: &Authentication, meter: Meter) -> Self {
        let (anonymous_everywhere, anonymous_limit) = (config.anonymous, UnauthenticatedLimit::for_anonymous(config));
        Self {
            chain,
            impersonation: None,
            request_headers: None,
            accepted: config.accepted,
            anonymous_everywhere,
            anonymous_limit,
            meter,
        }
    }

    pub fn is_ready(&self) -> bool {
        self.chain.iter().all(|link| link.is_ready())
    }

    /// `by_default` is what holds where neither the flag nor the authentication configuration speaks.
    pub fn allows_anonymous(&self, path: &str, by_default: bool) -> bool {
        let configured = self.chain.iter().find_map(|link| link.allows_anonymous(path));
        configured.unwrap_or(self.anonymous_everywhere || by_default)
    }

    /// `is_public` says that the request needs no credential.
    pub async fn authenticate(&self, credentials: &Credentials<'_>, is_public: bool) -> Result<Admitted, Refusal> {
        let mut cached = self.chain.iter().map(|link| link.cached(credentials));
        let admitted = match cached.find(|outcome| !matches!(outcome, Outcome::NotMine)) {
            Some(Outcome::Accepted(admitted)) => Ok(admitted),
            Some(Outcome::Refused(refusal)) => Err(refusal),
            _ => Box::pin(self.ask_each_link(credentials, is_public)).await,
        };
        match &admitted {
            Ok(Admitted::Anonymous { .. }) => self.meter.authentication("none", "accepted"),
            Ok(Admitted::Identified(caller)) => self.meter.authentication(caller.source.label(), "accepted"),
            Ok(Admitted::Forwarded(_)) => self.meter.authentication("passthrough", "accepted"),
            Ok(Admitted::Owner) => self.meter.authentication("owner", "accepted"),
            Err(refusal) => self.meter.authentication(refusal.reason.method(), refusal.reason.label()),
        }
        admitted
    }

    async fn ask_each_link(&self, credentials: &Credentials<'_>, is_public: bool) -> Result<Admitted, Refusal> {
        for link in &self.chain {
            match link.authenticate(credentials).await {
                Outcome::Accepted(admitted) => return Ok(admitted),
                Outcome::Refused(refusal) => return Err(refusal),
                Outcome::NotMine => {}
            }
        }
        match credentials.token.as_ref().map_err(Refusal::clone)? {
            // A token never falls back to anonymous.
            Some(_) => Err(Reason::SwitchedOff.because("none of --authenticators takes the token")),
            None if is_public => {
                Ok(Admitted::Anonymous { _permit: self.anonymous_limit.acquire(credentials.client).await? })
            }
            None if credentials.certificates.is_some() && !self.accepted.certificate => {
                Err(Reason::SwitchedOff.because("the client sent a certificate, which --authenticators leaves out"))
            }
            None if credentials.certificates.is_some() => Err(Reason::NoCredential.because(
                "the client sent a certificate and no token, but certificates count only with --client-ca-file, \
                 and never with --identity=passthrough",
            )),
            None => Err(Reason::NoCredential.because(
                "the request has no bearer token and no client certificate; \
                 an ingress that terminates TLS drops client certificates, so use a token or TLS passthrough",
            )),
        }
    }

    /// Checks that `caller` may act as `target`, for when the upstream can't: it would check the proxy's rights.
    pub async fn may_impersonate(&self, caller: &Identity, target: &Identity) -> Result<(), Refusal> {
        match &self.impersonation {
            Some(reviews) => impersonation::authorize(reviews, caller, target).await,
            None => Err(Reason::ImpersonationForbidden.because("the caller is not known")),
        }
    }

    /// Drops the headers that the upstream would take for the proxy's word on who calls.
    pub async fn drop_trusted_headers(
        &self,
        admitted: &Admitted,
        headers: &mut ForwardedHeaders,
        is_proxied: bool,
    ) -> Result<(), Refusal> {
        match (admitted, &self.request_headers) {
            (Admitted::Identified(_), Some(request_headers)) => request_headers.drop_trusted(headers, is_proxied).await,
            _ => Ok(()),
        }
    }

    /// Resolves when the caller's pod or account is deleted. None if the proxy would not learn of that.
    pub fn revocation(&self, caller: &Caller) -> Option<Revocation> {
        self.chain.iter().find_map(|link| link.revocation(caller))
    }
}

#[cfg(test)]
mod tests {
    use std::net::Ipv4Addr;

    use futures_util::future::BoxFuture;

    use super::*;
    use crate::api::credentials::Token;
    use crate::config::{ClusterConfig, ClusterOptions};

    /// Refuses with its reason, or has none and passes.
    struct Link(Option<Reason>);

    impl Authenticator for Link {
        fn cached(&self, _: &Credentials) -> Outcome {
            Outcome::NotMine
        }

        fn authenticate<'a>(&'a self, _: &'a Credentials) -> BoxFuture<'a, Outcome> {
            Box::pin(async { self.0.map_or(Outcome::NotMine, |reason| Outcome::Refused(reason.because(""))) })
        }
    }

    async fn refusal(
        links: &[Option<Reason>],
        token: Result<Option<Token>, Refusal>,
        is_public: bool,
    ) -> Option<Reason> {
        let config = ClusterConfig::from_flags(&ClusterOptions::default()).unwrap().authentication;
        let chain = links.iter().map(|reason| Box::new(Link(*reason)) as _).collect();
        let credentials = Credentials::new(None, token, Ipv4Addr::LOCALHOST.into());
        let admitted = Authenticators::new(chain, &config, Meter::PROCESS).authenticate(&credentials, is_public).await;
        admitted.err().map(|refusal| refusal.reason)
    }

    #[tokio::test]
    async fn the_first_link_that_takes_a_credential_decides() {
        let links = [None, Some(Reason::Expired), Some(Reason::Denied)];
        assert_eq!(refusal(&links, Ok(Token::new(b"t").ok()), false).await, Some(Reason::Expired));
    }

    #[tokio::test]
    async fn only_a_request_without_any_token_is_anonymous() {
        assert_eq!(refusal(&[None], Ok(None), true).await, None);
        assert_eq!(refusal(&[None], Ok(None), false).await, Some(Reason::NoCredential));
        assert_eq!(refusal(&[None], Ok(Token::new(b"t").ok()), true).await, Some(Reason::SwitchedOff));
        assert_eq!(refusal(&[None], Err(Reason::Malformed.because("")), true).await, Some(Reason::Malformed));
    }
}
