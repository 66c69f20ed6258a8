//! What a person's token has proved, and whom the rules have made of that. Its expiry and its key are no part of it.

use std::sync::Arc;

use super::digest::Digest;
use crate::api::identity::Identity;

pub struct Login {
    /// Of all the rest.
    pub digest: Digest,
    pub(super) proof: Proof,
    identity: Digest,
}

#[derive(Hash)]
pub(super) enum Proof {
    Oidc {
        issuer: String,
        claims: Arc<[u8]>,
    },
    /// The user as the host names it.
    Host(Identity),
}

impl Login {
    pub(super) fn new(proof: Proof, admitted: &Identity) -> Arc<Self> {
        let identity = fingerprint(admitted);
        Arc::new(Self { digest: Digest::of_value(&(&proof, identity)), proof, identity })
    }

    pub(super) fn was_admitted_as(&self, identity: &Identity) -> bool {
        fingerprint(identity) == self.identity
    }

    pub(super) fn size(&self) -> usize {
        let heap = match &self.proof {
            Proof::Oidc { issuer, claims } => issuer.len() + claims.len(),
            Proof::Host(user) => user.size(),
        };
        size_of::<Self>() + heap
    }
}

/// The order of the groups means nothing.
fn fingerprint(identity: &Identity) -> Digest {
    let mut identity = identity.clone().authenticated();
    identity.groups.sort();
    identity.groups.dedup();
    Digest::of_value(&identity)
}
