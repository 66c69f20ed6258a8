//! Lets people into one vcluster with the role that the host gives them.

use std::sync::Arc;

use super::host::{HostAuthorizer, not_granted};
use super::role::Role;
use crate::api::identity::Carrier;
use crate::authn::{Caller, Refusal};
use crate::config::vcluster::Discovered;

pub struct Grants {
    authorizer: Arc<HostAuthorizer>,
    vcluster: Arc<Discovered>,
    carrier: Carrier,
}

impl Grants {
    pub fn new(authorizer: Arc<HostAuthorizer>, vcluster: Arc<Discovered>, carrier: Carrier) -> Self {
        Self { authorizer, vcluster, carrier }
    }

    /// The caller as the vcluster is to see it, which for a person is with the group of their role.
    pub async fn admit(&self, caller: &Arc<Caller>) -> Result<Arc<Caller>, Refusal> {
        let Some(person) = &caller.person else { return Ok(caller.clone()) };
        let role = self.authorizer.role(person, &self.vcluster).await?;
        let role = role.ok_or_else(|| not_granted(Role::Access, person, &self.vcluster.id))?;
        let Some(group) = role.group() else { return Ok(caller.clone()) };
        caller.with_role_group(group, self.carrier)
    }

    /// Resolves when a person whom [`admit`](Self::admit) has returned loses that role, also for a lower one. The host
    /// is asked only while this is polled. None for a caller who is no person.
    pub fn until_lost(&self, admitted: &Caller) -> Option<impl Future<Output = Refusal> + Send + use<>> {
        let (person, role) = (admitted.person.clone()?, Role::of(&admitted.identity));
        let (authorizer, vcluster) = (self.authorizer.clone(), self.vcluster.clone());
        Some(async move { authorizer.until_below(role, &person, &vcluster).await })
    }
}
