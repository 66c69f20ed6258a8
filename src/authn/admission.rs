//! Which people may enter one cluster. The rules change while the cluster runs, and apply to those already inside.

use std::sync::Arc;

use super::digest::Digest;
use super::login::{Login, Proof};
use super::oidc::{OidcPolicy, PolicyGeneration};
use super::refusal::{Reason, Refusal};
use super::review::HostPolicy;
use crate::config::{Accepted, Authentication};
use crate::error::SetupError;

pub struct Admission {
    pub oidc: Option<Arc<OidcPolicy>>,
    pub(super) host: Option<Arc<HostPolicy>>,
    accepted: Accepted,
}

/// Differs after each change of the rules.
#[derive(PartialEq)]
pub struct AdmissionGeneration(Option<PolicyGeneration>, Option<Digest>, Accepted);

impl Admission {
    /// Needs no provider and no host to be up.
    pub fn load(config: &Authentication) -> Result<Arc<Self>, SetupError> {
        let oidc = config.oidc.as_ref().map(OidcPolicy::load).transpose()?.map(Arc::new);
        Ok(Arc::new(Self {
            oidc,
            host: config.host.as_ref().map(HostPolicy::new).map(Arc::new),
            accepted: config.accepted,
        }))
    }

    /// After an error, all lists are as they were.
    pub fn set_allow_lists(&self, config: &Authentication) -> Result<(), SetupError> {
        if let (Some(policy), Some(config)) = (&self.oidc, &config.oidc) {
            policy.set_allow_lists(config)?;
        }
        if let (Some(policy), Some(config)) = (&self.host, &config.host) {
            policy.set_allow_lists(config);
        }
        Ok(())
    }

    pub fn generation(&self) -> AdmissionGeneration {
        let oidc = self.oidc.as_ref().map(|policy| policy.generation());
        AdmissionGeneration(oidc, self.host.as_ref().map(|policy| policy.generation()), self.accepted)
    }

    /// Succeeds if the present rules admit the person under the same identity.
    pub async fn confirm(&self, login: &Login) -> Result<(), Refusal> {
        let is_accepted = match login.proof {
            Proof::Oidc { .. } => self.accepted.oidc,
            Proof::Host(_) => self.accepted.host,
        };
        if !is_accepted {
            return Err(Reason::SwitchedOff.because("the cluster's authenticators no longer take the token"));
        }
        let identity = match (&login.proof, &self.oidc, &self.host) {
            (Proof::Oidc { issuer, claims }, Some(policy), _) => policy.admit_again(issuer, claims).await?,
            (Proof::Oidc { .. }, None, _) => {
                return Err(Reason::Issuer.because("the cluster no longer has an authentication configuration"));
            }
            (Proof::Host(user), _, Some(policy)) => policy.admit(user)?,
            (Proof::Host(_), _, None) => return Err(Reason::HostNotAllowed.because("the host fallback is off")),
        };
        if !login.was_admitted_as(&identity) {
            return Err(Reason::Rule.because("the token now yields another user name, uid, group or extra"));
        }
        Ok(())
    }
}
