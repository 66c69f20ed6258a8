//! The bodies of writes, from what an old client sends to what the successor takes.

use http::StatusCode;
use serde_json::{Map, Value};

use super::applied::keep_mark;
use super::convert::Context;
use super::fields::Fields;
use super::newer_fields::{self, ClientAge};
use super::patch::{PatchType, merge};
use super::precondition;
use super::schema::{Message, decode};
use super::status_error::StatusError;
use super::translation::Translation;
use crate::api::media::Format;
use crate::codec::{CodecError, MAX_VALUES, json, yaml};

/// Of the lists in which defaults make an empty entry ten times as large, and so larger than was charged.
const MOST_DEFAULTED: usize = 1000;

/// `expected` describes a body in protobuf that doesn't name its kind.
pub fn parse(body: &[u8], format: Option<Format>, expected: Option<&'static Message>) -> Result<Value, StatusError> {
    match format {
        Some(Format::Json) => Ok(json::value::parse(body)?),
        Some(Format::Yaml) => Ok(yaml::read::parse(body)?),
        Some(Format::Protobuf) => Ok(decode::object(body, expected)?),
        _ => Err(StatusError::new(StatusCode::UNSUPPORTED_MEDIA_TYPE, "send the body as JSON, YAML or protobuf")),
    }
}

/// One write. It is done in one go, so that nothing parsed is held while the upstream is awaited.
pub struct Write<'a> {
    pub translation: Translation,
    /// The object that it changes, as the upstream has sent it.
    pub stored: Option<&'a [u8]>,
    /// The resources that the upstream serves in the successor's version.
    pub served: &'a [&'static str],
    /// Whether the upstream would take an update without a `resourceVersion`.
    pub may_add_precondition: bool,
}

pub struct Translated {
    pub json: Vec<u8>,
    pub warnings: Vec<String>,
    /// The `resourceVersion` that it has only because it was made from the stored object.
    pub precondition: Option<String>,
}

type Outcome = Result<Translated, StatusError>;

