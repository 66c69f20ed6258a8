//! Keeps the fields that a client has never heard of, which its update would otherwise delete.
//!
//! A typed client drops what it doesn't know when it reads an object. So where an update lacks a stored field that is
//! newer than the client, the client has not removed it. That holds only for a client that is proven to be old.

use std::collections::{HashMap, VecDeque};
use std::hash::{BuildHasher, RandomState};

use serde_json::{Map, Value};

use super::fields::Fields;
use super::schema::{self, Field, Label, Merge, Message};
use crate::api::media::Format;
use crate::compat::user_agent::component_minor;

/// Of these, only one member may be set, so a client that sets another has replaced the one that it doesn't know.
const UNIONS: [&str; 8] = [
    "EnvVarSource",
    "IngressBackend",
    "LifecycleHandler",
    "MetricSpec",
    "PersistentVolumeSource",
    "ProbeHandler",
    "VolumeProjection",
    "VolumeSource",
];
/// More than this would not help the reader of a warning.
const MOST_NAMED: usize = 5;

/// The minor number of the newest release whose fields a client is taken to know.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct ClientAge(u32);

impl ClientAge {
    /// `None` unless the user agent proves that the client lacks some of the schema's fields.
    pub fn in_current_version(user_agent: &str) -> Option<Self> {
        component_minor(user_agent).filter(|minor| minor < schema::releases().end()).map(Self)
    }

    /// For a write in a version that `release` has removed. `None` if the client may know fields that the schema lacks.
    pub fn in_removed_version(user_agent: &str, release: &str, format: Option<Format>) -> Option<Self> {
        let newest = *schema::releases().end();
        // Helm has no types of its own, and so drops no field.
        let proven = if user_agent.starts_with("Helm/") { Some(u32::MAX) } else { component_minor(user_agent) };
        // Any other client can remove what it could in the last release that served the version.
        let minor = proven.or_else(|| release.strip_prefix("1.")?.parse::<u32>().ok()?.checked_sub(1))?;
        // In protobuf, a client has been shown only the schema's fields.
        (minor <= newest || format == Some(Format::Protobuf)).then_some(Self(minor.min(newest)))
    }
}

/// Copies into `update` what only `stored` has and the client can't know. Returns a warning if there was any.
pub fn keep(update: &mut Value, stored: &Value, message: &'static Message, age: ClientAge) -> Option<String> {
    // A client that sends a field knows all that are as old.
    let known = age.0.max(newest_field(update, message)).max(*schema::releases().start());

    let mut keeper = Keeper { known, hasher: RandomState::new(), path: Vec::new(), kept: Vec::new(), count: 0 };
    keeper.object(update, stored, message);
    let others = keeper.count - keeper.kept.len();
    let others = if others > 0 { format!(" and {others} more") } else { String::new() };
    (keeper.count > 0).then(|| {
        let kept = keeper.kept.join(", ");
        format!("vestibule kept {kept}{others}, which this client may not know; to remove a field, set it to null")
    })
}

fn newest_field(object: &Value, message: &'static Message) -> u32 {
    let members = object.as_object().into_iter().flatten();
    let known = members.filter_map(|(name, value)| Some((message.field(name)?.0, value)));
    let ages = known.filter(|(_, value)| !value.is_null()).map(|(field, value)| {
        let Some(inner) = nested(field) else { return field.since };
        let newest = match (field.label, value) {
            (Label::List, Value::Array(elements)) => elements.iter().map(|e| newest_field(e, inner)).max(),
            (Label::Map, Value::Object(members)) => members.values().map(|m| newest_field(m, inner)).max(),
            _ => Some(newest_field(value, inner)),
        };
        field.since.max(newest.unwrap_or_default())
    });
    ages.max().unwrap_or_default()
}

/// The upstream looks after metadata itself.
fn nested(field: &Field) -> Option<&'static Message> {
    field.of.message().filter(|message| message.name != "ObjectMeta")
}

struct Keeper {
    /// The newest release whose fields the client knows.
    known: u32,
    hasher: RandomState,
    path: Vec<String>,
    kept: Vec<String>,
    count: usize,
}

impl Keeper {
    fn object(&mut self, update: &mut Value, stored: &Value, message: &'static Message) {
        let (Value::Object(update), Value::Object(stored)) = (update, stored) else { return };
        let replaced = replaced_union(update, stored, message);
        for (name, old) in stored.iter().filter(|(name, _)| !matches!(&***name, "apiVersion" | "kind")) {
            let described = message.field(name);
            self.path.push(format!(".{name}"));
            match (update.get_mut(name), described) {
                (Some(new), Some((field, _))) => self.field(new, old, field),
                (Some(_), None) => {}
                (None, Some((field, _))) if field.since <= self.known => {}
                (None, Some((field, _))) if field.label == Label::Plain && old.is_blank() => {}
                (None, Some((_, owner))) if replaced == Some(owner.name) => {}
                (None, None) if replaced.is_some_and(|union| !has_known_member(stored, union, message)) => {}
                (None, _) => {
                    update.insert(name.clone(), old.clone());
                    self.note(old);
                }
            }
            self.path.pop();
        }
    }

