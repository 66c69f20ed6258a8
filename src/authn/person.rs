//! A caller of OpenID Connect or of the host, whose credential is not one cluster's own.

use std::sync::Arc;

use super::digest::Digest;
use crate::api::identity::{CREDENTIAL_ID, Identity};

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
}
