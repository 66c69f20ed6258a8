//! The fields of Kubernetes' types, for what JSON alone doesn't tell: protobuf numbers, merge keys, and a field's age.
//!
//! `data/types.txt` is generated from real apiservers by `tests/lab/examples/schema`.

pub mod decode;
pub mod encode;
#[cfg(test)]
mod tests;

use std::collections::{HashMap, HashSet};
use std::ops::RangeInclusive;
use std::sync::LazyLock;

static SCHEMA: LazyLock<Schema> = LazyLock::new(|| Schema::parse(include_str!("../../../../data/types.txt")));

struct Schema {
    releases: RangeInclusive<u32>,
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
    /// The numbers of fields that Kubernetes has dropped.
    retired: Vec<u64>,
}

pub struct Field {
    number: u64,
    /// `None` if its own fields stand in its place in JSON.
    pub name: Option<&'static str>,
    pub label: Label,
    pub of: Type,
    /// The first of [`releases`] that has it.
    pub since: u32,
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

impl Message {
    pub fn of_kind(api_version: &str, kind: &str) -> Option<&'static Message> {
        let (group, version) = api_version.split_once('/').unwrap_or(("", api_version));
        let name = format!("{}/{version}.{kind}", package(group)?);
        // Status and the discovery documents claim to be in the core group.
        let shared = || SCHEMA.by_name.get(&*format!("meta/v1.{kind}"));
        SCHEMA.by_name.get(&*name).or_else(shared).map(|&index| &SCHEMA.messages[index])
    }

    pub fn of_resource(group: &str, version: &str, plural: &str) -> Option<&'static Message> {
        SCHEMA.by_resource.get(&format!("{}/{version}.{plural}", package(group)?)).map(|&index| &SCHEMA.messages[index])
    }

    /// The field of this JSON name, and the message that declares it, which is another if that is inline.
    pub fn field(&'static self, name: &str) -> Option<(&'static Field, &'static Message)> {
        self.fields.iter().find_map(|field| match field.name {
            Some(own) => (own == name).then_some((field, self)),
            None => field.of.message()?.field(name),
        })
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

impl Schema {
    #[expect(clippy::expect_used, reason = "the text is compiled in, so any test finds a mistake in it")]
    fn parse(text: &'static str) -> Self {
        let number = |text: &str| text.parse::<u32>().expect("a number");
        let mut lines = text.lines().filter(|line| !line.starts_with('#'));
        let range = lines.next().and_then(|line| line.strip_prefix("releases ")?.split_once(' '));
        let releases = range.map(|(oldest, newest)| number(oldest)..=number(newest)).expect("the releases");
        let by_name: HashMap<_, _> = lines.clone().filter(|line| !line.starts_with(' ')).zip(0..).collect();

        let mut messages: Vec<Message> = Vec::new();
        for line in lines {
            let own = messages.len().saturating_sub(1);
            match line.split(' ').collect::<Vec<_>>()[..] {
                ["", field, "retired"] => messages[own].retired.push(number(field).into()),
                ["", field, name, of, since, ref key @ ..] => {
                    let labels = [("*", Label::Optional), ("[]", Label::List), ("{}", Label::Map)];
                    let labelled = labels.iter().find_map(|(sign, label)| Some((*label, of.strip_prefix(sign)?)));
                    let (label, of) = labelled.unwrap_or((Label::Plain, of));
                    messages[own].fields.push(Field {
                        number: number(field).into(),
                        name: Some(name).filter(|name| *name != "-"),
                        label,
                        of: Self::builtin(of, own).unwrap_or_else(|| Type::Message(by_name[of])),
                        since: number(since),
                        merge: key.first().map(|&key| if key == "-" { Merge::ByValue } else { Merge::ByKey(key) }),
                    });
                }
                _ => {
                    let (package, name) = line.split_once('.').expect("a package");
                    messages.push(Message { package, name, fields: Vec::new(), retired: Vec::new() });
                }
            }
        }
        let is_listed = |name: &str| by_name.contains_key(&*format!("{name}List"));
        let kinds = by_name.iter().filter(|(name, _)| is_listed(name));
        let by_resource = kinds.map(|(name, &index)| (plural(&name.to_lowercase()), index)).collect();
        Self { releases, messages, by_name, by_resource }
    }

    /// The types that hold a schema are found only in that schema's own message, `own`.
    fn builtin(name: &str, own: usize) -> Option<Type> {
        Some(match name {
            "bool" => Type::Bool,
            "int" => Type::Int,
            "double" => Type::Double,
            "string" => Type::String,
            "bytes" => Type::Bytes,
            "Strings" => Type::Strings,
            "Time" => Type::Time,
            "MicroTime" => Type::MicroTime,
            "Quantity" => Type::Quantity,
            "IntOrString" => Type::IntOrString,
            "FieldsV1" | "JSON" | "RawExtension" => Type::Raw,
            "JSONSchemaPropsOrArray" => Type::SchemaOrArray(own),
            "JSONSchemaPropsOrBool" => Type::SchemaOrBool(own),
            "JSONSchemaPropsOrStringArray" => Type::SchemaOrStrings(own),
            _ => return None,
        })
    }
}

fn plural(singular: &str) -> String {
    match singular.strip_suffix('y') {
        Some(stem) => format!("{stem}ies"),
        None if singular.ends_with("ss") => format!("{singular}es"),
        None if singular.ends_with('s') => singular.into(),
        None => format!("{singular}s"),
    }
}
