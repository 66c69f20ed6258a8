//! `--authenticators`: the kinds of credential that a cluster takes.

use clap::ValueEnum;

use super::options::{ClusterOptions, CredentialKind};
use crate::error::SetupError;

/// A kind counts only if it is also configured.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Accepted {
    pub certificate: bool,
    /// The upstream's service account tokens, whether they are validated here or reviewed.
    pub service_account: bool,
    pub oidc: bool,
    /// Any other token that the upstream accepts.
    pub review: bool,
    pub host: bool,
}

impl Accepted {
    pub(super) fn of(options: &ClusterOptions) -> Self {
        let has = |kind| options.authenticators.is_empty() || options.authenticators.contains(&kind);
        Self {
            certificate: has(CredentialKind::Certificate),
            service_account: has(CredentialKind::ServiceAccount),
            oidc: has(CredentialKind::Oidc),
            review: has(CredentialKind::Review),
            host: has(CredentialKind::Host),
        }
    }

    /// Whether the upstream may be shown a token.
    pub fn has_upstreams_tokens(self) -> bool {
        self.service_account || self.review
    }

    /// Whether any apiserver may be shown a token.
    pub fn has_reviews(self) -> bool {
        self.has_upstreams_tokens() || self.host
    }
}

impl ClusterOptions {
    /// For a cluster that these settings describe in full.
    pub(super) fn check_authenticators(&self) -> Result<(), SetupError> {
        let has_host = self.host_kubeconfig.is_some() || self.host_in_cluster;
        self.check_listed(CredentialKind::Certificate, self.client_ca_file.is_some(), "add --client-ca-file")?;
        self.check_listed(CredentialKind::Host, has_host, "add --host-kubeconfig or --host-in-cluster")?;
        self.check_oidc_listed()
    }

    /// For discovered vclusters, each of which brings its client CA.
    pub(super) fn check_authenticators_of_gateway(&self, has_host_fallback: bool) -> Result<(), SetupError> {
        self.check_listed(CredentialKind::Host, has_host_fallback, "drop --discovery-host-fallback=false")?;
        self.check_oidc_listed()
    }

    fn check_oidc_listed(&self) -> Result<(), SetupError> {
        self.check_listed(CredentialKind::Oidc, self.authentication_config.is_some(), "add --authentication-config")
    }

    fn check_listed(&self, kind: CredentialKind, is_configured: bool, fix: &str) -> Result<(), SetupError> {
        match kind.to_possible_value().filter(|_| self.authenticators.contains(&kind) && !is_configured) {
            Some(value) => Err(SetupError::new(
                format!("--authenticators names {}, which is not configured", value.get_name()),
                format!("{fix}, or take it off the list"),
            )),
            None => Ok(()),
        }
    }
}
