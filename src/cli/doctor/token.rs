//! Why one token is accepted or refused. The verdict is that of `serve`'s own authenticator.

use std::net::Ipv4Addr;
use std::time::{Duration, Instant};

use super::finding::{Check, Finding, Findings};
use super::probe::Probe;
use crate::api::credentials::Token;
use crate::api::identity::ANONYMOUS;
use crate::apiserver::ApiError;
use crate::apiserver::whoami::{Seen, whoami};
use crate::authn::diagnosis::{self, Step, Trust};
use crate::authn::{Admitted, Caller, CallerSource, Credentials, Reason, Refusal};
use crate::clusters::Cluster;
use crate::upstream::{OnBehalfOf, Sender};

const CHECK: Check = Check::Token;
const START_TIMEOUT: Duration = Duration::from_secs(15);

/// `trust` is None in passthrough mode. `largest` is `--max-token-size`.
pub async fn explain(
    cluster: &Cluster,
    upstream: &Probe,
    trust: Option<&Trust>,
    token: &Token,
    largest: usize,
    findings: &mut Findings,
) {
    if token.expose().len() > largest {
        let refusal = Reason::TokenTooLarge.because(format!("it has {} bytes", token.expose().len()));
        return findings.add(refused(refusal, false));
    }
    let issuer = diagnosis::configured_issuer(token);
    if let Some(issuer) = &issuer {
        let found = format!("a token that claims to be from {issuer}, which the upstream is never shown");
        findings.add(CHECK.ok(found).at_step(Step::Form));
    } else {
        let passed = trust.iter().flat_map(|trust| trust.steps_passed(token));
        findings.extend(passed.map(|(step, found)| CHECK.ok(found).at_step(step)));
    }

    let started = Instant::now();
    while !cluster.authenticators.is_ready() && started.elapsed() < START_TIMEOUT {
        tokio::time::sleep(Duration::from_millis(20)).await;
    }
    let credentials = Credentials::new(None, Ok(Some(token.clone())), Ipv4Addr::LOCALHOST.into());
    let verdict = match cluster.authenticators.authenticate(&credentials, false).await {
        Ok(Admitted::Identified(caller)) => {
            findings.add(last_test(&caller));
            if let Some((grants, person)) = cluster.grants.as_ref().zip(caller.person.as_ref()) {
                match grants.role(person).await {
                    Ok(role) => findings.add(CHECK.ok(format!("the host grants {}", role.verb())).at_step(Step::Rules)),
                    Err(refusal) => return findings.add(refused(refusal, issuer.is_some())),
                }
            }
            forwarded(upstream, &caller).await
        }
        Ok(_) => passed_through(upstream, token).await,
        Err(refusal) => return findings.add(refused(refusal, issuer.is_some())),
    };
    findings.add(verdict.unwrap_or_else(|cause| CHECK.unanswered(cause)).at_step(Step::Verdict));
}

fn last_test(caller: &Caller) -> Finding {
    match caller.source {
        CallerSource::ServiceAccount => {
            CHECK.ok("its account, and its pod if it has one, still exist").at_step(Step::Existence)
        }
        CallerSource::Oidc => {
            CHECK.ok("its provider signed it, and its claims meet every rule for this cluster").at_step(Step::Rules)
        }
        CallerSource::HostReview => {
            CHECK.ok("the host's TokenReview accepts it, and its user is allowed in").at_step(Step::Review)
        }
        CallerSource::UpstreamReview => CHECK.ok("the upstream's TokenReview accepts it").at_step(Step::Review),
        CallerSource::Certificate => {
            CHECK.skipped("a client certificate decided, and not the token").at_step(Step::Review)
        }
    }
}

async fn forwarded(upstream: &Probe, caller: &Caller) -> Result<Finding, ApiError> {
    const FIX: &str = "cure what the rbac and identity checks report; in impersonate mode each of the user's extras \
                       needs `impersonate` on userextras/KEY";
    let (user, groups) = (&caller.identity.username, caller.identity.groups.join(", "));
    Ok(match whoami(&upstream.apiserver(), Sender::Caller(OnBehalfOf::Identity(&caller.headers))).await? {
        Seen::User { name, .. } if name != *user => {
            CHECK.failure(format!("accepted as {user:?}, but the upstream sees {name:?}"), FIX)
        }
        Seen::Unauthorized => CHECK.failure(format!("accepted as {user:?}, but the upstream refuses the proxy"), FIX),
        _ => CHECK.ok(format!("accepted as {user:?}, in the groups {groups}")),
    })
}

async fn passed_through(upstream: &Probe, token: &Token) -> Result<Finding, ApiError> {
    Ok(match whoami(&upstream.apiserver(), Sender::Caller(OnBehalfOf::Bearer(token))).await? {
        Seen::User { name, .. } if name != ANONYMOUS => CHECK.ok(format!("the upstream accepts it as {name:?}")),
        Seen::Unrestricted => CHECK.ok("the upstream accepts it"),
        _ => CHECK.failure(
            "the upstream refuses it, and with --identity=passthrough it alone decides",
            "its log says why; for the steps, run this with --identity=impersonate and an administrator's kubeconfig",
        ),
    })
}

fn refused(Refusal { reason, detail }: Refusal, is_oidc: bool) -> Finding {
    let new_token = if is_oidc { "log in again" } else { "get a new token, for example with `kubectl create token`" };
    let (step, fix) = match reason {
        Reason::TokenTooLarge => (Step::Form, "raise --max-token-size"),
        Reason::Malformed => (Step::Form, "copy the whole token again"),
        Reason::Signature => (Step::Signature, "copy the whole token again, or get a new one"),
        Reason::UnknownKey if is_oidc => (Step::Signature, new_token),
        Reason::UnknownKey => (
            Step::Signature,
            "get a token of this cluster; one of the host needs --host-kubeconfig or --host-in-cluster",
        ),
        Reason::Issuer => (Step::Issuer, new_token),
        Reason::Audience => (Step::Audience, "get a token for one of those audiences"),
        Reason::Expired | Reason::NotYetValid => (Step::Time, new_token),
        Reason::AccountGone | Reason::PodGone => (Step::Existence, new_token),
        Reason::Denied => (Step::Review, "get a new token from where this one came"),
        Reason::HostNotAllowed => {
            (Step::Review, "add the user to --host-allow-users, or a group to --host-allow-groups")
        }
        Reason::Rule => (Step::Rules, "have the provider send the claims that this asks for, or change it in the file"),
        Reason::ReservedName => (Step::Rules, "give the mapping a prefix such as oidc:, or write that name in it"),
        Reason::ClusterNotAllowed => (Step::Rules, "change --oidc-allow-groups or --oidc-allow-expression"),
        Reason::NotGranted => (Step::Rules, "bind the user or a group to a role for `clusters` in that namespace"),
        Reason::SwitchedOff => (Step::Verdict, "use another kind of credential, or add this one to --authenticators"),
        Reason::UncarriableName => (Step::Verdict, "change that name where the credential is issued"),
        _ => (Step::Verdict, "cure the failures above, and run this again"),
    };
    let told = format!("callers get {} ({})", reason.code().as_u16(), reason.label());
    CHECK.failure(format!("{told}: {detail}"), fix).at_step(step)
}
