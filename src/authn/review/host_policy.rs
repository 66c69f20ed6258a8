//! Which of the host's users may enter one cluster, and under what names.

use std::sync::Arc;

use arc_swap::ArcSwap;

use crate::api::identity::Identity;
use crate::authn::digest::Digest;
use crate::authn::refusal::{Reason, Refusal};
use crate::config::HostConfig;
use crate::telemetry::log::clip;

pub struct HostPolicy(ArcSwap<Rules>);

struct Rules {
    config: HostConfig,
    generation: Digest,
}

impl HostPolicy {
    pub fn new(config: &HostConfig) -> Self {
        Self(ArcSwap::new(Rules::new(config)))
    }

    pub fn set_allow_lists(&self, config: &HostConfig) {
        if self.0.load().config != *config {
            self.0.store(Rules::new(config));
        }
    }

    /// Two policies with the same generation admit alike.
    pub fn generation(&self) -> Digest {
        self.0.load().generation
    }

    /// The identity in the cluster, if the host's `user` may enter.
    pub fn admit(&self, user: &Identity) -> Result<Identity, Refusal> {
        let rules = self.0.load();
        let HostConfig { allow_users, allow_groups, prefix, .. } = &rules.config;
        let allowed =
            allow_users.contains(&user.username) || user.groups.iter().any(|group| allow_groups.contains(group));
        if !allowed {
            return Err(Reason::HostNotAllowed.because(format!(
                "the host's user {:?} is not in --host-allow-users, nor in a group of --host-allow-groups",
                clip(&user.username)
            )));
        }
        Ok(Self::prefixed(user, prefix))
    }

    /// The uid and extras describe the host's objects, and would be mistaken for a cluster's.
    pub fn prefixed(user: &Identity, prefix: &str) -> Identity {
        Identity {
            username: format!("{prefix}{}", user.username),
            groups: user.groups.iter().map(|group| format!("{prefix}{group}")).collect(),
            ..Identity::default()
        }
    }
}

impl Rules {
    fn new(config: &HostConfig) -> Arc<Self> {
        let generation = Digest::of_value(&(&config.allow_users, &config.allow_groups, &config.prefix));
        Arc::new(Self { config: config.clone(), generation })
    }
}
