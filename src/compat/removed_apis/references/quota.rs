//! A quota's `count/` keys for the resources that have moved to another group.
//!
//! The old key stays, and the successor's gets its limit. A mark holds that limit, and the one that the client wrote for
//! the successor, if any.

use serde_json::{Value, json};

use super::{Marks, Successors};
use crate::codec::json;
use crate::compat::removed_apis::fields::Fields;
use crate::compat::removed_apis::versions::{REMOVED, Removed, split};

const HARD: &str = "spec.hard";

pub(super) fn moved() -> impl Iterator<Item = &'static Removed> {
    REMOVED.iter().filter(|row| keys(row).is_some())
}

/// The old key and the successor's, if they differ.
fn keys(row: &Removed) -> Option<[String; 2]> {
    let groups = [row.group(), split(row.successors.first()?).0];
    (groups[0] != groups[1]).then(|| groups.map(|group| format!("count/{}.{group}", row.plural)))
}

/// The successor's key and the old key's limit, unless the successor has one as low already.
pub fn unenforced(quota: &Value, row: &Removed) -> Option<(String, Value)> {
    let ([old, new], hard) = (keys(row)?, quota.at(HARD));
    let limit = hard.get(&old).filter(|limit| !limit.is_null())?;
    let is_enforced = count(&hard[&new]).zip(count(limit)).is_some_and(|(own, limit)| own <= limit);
    (!is_enforced).then(|| (new, limit.clone()))
}

/// Of two limits for the same objects, the lower holds.
pub(super) fn store(quota: &mut Value, successors: &Successors) {
    for (row, _) in &successors.0 {
        let Some((new, limit)) = unenforced(quota, row) else { continue };
        let Some(Value::Object(hard)) = quota.at_mut(HARD) else { return };
        let written = hard.insert(new.clone(), limit.clone());
        Marks::put(quota, &new, json!({"stored": limit, "written": written}).to_string());
    }
}

pub(super) fn show(quota: &mut Value, marks: &Marks) {
    for [old, new] in moved().filter_map(keys) {
        let Some(mark) = marks.get(&new).and_then(|mark| json::value::parse(mark.as_bytes()).ok()) else { continue };
        // A limit that someone has changed since is theirs.
        if count(&quota.at(HARD)[&new]) != count(&mark["stored"]) {
            continue;
        }
        if let Some(Value::Object(used)) = quota.at_mut("status.used")
            && let Some(counted) = used.get(&new).cloned()
        {
            used.insert(old, counted);
            if mark["written"].is_null() {
                used.shift_remove(&new);
            }
        }
        for path in [HARD, "status.hard"] {
            let Some(Value::Object(limits)) = quota.at_mut(path) else { continue };
            if mark["written"].is_null() {
                limits.shift_remove(&new);
            } else if let Some(limit) = limits.get_mut(&new) {
                *limit = mark["written"].clone();
            }
        }
    }
}

/// The number in a quantity, which the upstream respells: 1000 is stored as `1k`.
fn count(quantity: &Value) -> Option<f64> {
    let Some(text) = quantity.as_str() else { return quantity.as_f64() };
    let suffixes = (1..).zip(["k", "M", "G", "T", "P", "E"]).map(|(power, suffix)| (suffix, 1000_f64.powi(power)));
    let binary = (1..).zip(["Ki", "Mi", "Gi", "Ti", "Pi", "Ei"]).map(|(power, suffix)| (suffix, 1024_f64.powi(power)));
    let mut suffixes = suffixes.chain(binary).chain([("m", 0.001), ("", 1.0)]);
    suffixes.find_map(|(suffix, factor)| Some(text.strip_suffix(suffix)?.parse::<f64>().ok()? * factor))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_count_is_the_same_in_every_spelling() {
        for quantity in [json!(1024), json!("1024"), json!("1Ki"), json!("1.024k"), json!("1024e0")] {
            assert_eq!(count(&quantity), Some(1024.0), "{quantity}");
        }
        assert_eq!(count(&json!("many")), None);
    }
}
