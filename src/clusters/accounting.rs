//! What is counted under a cluster's name, and so outlasts a change of its settings.

use std::sync::Arc;

use tokio_util::sync::CancellationToken;

use super::people::People;
use crate::compat::usage::Usage;
use crate::limits::{Account, Budget, Consumer};
use crate::telemetry::Meter;

#[derive(Clone)]
pub struct Accounting {
    pub meter: Meter,
    pub account: Arc<Account>,
    /// What the cluster's indexes and caches are charged to.
    pub caches: Arc<Consumer>,
    pub usage: Arc<Usage>,
    pub people: Arc<People>,
    /// Ends the cluster's logs and tunnels.
    pub removed: CancellationToken,
}

impl Accounting {
    pub fn new(name: &str, budget: &Arc<Budget>) -> Self {
        let meter = Meter::new(name);
        let account = budget.cluster(meter.clone());
        let caches = budget.caches(&account);
        let people = People::new(meter.clone()).into();
        Self { people, meter, usage: Usage::new(&caches).into(), caches, account, removed: CancellationToken::new() }
    }

    pub fn remove(&self) {
        self.removed.cancel();
    }
}
