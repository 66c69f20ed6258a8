//! Strategic merge patch: a merge patch in which some lists are merged too, and which has directives that start with `$`.

use std::collections::{HashMap, HashSet};

use serde_json::{Map, Value};

use crate::codec::MAX_VALUES;
use crate::compat::removed_apis::fields::Fields;
use crate::compat::removed_apis::schema::{Field, Label, Merge, Message, Type};
use crate::compat::removed_apis::status_error::StatusError;

pub(super) const DIRECTIVE: &str = "$patch";
const RETAIN_KEYS: &str = "$retainKeys";
const SET_ORDER: &str = "$setElementOrder/";
pub(super) const DELETE_VALUES: &str = "$deleteFromPrimitiveList/";

type Members = Map<String, Value>;
type Patched<T = ()> = Result<T, StatusError>;

pub fn apply(object: &mut Value, patch: Members, message: Option<&'static Message>) -> Patched {
    merge_object(object, patch, Described::Message(message), &mut Steps(0))
}

/// A patch can name one element many times, and each merge goes through all that the element has.
struct Steps(usize);

impl Steps {
    /// Each of `keys` is hashed, so a long one counts for more.
    fn take<'a>(&mut self, keys: impl Iterator<Item = &'a str>) -> Patched {
        self.0 += keys.map(|key| 1 + key.len() / 64).sum::<usize>();
        if self.0 > 4 * MAX_VALUES {
            return Err(StatusError::too_large("the patch merges into the same element too often; name each once"));
        }
        Ok(())
    }
}

/// What the schema says of an object's members.
#[derive(Clone, Copy)]
pub(super) enum Described {
    Message(Option<&'static Message>),
    MapOf(Type),
    /// In a field that is newer than the schema.
    Unknown,
}

impl Described {
    pub fn field(self, name: &str) -> Option<&'static Field> {
        let Self::Message(message) = self else { return None };
        Some(message?.field(name)?.0)
    }

    pub fn is_quantity(self, name: &str) -> bool {
        matches!(self, Self::MapOf(Type::Quantity)) || self.field(name).is_some_and(|field| field.of == Type::Quantity)
    }

    pub fn member(self, name: &str) -> Self {
        match (self, self.field(name)) {
            (Self::Unknown, _) | (Self::Message(Some(_)), None) => Self::Unknown,
            (Self::MapOf(values), _) => Self::Message(values.message()),
            (_, Some(field)) if field.label == Label::Map => Self::MapOf(field.of),
            (_, field) => Self::Message(field.and_then(|field| field.of.message())),
        }
    }
}

fn merge_object(object: &mut Value, mut patch: Members, described: Described, steps: &mut Steps) -> Patched {
    let mut members = if let Value::Object(members) = object.take() { members } else { Members::new() };
    steps.take(members.keys().map(String::as_str))?;
    match patch.shift_remove(DIRECTIVE) {
        Some(directive) if directive == "replace" => members.clear(),
        Some(directive) if directive == "delete" => (members, patch) = Default::default(),
        Some(_) => return Err(unknown_directive()),
        None => {}
    }
    if let Some(retained) = patch.shift_remove(RETAIN_KEYS) {
        let retained: HashSet<_> = list(retained)?.into_iter().collect();
        members.retain(|name, _| retained.contains(&Value::from(&**name)));
    }

    let (mut orders, mut removed) = (HashMap::new(), HashSet::new());
    let (directives, changes): (Vec<_>, Vec<_>) =
        patch.into_iter().partition(|(name, _)| name.starts_with(SET_ORDER) || name.starts_with(DELETE_VALUES));
    for (directive, values) in directives {
        if let Some(name) = directive.strip_prefix(SET_ORDER) {
            orders.insert(name.to_owned(), list(values)?);
        } else if let Some(Value::Array(elements)) = members.get_mut(&directive[DELETE_VALUES.len()..]) {
            steps.take(elements.iter().map(|element| element.as_str().unwrap_or_default()))?;
            let values: HashSet<_> = list(values)?.into_iter().collect();
            elements.retain(|element| element.is_object() || element.is_array() || !values.contains(element));
        }
    }
    for (name, change) in changes {
        let merge = described.field(&name).and_then(|field| field.merge);
        let (inner, order) = (described.member(&name), orders.remove(&name));
        let member = members.entry(&name).or_insert(Value::Null);
        match (change, merge) {
            (Value::Null, _) => drop(removed.insert(name)),
            (Value::Object(change), _)
                if member.is_null() && change.get(DIRECTIVE).is_some_and(|is| is == "delete") =>
            {
                removed.insert(name);
            }
            (Value::Object(change), _) => merge_object(member, change, inner, steps)?,
            (Value::Array(change), Some(merge)) => merge_list(member, change, order, merge, inner, steps)?,
            (Value::Array(_), None) if matches!(inner, Described::Unknown) && !member.is_blank() => {
                let message = "this list is newer than the proxy, which can't tell how to merge it; send a merge patch";
                return Err(StatusError::invalid(name, message));
            }
            (Value::Array(change), None) => {
                *member = change.into_iter().filter(|element| element.get(DIRECTIVE).is_none()).collect();
            }
            (change, _) => *member = change,
        }
    }
    for (name, order) in orders {
        if let (Some(member), Some(merge)) = (members.get_mut(&name), described.field(&name).and_then(|f| f.merge)) {
            merge_list(member, Vec::new(), Some(order), merge, described.member(&name), steps)?;
        }
    }
    members.retain(|name, _| !removed.contains(name));
    *object = members.into();
    Ok(())
}

