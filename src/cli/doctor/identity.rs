//! Whom an apiserver takes the proxy for, and whom it takes the proxy's callers for.

use super::finding::{Check, Finding, Findings};
use super::probe::Probe;
use crate::api::identity::{ANONYMOUS, Carrier};
use crate::apiserver::ApiError;
use crate::apiserver::whoami::{Seen, TEST_GROUP, TEST_USER, forward, whoami};
use crate::config::IdentityConfig;
use crate::upstream::Sender;

/// The proxy's own user, whose name an old apiserver may keep to itself.
pub struct OwnUser(pub Option<String>);

pub async fn own(api: &Probe, findings: &mut Findings) -> Option<OwnUser> {
    let (check, side) = (api.side.credential(), api.side);
    let (finding, user) = match whoami(&api.apiserver(), Sender::Proxy).await {
        Ok(Seen::User { name, .. }) if name == ANONYMOUS => {
            let fix = "give its kubeconfig's user a token or a client certificate";
            (check.failure(format!("the {side} takes the proxy for {ANONYMOUS}"), fix), None)
        }
        Ok(Seen::User { name, .. }) => {
            (check.ok(format!("the {side} knows the proxy as {name:?}")), Some(OwnUser(Some(name))))
        }
        Ok(Seen::Unrestricted) => (check.ok(format!("the {side} accepts the proxy's credential")), Some(OwnUser(None))),
        Ok(Seen::Unauthorized) => {
            let fix = "renew the one in its kubeconfig, and check that it is this cluster's";
            (check.failure(format!("the {side} does not accept the proxy's own credential"), fix), None)
        }
        Err(cause) => (check.unanswered(cause), None),
    };
    findings.add(finding);
    user
}

/// Forwards a request for a user who has no rights, and looks at who arrives.
pub async fn carried(upstream: &Probe, mode: &IdentityConfig, own: &OwnUser) -> Finding {
    let outcome = match mode {
        IdentityConfig::FrontProxy(_) => as_front_proxy(upstream).await,
        _ => by_impersonation(upstream, own).await,
    };
    outcome.unwrap_or_else(|cause| Check::Identity.unanswered(cause))
}

async fn as_front_proxy(upstream: &Probe) -> Result<Finding, ApiError> {
    const FIX: &str = "use a pair of the upstream's --requestheader-client-ca-file with a name in its \
                       --requestheader-allowed-names, such as vcluster's front-proxy-client.crt, or use \
                       --identity=impersonate";
    let check = Check::Identity;
    let groups = match forward(&upstream.apiserver(), Carrier::FrontProxy, TEST_GROUP).await? {
        Seen::User { name, groups } if name == TEST_USER => groups,
        Seen::Unauthorized => return Ok(check.failure("the upstream refuses the front-proxy certificate", FIX)),
        Seen::User { name, .. } if name == ANONYMOUS => {
            let problem =
                "the upstream ignores the front-proxy certificate or X-Remote-User: every caller is anonymous";
            return Ok(check.failure(problem, FIX));
        }
        Seen::User { name, .. } => {
            let problem = format!(
                "the upstream takes the front-proxy certificate for the ordinary user {name:?}: every caller would \
                 have that user's rights"
            );
            return Ok(check.failure(problem, FIX));
        }
        Seen::Unrestricted => {
            let problem = "the upstream refuses a user without rights nothing: it takes the front-proxy certificate \
                           for an ordinary user who is an administrator, or it authorizes everyone";
            return Ok(check.failure(problem, FIX));
        }
    };
    let groups_arrive = match groups {
        Some(groups) => groups.iter().any(|group| group == TEST_GROUP),
        // The one group whose effect shows on every cluster.
        None => {
            matches!(forward(&upstream.apiserver(), Carrier::FrontProxy, "system:masters").await?, Seen::Unrestricted)
        }
    };
    Ok(if groups_arrive {
        check.ok("the upstream trusts the proxy as a front proxy, for users and groups")
    } else {
        let fix = "start the upstream with --requestheader-group-headers=X-Remote-Group, or use --identity=impersonate";
        check.failure("the upstream takes the caller's name from the proxy, but not the groups", fix)
    })
}

async fn by_impersonation(upstream: &Probe, OwnUser(own): &OwnUser) -> Result<Finding, ApiError> {
    let check = Check::Identity;
    Ok(match forward(&upstream.apiserver(), Carrier::Impersonation, TEST_GROUP).await? {
        Seen::User { name, .. } if name == TEST_USER => check.ok("the upstream lets the proxy impersonate its callers"),
        // Without groups, the name comes from a refusal: here that of the impersonation itself.
        Seen::User { name, groups: None } if own.as_ref().is_none_or(|own| *own == name) => {
            check.skipped("the proxy may not impersonate a test user; the rbac check says what it lacks")
        }
        _ => check.failure(
            "the upstream does not act on Impersonate-User: every caller could have the proxy's own rights",
            "connect to the API server itself, not through a proxy that drops these headers",
        ),
    })
}
