//! Admission webhooks with unknown side effects, which was the default and which `v1` refuses.
//!
//! All that the value did was to keep dry runs from the webhook. A match condition can do that too.

use serde_json::{Value, json};

use super::difference::{Context, Converted};
use crate::codec::json::node::Node;
use crate::compat::removed_apis::fields::Fields;

const CONDITION: &str = "vestibule/unknown-side-effects";
const NOT_A_DRY_RUN: &str = "!has(request.dryRun) || !request.dryRun";
/// Became stable in the same release as match conditions, which discovery doesn't show.
const AS_NEW_AS_CONDITIONS: &str = "validatingadmissionpolicies";

pub fn side_effects_to_old(configuration: &mut Node) {
    configuration.each("webhooks[]", &mut |webhook| {
        let Some(conditions) = webhook.member("matchConditions").and_then(Node::elements) else { return };
        let count = conditions.len();
        conditions.retain_mut(|condition| !condition.member("name").is_some_and(|name| name.is(CONDITION)));
        if conditions.len() < count {
            if conditions.is_empty() {
                webhook.remove("matchConditions");
            }
            webhook.insert("sideEffects", Node::Raw(br#""Unknown""#));
        }
    });
}

pub fn side_effects_to_new(configuration: &mut Value, context: &mut Context) -> Converted {
    // An object from before the removal may keep its values.
    let stored = context.stored("webhooks").as_array().into_iter().flatten();
    let is_exempt = stored.map(|webhook| webhook.text("sideEffects")).any(|value| matches!(value, "Unknown" | "Some"));
    if is_exempt || !context.served.contains(&AS_NEW_AS_CONDITIONS) {
        return Ok(());
    }
    let mut is_changed = false;
    configuration.each("webhooks[]", &mut |webhook| {
        if webhook.text("sideEffects") == "Unknown" {
            let mut conditions = webhook.list("matchConditions").to_vec();
            conditions.push(json!({"name": CONDITION, "expression": NOT_A_DRY_RUN}));
            webhook.put("matchConditions", conditions);
            webhook.put("sideEffects", "NoneOnDryRun");
            is_changed = true;
        }
    });
    if is_changed {
        let warning = "a webhook whose sideEffects are Unknown is skipped in a dry run, which it used to fail; \
                       set sideEffects to None or NoneOnDryRun to have it called";
        context.warnings.push(warning.into());
    }
    Ok(())
}
