//! An authenticated caller, made once for each credential and shared by its requests.

use std::sync::{Arc, OnceLock};

use arc_swap::ArcSwapOption;
use tracing::warn;

use super::binding::Binding;
use super::frequent::Uses;
use super::login::Login;
use super::person::Person;
use super::refusal::{Reason, Refusal};
use super::stale::WarnAfter;
use crate::api::identity::{Carrier, Identity, IdentityHeaders, LeftOut, ROLE_GROUP_PREFIX};
use crate::telemetry::Meter;
use crate::telemetry::log::{clip, is_within_rate};

pub struct Caller {
    pub identity: Identity,
    pub headers: IdentityHeaders,
    pub source: CallerSource,
    /// The identity as the audit log spells it, from the first event on.
    pub user_info: OnceLock<Box<[u8]>>,
    /// None for a caller with the cluster's own credential.
    pub person: Option<Arc<Person>>,
    /// The last result of [`with_role_group`](Self::with_role_group).
    pub(super) with_role: ArcSwapOption<Self>,
    /// What a person was let in on, to be judged again when the rules change.
    pub login: Option<Arc<Login>>,
    /// Whether the credential is a token that the upstream has surely issued or seen, so that its tenant has it anyway.
    pub(super) has_upstreams_token: bool,
    /// The objects that a locally validated token dies with.
    pub(super) binding: Option<Arc<Binding>>,
    pub(super) warn_after: Option<WarnAfter>,
    /// Only if the upstream has confirmed that it takes such a token for this identity.
    pub(super) uses: Option<Uses>,
}

/// Who has confirmed a caller's identity.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum CallerSource {
    Certificate,
    Oidc,
    ServiceAccount,
    UpstreamReview,
    HostReview,
}

impl CallerSource {
    pub fn label(self) -> &'static str {
        match self {
            Self::Certificate => "certificate",
            Self::Oidc => "oidc",
            Self::ServiceAccount => "service_account",
            Self::UpstreamReview => "upstream_review",
            Self::HostReview => "host_review",
        }
    }
}

impl Caller {
    pub(super) fn new(
        identity: Identity,
        carrier: Carrier,
        source: CallerSource,
        meter: &Meter,
    ) -> Result<Self, Refusal> {
        let mut identity = identity.authenticated();
        if let Some(group) = identity.groups.iter().find(|group| group.starts_with(ROLE_GROUP_PREFIX)) {
            return Err(Reason::ReservedName.because(format!("only the proxy gives the group {:?}", clip(group))));
        }
        let person = (source == CallerSource::Oidc).then(|| Person::of_provider(identity.clone()));
        // A service account's token may go on in place of the headers, so both must show the same identity.
        let left_out = match source {
            CallerSource::ServiceAccount => LeftOut::default(),
            _ => identity.leave_out_uncarriable(),
        };
        let headers = headers_of(&identity, carrier)?;
        if left_out != LeftOut::default() && is_within_rate(meter, "left_out") {
            warn!(
                cluster = meter.cluster(),
                user = clip(&identity.username),
                groups = clip(&left_out.groups.join(",")),
                extras = clip(&left_out.extras.join(",")),
                "left out the groups and extras that a header can't carry exactly",
            );
        }
        Ok(Self {
            identity,
            headers,
            source,
            person,
            login: None,
            with_role: ArcSwapOption::empty(),
            has_upstreams_token: source == CallerSource::UpstreamReview,
            binding: None,
            warn_after: None,
            user_info: OnceLock::new(),
            uses: None,
        })
    }

    /// The same person with one more group, which stands for their role from the host.
    pub fn with_role_group(&self, group: String, carrier: Carrier) -> Result<Arc<Self>, Refusal> {
        if let Some(known) = self.with_role.load_full().filter(|known| known.identity.groups.last() == Some(&group)) {
            return Ok(known);
        }
        let mut identity = self.identity.clone();
        identity.groups.push(group);
        let caller = Arc::new(Self {
            headers: headers_of(&identity, carrier)?,
            identity,
            source: self.source,
            person: self.person.clone(),
            login: self.login.clone(),
            with_role: ArcSwapOption::empty(),
            has_upstreams_token: self.has_upstreams_token,
            binding: None,
            warn_after: None,
            user_info: OnceLock::new(),
            uses: None,
        });
        self.with_role.store(Some(caller.clone()));
        Ok(caller)
    }

    pub(super) fn note_use(&self, now: impl FnOnce() -> i64, meter: &Meter) {
        if let Some(warn_after) = &self.warn_after {
            warn_after.note_use(&self.identity, now(), meter);
        }
    }

    /// The bytes that the caller takes. The identity is there twice, once as headers, and a person's may be again with a role.
    pub(super) fn size(&self) -> usize {
        let own = size_of::<Self>() + 2 * self.identity.size();
        let as_person = self.person.as_ref().map_or(0, |person| person.identity.size() + own);
        let login = self.login.as_ref().map_or(0, |login| login.size());
        own + as_person + login + self.binding.as_ref().map_or(0, |binding| binding.size())
    }
}

fn headers_of(identity: &Identity, carrier: Carrier) -> Result<IdentityHeaders, Refusal> {
    IdentityHeaders::new(identity, carrier)
        .map_err(|error| Reason::UncarriableName.because(format!("user {:?}: {error}", clip(&identity.username))))
}
