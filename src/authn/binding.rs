//! The service account and pod that a token is bound to.

use std::sync::OnceLock;

use super::refusal::Refusal;

/// The objects that a token is bound to.
pub struct Binding {
    pub account: Object,
    pub pod: Option<Object>,
    /// A uid never comes back, so once this is set no lagging index can let the token in again.
    pub revoked: OnceLock<Refusal>,
}

#[derive(Clone, Eq, Hash, PartialEq)]
pub struct Object {
    /// `namespace/name`
    pub key: Box<str>,
    pub uid: Box<str>,
}

impl Binding {
    pub fn new(account: Object, pod: Option<Object>) -> Self {
        Self { account, pod, revoked: OnceLock::new() }
    }
}

impl Object {
    pub fn new(namespace: &str, name: &str, uid: &str) -> Self {
        Self { key: format!("{namespace}/{name}").into(), uid: uid.into() }
    }
}
