//! A caller of OpenID Connect or of the host, whose credential is not one cluster's own.

use std::sync::Arc;

use super::digest::Digest;
use crate::api::identity::{AUTHENTICATED, CREDENTIAL_ID, Identity, ROLE_GROUP_PREFIX};

/// A person as the host knows them: a provider's user as mapped, or a host user without the prefix.
pub struct Person {
    pub identity: Identity,
    /// The same for each token that yields this identity.
    pub digest: Digest,
}

impl Person {
    pub(super) fn new(mut identity: Identity) -> Arc<Self> {
        identity.extra.remove(CREDENTIAL_ID);
        Arc::new(Self { digest: Digest::of_value(&identity), identity })
    }

    /// A `system:` name from the authentication configuration is meant for the cluster. The host would take it for
    /// its own administrators, nodes or service accounts, so it gets a prefix there.
    pub(super) fn of_provider(mut identity: Identity) -> Arc<Self> {
        let groups = identity.groups.iter_mut().filter(|group| *group != AUTHENTICATED);
        for name in groups.chain([&mut identity.username]).filter(|name| name.starts_with("system:")) {
            name.insert_str(0, ROLE_GROUP_PREFIX);
        }
        Self::new(identity)
    }
}
