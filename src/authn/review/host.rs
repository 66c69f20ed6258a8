//! The fallback to the host cluster, whose users are let in under a prefix.

use std::sync::Arc;

use tracing::warn;

use super::reviewer::{Priority, Reviewer};
use crate::api::credentials::Token;
use crate::api::identity::Identity;
use crate::authn::apiserver::Apiserver;
use crate::authn::refusal::{Reason, Refusal};
use crate::authn::shared_host::HostShare;
use crate::authn::token::host_keys::HostKeys;
use crate::config::{Authentication, HostConfig};
use crate::telemetry::log::clip;

pub struct Host {
    reviewer: Reviewer,
    config: HostConfig,
    keys: Arc<HostKeys>,
}

impl Host {
    pub fn new(api: Apiserver, share: HostShare, config: &HostConfig, authentication: &Authentication) -> Self {
        if config.admits_everyone {
            warn!(
                cluster = api.meter.cluster(),
                "every user and pod of the host cluster can authenticate here. \
                 Fix: name those who belong with --host-allow-users or --host-allow-groups"
            );
        }
        Self { keys: share.keys(), reviewer: Reviewer::new(api, Some(share), authentication), config: config.clone() }
    }

    pub fn keys(&self) -> Arc<HostKeys> {
        self.keys.clone()
    }

    /// Succeeds if the host denies the token for `audiences`, the token's own. Then it is of no use to a thief.
    pub async fn disowns(&self, token: &Token, audiences: &[String], priority: Priority) -> Result<(), Refusal> {
        match self.reviewer.review(token, audiences, priority).await {
            Ok(_) => Err(Reason::Audience.because("the token is the host's, for an audience that is not accepted")),
            Err(refusal) if refusal.reason == Reason::Denied => Ok(()),
            Err(refusal) => Err(refusal),
        }
    }

    pub async fn review(&self, token: &Token, priority: Priority) -> Result<Identity, Refusal> {
        let HostConfig { audiences, allow_users, allow_groups, prefix, .. } = &self.config;
        let user = self.reviewer.review(token, audiences, priority).await?;
        let allowed = self.config.admits_everyone
            || allow_users.contains(&user.username)
            || user.groups.iter().any(|group| allow_groups.contains(group));
        if !allowed {
            return Err(Reason::HostNotAllowed.because(format!(
                "the host's user {:?} is not in --host-allow-users, nor in a group of --host-allow-groups",
                clip(&user.username)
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
