//! A person's way into one cluster of a fleet.

use std::sync::Arc;

use super::caller::Caller;
use crate::kubeconfig::write::Kubelogin;

/// Says that a cluster's audiences and allow lists let the person in.
pub struct Pass {
    /// Among the clusters that were asked about.
    pub index: usize,
    pub caller: Arc<Caller>,
    /// How to get such a token again. None for a host user.
    pub login: Option<Arc<Kubelogin>>,
}
