//! A patch that replaces a whole list or object, of which its client has been shown only a part.

use serde_json::Value;

use super::{ClientAge, keep};
use crate::compat::removed_apis::fields::Fields;
use crate::compat::removed_apis::patch::PatchType;
use crate::compat::removed_apis::schema::Message;
use crate::compat::removed_apis::status_error::StatusError;

/// Stands in for a member that the patch removes by name, so that the member is not taken for one that was left out.
const REMOVED: &str = "\0removed";

/// False if the patch can't lose a field that it doesn't name, whatever is stored.
pub fn may_replace(patch: &Value, patch_type: PatchType) -> bool {
    match (patch_type, patch) {
        (PatchType::Json, Value::Array(operations)) => {
            operations.iter().any(|operation| operation["value"].is_object() || operation["value"].is_array())
        }
        (_, Value::Array(elements)) => elements.iter().any(Value::is_object),
        (_, Value::Object(members)) => {
            members.iter().any(|(name, member)| name.starts_with('$') || may_replace(member, patch_type))
        }
        _ => false,
    }
}

/// The patched object with what is hidden put back, and a warning. `None` if the patch loses nothing.
pub fn keep_in_patched(
    stored: &Value,
    (mut patch, patch_type): (Value, PatchType),
    message: &'static Message,
    age: ClientAge,
) -> Result<Option<(Value, String)>, StatusError> {
    // Marks would hide that a patch removes what isn't there.
    patch_type.apply(&mut stored.clone(), patch.clone(), Some(message))?;
    mark_removals(&mut patch, patch_type);
    let mut object = stored.clone();
    patch_type.apply(&mut object, patch, Some(message))?;
    let warning = keep(&mut object, stored, message, age);
    remove_marked(&mut object);
    Ok(warning.map(|warning| (object, warning)))
}

fn mark_removals(patch: &mut Value, patch_type: PatchType) {
    match (patch_type, patch) {
        (PatchType::Json, Value::Array(operations)) => {
            for operation in operations.iter_mut().filter(|operation| operation["op"] == "remove") {
                let last_step = operation.text("path").rsplit('/').next().unwrap_or_default();
                if last_step.parse::<usize>().is_err() {
                    operation.put("op", "replace");
                    operation.put("value", REMOVED);
                }
            }
        }
        (PatchType::Strategic, Value::Array(elements)) => {
            elements.iter_mut().for_each(|element| mark_removals(element, patch_type));
        }
        (_, Value::Object(members)) => members.values_mut().for_each(|member| match member {
            Value::Null => *member = REMOVED.into(),
            _ => mark_removals(member, patch_type),
        }),
        _ => {}
    }
}

fn remove_marked(value: &mut Value) {
    match value {
        Value::Array(elements) => elements.iter_mut().for_each(remove_marked),
        Value::Object(members) => {
            members.retain(|_, member| member != REMOVED);
            members.values_mut().for_each(remove_marked);
        }
        _ => {}
    }
}
