//! Patches, applied here to an object in its old shape where they would mean something else to the successor.

pub mod dropped;
mod json;
pub mod merge;
mod strategic;

use serde_json::Value;

use super::schema::Message;
use super::status_error::StatusError;
use crate::codec::{self, yaml};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum PatchType {
    Json,
    Merge,
    Strategic,
    Apply,
}

impl PatchType {
    const ALL: [Self; 4] = [Self::Json, Self::Merge, Self::Strategic, Self::Apply];

    pub fn of(media_type: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|known| known.media_type().eq_ignore_ascii_case(media_type))
    }

    pub fn media_type(self) -> &'static str {
        match self {
            Self::Json => "application/json-patch+json",
            Self::Merge => "application/merge-patch+json",
            Self::Strategic => "application/strategic-merge-patch+json",
            Self::Apply => "application/apply-patch+yaml",
        }
    }

    pub fn parse(self, body: &[u8]) -> Result<Value, StatusError> {
        Ok(if self == Self::Apply { yaml::read::parse(body)? } else { codec::json::value::parse(body)? })
    }

    /// Only the upstream knows who owns which field, so a server-side apply is not done here.
    pub fn apply(self, object: &mut Value, patch: Value, message: Option<&'static Message>) -> Result<(), StatusError> {
        match (self, patch) {
            (Self::Json, patch) => json::apply(object, patch),
            (Self::Merge, patch @ Value::Object(_)) => {
                json_patch::merge(object, &patch);
                Ok(())
            }
            (Self::Strategic, Value::Object(patch)) => strategic::apply(object, patch, message),
            _ => Err(StatusError::bad_request("the patch must be a JSON object")),
        }
    }
}
