//! Validates one token for many clusters. Its signature and its user are checked once, and the rest for each cluster.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use tokio::time::Instant;

use super::configuration::Issuer;
use super::id_token::{self, IdToken};
use super::policy::OidcPolicy;
use super::{evaluators, scopes, signed_part};
use crate::api::credentials::Token;
use crate::api::identity::Carrier;
use crate::authn::caller::{Caller, CallerSource};
use crate::authn::pass::Pass;
use crate::authn::refusal::{Reason, Refusal};
use crate::authn::token::clock::unix_now;
use crate::authn::token::jwt::Jwt;
use crate::config::oidc::fill_template;
use crate::kubeconfig::write::Kubelogin;
use crate::telemetry::Meter;

/// All lists share one evaluator. No cluster can have this name.
const PARTY: &str = " ";

impl OidcPolicy {
    /// Who the token's bearer is by this policy's file, and which of `clusters` let them in. Each of those has that
    /// file too, and comes with its index. None if the file lacks the token's issuer.
    pub(in crate::authn) async fn admit_to_each(
        self: &Arc<Self>,
        token: &Token,
        clusters: Vec<(usize, Arc<Self>)>,
        timeout: Duration,
    ) -> Result<Option<(Arc<Caller>, Vec<Pass>)>, Refusal> {
        let Some((url, jwt)) = Jwt::parse(token).and_then(|jwt| Some((id_token::issuer(&jwt)?, jwt))) else {
            return Ok(None);
        };
        let file = self.file.share();
        let Some(index) = file.issuers.iter().position(|issuer| issuer.provider.issuer() == url) else {
            return Ok(None);
        };
        let issuer = &file.issuers[index];
        // First, so that a made-up token causes no work for each cluster.
        issuer.provider.verify(signed_part(&jwt)?).await?;
        let mut taken: Vec<_> = issuer.fixed_audiences().cloned().collect();
        taken.extend(clusters.iter().flat_map(|(_, policy)| issuer.audiences_at(&policy.cluster)));
        taken.sort();
        taken.dedup();
        IdToken::check(&jwt, &taken, unix_now())?;
        let mut logins = HashMap::new();
        for audience in IdToken::named_among(&jwt.payload, &taken) {
            logins.insert(audience.clone(), Arc::new(issuer.login(audience).await?));
        }

        let (this, deadline) = (self.clone(), Instant::now() + timeout);
        let evaluate = move || {
            let (issuer, mut passes) = (&file.issuers[index], Vec::new());
            let (user, mut variables) = this.identify(issuer, &jwt.payload)?;
            let caller = Arc::new(Caller::new(user.clone(), Carrier::FrontProxy, CallerSource::Oidc, &Meter::PROCESS)?);
            for (index, policy) in clusters {
                if Instant::now() > deadline {
                    let detail = "the token's claims could not be evaluated for each cluster within --review-timeout";
                    return Err(Reason::ListIncomplete.because(detail));
                }
                let login = issuer.audiences_at(&policy.cluster).iter().find_map(|audience| logins.get(audience));
                if login.is_some() && policy.allow(&user, &mut variables, &policy.cluster).is_ok() {
                    passes.push(Pass { index, caller: caller.clone(), login: login.cloned() });
                }
            }
            Ok(Some((caller, passes)))
        };
        evaluators::run(PARTY, deadline, evaluate).await?
    }

    /// One for each issuer with an audience that is the same at every cluster.
    pub(in crate::authn) async fn logins(&self) -> Result<Vec<Kubelogin>, Refusal> {
        let (file, mut logins) = (self.file.share(), Vec::new());
        for issuer in &file.issuers {
            if let Some(audience) = issuer.fixed_audiences().next() {
                logins.push(issuer.login(audience.clone()).await?);
            }
        }
        Ok(logins)
    }
}

impl Issuer {
    async fn login(&self, client_id: String) -> Result<Kubelogin, Refusal> {
        let supported = self.provider.scopes().await?;
        let is_read = |claim: &str| self.mapping.reads(claim) || OidcPolicy::any_allow_expression_reads(claim);
        Ok(Kubelogin {
            issuer: self.provider.issuer().into(),
            client_id,
            scopes: scopes::needed(supported.as_deref(), is_read),
            certificate_authority: self.certificate_authority.clone(),
        })
    }

    fn fixed_audiences(&self) -> impl Iterator<Item = &String> {
        self.audiences.iter().filter(|&audience| fill_template(audience, "").as_ref() == Some(audience))
    }
}
