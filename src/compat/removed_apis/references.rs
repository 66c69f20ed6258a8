//! References to objects by a removed version, which the garbage collector and the autoscaler could not follow.

use memchr::memmem::find;

use super::versions::{REMOVED, Removed};
use crate::codec::json::node::Node;
use crate::codec::protobuf::envelope::{MAGIC, RAW};
use crate::codec::protobuf::{wire, write};
use crate::codec::{CodecError, json};

/// Where a reference can be.
pub struct Place {
    path: &'static str,
    /// The numbers of the same fields in protobuf, from the envelope on.
    numbers: &'static [u64],
    api_version_number: u64,
}

const KIND_NUMBER: u64 = 1;
const OWNERS: Place = Place { path: "metadata.ownerReferences[]", numbers: &[RAW, 1, 13], api_version_number: 5 };
const SCALE_TARGET: Place = Place { path: "spec.scaleTargetRef", numbers: &[RAW, 2, 1], api_version_number: 3 };
const METRIC_OBJECTS: Place =
    Place { path: "spec.metrics[].object.describedObject", numbers: &[RAW, 2, 4, 2, 1], api_version_number: 3 };

/// The places in the objects of a group.
pub fn places(group: &str, version: &str) -> &'static [Place] {
    match (group, version) {
        ("autoscaling", "v1") => &[OWNERS, SCALE_TARGET],
        ("autoscaling", _) => &[OWNERS, SCALE_TARGET, METRIC_OBJECTS],
        _ => &[OWNERS],
    }
}

/// What a body in any format may refer to. This is asked of every write, and parses nothing.
pub fn mentioned(body: &[u8]) -> Vec<&'static Removed> {
    let has = |text: &str| find(body, text.as_bytes()).is_some();
    let candidates = if has("1beta") || has("2beta") { REMOVED } else { &[] };
    let versions = candidates.chunk_by(|a, b| a.api_version == b.api_version).filter(|rows| has(rows[0].api_version));
    versions.flatten().filter(|row| has(row.kind)).collect()
}

/// The removed resources that the upstream serves in another version, each with that version.
pub struct Successors(pub Vec<(&'static Removed, &'static str)>);

impl Successors {
    /// Takes an object or any kind of patch. `None` if nothing changes.
    pub fn update_json(&self, body: &[u8], places: &[Place]) -> Result<Option<Vec<u8>>, CodecError> {
        json::value::check_count(body)?;
        let (mut root, mut is_changed) = (Node::Raw(body), false);
        let mut update = |reference: &mut Node| {
            let [api_version, kind] = ["apiVersion", "kind"].map(|name| reference.member(name)?.string());
            if let Some(new) = api_version.zip(kind).and_then(|(old, kind)| self.of(old.as_bytes(), kind.as_bytes())) {
                reference.insert("apiVersion", Node::encode(&new));
                is_changed = true;
            }
        };
        for place in places {
            root.each(place.path, &mut update);
            for operation in root.elements().into_iter().flatten() {
                let pointer = operation.member("path").and_then(|pointer| pointer.string());
                if let Some(rest) = pointer.and_then(|pointer| beyond(place.path, &pointer)) {
                    operation.each(&format!("value{rest}"), &mut update);
                }
            }
        }
        Ok(is_changed.then(|| root.to_vec()))
    }

    pub fn update_protobuf(&self, body: &[u8], places: &[Place]) -> Result<Option<Vec<u8>>, CodecError> {
        let (mut body, mut is_changed) = (body.to_vec(), false);
        for place in places {
            let mut update = |reference: &[u8], out: &mut Vec<u8>| {
                let [api_version, kind] =
                    wire::find(reference, 0..reference.len(), [place.api_version_number, KIND_NUMBER])?;
                let successor = self.of(wire::text(reference, api_version), wire::text(reference, kind));
                let Some((old, new)) = api_version.zip(successor) else {
                    out.extend_from_slice(reference);
                    return Ok(());
                };
                out.extend_from_slice(&reference[..old.whole().start]);
                write::bytes(old.number, new.as_bytes(), out);
                out.extend_from_slice(&reference[old.whole().end..]);
                is_changed = true;
                Ok(())
            };
            let mut updated = MAGIC.to_vec();
            write::edited(body.strip_prefix(MAGIC).ok_or(wire::MALFORMED)?, place.numbers, &mut update, &mut updated)?;
            body = updated;
        }
        Ok(is_changed.then_some(body))
    }

    fn of(&self, api_version: &[u8], kind: &[u8]) -> Option<&'static str> {
        let is_named = |row: &Removed| row.api_version.as_bytes() == api_version && row.kind.as_bytes() == kind;
        self.0.iter().find(|(row, _)| is_named(row)).map(|(_, successor)| *successor)
    }
}

/// What is left of `path` after the JSON pointer of a patch's operation, if that leads along it.
fn beyond(path: &str, pointer: &str) -> Option<String> {
    let rest = pointer.split('/').skip(1).try_fold(format!(".{path}"), |rest, step| {
        let is_index = step == "-" || step.parse::<usize>().is_ok();
        let rest = if is_index { rest.strip_prefix("[]") } else { rest.strip_prefix('.')?.strip_prefix(step) };
        rest.map(String::from)
    });
    rest.filter(|rest| rest.is_empty() || rest.starts_with(['.', '[']))
}
