//! What `autoscaling/v2beta1` had no field for: the type of a metric's target, and the scaling behaviour.

use serde_json::{Value, json};

use super::difference::{Context, Converted};
use crate::codec::json;
use crate::codec::json::node::Node;
use crate::compat::removed_apis::fields::Fields;
use crate::compat::removed_apis::status_error::StatusError;

/// Holds the apiserver's internal form, whose names start with a capital and which shows every field.
const BEHAVIOR: &str = "autoscaling.alpha.kubernetes.io/behavior";

/// A source of metrics, the field whose presence decided the type, and the types with and without it.
const TARGET_TYPES: [(&str, &str, &str, &str); 5] = [
    ("resource", "averageUtilization", "Utilization", "AverageValue"),
    ("containerResource", "averageUtilization", "Utilization", "AverageValue"),
    ("pods", "averageValue", "AverageValue", "AverageValue"),
    ("object", "averageValue", "AverageValue", "Value"),
    ("external", "value", "Value", "AverageValue"),
];

pub fn target_types_to_old(autoscaler: &mut Node) {
    autoscaler.each("spec.metrics[]", &mut |metric| {
        for (source, ..) in TARGET_TYPES {
            metric.member(source).and_then(|source| source.take("target.type"));
        }
    });
}

pub fn target_types_to_new(autoscaler: &mut Value, _: &mut Context) -> Converted {
    autoscaler.each("spec.metrics[]", &mut |metric| {
        for (source, decisive, with, without) in TARGET_TYPES {
            if let Some(source) = metric.get_mut(source) {
                let is_set = !source.at("target").at(decisive).is_null();
                source.put("target.type", if is_set { with } else { without });
            }
        }
    });
    Ok(())
}

pub fn behavior_to_old(autoscaler: &mut Node) {
    let behavior = autoscaler.member("spec").and_then(|spec| spec.remove("behavior"));
    let Some(behavior) = behavior.and_then(|behavior| json::value::parse(&behavior.to_vec()).ok()) else { return };
    let rules = |name| match behavior.at(name) {
        Value::Null => Value::Null,
        rules => {
            let mut shown = json!({"StabilizationWindowSeconds": null, "SelectPolicy": null, "Policies": null});
            json_patch::merge(&mut shown, &with_initials(rules, char::to_ascii_uppercase));
            shown
        }
    };
    let text = json!({"ScaleUp": rules("scaleUp"), "ScaleDown": rules("scaleDown")}).to_string();
    if let Some(annotations) = autoscaler.object_at("metadata.annotations") {
        annotations.insert(BEHAVIOR, Node::encode(&text));
    }
}

pub fn behavior_to_new(autoscaler: &mut Value, _: &mut Context) -> Converted {
    let Some(annotation) = autoscaler.remove_annotation(BEHAVIOR) else { return Ok(()) };
    let behavior = annotation.as_str().and_then(|text| json::value::parse(text.as_bytes()).ok());
    let behavior = behavior
        .filter(Value::is_object)
        .ok_or_else(|| StatusError::invalid(format!("metadata.annotations[{BEHAVIOR}]"), "must hold a JSON object"))?;
    let behavior = with_initials(&behavior, char::to_ascii_lowercase);
    if !behavior.is_blank() {
        autoscaler.put("spec.behavior", behavior);
    }
    Ok(())
}

/// Changes the first letter of each name, and leaves out nulls.
fn with_initials(value: &Value, change: fn(&char) -> char) -> Value {
    match value {
        Value::Array(elements) => elements.iter().map(|element| with_initials(element, change)).collect(),
        Value::Object(members) => {
            let renamed = |name: &str| name.chars().take(1).map(|c| change(&c)).chain(name.chars().skip(1)).collect();
            let present = members.iter().filter(|(_, value)| !value.is_null());
            Value::Object(present.map(|(name, value)| (renamed(name), with_initials(value, change))).collect())
        }
        scalar => scalar.clone(),
    }
}
