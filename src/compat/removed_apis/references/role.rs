//! A role's rules for the resources that have left `extensions`.
//!
//! Each rule stays, and one for the successor is added at the end. A mark holds the added rules. A client that reads the
//! role back gets its own rules, and the added ones in a notice. Only a rule that is both in the mark and spelled as
//! an addition is ever hidden or removed, so a client's own equal rule is safe from a stale mark.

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
    let (mut marked, mut added) = (Vec::new(), Vec::new());
    for right in implied(rules, &successors.0) {
        if !present.contains(&right) {
            marked.push(right.to_rule());
            added.push(right.to_addition());
            present.insert(right);
        }
    }
    if !added.is_empty() {
        role.annotate(MARK, Value::from(marked).to_string());
        role.get_mut("rules").and_then(Value::as_array_mut).into_iter().for_each(|rules| rules.append(&mut added));
    }
}

pub(super) fn show(role: &mut Value) {
    let hidden = hide_additions(role);
    if !hidden.is_empty() {
        role.annotate(NOTICE, Value::from(hidden).to_string());
    }
}

/// An added rule whose source someone has removed without the proxy is that person's, and stays in view.
fn hide_additions(role: &mut Value) -> Vec<Value> {
    let mut added = take_mark(role);
    let moved: Vec<_> = extensions().filter_map(|row| Some((row, *row.successors.first()?))).collect();
    let implied: HashSet<_> = implied(role.list("rules"), &moved).collect();
    added.retain(|rule| Right::of(rule).is_some_and(|right| implied.contains(&right)));
    remove_rules(role, &added)
}

/// For a write, whose client may have read the role from a list, and removed the source of an added rule.
pub(super) fn remove_additions(role: &mut Value) {
    let added = take_mark(role);
    remove_rules(role, &added);
}

/// A patch that was computed from a list repeats the added rules, and leaves out the mark, which it has not changed.
pub(super) fn remove_repeated(patched: &mut Value, stored: &Value) {
    remove_rules(patched, &hide_additions(&mut stored.clone()));
}

/// For a patch that does not write the rules, such as one of a label. Such a patch must not change what a role allows.
pub(super) fn keep_rules(role: &mut Value, stored: &Value) {
    take_mark(role);
    if let Some(mark) = stored.at("metadata.annotations")[MARK].as_str() {
        role.annotate(MARK, mark);
    }
    if let Some(rules) = role.get_mut("rules") {
        rules.clone_from(&stored["rules"]);
    }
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

/// Removes the addition for each of the marked rules in `unwanted`. Returns those that had one.
fn remove_rules(role: &mut Value, unwanted: &[Value]) -> Vec<Value> {
    let Some(Value::Array(rules)) = role.get_mut("rules") else { return Vec::new() };
    let mut unwanted: HashSet<_> = unwanted.iter().filter_map(Right::of).collect();
    let given = std::mem::take(rules);
    let mut removed = Vec::new();
    for rule in given.iter().rev() {
        match Right::of_addition(rule).filter(|right| unwanted.remove(right)) {
            Some(right) => removed.push(right.to_rule()),
            None => rules.push(rule.clone()),
        }
    }
    rules.reverse();
    removed.reverse();
    removed
}