fn merge_list(
    list: &mut Value,
    patch: Vec<Value>,
    order: Option<Vec<Value>>,
    merge: Merge,
    of: Described,
    steps: &mut Steps,
) -> Patched {
    let mut elements = if let Value::Array(elements) = list.take() { elements } else { Vec::new() };
    steps.take(elements.iter().map(|element| key(element, merge).ok().and_then(Value::as_str).unwrap_or_default()))?;
    let (directives, changes): (Vec<_>, Vec<_>) = patch.into_iter().partition(|change| change.get(DIRECTIVE).is_some());
    let mut deleted = HashSet::new();
    for directive in &directives {
        match directive[DIRECTIVE].as_str() {
            Some("delete") => drop(deleted.insert(key(directive, merge)?)),
            Some("replace") => elements.clear(),
            _ => return Err(unknown_directive()),
        }
    }
    elements.retain(|element| !key(element, merge).is_ok_and(|key| deleted.contains(key)));

    let stored_order = positions(&elements, merge)?;
    let patch_order = positions(order.as_ref().unwrap_or(&changes), merge)?;
    let mut places = stored_order.clone();
    for change in changes {
        let place = *places.entry(key(&change, merge)?.clone()).or_insert(elements.len());
        if place == elements.len() {
            elements.push(Value::Null);
        }
        match change {
            Value::Object(change) => merge_object(&mut elements[place], change, of, steps)?,
            value => elements[place] = value,
        }
    }

    // What the patch names comes in its order. Each other element stays before those that it preceded.
    let place_in = |order: &HashMap<Value, usize>, element: &Value| order.get(key(element, merge).ok()?).copied();
    let (mut named, others): (Vec<_>, Vec<_>) = elements.into_iter().partition(|e| place_in(&patch_order, e).is_some());
    named.sort_by_cached_key(|element| place_in(&patch_order, element));
    let (mut merged, mut others) = (Vec::new(), others.into_iter().peekable());
    for element in named {
        if let Some(place) = place_in(&stored_order, &element) {
            let is_earlier = |other: &Value| place_in(&stored_order, other).is_some_and(|other| other < place);
            merged.extend(std::iter::from_fn(|| others.next_if(is_earlier)));
        }
        merged.push(element);
    }
    merged.extend(others);
    *list = merged.into();
    Ok(())
}

/// Where each key first occurs.
fn positions(elements: &[Value], merge: Merge) -> Patched<HashMap<Value, usize>> {
    elements.iter().enumerate().rev().map(|(place, element)| Ok((key(element, merge)?.clone(), place))).collect()
}

pub(super) fn key(element: &Value, merge: Merge) -> Patched<&Value> {
    let (key, name) = match merge {
        Merge::ByValue => (element, "a value"),
        Merge::ByKey(name) => (&element[name], name),
    };
    match key {
        Value::String(_) | Value::Number(_) => Ok(key),
        _ => Err(StatusError::bad_request(format!("each element of this merged list needs {name} as its key"))),
    }
}

fn list(value: Value) -> Patched<Vec<Value>> {
    let Value::Array(elements) = value else {
        return Err(StatusError::bad_request("a directive of the strategic merge patch must hold a list"));
    };
    Ok(elements)
}

fn unknown_directive() -> StatusError {
    StatusError::bad_request("$patch must be delete or replace")
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_list_whose_merge_key_is_unknown_is_not_replaced() {
        let mut pod = json!({"spec": {"future": {"gates": [{"name": "a"}]}}});
        let patch = json!({"spec": {"future": {"gates": [{"name": "b"}]}}});
        let refusal = apply(&mut pod, patch.as_object().unwrap().clone(), Message::of_kind("v1", "Pod")).unwrap_err();
        assert_eq!(refusal.field.as_deref(), Some("gates"));
    }

    #[test]
    fn repeating_an_element_cannot_make_the_work_quadratic() {
        let many: Vec<_> = (0..2000).map(|n| json!({"name": n.to_string()})).collect();
        for variables in [many, vec![json!({"name": "x".repeat(1 << 20)})]] {
            let mut pod = json!({"spec": {"containers": [{"name": "a", "env": variables}]}});
            let patch = json!({"spec": {"containers": vec![json!({"name": "a", "env": []}); 2000]}});
            let refusal =
                apply(&mut pod, patch.as_object().unwrap().clone(), Message::of_kind("v1", "Pod")).unwrap_err();
            assert_eq!(refusal.code, 413);
        }
    }
}
