//! The deletions of a three-way strategic merge patch: what one manifest had, and the next has dropped.

use std::collections::HashMap;

use serde_json::{Map, Value, json};

use super::strategic::{DELETE_VALUES, DIRECTIVE, Described, key};
use crate::compat::removed_apis::schema::{Merge, Message};

type Members = Map<String, Value>;

/// One place in an object and in its two manifests. Each is null where it has nothing.
#[derive(Clone, Copy)]
pub struct ThreeWay<'a> {
    pub former: &'a Value,
    pub next: &'a Value,
    pub live: &'a Value,
    /// Whether `next` has been written. A value that is no longer the former one is then another writer's.
    pub is_applied: bool,
}

impl ThreeWay<'_> {
    /// Makes `patch` delete what was dropped, and nothing else.
    pub fn set_deletions(self, patch: &mut Members, message: Option<&'static Message>) {
        remove_deletions(patch);
        self.delete_members(patch, Described::Message(message));
    }

    fn delete_members(self, patch: &mut Members, described: Described) {
        for (name, live) in self.live.as_object().into_iter().flatten() {
            let member = ThreeWay { former: &self.former[name], next: &self.next[name], live, ..self };
            let (field, inner) = (described.field(name), described.member(name));
            // Other writers add to maps and merged lists, so those lose only the former manifest's entries.
            let is_shared = matches!(inner, Described::MapOf(_));
            if !self.is_applied && self.next.get(name).is_some_and(Value::is_null) {
                patch.insert(name.clone(), Value::Null);
            } else if let Some(merge) = field.and_then(|field| field.merge) {
                member.delete_elements(patch, name, merge, inner);
            } else if live.is_object() && (is_shared || member.next.is_object()) {
                let mut changes = patch.get_mut(name).and_then(Value::as_object_mut).map(std::mem::take);
                member.delete_members(changes.get_or_insert_default(), inner);
                patch.extend(changes.filter(|it| !it.is_empty()).map(|changes| (name.clone(), changes.into())));
            } else if member.is_dropped(described.is_quantity(name)) {
                patch.insert(name.clone(), Value::Null);
            }
        }
    }

    /// An apiserver respells quantities and adds defaults to objects, so only other values show a change.
    fn is_dropped(self, is_quantity: bool) -> bool {
        let is_comparable = !is_quantity && !self.live.is_object() && !self.live.is_array();
        // Charts often have `resources: {}` or `tolerations: []`, which name nothing that is in there now.
        let was_empty = *self.former == json!({}) || *self.former == json!([]);
        let is_anothers = (was_empty || self.is_applied && is_comparable) && self.live != self.former;
        !self.former.is_null() && self.next.is_null() && !is_anothers
    }

    fn delete_elements(self, patch: &mut Members, name: &str, merge: Merge, of: Described) {
        let [former, next, live] = [self.former, self.next, self.live].map(|list| by_key(list, merge));
        let live_keys = elements(self.live).iter().filter_map(|element| key(element, merge).ok());
        let dropped = Vec::from_iter(live_keys.filter(|key| former.contains_key(key) && !next.contains_key(key)));
        let Merge::ByKey(key_name) = merge else {
            patch.extend((!dropped.is_empty()).then(|| (format!("{DELETE_VALUES}{name}"), json!(dropped))));
            return;
        };

        let mut changes = patch.get_mut(name).and_then(Value::as_array_mut).map(std::mem::take).unwrap_or_default();
        let places = changes.iter().enumerate().map(|(place, change)| (change[key_name].clone(), place));
        let places: HashMap<_, _> = places.collect();
        for (key, next) in &next {
            let former = former.get(key).map_or(&[(0, &Value::Null)][..], Vec::as_slice);
            // A repeated key, such as a port's for two protocols, doesn't tell which element is meant.
            let ([(_, former)], [(_, next)], Some([(_, live)])) = (former, &next[..], live.get(key).map(Vec::as_slice))
            else {
                continue;
            };
            let element = ThreeWay { former, next, live, ..self };
            match places.get(*key).and_then(|place| changes[*place].as_object_mut()) {
                Some(change) => element.delete_members(change, of),
                None => {
                    let mut change = Members::from_iter([(key_name.into(), (*key).clone())]);
                    element.delete_members(&mut change, of);
                    changes.extend((change.len() > 1).then(|| change.into()));
                }
            }
        }
        // An apiserver demands the order of `$setElementOrder`, which is the next manifest's.
        if changes.len() > places.len() {
            changes.sort_by_key(|change| next.get(&change[key_name]).map(|found| found[0].0));
        }
        changes.extend(dropped.into_iter().map(|key| json!({key_name: key, DIRECTIVE: "delete"})));
        patch.extend((!changes.is_empty()).then(|| (name.into(), changes.into())));
    }
}

fn elements(list: &Value) -> &[Value] {
    list.as_array().map_or(&[], Vec::as_slice)
}

/// The elements that have each key, with their places.
fn by_key(list: &Value, merge: Merge) -> HashMap<&Value, Vec<(usize, &Value)>> {
    let mut found = HashMap::<_, Vec<_>>::new();
    for (place, element) in elements(list).iter().enumerate() {
        if let Ok(key) = key(element, merge) {
            found.entry(key).or_default().push((place, element));
        }
    }
    found
}

fn remove_deletions(patch: &mut Members) {
    patch.retain(|name, change| !change.is_null() && !name.starts_with(DELETE_VALUES));
    for change in patch.values_mut() {
        match change {
            Value::Object(members) => remove_deletions(members),
            Value::Array(elements) => {
                elements.retain(|element| element[DIRECTIVE] != "delete");
                elements.iter_mut().filter_map(Value::as_object_mut).for_each(remove_deletions);
            }
            _ => {}
        }
    }
}
