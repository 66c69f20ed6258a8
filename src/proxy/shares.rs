//! Whose share a request counts against, and whether that has room for it.

use std::hash::{BuildHasher, RandomState};
use std::sync::{Arc, LazyLock};

use crate::authn::Admitted;
use crate::clusters::Cluster;
use crate::limits::{Account, BudgetError, Charge, Consumer, Resource};

/// None if nobody has confirmed who the caller is.
pub fn user(cluster: &Cluster, admitted: &Admitted) -> Option<Arc<Account>> {
    match admitted {
        Admitted::Forwarded(forwarded) if !forwarded.was_accepted() => None,
        _ => once_accepted(cluster, admitted),
    }
}

/// The user that a passed-through token stands for, while the upstream has not accepted it yet.
pub fn claimed(cluster: &Cluster, admitted: &Admitted) -> Option<Arc<Account>> {
    match admitted {
        Admitted::Forwarded(forwarded) if !forwarded.was_accepted() => once_accepted(cluster, admitted),
        _ => None,
    }
}

fn once_accepted(cluster: &Cluster, admitted: &Admitted) -> Option<Arc<Account>> {
    static HASHER: LazyLock<RandomState> = LazyLock::new(RandomState::new);
    let cluster = &cluster.accounting.account;
    match (admitted.identity(), admitted) {
        (Some(identity), _) => Some(cluster.user(&identity.username)),
        // A token that names nobody is a user of its own.
        (None, Admitted::Forwarded(forwarded)) => {
            Some(cluster.user(&format!("token {:x}", HASHER.hash_one(forwarded.token.expose()))))
        }
        (None, Admitted::Owner) => Some(cluster.user("owner")),
        (None, _) => None,
    }
}

/// The charge for a request in flight. A stream has its own.
pub async fn admit(consumer: &Arc<Consumer>, is_stream: bool) -> Result<Charge, BudgetError> {
    let (mut in_flight, count) = (consumer.empty_charge(Resource::Requests), usize::from(!is_stream));
    if !consumer.is_within_share() {
        Box::pin(consumer.wait_for(Resource::Memory, 0)).await?;
    }
    if in_flight.try_set(count).is_err() {
        Box::pin(consumer.wait_for(Resource::Requests, count)).await?;
        in_flight.set(count);
    }
    Ok(in_flight)
}
