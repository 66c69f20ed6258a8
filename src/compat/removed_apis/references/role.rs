//! A role's rules for the resources that have left `extensions`.
//!
//! Each rule stays, and one for the successor is added at the end. A mark holds the added rules. A client that reads the
//! role back gets its own rules, and the added ones in a notice. The notice is no mark, since a client that sends it back
//! may have written one of those rules itself in the meantime.

use std::collections::HashSet;

use serde_json::Value;

use super::{Successors, contains};
use crate::codec::json;
use crate::compat::removed_apis::fields::Fields;
use crate::compat::removed_apis::rights::{EXTENSIONS, Right, extensions, names_group};
use crate::compat::removed_apis::versions::{Removed, split};

/// Not among the other marks, which every served client has hidden from it.
const MARK: &str = "vestibule/added-rules";
const NOTICE: &str = "vestibule/also-grants";

/// Takes a body in any format, and parses nothing.
pub(super) fn may_have_mark(body: &[u8]) -> bool {
    contains(body, MARK) || contains(body, NOTICE)
}

pub(super) fn store(role: &mut Value, successors: &Successors) {
    // The rules of an aggregated role are copies of other roles', which have their additions already.
    if !role["aggregationRule"].is_null() {
        return;
    }
    let rules = role.list("rules");
    let mut present: HashSet<_> = rules.iter().filter_map(Right::of).collect();
    let mut added = Vec::new();
    for right in implied(rules, &successors.0) {
        if !present.contains(&right) {
            added.push(right.to_rule());
            present.insert(right);
        }
    }
    if !added.is_empty() {
        role.annotate(MARK, Value::from(added.as_slice()).to_string());
        role.get_mut("rules").and_then(Value::as_array_mut).into_iter().for_each(|rules| rules.append(&mut added));
    }
}

/// An added rule whose source someone has removed without the proxy is that person's, and stays in view.
pub(super) fn show(role: &mut Value) {
    let mut added = take_mark(role);
    let moved: Vec<_> = extensions().filter_map(|row| Some((row, *row.successors.first()?))).collect();
    let implied: HashSet<_> = implied(role.list("rules"), &moved).collect();
    added.retain(|rule| Right::of(rule).is_some_and(|right| implied.contains(&right)));
    let hidden = remove_rules(role, &added);
    if !hidden.is_empty() {
        role.annotate(NOTICE, Value::from(hidden).to_string());
    }
}

/// For a write, whose client may have read the role from a list, and removed the source of an added rule.
pub(super) fn remove_additions(role: &mut Value) {
    let added = take_mark(role);
    remove_rules(role, &added);
}

pub fn hide_notice(role: &mut Value) {
    role.take_annotations(|name| name == NOTICE);
}

/// What the rules for `extensions` mean for each successor, unless a rule names that group too.
fn implied<'a>(rules: &'a [Value], moved: &'a [(&'static Removed, &'static str)]) -> impl Iterator<Item = Right<'a>> {
    let sources = rules.iter().filter(|rule| names_group(rule, EXTENSIONS) && !names_group(rule, "*"));
    sources.flat_map(move |rule| {
        let groups = moved.iter().map(|(row, successor)| (row, split(successor).0));
        let missed = groups.filter(|(row, group)| row.group() == EXTENSIONS && !names_group(rule, group));
        missed.filter_map(|(row, group)| Right::within(rule, row, group))
    })
}

fn take_mark(role: &mut Value) -> Vec<Value> {
    hide_notice(role);
    let mark = role.take_annotations(|name| name == MARK);
    match mark.get(MARK).and_then(Value::as_str).map(|mark| json::value::parse(mark.as_bytes())) {
        Some(Ok(Value::Array(rules))) => rules,
        _ => Vec::new(),
    }
}

/// Removes the last copy of each, since an earlier one is the client's. Returns those that were there.
fn remove_rules(role: &mut Value, unwanted: &[Value]) -> Vec<Value> {
    let Some(Value::Array(rules)) = role.get_mut("rules") else { return Vec::new() };
    let mut unwanted: HashSet<_> = unwanted.iter().filter_map(Right::of).collect();
    let given = std::mem::take(rules);
    let mut removed = Vec::new();
    for rule in given.iter().rev() {
        let is_unwanted = Right::of(rule).is_some_and(|right| unwanted.remove(&right));
        let list = if is_unwanted { &mut removed } else { &mut *rules };
        list.push(rule.clone());
    }
    rules.reverse();
    removed.reverse();
    removed
}
