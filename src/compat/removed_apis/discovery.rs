//! Adds removed versions to discovery documents. Each entry is made from its successor's, and comes after all that the
//! upstream lists, so that adding it changes no client's preference.

use std::collections::HashMap;

use serde_json::{Value, json};

use super::convert::Difference;
use super::fields::Fields;
use super::versions::{REMOVED, Removed, split};
use crate::codec::json::node::Node;
use crate::codec::{CodecError, MAX_VALUES, json};

const MALFORMED: CodecError = CodecError::Malformed("JSON of a discovery document");
const DISCARDED_VERBS: [&str; 8] = ["create", "delete", "deletecollection", "get", "list", "patch", "update", "watch"];

/// Adds a version to an `APIGroupList`.
pub fn add_to_groups(list: &mut Value, api_version: &str) {
    let Some(Value::Array(groups)) = list.get_mut("groups") else { return };
    add_to_group(find_or_add(groups, "name", split(api_version).0), api_version);
}

/// Adds a version to an `APIGroup`.
pub fn add_to_group(group: &mut Value, api_version: &str) {
    let entry = json!({"groupVersion": api_version, "version": split(api_version).1});
    if !group.list("versions").contains(&entry) {
        push(group, "versions", entry.clone());
    }
    group.put_default("preferredVersion", entry);
}

/// Adds a resource and its subresources to an `APIResourceList`, from that of its successor if it has one.
pub fn add_to_resources(list: &mut Value, removed: &Removed, successor: Option<&Value>) {
    let Some(successor) = successor else {
        let mut entry = discarded(removed);
        json_patch::merge(
            &mut entry,
            &json!({"name": removed.plural, "singularName": "", "namespaced": false, "kind": removed.kind}),
        );
        return push(list, "resources", entry);
    };
    let (group, version) = split(removed.api_version);
    for entry in successor.list("resources") {
        let (plural, subresource) = entry.text("name").split_once('/').unwrap_or((entry.text("name"), ""));
        if plural != removed.plural || !had(removed, subresource) {
            continue;
        }
        let mut entry = entry.clone();
        if subresource == "scale" {
            json_patch::merge(&mut entry, &json!({"group": group, "version": version}));
        }
        drop_categories(&mut entry, removed);
        push(list, "resources", entry);
    }
    if removed.has(|difference| matches!(difference, Difference::Rollback)) {
        let name = format!("{}/rollback", removed.plural);
        let entry = json!({"name": name, "singularName": "", "namespaced": true, "kind": "DeploymentRollback", "verbs": ["create"]});
        push(list, "resources", entry);
    }
}

/// Adds all that the upstream lacks to an `APIGroupDiscoveryList`. Other groups, which may be many, are not parsed.
pub fn add_to_aggregated(document: &[u8], shows_discarded: bool) -> Result<Vec<u8>, CodecError> {
    let mut root = Node::Raw(document);
    let items = root.member("items").and_then(Node::elements).ok_or(MALFORMED)?;
    let (mut groups, mut values) = (HashMap::new(), 0);
    for (index, item) in items.iter().enumerate() {
        let name = item.clone().get("metadata.name").and_then(|name| name.string()).unwrap_or_default();
        if let (Some(row), Node::Raw(text)) = (REMOVED.iter().find(|row| row.group() == name), item) {
            values += json::value::count(text);
            if values > MAX_VALUES {
                return Err(CodecError::TooManyValues);
            }
            groups.insert(row.group(), (index, json::value::parse(text)?));
        }
    }

    let find = |api_version, plural| {
        let (group, version) = split(api_version);
        let versions = groups.get(group)?.1.list("versions");
        let resources = versions.iter().find(|known| known.text("version") == version)?.list("resources");
        resources.iter().find(|known| known.text("resource") == plural)
    };
    let gone = REMOVED.iter().filter(|row| find(row.api_version, row.plural).is_none());
    let added: Vec<_> = gone
        .filter_map(|row| match row.successors.iter().find_map(|successor| find(successor, row.plural)) {
            None if row.successors.is_empty() && shows_discarded => Some((row, aggregated_entry(row, None))),
            successor => Some((row, aggregated_entry(row, Some(successor?)))),
        })
        .collect();

    for (row, entry) in added {
        let (name, version) = split(row.api_version);
        let (_, group) = groups.entry(name).or_insert_with(|| {
            items.push(Node::EMPTY);
            (items.len() - 1, json!({"metadata": {"name": name}}))
        });
        group.put_default("versions", json!([]));
        let Some(Value::Array(versions)) = group.get_mut("versions") else { continue };
        let version = find_or_add(versions, "version", version);
        push(version, "resources", entry);
        version.put_default("freshness", "Current");
    }
    groups.into_values().for_each(|(index, group)| items[index] = Node::encode(&group));
    Ok(root.to_vec())
}

fn aggregated_entry(removed: &Removed, successor: Option<&Value>) -> Value {
    let (group, version) = split(removed.api_version);
    let kind = |kind: &str| json!({"group": group, "version": version, "kind": kind});
    let mut entry = successor.cloned().unwrap_or_else(|| {
        let mut entry = discarded(removed);
        let singular = removed.kind.to_lowercase();
        json_patch::merge(
            &mut entry,
            &json!({"resource": removed.plural, "scope": "Cluster", "singularResource": singular}),
        );
        entry
    });
    entry.put("responseKind", kind(removed.kind));
    drop_categories(&mut entry, removed);
    if let Some(Value::Array(subresources)) = entry.get_mut("subresources") {
        subresources.retain(|known| had(removed, known.text("subresource")));
        subresources.iter_mut().for_each(|known| known.put("responseKind", kind(known.text("responseKind.kind"))));
    }
    if removed.has(|difference| matches!(difference, Difference::Rollback)) {
        let rollback =
            json!({"subresource": "rollback", "responseKind": kind("DeploymentRollback"), "verbs": ["create"]});
        push(&mut entry, "subresources", rollback);
    }
    entry
}

/// What both forms say of a resource that has no successor.
fn discarded(removed: &Removed) -> Value {
    let initials: String = removed.kind.matches(char::is_uppercase).collect();
    json!({"verbs": DISCARDED_VERBS, "shortNames": [initials.to_lowercase()]})
}

pub fn had(removed: &Removed, subresource: &str) -> bool {
    subresource != "status" || !removed.has(|difference| matches!(difference, Difference::StatusInUpdate))
}

/// `kubectl get all` would list each object once for each group.
fn drop_categories(entry: &mut Value, removed: &Removed) {
    if removed.successors.iter().any(|successor| split(successor).0 != removed.group()) {
        entry.remove("categories");
    }
}

fn find_or_add<'a>(entries: &'a mut Vec<Value>, key: &str, name: &str) -> &'a mut Value {
    let index = entries.iter().position(|entry| entry.text(key) == name).unwrap_or_else(|| {
        entries.push(json!({key: name}));
        entries.len() - 1
    });
    &mut entries[index]
}

fn push(object: &mut Value, list: &str, entry: Value) {
    match object.get_mut(list) {
        Some(Value::Array(entries)) => entries.push(entry),
        _ => object.put(list, [entry]),
    }
}
