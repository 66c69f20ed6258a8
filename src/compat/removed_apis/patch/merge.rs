//! Makes a JSON merge patch (RFC 7386).

use serde_json::{Map, Value};

/// The patch that makes `wanted` of `current`.
pub fn between(current: &Value, wanted: Value) -> Value {
    let (Value::Object(current), Value::Object(members)) = (current, &wanted) else { return wanted };
    let removed = current.keys().filter(|name| !members.contains_key(*name));
    let mut patch: Map<_, _> = removed.map(|name| (name.clone(), Value::Null)).collect();
    let Value::Object(members) = wanted else { return patch.into() };
    for (name, value) in members {
        let old = current.get(&name).unwrap_or(&Value::Null);
        if *old != value {
            patch.insert(name, between(old, value));
        }
    }
    patch.into()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn the_patch_names_only_what_differs() {
        let current = json!({"same": 1, "gone": 2, "list": [1], "inner": {"same": 1, "other": 1}});
        let wanted = json!({"same": 1, "list": [1, 2], "inner": {"same": 1, "other": {}}, "new": {"a": 1}});
        let patch = between(&current, wanted.clone());
        assert_eq!(patch, json!({"gone": null, "list": [1, 2], "inner": {"other": {}}, "new": {"a": 1}}));
        let mut patched = current;
        json_patch::merge(&mut patched, &patch);
        assert_eq!(patched, wanted);
    }
}
