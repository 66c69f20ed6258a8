//! The authentication file, and whether its OpenID providers publish their keys to the proxy.

use super::finding::{Check, Finding, Findings};
use crate::authn::OidcPolicy;
use crate::config::{ClusterConfig, ClusterOptions};
use crate::error::SetupError;

pub async fn check(cluster: &ClusterConfig, findings: &mut Findings) {
    match cluster.authentication.oidc.as_ref().map(OidcPolicy::load) {
        Some(Ok(policy)) => check_providers(&policy, findings).await,
        Some(Err(error)) => findings.add(Finding::unusable(error)),
        None => {}
    }
}

/// Checks the file and the flags that go with it, and no cluster.
pub async fn check_alone(
    flags: &ClusterOptions,
    asks_providers: bool,
    findings: &mut Findings,
) -> Result<(), SetupError> {
    let Some(path) = &flags.authentication_config else {
        return Err(SetupError::new("--no-cluster leaves nothing to check", "add --authentication-config"));
    };
    let policy = OidcPolicy::from_flags(flags)?.ok_or_else(|| {
        SetupError::new("these settings make no use of --authentication-config", "add oidc to --authenticators")
    })?;
    let (path, issuers) = (path.display(), policy.issuers());
    findings.add(if issuers.is_empty() {
        Check::Settings.warning(format!("{path} lists no issuer, so nobody can log in"), "add one under jwt")
    } else {
        Check::Settings.ok(format!("{path} is valid, and lists: {}", issuers.join(", ")))
    });
    if asks_providers {
        check_providers(&policy, findings).await;
    } else {
        findings.add(Check::Provider.skipped("no provider is asked for its keys"));
    }
    Ok(())
}

async fn check_providers(policy: &OidcPolicy, findings: &mut Findings) {
    for (issuer, keys) in policy.providers().await {
        findings.add(match keys {
            Ok(0) => Check::Provider.failure(
                format!("{issuer} publishes no key that Kubernetes takes"),
                "have it sign with RSA of 2048 bits or more, or with ECDSA",
            ),
            Ok(count) => Check::Provider.ok(format!("{issuer} publishes {count} usable keys")),
            Err(cause) => Check::Provider.failure(
                format!("{issuer}: {cause}"),
                "check the issuer's url and discoveryURL, and that no network policy is in the way",
            ),
        });
    }
}
