//! Keeps the fields that a client has never heard of, which its update would otherwise delete.
//!
//! A typed client drops what it doesn't know when it reads an object. So where an update lacks a stored field that is
//! newer than the client, the client has not removed it. That holds only for a client that is proven to be old, or from
//! which such fields are hidden.

mod age;
mod partners;
mod patch;

use serde_json::{Map, Value};

pub use self::age::{ClientAge, Writer};
pub use self::patch::{keep_in_patched, may_replace};
use super::fields::Fields;
use super::schema::{self, Field, Label, Message};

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

/// Copies into `update` what only `stored` has and the client can't know. Returns a warning if there was any.
pub fn keep(update: &mut Value, stored: &Value, message: &'static Message, age: ClientAge) -> Option<String> {
    keep_in(update, stored, message, age, true)
}

/// The same for a server-side apply, which replaces only the lists that have no key.
pub fn keep_in_applied(
    applied: &mut Value,
    stored: &Value,
    message: &'static Message,
    age: ClientAge,
) -> Option<String> {
    keep_in(applied, stored, message, age, false)
}

fn keep_in(
    update: &mut Value,
    stored: &Value,
    message: &'static Message,
    age: ClientAge,
    is_replaced: bool,
) -> Option<String> {
    // A client that was shown everything, and sends a field, knows all that are as old.
    let age = if age.is_filtered {
        age
    } else {
        ClientAge::typed(age.minor.max(newest_field(update, message)).max(*schema::releases().start()))
    };

    let mut keeper = Keeper { age, is_replaced, path: Vec::new(), kept: Vec::new(), count: 0 };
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
    let known = members.filter_map(|(name, value)| Some((message.json_field(name.as_bytes())?.0, value)));
    let ages = known.filter(|(_, value)| !value.is_null()).map(|(field, value)| {
        let Some(inner) = field.of.message().filter(|inner| inner.name != "ObjectMeta") else { return field.since };
        let newest = match (field.label, value) {
            (Label::List, Value::Array(elements)) => elements.iter().map(|e| newest_field(e, inner)).max(),
            (Label::Map, Value::Object(members)) => members.values().map(|m| newest_field(m, inner)).max(),
            _ => Some(newest_field(value, inner)),
        };
        field.since.max(newest.unwrap_or_default())
    });
    ages.max().unwrap_or_default()
}

struct Keeper {
    age: ClientAge,
    /// Whether the write removes what it leaves out at this place.
    is_replaced: bool,
    path: Vec<String>,
    kept: Vec<String>,
    count: usize,
}

impl Keeper {
    fn object(&mut self, update: &mut Value, stored: &Value, message: &'static Message) {
        let (Value::Object(update), Value::Object(stored)) = (update, stored) else { return };
        let replaced = replaced_union(update, stored, message);
        for (name, old) in stored.iter().filter(|(name, _)| !matches!(&***name, "apiVersion" | "kind")) {
            let described = message.json_field(name.as_bytes());
            self.path.push(format!(".{name}"));
            match (update.get_mut(name), described) {
                (Some(new), Some((field, _))) => self.field(new, old, field),
                (Some(_), None) => {}
                (None, _) if !self.is_replaced => {}
                (None, Some((field, _))) if field.is_in(self.age.minor) => {}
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
        // What a typed client makes of metadata is the upstream's business, as it is without the proxy.
        let is_followed = |message: &&Message| self.age.is_filtered || message.name != "ObjectMeta";
        let Some(message) = field.of.message().filter(is_followed) else { return };
        match (field.label, update, stored) {
            (Label::List, Value::Array(update), Value::Array(stored)) => {
                let partners = partners::find(update, stored, field, message, self.age.minor);
                let was_replaced = self.is_replaced;
                self.is_replaced |= field.merge.is_none();
                for (index, (new, old)) in update.iter_mut().zip(partners).enumerate() {
                    self.path.push(format!("[{index}]"));
                    self.object(new, old.map_or(&Value::Null, |old| &stored[old]), message);
                    self.path.pop();
                }
                self.is_replaced = was_replaced;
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
    added.filter_map(|(name, _)| Some(of.json_field(name.as_bytes())?.1.name)).find(|owner| UNIONS.contains(owner))
}

/// If it has none, a field that the schema lacks is taken for the union's member.
fn has_known_member(object: &Map<String, Value>, union: &str, of: &'static Message) -> bool {
    object.keys().filter_map(|name| of.json_field(name.as_bytes())).any(|(_, owner)| owner.name == union)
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
            assert!(keep(&mut update, &stored, Message::of_kind("v1", "Pod").unwrap(), ClientAge::typed(17)).is_some());
            assert_eq!(update, pod("httpGet", Some(&zero)));
        }
    }
}
