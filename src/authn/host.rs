//! The fallback to the host cluster, whose users are let in under a prefix.

use std::sync::Arc;
use std::time::Duration;

use arc_swap::ArcSwap;
use tracing::warn;

use super::api::Api;
use super::jwt::Jwt;
use super::key::{self, Key, Signature};
use super::reviewer::{Reviewer, Standing};
use super::{Reason, Refusal};
use crate::config::{Authentication, HostConfig};
use crate::credentials::Token;
use crate::identity::Identity;

const KEY_POLL_INTERVAL: Duration = Duration::from_secs(60);

pub struct Host {
    api: Api,
    reviewer: Reviewer,
    config: HostConfig,
    /// Only tell the host's tokens from junk, so that a flood can't keep them waiting. They never let anyone in.
    keys: ArcSwap<Vec<Key>>,
}

impl Host {
    pub fn new(api: Api, config: &HostConfig, authentication: &Authentication) -> Self {
        if config.admits_everyone {
            warn!(
                cluster = api.meter.cluster(),
                "every user and pod of the host cluster can authenticate here. \
                 Fix: name those who belong with --host-allow-users or --host-allow-groups"
            );
        }
        Self {
            reviewer: Reviewer::new(api.clone(), authentication),
            api,
            config: config.clone(),
            keys: ArcSwap::default(),
        }
    }

    pub async fn follow_keys(self: Arc<Self>) {
        loop {
            let published = key::published(&self.api).await;
            let unanswered = published.as_ref().is_err_and(|error| error.status.is_none());
            if let Ok(keys) = published {
                self.keys.store(Arc::new(keys));
            }
            tokio::time::sleep(if unanswered { KEY_POLL_INTERVAL / 12 } else { KEY_POLL_INTERVAL }).await;
        }
    }

    pub fn names_audiences(&self) -> bool {
        !self.config.audiences.is_empty()
    }

    /// None if the host publishes no keys.
    pub fn has_signed(&self, jwt: &Jwt) -> Option<bool> {
        let keys = self.keys.load();
        (!keys.is_empty()).then(|| key::check_signature(&keys, jwt) == Signature::Valid)
    }

    pub async fn review(&self, token: &Token, standing: Standing) -> Result<Identity, Refusal> {
        let HostConfig { audiences, allow_users, allow_groups, prefix, .. } = &self.config;
        let user = self.reviewer.review(token, audiences, standing).await?;
        let allowed = self.config.admits_everyone
            || allow_users.contains(&user.username)
            || user.groups.iter().any(|group| allow_groups.contains(group));
        if !allowed {
            return Err(Reason::HostNotAllowed.because(format!(
                "the host's user {:?} is not in --host-allow-users, nor in a group of --host-allow-groups",
                user.username
            )));
        }
        // The uid and extras describe the host's objects, and would be mistaken for this cluster's.
        Ok(Identity {
            username: format!("{prefix}{}", user.username),
            groups: user.groups.iter().map(|group| format!("{prefix}{group}")).collect(),
            ..Identity::default()
        })
    }
}
