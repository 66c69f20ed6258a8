//! The fields of Kubernetes' types, for what JSON alone doesn't tell: protobuf numbers, merge keys, and a field's age.
//!
//! `data/types.txt` is generated from real apiservers by `tests/lab/examples/schema`.

pub mod decode;
pub mod encode;
mod names;
mod parse;
#[cfg(test)]
mod tests;

use std::collections::{HashMap, HashSet};
use std::ops::RangeInclusive;
use std::sync::{LazyLock, OnceLock};

use self::names::{Declared, Names};

static SCHEMA: LazyLock<Schema> = LazyLock::new(|| Schema::parse(include_str!("../../../../data/types.txt")));

/// No field has this number in protobuf.
const UNNUMBERED: u64 = 0;

struct Schema {
    releases: RangeInclusive<u32>,
    newest_in_protobuf: u32,
    messages: Vec<Message>,
    by_name: HashMap<&'static str, usize>,
    /// By package and plural, such as `apps/v1.deployments`.
    by_resource: HashMap<String, usize>,
}

pub struct Message {
    /// Such as `core/v1`.
    pub package: &'static str,
    /// Without its package.
    pub name: &'static str,
    pub fields: Vec<Field>,
    /// The fields of which only the name and the age are known: retired ones, and those without a protobuf number.
    json_only: Vec<Field>,
    /// The numbers of fields that Kubernetes has dropped.
    retired: Vec<u64>,
    names: OnceLock<Names>,
}

pub struct Field {
    number: u64,
    /// `None` if its own fields stand in its place in JSON.
    pub name: Option<&'static str>,
    pub label: Label,
    pub of: Type,
    /// The first of [`releases`] that has it.
    pub since: u32,
    /// The last, if it is retired.
    until: Option<u32>,
    pub merge: Option<Merge>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Label {
    /// Zero and absent are the same.
    Plain,
    Optional,
    List,
    Map,
}

/// How a strategic merge patch matches the elements of a list.
#[derive(Clone, Copy, PartialEq)]
pub enum Merge {
    ByValue,
    ByKey(&'static str),
}

#[derive(Clone, Copy, PartialEq)]
pub enum Type {
    Bool,
    Int,
    Double,
    String,
    Bytes,
    /// A list of strings in a message of its own.
    Strings,
    Time,
    MicroTime,
    Quantity,
    IntOrString,
    /// Any JSON, as text.
    Raw,
    Message(usize),
    SchemaOrArray(usize),
    SchemaOrBool(usize),
    SchemaOrStrings(usize),
}

/// The minor numbers of the releases that the schema knows.
pub fn releases() -> &'static RangeInclusive<u32> {
    &SCHEMA.releases
}

/// The last of [`releases`] whose protobuf numbers and merge keys the schema has.
pub fn newest_in_protobuf() -> u32 {
    SCHEMA.newest_in_protobuf
}

impl Message {
    /// By package and name, such as `meta/v1.ObjectMeta`.
    pub fn named(name: &str) -> Option<&'static Message> {
        SCHEMA.by_name.get(name).map(|&index| &SCHEMA.messages[index])
    }

    /// Unlike [`Self::of_kind`], this takes no custom resource for a shared kind that has its name.
    pub fn of_reply(api_version: &str, kind: &str) -> Option<&'static Message> {
        match api_version.split_once('/') {
            Some((group, version)) if group != "meta.k8s.io" => {
                Self::named(&format!("{}/{version}.{kind}", package(group)?))
            }
            _ => Self::of_kind(api_version, kind),
        }
    }

    pub fn of_kind(api_version: &str, kind: &str) -> Option<&'static Message> {
        let (group, version) = api_version.split_once('/').unwrap_or(("", api_version));
        let name = format!("{}/{version}.{kind}", package(group)?);
        // Status and the discovery documents claim to be in the core group.
        Self::named(&name).or_else(|| Self::named(&format!("meta/v1.{kind}")))
    }

    pub fn of_resource(group: &str, version: &str, plural: &str) -> Option<&'static Message> {
        SCHEMA.by_resource.get(&format!("{}/{version}.{plural}", package(group)?)).map(|&index| &SCHEMA.messages[index])
    }

    /// The first of [`releases`] that has this kind.
    pub fn since(&self) -> u32 {
        self.fields.iter().chain(&self.json_only).map(|field| field.since).min().unwrap_or_default()
    }

    /// The field of this JSON name, in any release.
    #[inline]
    pub fn json_field(&'static self, name: &[u8]) -> Option<Declared> {
        self.names.get_or_init(|| Names::of(self)).get(name)
    }

    /// The same, if the schema also knows how it is encoded and merged.
    pub fn field(&'static self, name: &str) -> Option<Declared> {
        self.json_field(name.as_bytes()).filter(|(field, _)| field.number != UNNUMBERED)
    }

    /// Whether the two have the same protobuf encoding.
    pub fn is_encoded_as(&'static self, other: &'static Message) -> bool {
        let (mut pairs, mut seen) = (vec![(self, other)], HashSet::new());
        while let Some((ours, theirs)) = pairs.pop() {
            if ours.fields.len() != theirs.fields.len() {
                return false;
            }
            for (a, b) in ours.fields.iter().zip(&theirs.fields) {
                match (a.of, b.of) {
                    _ if a.on_the_wire() != b.on_the_wire() => return false,
                    (a, b) if a == b => {}
                    (Type::Message(a), Type::Message(b)) => {
                        pairs.extend(seen.insert((a, b)).then(|| (&SCHEMA.messages[a], &SCHEMA.messages[b])));
                    }
                    _ => return false,
                }
            }
        }
        true
    }
}

impl Field {
    pub fn is_in(&self, minor: u32) -> bool {
        self.since <= minor && self.until.is_none_or(|last| minor <= last)
    }

    /// Whether a field is a pointer in Go doesn't show in its encoding.
    fn on_the_wire(&self) -> (u64, Option<&str>, Label) {
        (self.number, self.name, if self.label == Label::Optional { Label::Plain } else { self.label })
    }
}

impl Type {
    /// What describes a JSON object of this type.
    pub fn message(self) -> Option<&'static Message> {
        match self {
            Self::Message(index)
            | Self::SchemaOrArray(index)
            | Self::SchemaOrBool(index)
            | Self::SchemaOrStrings(index) => Some(&SCHEMA.messages[index]),
            _ => None,
        }
    }
}

/// The Go package of a built-in group.
fn package(group: &str) -> Option<&str> {
    match group {
        "" => Some("core"),
        "rbac.authorization.k8s.io" => Some("rbac"),
        "flowcontrol.apiserver.k8s.io" => Some("flowcontrol"),
        _ => Some(group.strip_suffix(".k8s.io").unwrap_or(group)).filter(|package| !package.contains('.')),
    }
}
