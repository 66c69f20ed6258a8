//! What an object names by a removed version or group: its owners, an autoscaler's target, what a quota counts, or
//! what a role allows.
//!
//! Controllers can follow only the successor, so that is stored. A mark, which is an annotation for each reference, says
//! what the client wrote, so that it can read that back.

mod body;
mod objects;
mod quota;
mod role;

use aws_lc_rs::digest::{SHA256, digest};
use memchr::memmem::find;
use serde_json::{Map, Value};

pub use self::body::edited;
pub use self::objects::naming;
pub use self::quota::unenforced;
pub use self::role::hide_notice;
use super::fields::Fields;
use super::patch::{PatchType, merge};
use super::precondition;
use super::rights::{self, EXTENSIONS};
use super::schema::Message;
use super::status_error::StatusError;
use super::versions::{REMOVED, Removed};
use crate::codec::json;

const MARK_PREFIX: &str = "vestibule/reference-";

/// What kind of object holds the references. Each has owners.
#[derive(Clone, Copy, PartialEq)]
pub enum Referrer {
    Autoscaler,
    Quota,
    /// A Role or a ClusterRole, of a client for which rights may be added.
    Role,
    Other,
}

/// The removed resources that the upstream serves in another version, each with that version.
pub struct Successors(pub Vec<(&'static Removed, &'static str)>);

/// A merge patch on the condition that the object has not changed.
pub struct ConditionalPatch {
    pub json: Vec<u8>,
    /// The `resourceVersion` that it names, unless the given patch has named one.
    pub precondition: Option<String>,
}

impl Referrer {
    pub fn of(group: &str, plural: &str, may_add_rights: bool) -> Self {
        match (group, plural) {
            ("autoscaling", "horizontalpodautoscalers") => Self::Autoscaler,
            ("", "resourcequotas") => Self::Quota,
            ("rbac.authorization.k8s.io", "roles" | "clusterroles") if may_add_rights => Self::Role,
            _ => Self::Other,
        }
    }

    /// Whether a body in any format may name a removed version or group.
    pub fn may_name_removed(self, body: &[u8]) -> bool {
        let has_moved_group = || quota::moved().any(|row| contains(body, row.group()));
        contains(body, "1beta") || contains(body, "2beta") || self == Self::Quota && has_moved_group()
    }

    /// What these bodies, in any format, may refer to. This is asked of every write, and parses nothing.
    pub fn mentioned(self, bodies: &[&[u8]]) -> Vec<&'static Removed> {
        let has = |text: &str| bodies.iter().any(|body| contains(body, text));
        let candidates = if bodies.iter().any(|body| self.may_name_removed(body)) { REMOVED } else { &[] };
        // Apart, because JSON may escape the slash between them.
        let has_version = |row: &Removed| row.api_version.split('/').all(has);
        let versions = candidates.chunk_by(|a, b| a.api_version == b.api_version).filter(|rows| has_version(&rows[0]));
        let mut rows: Vec<_> = versions.flatten().filter(|row| has(row.kind)).collect();
        if self == Self::Quota {
            rows.extend(quota::moved().filter(|row| has(&format!("{}.{}", row.plural, row.group()))));
        }
        if self == Self::Role && (has(EXTENSIONS) || bodies.iter().any(|body| role::may_have_mark(body))) {
            rows.extend(rights::extensions());
        }
        rows
    }

    /// Takes a body in any format, and parses nothing.
    pub fn may_have_marks(self, body: &[u8]) -> bool {
        contains(body, MARK_PREFIX) || self == Self::Role && role::may_have_mark(body)
    }

    /// Whether a patch may change a reference or a mark. This parses nothing either.
    pub fn is_touched_by(self, patch: &[u8]) -> bool {
        let own: &[&str] = match self {
            Self::Autoscaler => &["scaleTargetRef", "metrics"],
            Self::Quota => &["hard"],
            // An added rule must never outlive its source, however a patch is spelled.
            Self::Role => return true,
            Self::Other => &[],
        };
        let has = |text: &&str| contains(patch, text);
        let replaces_annotations = || [r#"/annotations""#, r#""annotations":null"#].iter().any(has);
        has(&"ownerReferences") || own.iter().any(has) || self != Self::Other && replaces_annotations()
    }

    /// Turns a stored object into what its client wrote.
    pub fn show(self, object: &mut Value) {
        let marks = Marks::take(object);
        objects::show(self, object, &marks);
        match self {
            Self::Quota => quota::show(object, &marks),
            Self::Role => role::show(object),
            Self::Autoscaler | Self::Other => {}
        }
    }

    /// Turns what a client wrote into what is stored. A client that read the object from a list sends its marks along.
    pub fn store(self, object: &mut Value, successors: &Successors) {
        if self == Self::Role {
            role::remove_additions(object);
        }
        self.show(object);
        objects::store(self, object, successors);
        match self {
            Self::Quota => quota::store(object, successors),
            Self::Role => role::store(object, successors),
            Self::Autoscaler | Self::Other => {}
        }
    }

    /// Applies a patch to the object as its client reads it. `None` if the patch can go on as it is.
    pub fn patch(
        self,
        stored: &[u8],
        (patch, patch_type): (Value, PatchType),
        message: Option<&'static Message>,
        successors: &Successors,
    ) -> Result<Option<ConditionalPatch>, StatusError> {
        let (has_marks, is_conditional) = (self.may_have_marks(stored), precondition::is_in(&patch));
        let stored = json::value::parse_stored(stored)?;
        let mut patched = stored.clone();
        self.show(&mut patched);
        let unnamed_rules = (self == Self::Role && patch.get("rules").is_none()).then(|| patched["rules"].clone());
        patch_type.apply(&mut patched, patch, message)?;
        let mut wanted = patched.clone();
        if self == Self::Role {
            role::remove_repeated(&mut wanted, &stored);
        }
        self.store(&mut wanted, successors);
        if unnamed_rules.is_some_and(|rules| rules == patched["rules"]) {
            role::keep_rules(&mut wanted, &stored);
        }
        if !has_marks && wanted == patched {
            return Ok(None);
        }
        let mut patch = merge::between(&stored, wanted);
        let precondition = precondition::add(&mut patch, &stored).filter(|_| !is_conditional);
        Ok(Some(ConditionalPatch { json: patch.to_string().into(), precondition }))
    }
}

fn contains(body: &[u8], text: &str) -> bool {
    find(body, text.as_bytes()).is_some()
}

/// The marks that were taken from an object. Each has a name of its own, so managers that apply don't conflict over it.
struct Marks(Map<String, Value>);

impl Marks {
    fn take(object: &mut Value) -> Self {
        Self(object.take_annotations(|name| name.starts_with(MARK_PREFIX)))
    }

    fn get(&self, subject: &str) -> Option<&str> {
        self.0.get(&Self::name(subject))?.as_str()
    }

    fn put(object: &mut Value, subject: &str, text: impl Into<String>) {
        object.annotate(&Self::name(subject), text);
    }

    /// A digest, since a subject may be longer than an annotation's name.
    fn name(subject: &str) -> String {
        let digest = digest(&SHA256, subject.as_bytes());
        let hex: String = digest.as_ref().iter().take(8).map(|byte| format!("{byte:02x}")).collect();
        format!("{MARK_PREFIX}{hex}")
    }
}
