//! Asks the host's RBAC which role a person has in a vcluster, and keeps the answers fresh for those who use them.

use std::num::NonZeroU32;
use std::sync::Arc;
use std::time::Duration;

use futures_util::FutureExt;
use k8s_openapi::api::authorization::v1::ResourceAttributes;
use tokio::time::{Instant, sleep, sleep_until, timeout_at};
use tracing::warn;

use super::role::Role;
use crate::apiserver::{Apiserver, Finding, Lookup};
use crate::authn::{AccessReviewer, Decision, Digest, Person, Reason, Refusal};
use crate::config::Authentication;
use crate::config::vcluster::{Discovered, VclusterId};
use crate::limits::{Gate, GateLimits, Party};
use crate::telemetry::Meter;
use crate::telemetry::log::{clip, is_within_rate};

pub(super) const GROUP: &str = "vestibule";
pub(super) const RESOURCE: &str = "clusters";

/// From this age on, a request has a grant checked again, and does not wait for that.
const REFRESH_AFTER: Duration = Duration::from_secs(5);
/// From this age on, a request waits. This bounds how long a lost binding lets anyone in.
const USABLE_FOR: Duration = Duration::from_secs(10);
/// Open streams are many and last long, so they have a grant checked as late as keeps it usable.
const STREAM_REFRESH_AFTER: Duration = Duration::from_secs(8);
/// The least time between two checks for an open stream.
const STREAM_PAUSE: Duration = Duration::from_secs(1);
/// From this age on, a grant whose check is throttled keeps no stream open.
const STREAM_USABLE_FOR: Duration = Duration::from_secs(14);
/// How long a grant stands while the host does not answer.
const OUTAGE_GRACE: Duration = Duration::from_secs(300);
pub(super) const DENIAL_LIFETIME: Duration = Duration::from_secs(2);
/// Grants are checked again and again, so they get this many times `--max-review-rate`. By default that is
/// 1,000 reviews a second, of which the streams of 1,000 people take 500 at most.
const KNOWN_RATE_FACTOR: NonZeroU32 = NonZeroU32::new(10).unwrap();

/// A gateway has one, so that its limits are those of the host.
pub struct HostAuthorizer {
    reviewer: AccessReviewer,
    /// By person and vcluster.
    answers: Lookup<Digest, Option<Grant>, Refusal>,
    /// For those who had a grant at the last check. Its parties are namespaces, whose tenants can grant to any number.
    known: Gate,
    /// For all others, so that they hold up nobody who is at work.
    unknown: Gate,
}

#[derive(Clone, Copy)]
struct Grant {
    role: Role,
    /// When the host was last asked, whether or not it answered.
    checked: Instant,
    confirmed: Instant,
    /// The host has denied the role above, and not yet answered for this one. That keeps streams open, and lets nobody in.
    is_presumed: bool,
}

impl HostAuthorizer {
    pub fn new(host: Apiserver, config: &Authentication) -> Self {
        let limits = |rate| GateLimits::new(Some(rate), config.max_reviews_in_flight);
        Self {
            answers: Lookup::new(config.cache_size, OUTAGE_GRACE, DENIAL_LIFETIME, &host.memory),
            reviewer: AccessReviewer::new(Apiserver { timeout: config.review_timeout, ..host }, "host_authorization"),
            known: Gate::new(limits(config.max_review_rate.saturating_mul(KNOWN_RATE_FACTOR))),
            unknown: Gate::new(limits(config.max_review_rate).divided_by(4)),
        }
    }

    /// The highest role that the host gives, or None if the person may not enter. An error says that nobody knows.
    pub async fn role(self: &Arc<Self>, person: &Arc<Person>, vcluster: &Discovered) -> Result<Option<Role>, Refusal> {
        let key = key(person, vcluster);
        let ask = || self.answers.get_or_ask(key, self.clone().check(key, person.clone(), vcluster.id.clone()));
        let is_usable = |grant: &Grant| !grant.is_presumed && grant.checked.elapsed() < USABLE_FOR;
        let Some(grant) = self.last_grant(&key).filter(is_usable) else {
            return match Box::pin(ask()).await? {
                Some(grant) if grant.is_presumed => {
                    Err(Reason::Unavailable.because("the host has denied a role, and the lower ones are not known"))
                }
                grant => Ok(grant.map(|grant| grant.role)),
            };
        };
        if grant.checked.elapsed() >= REFRESH_AFTER {
            // The first poll starts the call, which then goes on by itself.
            let _ = ask().now_or_never();
        }
        Ok(Some(grant.role))
    }

    /// Returns when the person has less than `role`, or the host has not confirmed that role for too long.
    pub async fn until_below(self: &Arc<Self>, role: Role, person: &Arc<Person>, vcluster: &Discovered) -> Refusal {
        let key = key(person, vcluster);
        let (mut checked, mut is_throttled) = (Instant::now(), false);
        loop {
            if let Some(grant) = self.last_grant(&key).filter(|grant| grant.role >= role) {
                is_throttled &= grant.checked == checked;
                checked = grant.checked;
                sleep_until(checked + STREAM_REFRESH_AFTER).await;
            }
            let asking = self.answers.get_or_ask(key, self.clone().check(key, person.clone(), vcluster.id.clone()));
            let deadline = checked + if is_throttled { STREAM_USABLE_FOR } else { OUTAGE_GRACE };
            let answer = match timeout_at(deadline, asking).await {
                Ok(answer) if Instant::now() < deadline => answer,
                _ => return Reason::Throttled.because("the limits on reviews left the role unconfirmed for too long"),
            };
            is_throttled = match answer {
                Ok(Some(grant)) if grant.role >= role => grant.checked == checked,
                Ok(_) => return not_granted(role, person, &vcluster.id),
                Err(refusal) if self.last_grant(&key).is_none() => return refusal,
                Err(_) => true,
            };
            sleep(STREAM_PAUSE).await;
        }
    }

