//! What an RBAC rule says about a resource that has moved to another group, in a role or in a review's answer.

use serde_json::{Value, json};

use super::convert::Difference;
use super::fields::Fields;
use super::versions::{REMOVED, Removed};

/// The only group that resources have left.
pub const EXTENSIONS: &str = "extensions";

/// Every resource that `extensions` has had.
pub fn extensions() -> impl Iterator<Item = &'static Removed> {
    REMOVED.iter().filter(|row| row.group() == EXTENSIONS)
}

/// A rule for one resource and its subresources in one group.
#[derive(PartialEq, Eq, Hash)]
pub struct Right<'a> {
    group: &'a str,
    resources: Vec<String>,
    verbs: &'a [Value],
    names: &'a [Value],
}

impl<'a> Right<'a> {
    /// What `rule` allows on the resource of `row`, but in `group`. `None` if that is nothing.
    pub fn within(rule: &'a Value, row: &Removed, group: &'a str) -> Option<Self> {
        let of_row = |subresource: &str| format!("{}/{subresource}", row.plural);
        let mut resources = Vec::new();
        // A wildcard is spelled out, since the other group has other resources too.
        for resource in texts(rule, "resources") {
            match resource.split_once('/').unwrap_or((resource, "")) {
                _ if resource == "*" => {
                    resources.push(row.plural.to_owned());
                    resources.extend(subresources(row).iter().copied().map(of_row));
                }
                ("*", subresource) if subresources(row).contains(&subresource) => resources.push(of_row(subresource)),
                (plural, _) if plural == row.plural => resources.push(resource.to_owned()),
                _ => {}
            }
        }
        resources.sort();
        resources.dedup();
        (!resources.is_empty()).then(|| Self::on(resources, rule, group))
    }

    /// `None` for a rule of several groups.
    pub fn of(rule: &'a Value) -> Option<Self> {
        let [Value::String(group)] = rule.list("apiGroups") else { return None };
        Some(Self::on(texts(rule, "resources").map(String::from).collect(), rule, group))
    }

    /// `None` for any rule but one that [`Self::to_addition`] may have made.
    pub fn of_addition(rule: &'a Value) -> Option<Self> {
        let [Value::String(group), Value::String(again)] = rule.list("apiGroups") else { return None };
        (group == again).then(|| Self::on(texts(rule, "resources").map(String::from).collect(), rule, group))
    }

    /// Names the group twice. That means the same to RBAC, and tells the rule from an equal one that a client writes.
    pub fn to_addition(&self) -> Value {
        let mut rule = self.to_rule();
        rule.put("apiGroups", [self.group; 2]);
        rule
    }

    fn on(resources: Vec<String>, rule: &'a Value, group: &'a str) -> Self {
        Self { group, resources, verbs: rule.list("verbs"), names: rule.list("resourceNames") }
    }

    pub fn to_rule(&self) -> Value {
        let mut rule = json!({"apiGroups": [self.group], "resources": self.resources, "verbs": self.verbs});
        if !self.names.is_empty() {
            rule.put("resourceNames", self.names);
        }
        rule
    }
}

pub fn names_group(rule: &Value, group: &str) -> bool {
    texts(rule, "apiGroups").any(|named| named == group)
}

/// The `resourceAttributes` of a request in the version of `row`, as the upstream sees them once it is translated.
pub fn translated_attributes(attributes: &Value, row: &Removed, (group, version): (&str, &str)) -> Value {
    let mut translated = attributes.clone();
    translated.put("group", group);
    translated.put("resource", row.plural);
    if !matches!(attributes.text("version"), "" | "*") {
        translated.put("version", version);
    }
    if is_rollback(attributes, row) {
        translated.put("verb", "patch");
        translated.remove("subresource");
    }
    translated
}

/// A rollback is served by a patch of the deployment.
pub fn is_rollback(attributes: &Value, row: &Removed) -> bool {
    (attributes.text("verb"), attributes.text("subresource")) == ("create", "rollback")
        && row.has(|difference| matches!(difference, Difference::Rollback))
}

/// A caller's rules as they hold for its requests. `moved` has each resource that is served from another group.
pub fn in_effect(rules: &[Value], moved: &[(&'static Removed, &'static str)]) -> Vec<Value> {
    let mut effective = Vec::new();
    for rule in rules {
        let mut others = rule.clone();
        if let Some(Value::Array(groups)) = others.get_mut("apiGroups") {
            groups.retain(|group| group != EXTENSIONS);
        }
        if !others.list("apiGroups").is_empty() {
            effective.push(others);
        }
        for row in extensions() {
            let successor = moved.iter().find(|(moved, _)| moved.plural == row.plural);
            if names_group(rule, successor.map_or(EXTENSIONS, |(_, group)| group)) {
                effective.extend(Right::within(rule, row, EXTENSIONS).map(|right| right.to_rule()));
            }
        }
    }
    effective
}

/// Those that the successor has too.
fn subresources(row: &Removed) -> &'static [&'static str] {
    match row.plural {
        "deployments" | "replicasets" => &["scale", "status"],
        "daemonsets" | "ingresses" => &["status"],
        _ => &[],
    }
}

fn texts<'a>(rule: &'a Value, list: &str) -> impl Iterator<Item = &'a str> {
    rule.list(list).iter().filter_map(Value::as_str)
}
