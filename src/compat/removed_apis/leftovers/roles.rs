//! The rights that a role grants on a resource in the group that it has left, and not on its successor.

use serde_json::{Value, json};

use super::{Removed, Unreadable};
use crate::compat::removed_apis::admission_rules::lists;
use crate::compat::removed_apis::fields::Fields;

/// Each rule is compared with every other.
const LARGEST_ROLE: usize = 256 << 10;

/// Adds a rule for each that the successor lacks. `resources` are the successors', each with its group.
pub fn patch(
    role: &Value,
    size: usize,
    removed: &Removed,
    resources: &[(&str, String)],
) -> Result<Vec<Value>, Unreadable> {
    let rules = role.list("rules");
    let old_rules =
        Vec::from_iter(rules.iter().filter(|rule| rule.list("apiGroups").contains(&removed.group().into())));
    if old_rules.is_empty() || is_kept_by_kubernetes(role) {
        return Ok(Vec::new());
    }
    if size > LARGEST_ROLE {
        return Err(Unreadable);
    }
    let mut patch = Vec::new();
    for old in old_rules {
        let own = resources.iter().filter(|(_, name)| name.split('/').next() == Some(removed.plural));
        let lacking = own.filter(|(group, name)| has_resource(old, name) && !is_granted(rules, old, group, name));
        let (groups, names): (Vec<_>, Vec<_>) = lacking.cloned().unzip();
        if let Some(group) = groups.first() {
            let mut rule = old.clone();
            json_patch::merge(&mut rule, &json!({"apiGroups": [group], "resources": names}));
            patch.push(json!({"op": "add", "path": "/rules/-", "value": rule}));
        }
    }
    Ok(patch)
}

/// The bootstrap roles are the apiserver's own, and an aggregated role only repeats the rules of others.
fn is_kept_by_kubernetes(role: &Value) -> bool {
    role.at("metadata.labels")["kubernetes.io/bootstrapping"] == "rbac-defaults" || role["aggregationRule"].is_object()
}

/// Whether `rules` allow on this resource all that `wanted` names.
fn is_granted(rules: &[Value], wanted: &Value, group: &str, resource: &str) -> bool {
    let applies =
        |rule: &&Value| lists(rule, "apiGroups", group) && has_resource(rule, resource) && has_names(rule, wanted);
    let applicable = Vec::from_iter(rules.iter().filter(applies));
    let mut verbs = wanted.list("verbs").iter().filter_map(Value::as_str);
    verbs.all(|verb| applicable.iter().any(|rule| lists(rule, "verbs", verb)))
}

fn has_resource(rule: &Value, name: &str) -> bool {
    let any_parent = name.split_once('/').map(|(_, subresource)| format!("*/{subresource}"));
    lists(rule, "resources", name) || any_parent.is_some_and(|wildcard| lists(rule, "resources", &wildcard))
}

/// A rule without names is for all objects.
fn has_names(rule: &Value, wanted: &Value) -> bool {
    let (granted, wanted) = (rule.list("resourceNames"), wanted.list("resourceNames"));
    granted.is_empty() || !wanted.is_empty() && wanted.iter().all(|name| granted.contains(name))
}
