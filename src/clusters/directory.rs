//! A gateway's answer to which of its clusters a person may enter.

use std::sync::Arc;

use super::handle::ClusterHandle;
use super::source::discovery::Discovery;
use crate::access::GrantFinder;
use crate::api::credentials::Token;
use crate::apiserver::Apiserver;
use crate::authn::{Caller, FleetAuthenticator, Pass, Refusal, Rules};
use crate::error::SetupError;
use crate::kubeconfig::write::Kubelogin;
use crate::limits::memory::Memory;
use crate::limits::{Account, Budget};
use crate::telemetry::Meter;
use crate::tls::Roots;

pub struct Directory {
    pub authenticator: FleetAuthenticator,
    /// Only with `--host-authorization`.
    grants: Option<GrantFinder>,
    /// Of the gateway's own certificate.
    pub roots: Roots,
    /// All lists together have the share of one cluster.
    pub account: Arc<Account>,
}

/// A cluster that a person may enter.
pub struct Listed {
    pub handle: Arc<ClusterHandle>,
    /// None for a host user.
    pub login: Option<Arc<Kubelogin>>,
}

impl Directory {
    pub fn start(discovery: &Discovery, roots: Roots, budget: &Arc<Budget>) -> Result<Self, SetupError> {
        let (config, host) = (discovery.template.authentication(), &discovery.host);
        let account = budget.cluster(Meter::PROCESS);
        let api = Apiserver { memory: Memory::new(budget.caches(&account)), ..host.api.clone() };
        let reviewer =
            host.reviewer.clone().map(|client| Apiserver { client, timeout: config.review_timeout, ..api.clone() });
        Ok(Self {
            authenticator: FleetAuthenticator::start(config, reviewer)?,
            grants: host.authorizer.is_some().then(|| GrantFinder::start(api, &discovery.scopes, config)),
            roots,
            account,
        })
    }

    /// Who the token's bearer is, and which clusters of `all` take the token.
    pub async fn authenticate(
        &self,
        token: &Token,
        all: &[Arc<ClusterHandle>],
    ) -> Result<(Arc<Caller>, Vec<Pass>), Refusal> {
        let rules = all
            .iter()
            .map(|handle| Rules { authentication: &handle.config.authentication, admission: handle.admission() });
        self.authenticator.admit(token, &Vec::from_iter(rules)).await
    }

    /// Those of `passes` that the host agrees with. It has a say in the discovered clusters alone.
    pub async fn authorize(&self, mut passes: Vec<Pass>, all: &[Arc<ClusterHandle>]) -> Result<Vec<Listed>, Refusal> {
        let vcluster = |pass: &Pass| Some(&all.get(pass.index)?.config.vcluster.as_ref()?.id);
        // Vclusters have one authentication file, and so see the same person.
        let first = passes.iter().find(|pass| vcluster(pass).is_some());
        if let (Some(grants), Some(person)) = (&self.grants, first.and_then(|first| first.caller.person.clone())) {
            let candidates: Vec<_> = passes.iter().filter_map(vcluster).collect();
            let granted = grants.granted(&person, &candidates).await?;
            passes.retain(|pass| vcluster(pass).is_none_or(|id| granted.contains(id)));
        }
        let entry = |Pass { index, login, .. }| Some(Listed { handle: all.get(index)?.clone(), login });
        Ok(passes.into_iter().filter_map(entry).collect())
    }
}
