//! Lets people into one vcluster with the role that the host gives them.

use std::sync::{Arc, OnceLock};

use super::binding::KeptBinding;
use super::host::{HostAuthorizer, not_granted};
use super::role::Role;
use crate::api::identity::Carrier;
use crate::apiserver::Apiserver;
use crate::authn::{Caller, Person, Refusal};
use crate::config::vcluster::Discovered;

pub struct Grants {
    authorizer: Arc<HostAuthorizer>,
    vcluster: Arc<Discovered>,
    upstream: Apiserver,
    carrier: Carrier,
    /// By role. Each starts with the first person who has that role.
    bindings: [OnceLock<KeptBinding>; Role::HIGHEST_FIRST.len()],
}

impl Grants {
    pub fn new(
        authorizer: Arc<HostAuthorizer>,
        vcluster: Arc<Discovered>,
        upstream: Apiserver,
        carrier: Carrier,
    ) -> Self {
        Self { authorizer, vcluster, upstream, carrier, bindings: Default::default() }
    }

    /// A refusal if the host gives none. Nothing is written.
    pub async fn role(&self, person: &Arc<Person>) -> Result<Role, Refusal> {
        let role = self.authorizer.role(person, &self.vcluster).await?;
        role.ok_or_else(|| not_granted(Role::Access, person, &self.vcluster.id))
    }

    /// The caller as the vcluster is to see it, which for a person is with the group of their role.
    pub async fn admit(&self, caller: &Arc<Caller>) -> Result<Arc<Caller>, Refusal> {
        let Some(person) = &caller.person else { return Ok(caller.clone()) };
        let role = self.role(person).await?;
        let Some(cluster_role) = role.cluster_role() else { return Ok(caller.clone()) };
        let start = || KeptBinding::start(self.upstream.clone(), role.group(), cluster_role);
        self.bindings[role as usize].get_or_init(start).ensure().await?;
        caller.with_role_group(role.group(), self.carrier)
    }

    /// Resolves when a person whom [`admit`](Self::admit) has returned loses that role, also for a lower one. The host
    /// is asked only while this is polled. None for a caller who is no person.
    pub fn until_lost(&self, admitted: &Caller) -> Option<impl Future<Output = Refusal> + Send + use<>> {
        let (person, role) = (admitted.person.clone()?, Role::of(&admitted.identity));
        let (authorizer, vcluster) = (self.authorizer.clone(), self.vcluster.clone());
        Some(async move { authorizer.until_below(role, &person, &vcluster).await })
    }
}
