//! References to an object by its `apiVersion`, `kind` and `name`. A mark holds the `apiVersion` that was written.

use serde_json::Value;

use super::{Marks, Referrer, Successors};
use crate::compat::removed_apis::fields::Fields;
use crate::compat::removed_apis::versions::{REMOVED, Removed};

/// Each path has a role, which is the same in every version.
fn places(referrer: Referrer) -> &'static [(&'static str, &'static str)] {
    const OWNERS: (&str, &str) = ("owner", "metadata.ownerReferences[]");
    match referrer {
        Referrer::Autoscaler => &[
            OWNERS,
            ("target", "spec.scaleTargetRef"),
            ("metric", "spec.metrics[].object.describedObject"),
            ("metric", "spec.metrics[].object.target"),
        ],
        Referrer::Quota | Referrer::Role | Referrer::Other => &[OWNERS],
    }
}

pub(super) fn store(referrer: Referrer, object: &mut Value, successors: &Successors) {
    let mut written = Vec::new();
    for (role, path) in places(referrer) {
        object.each(path, &mut |reference| {
            if let Some((row, successor)) = successors.0.iter().find(|(row, _)| names(reference, row)) {
                written.push((subject(role, reference), row.api_version));
                reference.put("apiVersion", *successor);
            }
        });
    }
    for (subject, api_version) in written {
        Marks::put(object, &subject, api_version);
    }
}

/// Anyone may have changed a reference or a mark since, so a mark counts only if it names a predecessor.
pub(super) fn show(referrer: Referrer, object: &mut Value, marks: &Marks) {
    for (role, path) in places(referrer) {
        object.each(path, &mut |reference| {
            let Some(written) = marks.get(&subject(role, reference)) else { return };
            let row = REMOVED.iter().find(|row| row.api_version == written && is_of(row, reference));
            if row.is_some_and(|row| row.successors.contains(&reference.text("apiVersion"))) {
                reference.put("apiVersion", written);
            }
        });
    }
}

/// The references of `object` to `removed`, as JSON pointers.
pub fn naming(referrer: Referrer, object: &Value, removed: &Removed) -> Vec<String> {
    let pointer = |path: &str| format!("/{}", path.replace('.', "/"));
    let mut pointers = Vec::new();
    for (_, path) in places(referrer) {
        match path.split_once("[]") {
            Some((list, rest)) => {
                let elements = 0..object.list(list).len();
                pointers.extend(elements.map(|index| pointer(&format!("{list}.{index}{rest}"))));
            }
            None => pointers.push(pointer(path)),
        }
    }
    pointers.retain(|pointer| object.pointer(pointer).is_some_and(|reference| names(reference, removed)));
    pointers
}

fn names(reference: &Value, row: &Removed) -> bool {
    row.api_version == reference.text("apiVersion") && is_of(row, reference)
}

fn is_of(row: &Removed, reference: &Value) -> bool {
    row.kind == reference.text("kind")
}

fn subject(role: &str, reference: &Value) -> String {
    format!("{role}/{}/{}", reference.text("kind"), reference.text("name"))
}
