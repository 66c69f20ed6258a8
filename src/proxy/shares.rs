//! Whose share a request counts against, and whether that has room for it.

use std::hash::{BuildHasher, RandomState};
use std::sync::{Arc, LazyLock};

use crate::authn::Admitted;
use crate::clusters::Cluster;
use crate::limits::{Account, BudgetError, Charge, Holder, Resource};

/// None if nobody has confirmed who the caller is.
pub fn user(cluster: &Cluster, admitted: &Admitted) -> Option<Arc<Account>> {
    match admitted {
        Admitted::Forwarded(forwarded) if !forwarded.was_accepted() => None,
        _ => once_accepted(cluster, admitted),
    }
}

/// The user, given that the upstream has accepted the request's credential.
pub fn once_accepted(cluster: &Cluster, admitted: &Admitted) -> Option<Arc<Account>> {
    static HASHER: LazyLock<RandomState> = LazyLock::new(RandomState::new);
    let cluster = &cluster.registration.account;
    match (admitted.identity(), admitted) {
        (Some(identity), _) => Some(cluster.user(&identity.username)),
        // A token that names nobody is a user of its own.
        (None, Admitted::Forwarded(forwarded)) => {
            Some(cluster.user(&format!("token {:x}", HASHER.hash_one(forwarded.token.expose()))))
        }
        (None, _) => None,
    }
}

/// The charge for a request in flight. A stream has its own.
pub fn admit(holder: &Arc<Holder>, is_stream: bool) -> Result<Charge, BudgetError> {
    holder.check(Resource::Memory, 0)?;
    holder.try_charge(Resource::Requests, (!is_stream).into())
}
