//! An object that a Helm release moves to another group, and what Helm would delete from it if the group had stayed.

use bytes::Bytes;
use serde_json::{Map, Value, json};

use super::convert::Context;
use super::fields::Fields;
use super::patch::PatchType;
use super::patch::dropped::ThreeWay;
use super::precondition;
use super::request::{Translated, Write};
use super::schema::Message;
use super::status_error::StatusError;
use super::translation::Translation;
use super::versions::REMOVED;
use crate::codec::json;

/// The object as one manifest has it.
pub struct Stated {
    pub api_version: &'static str,
    pub json: Bytes,
}

pub struct Move {
    pub kind: &'static str,
    pub former: Stated,
    pub next: Stated,
}

impl Move {
    /// Helm's strategic merge patch in the next version, with the deletions that the two manifests call for.
    pub fn correct(&self, patch: &[u8], stored: &[u8]) -> Result<Vec<u8>, StatusError> {
        let Value::Object(given) = PatchType::Strategic.parse(patch)? else { return Ok(patch.into()) };
        Ok(Value::from(self.with_deletions(given, stored, false)?).to_string().into())
    }

    /// The patch, in the stored version, that deletes what is left once Helm has written the next manifest.
    pub fn remainder(&self, stored: &[u8]) -> Result<Option<(PatchType, Translated)>, StatusError> {
        let patch = self.with_deletions(Map::new(), stored, true)?;
        if patch.is_empty() {
            return Ok(None);
        }
        let mut patch = Value::from(patch);
        if let Some(translation) = self.translation(&self.next) {
            let write = Write { translation, stored: Some(stored), served: &[], may_add_precondition: true };
            return Ok(Some((PatchType::Merge, write.patch(patch, PatchType::Strategic, None)?)));
        }
        let precondition = precondition::add(&mut patch, &json::value::parse_stored(stored)?);
        let json = patch.to_string().into();
        Ok(Some((PatchType::Strategic, Translated { json, warnings: Vec::new(), precondition })))
    }

    fn with_deletions(
        &self,
        mut patch: Map<String, Value>,
        stored: &[u8],
        is_applied: bool,
    ) -> Result<Map<String, Value>, StatusError> {
        let live = self.in_next_version(stored)?;
        let mut former = json::value::parse(&self.former.json)?;
        if let Some(translation) = self.translation(&self.former) {
            former.put("apiVersion", translation.old);
            translation.convert_request(&mut former, &mut Context::default())?;
        }
        let former = self.in_next_version(former.to_string().as_bytes())?;

        // Helm adds these to a manifest, or doesn't write them.
        let mut next = json::value::parse(&self.next.json)?;
        for path in ["apiVersion", "kind", "metadata.namespace"] {
            next.put(path, json!(""));
        }
        next.put("status", live.at("status").clone());
        next.annotate("meta.helm.sh/release-name", "");
        next.annotate("meta.helm.sh/release-namespace", "");
        if let Some(labels) = next.object_at("metadata.labels") {
            labels.insert("app.kubernetes.io/managed-by".into(), "Helm".into());
        }

        let three_way = ThreeWay { former: &former, next: &next, live: &live, is_applied };
        three_way.set_deletions(&mut patch, Message::of_kind(self.next.api_version, self.kind));
        Ok(patch)
    }

    /// `object` is in the stored version.
    fn in_next_version(&self, object: &[u8]) -> Result<Value, StatusError> {
        Ok(match self.translation(&self.next) {
            Some(translation) => translation.parse_as_old(object)?,
            None => json::value::parse_stored(object)?,
        })
    }

    /// `None` for the stored version.
    fn translation(&self, stated: &Stated) -> Option<Translation> {
        let row = REMOVED.iter().find(|row| (row.api_version, row.kind) == (stated.api_version, self.kind))?;
        Some(Translation::new(row, row.successors.first()?, None))
    }
}