    fn field(&mut self, update: &mut Value, stored: &Value, field: &Field) {
        let Some(message) = nested(field) else { return };
        match (field.label, update, stored) {
            (Label::List, Value::Array(update), Value::Array(stored)) => {
                let partners = self.partners(update, stored, field, message);
                for (index, (new, old)) in update.iter_mut().zip(partners).enumerate() {
                    self.path.push(format!("[{index}]"));
                    self.object(new, old.map_or(&Value::Null, |old| &stored[old]), message);
                    self.path.pop();
                }
            }
            (Label::Map, Value::Object(update), _) => {
                for (key, new) in update {
                    self.path.push(format!("[{key}]"));
                    self.object(new, &stored[key], message);
                    self.path.pop();
                }
            }
            (_, update, _) => self.object(update, stored, message),
        }
    }

    /// For each element, the stored one that it came from: by its key, or else by what the client knows of it.
    fn partners(&self, update: &[Value], stored: &[Value], field: &Field, of: &'static Message) -> Vec<Option<usize>> {
        let identity = |element: &Value| match field.merge {
            Some(Merge::ByKey(key)) => self.hasher.hash_one(&element[key]),
            _ => self.fingerprint(element, Some(of)),
        };
        let mut unmatched = HashMap::<_, VecDeque<_>>::new();
        stored.iter().enumerate().for_each(|(index, old)| unmatched.entry(identity(old)).or_default().push_back(index));
        let mut partners: Vec<_> = update.iter().map(|new| unmatched.get_mut(&identity(new))?.pop_front()).collect();
        // An element without a key that was edited in its place.
        if field.merge.is_none() && update.len() == stored.len() {
            unmatched.into_values().flatten().for_each(|index| partners[index] = partners[index].or(Some(index)));
        }
        partners
    }

    /// A hash of the fields that the client knows, whatever their order.
    fn fingerprint(&self, value: &Value, message: Option<&'static Message>) -> u64 {
        match (value, message) {
            (Value::Array(elements), _) => elements
                .iter()
                .fold(0, |hash, element| self.hasher.hash_one((hash, self.fingerprint(element, message)))),
            (Value::Object(members), Some(message)) => {
                let described = members.iter().filter_map(|(name, value)| Some((name, value, message.field(name)?.0)));
                let known = described.filter(|(_, value, field)| field.since <= self.known && !value.is_blank());
                let hashes = known.map(|(name, value, field)| (name, self.fingerprint(value, field.of.message())));
                hashes.map(|member| self.hasher.hash_one(member)).fold(0, u64::wrapping_add)
            }
            _ => self.hasher.hash_one(value),
        }
    }

    fn note(&mut self, kept: &Value) {
        if kept.is_null() {
            return;
        }
        self.count += 1;
        if self.kept.len() < MOST_NAMED {
            self.kept.push(self.path.concat().trim_start_matches('.').into());
        }
    }
}

/// The union in which `update` sets a member that `stored` lacks.
fn replaced_union(
    update: &Map<String, Value>,
    stored: &Map<String, Value>,
    of: &'static Message,
) -> Option<&'static str> {
    let added = update.iter().filter(|(name, value)| !value.is_null() && !stored.contains_key(*name));
    added.filter_map(|(name, _)| Some(of.field(name)?.1.name)).find(|owner| UNIONS.contains(owner))
}

/// If it has none, a field that the schema lacks is taken for the union's member.
fn has_known_member(object: &Map<String, Value>, union: &str, of: &'static Message) -> bool {
    object.keys().filter_map(|name| of.field(name)).any(|(_, owner)| owner.name == union)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_field_that_the_schema_lacks_is_kept_whatever_its_value() {
        let pod = |handler: &str, future: Option<&Value>| {
            let mut probe = json!({handler: {"port": 80}});
            future.into_iter().for_each(|value| probe["future"] = value.clone());
            json!({"spec": {"containers": [{"name": "a", "livenessProbe": probe}]}})
        };
        for zero in [json!(false), json!(0), json!(""), json!({}), json!([])] {
            let (mut update, stored) = (pod("httpGet", None), pod("tcpSocket", Some(&zero)));
            assert!(keep(&mut update, &stored, Message::of_kind("v1", "Pod").unwrap(), ClientAge(17)).is_some());
            assert_eq!(update, pod("httpGet", Some(&zero)));
        }
    }

    #[test]
    fn a_client_newer_than_the_schema_cannot_have_read_every_field_in_protobuf() {
        let age = |format| ClientAge::in_removed_version("kubectl/v1.99.0", "1.22", Some(format));
        assert_eq!((age(Format::Json), age(Format::Protobuf)), (None, Some(ClientAge(*schema::releases().end()))));
    }
}