impl Write<'_> {
    /// A create or an update.
    pub fn object(&self, mut object: Value, age: Option<ClientAge>) -> Outcome {
        if let Some(list) = ["webhooks", "spec.versions"].iter().find(|list| object.list(list).len() > MOST_DEFAULTED) {
            return Err(StatusError::too_large(format!(
                "{list} may have {MOST_DEFAULTED} entries in a removed version"
            )));
        }
        let mut kept = None;
        if let Some((old, message)) = self.stored_as_old()?.zip(self.translation.message()) {
            kept = age.and_then(|age| newer_fields::keep(&mut object, &old, message, age));
        }
        let stored = self.stored.map(json::value::parse_stored).transpose()?;
        if let Some(stored) = &stored {
            keep_mark(&mut object, stored, self.translation.old);
        }
        let mut context = Context { stored: stored.as_ref(), served: self.served, warnings: Vec::from_iter(kept) };
        self.translation.apply_defaults(&mut object, &context);
        self.translation.convert_request(&mut object, &mut context)?;
        self.check_readable(&object)?;
        let read = stored.as_ref().filter(|_| self.may_add_precondition);
        let precondition = read.and_then(|stored| precondition::add(&mut object, stored));
        Ok(Translated { precondition, ..translated(&object, context) })
    }

    /// Gives a merge patch, which needs no other permission than the client's own would have.
    pub fn patch(&self, patch: Value, patch_type: PatchType, age: Option<ClientAge>) -> Outcome {
        let mut stored = json::value::parse_stored(self.stored.unwrap_or_default())?;
        // References are stored in a later step, which takes a patch to what the client wrote.
        self.translation.referrer().show(&mut stored);
        let mut object = self.stored_as_old()?.unwrap_or_default();
        let (message, mut warnings) = (self.translation.message(), Vec::new());
        let kept = match message.zip(age) {
            Some((message, age)) => newer_fields::keep_in_patched(&object, (patch.clone(), patch_type), message, age)?,
            None => None,
        };
        match kept {
            Some((patched, warning)) => {
                object = patched;
                warnings.push(warning);
            }
            None => patch_type.apply(&mut object, patch, message)?,
        }
        keep_mark(&mut object, &stored, self.translation.old);
        let mut context = Context { stored: Some(&stored), served: self.served, warnings };
        self.translation.apply_defaults(&mut object, &context);
        self.translation.convert_request(&mut object, &mut context)?;
        self.check_readable(&object)?;

        // The difference has a `resourceVersion` only if the client has named another.
        let mut patch = merge::between(&stored, object);
        let precondition = precondition::add(&mut patch, &stored);
        Ok(Translated { precondition, ..translated(&patch, context) })
    }

    /// A server-side apply. Its manager owns the old defaults that it brings, so it brings none that would change a field.
    pub fn apply(&self, mut applied: Value, age: Option<ClientAge>) -> Outcome {
        let stored = self.stored.map(json::value::parse_stored).transpose()?;
        let mut context = Context { stored: stored.as_ref(), served: self.served, warnings: Vec::new() };
        let old = self.stored_as_old()?;
        if let (Some(old), Some(message), Some(age)) = (&old, self.translation.message(), age) {
            context.warnings.extend(newer_fields::keep_in_applied(&mut applied, old, message, age));
        }
        let mut object = applied.clone();
        self.translation.apply_defaults(&mut object, &context);
        if let (Some(old), Value::Object(members)) = (old, &mut object) {
            retain_unchanging(members, &applied, &old);
        }
        self.translation.convert_request(&mut object, &mut context)?;
        self.check_readable(&object)?;
        let precondition = stored.as_ref().and_then(|stored| precondition::add(&mut object, stored));
        Ok(Translated { precondition, ..translated(&object, context) })
    }

    /// A patch that means the same to the successor, or an apply to a status.
    pub fn unchanged_patch(&self, mut patch: Value) -> Outcome {
        let mut context = Context { served: self.served, ..Context::default() };
        if patch.text("apiVersion") == self.translation.old {
            self.translation.convert_request(&mut patch, &mut context)?;
        }
        for operation in patch.as_array_mut().into_iter().flatten() {
            if operation.text("path") == "/apiVersion" && operation.text("value") == self.translation.old {
                operation.put("value", self.translation.new);
            }
        }
        Ok(translated(&patch, context))
    }

    /// Conversion and patches make an object larger and deeper than its request. One that is too large may still shrink.
    fn check_readable(&self, object: &Value) -> Result<(), CodecError> {
        let (text, stored) = (object.to_string(), self.stored.unwrap_or_default());
        let is_too_large = json::value::count(text.as_bytes()) > MAX_VALUES.max(json::value::count(stored));
        if is_too_large || json::value::depth(object) > json::value::MAX_DEPTH {
            return Err(CodecError::TooManyValues);
        }
        Ok(())
    }

    fn stored_as_old(&self) -> Result<Option<Value>, StatusError> {
        Ok(self.stored.map(|stored| self.translation.parse_as_old(stored)).transpose()?)
    }
}

fn translated(body: &Value, context: Context) -> Translated {
    Translated { json: body.to_string().into(), warnings: context.warnings, precondition: None }
}

/// Removes from `defaulted` what `applied` lacks and `stored` has otherwise. A list is taken as a whole.
fn retain_unchanging(defaulted: &mut Map<String, Value>, applied: &Value, stored: &Value) {
    defaulted.retain(|name, value| match (value, &applied[name]) {
        (Value::Object(members), given) if *given != Value::Null || stored[name].is_object() => {
            retain_unchanging(members, given, &stored[name]);
            !members.is_empty() || !given.is_null()
        }
        (value, Value::Null) => value.is_null() || *value == stored[name],
        _ => true,
    });
}