    fn last_grant(&self, key: &Digest) -> Option<Grant> {
        self.answers.last_yes(key).flatten().filter(|grant| grant.confirmed.elapsed() < OUTAGE_GRACE)
    }

    async fn check(
        self: Arc<Self>,
        key: Digest,
        person: Arc<Person>,
        vcluster: VclusterId,
    ) -> Result<Finding<Option<Grant>>, Refusal> {
        let (started, mut last) = (Instant::now(), self.last_grant(&key));
        let grant = match self.highest_role(&key, &mut last, &person, &vcluster).await {
            Ok(Some(role)) => Grant { role, checked: started, confirmed: started, is_presumed: false },
            Ok(None) => return Ok(Finding::new(None, false)),
            Err(failure) => match last {
                // Being throttled prolongs nothing, since a leaver could bring that about.
                Some(last) if failure.reason == Reason::Unavailable => {
                    if is_within_rate(&Meter::PROCESS, "host_authorization") {
                        warn!(error = clip(&failure.detail), "the host's last answers on who may enter stand for now");
                    }
                    Grant { checked: Instant::now(), ..last }
                }
                Some(last) if last.is_presumed => last,
                _ => return Err(failure),
            },
        };
        let is_fresh_for = REFRESH_AFTER.saturating_sub(grant.checked.elapsed()).max(STREAM_PAUSE);
        Ok(Finding::new(Some(grant), true).for_at_most(is_fresh_for))
    }

    /// Lowers `last` by each role that the host denies.
    async fn highest_role(
        &self,
        key: &Digest,
        last: &mut Option<Grant>,
        person: &Person,
        vcluster: &VclusterId,
    ) -> Result<Option<Role>, Refusal> {
        let (gate, party) = match last {
            Some(_) => (&self.known, Party::of(&vcluster.namespace)),
            None => (&self.unknown, party_of(person)),
        };
        // The last role is reviewed first. Otherwise a binding that is raised between two reviews would be denied both.
        let first = last.map(|grant| grant.role);
        let others = Role::HIGHEST_FIRST.into_iter().filter(|role| Some(*role) != first);
        let (mut unless_raised, mut doubt) = (None, None);
        for role in first.into_iter().chain(others) {
            if unless_raised.is_some() && Some(role) < first {
                break;
            }
            let held = last.filter(|grant| grant.role == role);
            let attributes = attributes(role, Some(&vcluster.namespace), Some(&vcluster.name));
            match self.reviewer.decide(&[gate], party, &person.identity, attributes).await? {
                Decision::Allow if Some(role) == first => unless_raised = Some(Ok(Some(role))),
                Decision::Allow => return Ok(Some(role)),
                // At once, so that a lost role does not stand if the next review fails.
                Decision::Deny if held.is_some() => {
                    self.answers.forget(key);
                    let lower = Role::HIGHEST_FIRST.into_iter().find(|lower| *lower < role);
                    *last = held.zip(lower).map(|(held, role)| Grant { role, is_presumed: true, ..held });
                }
                Decision::Deny => {}
                Decision::Unknown(failure) if held.is_some_and(|held| !held.is_presumed) => {
                    unless_raised = Some(Err(failure));
                }
                // An authorizer that works may still give a lower role.
                Decision::Unknown(failure) => doubt = Some(failure),
            }
        }
        unless_raised.unwrap_or(doubt.map_or(Ok(None), Err))
    }
}

/// The UID keeps an answer from a later vcluster of the same name.
fn key(person: &Person, vcluster: &Discovered) -> Digest {
    Digest::of_value(&(person.digest, &vcluster.id, &vcluster.uid))
}

/// A namespace's service accounts count as one, since its tenant can make any number.
pub(super) fn party_of(person: &Person) -> Party {
    match person.identity.as_service_account() {
        Some((namespace, _)) => Party::of(("namespace", namespace)),
        None => Party::of(("user", &person.identity.username)),
    }
}

/// Without a namespace or a name, they ask about all.
pub(super) fn attributes(role: Role, namespace: Option<&str>, name: Option<&str>) -> ResourceAttributes {
    ResourceAttributes {
        verb: Some(role.verb().into()),
        group: Some(GROUP.into()),
        resource: Some(RESOURCE.into()),
        namespace: namespace.map(String::from),
        name: name.map(String::from),
        ..Default::default()
    }
}

/// The person is told this. The request's own address has named the vcluster.
pub(super) fn not_granted(role: Role, person: &Person, vcluster: &VclusterId) -> Refusal {
    Reason::NotGranted.because(format!(
        "you are logged in as {:?}, but the host grants you no {} to the vcluster {vcluster}; \
         ask its owners for a RoleBinding in its namespace on the host",
        clip(&person.identity.username),
        if role == Role::Access { "access".into() } else { format!("{} access", role.verb()) },
    ))
}
