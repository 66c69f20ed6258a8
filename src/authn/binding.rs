//! The service account and pod that a token is bound to.

use std::sync::OnceLock;

use super::digest::Digest;
use super::refusal::Refusal;

/// The objects that a token is bound to.
pub struct Binding {
    pub account: Object,
    pub pod: Option<Object>,
    /// A uid never comes back, so once this is set no lagging index can let the token in again.
    pub revoked: OnceLock<Refusal>,
}

#[derive(Clone)]
pub struct Object {
    pub namespace: Box<str>,
    pub name: Box<str>,
    pub id: ObjectId,
}

/// An object's name and uid in a fixed size, so that long ones cost no more than short ones.
#[derive(Clone, Copy, Eq, Hash, PartialEq)]
pub struct ObjectId {
    pub name: Digest,
    pub uid: Digest,
}

impl Binding {
    pub fn new(account: Object, pod: Option<Object>) -> Self {
        Self { account, pod, revoked: OnceLock::new() }
    }

    pub fn size(&self) -> usize {
        let names =
            [&self.account].into_iter().chain(&self.pod).map(|object| object.namespace.len() + object.name.len());
        size_of::<Self>() + names.sum::<usize>()
    }
}

impl Object {
    pub fn new(namespace: &str, name: &str, uid: &str) -> Self {
        Self { namespace: namespace.into(), name: name.into(), id: ObjectId::new(namespace, name, uid) }
    }
}

impl ObjectId {
    pub fn new(namespace: &str, name: &str, uid: &str) -> Self {
        Self { name: Digest::of_value(&(namespace, name)), uid: Digest::of_value(uid) }
    }
}
