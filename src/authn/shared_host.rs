//! What all clusters with the same host share: one poll of its keys, and one limit on its reviews.
//!
//! Verdicts are not shared. Each cluster has its own audiences and allow-lists, and asks with its own credential.

use std::collections::BTreeMap;
use std::num::NonZeroU32;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, Weak};

use tokio_util::task::AbortOnDropHandle;

use super::review_gates::ReviewGates;
use super::token::host_keys::HostKeys;
use crate::apiserver::Apiserver;
use crate::config::{Authentication, UpstreamConfig};
use crate::sync::lock;

/// By the server that they reach, since each cluster may have its own kubeconfig for it.
static HOSTS: Mutex<BTreeMap<String, Weak<HostCluster>>> = Mutex::new(BTreeMap::new());

type Members = Mutex<BTreeMap<u64, Member>>;

struct HostCluster {
    keys: Arc<HostKeys>,
    members: Arc<Members>,
    /// With the highest `--max-review-rate` and `--max-reviews-in-flight` among the members.
    gates: ReviewGates,
    _polling: AbortOnDropHandle<()>,
}

struct Member {
    api: Apiserver,
    source: UpstreamConfig,
    rate: NonZeroU32,
    slots: NonZeroU32,
}

/// One cluster's part in its host.
pub struct HostMembership {
    host: Arc<HostCluster>,
    pub id: u64,
}

impl HostMembership {
    pub fn join(endpoint: String, api: Apiserver, source: &UpstreamConfig, config: &Authentication) -> Self {
        static NEXT_ID: AtomicU64 = AtomicU64::new(0);
        let (rate, slots) = (config.max_review_rate, config.max_reviews_in_flight);
        let member = Member { api, source: source.clone(), rate, slots };
        let mut hosts = lock(&HOSTS);
        // Taken under the lock, so that no newcomer sorts before the member that lends its credential to the poll.
        let id = NEXT_ID.fetch_add(1, Ordering::Relaxed);
        hosts.retain(|_, host| host.strong_count() > 0);
        let host = match hosts.get(&endpoint).and_then(Weak::upgrade) {
            Some(host) => {
                lock(&host.members).insert(id, member);
                host
            }
            None => Arc::new(HostCluster::start(id, member)),
        };
        hosts.insert(endpoint, Arc::downgrade(&host));
        host.update_limits();
        Self { host, id }
    }

    pub fn keys(&self) -> Arc<HostKeys> {
        self.host.keys.clone()
    }

    pub fn gates(&self) -> &ReviewGates {
        &self.host.gates
    }
}

impl Drop for HostMembership {
    fn drop(&mut self) {
        lock(&self.host.members).remove(&self.id);
        self.host.update_limits();
    }
}

/// The keys of the host that a running cluster reaches through `source`.
pub fn keys_of(source: &UpstreamConfig) -> Option<Arc<HostKeys>> {
    let hosts: Vec<_> = lock(&HOSTS).values().filter_map(Weak::upgrade).collect();
    let host = hosts.iter().find(|host| lock(&host.members).values().any(|member| member.source == *source))?;
    Some(host.keys.clone())
}

impl HostCluster {
    fn start(id: u64, first: Member) -> Self {
        let (keys, members) = (Arc::<HostKeys>::default(), Arc::new(Mutex::new(BTreeMap::from([(id, first)]))));
        let lenders = members.clone();
        // After each failure another member lends its credential, in case the last one's was at fault.
        let client = move |failures: usize| {
            let members = lock(&lenders);
            members.values().nth(failures.checked_rem(members.len())?).map(|member| member.api.clone())
        };
        Self {
            _polling: AbortOnDropHandle::new(tokio::spawn(keys.clone().follow(client))),
            keys,
            members,
            gates: ReviewGates::new(NonZeroU32::MIN, NonZeroU32::MIN),
        }
    }

    fn update_limits(&self) {
        let members = lock(&self.members);
        let rate = members.values().map(|member| member.rate).max();
        let slots = members.values().map(|member| member.slots).max();
        if let Some((rate, slots)) = rate.zip(slots) {
            self.gates.set_limits(rate, slots);
        }
    }
}
