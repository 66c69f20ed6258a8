//! Which stored element of a list each written one came from.

use std::collections::{HashMap, VecDeque};
use std::hash::{BuildHasher, RandomState};

use serde_json::Value;

use crate::compat::removed_apis::fields::Fields;
use crate::compat::removed_apis::schema::{Field, Merge, Message};

/// The first of these that an edited element has tells which one it was.
const IDENTIFYING: [&str; 5] = ["name", "host", "path", "topologyKey", "ip"];

/// For each element of `update`, its place in `stored`. The surest sign is tried first, and that is not the key: the
/// ports 53/TCP and 53/UDP have the same.
pub fn find(update: &[Value], stored: &[Value], list: &Field, of: &'static Message, minor: u32) -> Vec<Option<usize>> {
    let known = Known { minor, hasher: RandomState::new() };
    let mut pairs = Pairs { update, stored, partners: vec![None; update.len()], is_taken: vec![false; stored.len()] };
    let name = |element: &Value| {
        let name = IDENTIFYING.iter().find(|name| !element[name].is_blank())?;
        Some(known.hasher.hash_one((name, &element[name])))
    };

    pairs.join_by(|_, element| Some(known.hash(element, Some(of))));
    if let Some(Merge::ByKey(key)) = list.merge {
        pairs.join_by(|_, element| Some(known.hasher.hash_one((&element[key], name(element)))));
        pairs.join_by(|_, element| Some(known.hasher.hash_one(&element[key])));
        pairs.join_by(|_, element| name(element));
        // An element that was only renamed.
        pairs.join_by(|_, element| Some(known.hash_members(element, of, Some(key))));
        return pairs.partners;
    }

    pairs.join_by(|_, element| name(element));
    // An element of which one part is untouched, such as the ports of a network policy's rule.
    for (name, part) in of.fields.iter().filter_map(|field| field.name.zip(field.of.message())) {
        pairs.join_by(|_, element| (!element[name].is_blank()).then(|| known.hash(&element[name], Some(part))));
    }
    // An element that was edited in its place.
    if update.len() == stored.len() {
        pairs.join_by(|index, _| Some(index as u64));
    }
    pairs.partners
}

struct Pairs<'a> {
    update: &'a [Value],
    stored: &'a [Value],
    partners: Vec<Option<usize>>,
    is_taken: Vec<bool>,
}

impl Pairs<'_> {
    /// Of the elements that are left, pairs those with the same identity, in their order.
    fn join_by(&mut self, identity: impl Fn(usize, &Value) -> Option<u64>) {
        let mut unmatched = HashMap::<_, VecDeque<_>>::new();
        for (index, old) in self.stored.iter().enumerate().filter(|(index, _)| !self.is_taken[*index]) {
            unmatched.entry(identity(index, old)).or_default().push_back(index);
        }
        for (index, partner) in self.partners.iter_mut().enumerate().filter(|(_, partner)| partner.is_none()) {
            let identity = identity(index, &self.update[index]);
            *partner = identity.and_then(|_| unmatched.get_mut(&identity)?.pop_front());
            partner.iter().for_each(|old| self.is_taken[*old] = true);
        }
    }
}

/// Hashes the fields that a release knows, whatever their order.
struct Known {
    minor: u32,
    hasher: RandomState,
}

impl Known {
    fn hash(&self, value: &Value, message: Option<&'static Message>) -> u64 {
        match (value, message) {
            (Value::Array(elements), _) => {
                elements.iter().fold(0, |hash, element| self.hasher.hash_one((hash, self.hash(element, message))))
            }
            (Value::Object(_), Some(message)) => self.hash_members(value, message, None),
            _ => self.hasher.hash_one(value),
        }
    }

    fn hash_members(&self, object: &Value, message: &'static Message, except: Option<&str>) -> u64 {
        let members = object.as_object().into_iter().flatten().filter(|(name, _)| except != Some(name.as_str()));
        let described = members.filter_map(|(name, value)| Some((name, value, message.json_field(name.as_bytes())?.0)));
        let known = described.filter(|(_, value, field)| field.is_in(self.minor) && !value.is_blank());
        let hashes = known.map(|(name, value, field)| (name, self.hash(value, field.of.message())));
        hashes.map(|member| self.hasher.hash_one(member)).fold(0, u64::wrapping_add)
    }
}
