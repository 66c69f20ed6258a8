//! An authenticated caller, made once for each credential and shared by its requests.

use std::sync::Arc;

use super::existence::Binding;
use super::{Reason, Refusal};
use crate::identity::{Carrier, Identity, IdentityHeaders};

pub struct Caller {
    pub identity: Identity,
    pub headers: IdentityHeaders,
    /// How the credential was judged.
    pub method: &'static str,
    /// The objects that a locally validated token dies with.
    pub(super) binding: Option<Arc<Binding>>,
}

impl Caller {
    pub(super) fn new(identity: Identity, carrier: Carrier, method: &'static str) -> Result<Self, Refusal> {
        let identity = identity.authenticated();
        let headers = IdentityHeaders::new(&identity, carrier)
            .map_err(|error| Reason::UncarriableName.because(format!("user {:?}: {error}", identity.username)))?;
        Ok(Self { identity, headers, method, binding: None })
    }
}
