//! An authenticated caller, made once for each credential and shared by its requests.

use std::sync::Arc;

use super::binding::Binding;
use super::refusal::{Reason, Refusal};
use crate::api::identity::{Carrier, Identity, IdentityHeaders};

pub struct Caller {
    pub identity: Identity,
    pub headers: IdentityHeaders,
    pub source: CallerSource,
    /// The objects that a locally validated token dies with.
    pub(super) binding: Option<Arc<Binding>>,
}

/// Who has confirmed a caller's identity.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum CallerSource {
    Certificate,
    ServiceAccount,
    UpstreamReview,
    HostReview,
}

impl CallerSource {
    pub fn label(self) -> &'static str {
        match self {
            Self::Certificate => "certificate",
            Self::ServiceAccount => "service_account",
            Self::UpstreamReview => "upstream_review",
            Self::HostReview => "host_review",
        }
    }
}

impl Caller {
    pub(super) fn new(identity: Identity, carrier: Carrier, source: CallerSource) -> Result<Self, Refusal> {
        let identity = identity.authenticated();
        let headers = IdentityHeaders::new(&identity, carrier)
            .map_err(|error| Reason::UncarriableName.because(format!("user {:?}: {error}", identity.username)))?;
        Ok(Self { identity, headers, source, binding: None })
    }
}
