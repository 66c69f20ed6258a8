//! A patch in a current version, by a client from which newer fields are hidden.

use bytes::Bytes;
use serde_json::Value;

use super::exchange::{Exchange, Outcome, bad_reply};
use super::retry::Retry;
use super::served::Served;
use super::{references, stored};
use crate::api::route::Resource;
use crate::body::ReplyBody;
use crate::codec::json;
use crate::compat::removed_apis::newer_fields::{self, ClientAge};
use crate::compat::removed_apis::patch::{PatchType, merge};
use crate::compat::removed_apis::precondition;
use crate::compat::removed_apis::request::Translated;
use crate::compat::removed_apis::schema::Message;

pub struct OldPatch<'a> {
    resource: Resource<'a>,
    message: &'static Message,
    age: ClientAge,
    patch_type: PatchType,
}

impl<'a> OldPatch<'a> {
    /// `None` for any other request, and for a patch that can lose nothing.
    pub fn of(exchange: &Exchange, resource: Resource<'a>, body: &[u8]) -> Outcome<Option<Self>> {
        let is_of_object = resource.name.is_some() && resource.subresource != Some("scale");
        let message = references::message(resource).filter(|_| is_of_object);
        let (Some(age), Some(patch_type), Some(message)) =
            (exchange.filtered_age(message), exchange.patch_type(), message)
        else {
            return Ok(None);
        };
        Ok(may_replace(exchange, body, patch_type)?.then_some(Self { resource, message, age, patch_type }))
    }

    pub async fn send(self, exchange: &mut Exchange<'_>, served: &Served, body: Bytes) -> Outcome {
        let is_apply = self.patch_type == PatchType::Apply;
        let mut retry = Retry::new(self.resource);
        loop {
            let stored = stored::for_patch(exchange, self.resource).await?;
            let changed = match if is_apply { stored::if_readable(stored) } else { stored.map(Some) } {
                Ok(Some(stored)) => self.keep_hidden_fields(exchange, &body, &stored)?,
                Ok(None) => None,
                Err(response) => return Ok(response.map(ReplyBody::whole)),
            };
            let Some(Translated { json, warnings, precondition }) = changed else {
                exchange.set_body(Some(self.patch_type.media_type()), body);
                return references::send(exchange, served, self.resource).await;
            };
            let sent_type = if is_apply { PatchType::Apply } else { PatchType::Merge };
            exchange.set_body(Some(sent_type.media_type()), exchange.charged(json));
            let response = references::send(exchange, served, self.resource).await?;
            if let Some(response) = retry.settle(exchange, response, precondition).await? {
                exchange.warnings.extend(warnings);
                return Ok(response);
            }
        }
    }

    /// `None` if the patch can go as it is.
    fn keep_hidden_fields(&self, exchange: &Exchange, body: &[u8], stored: &[u8]) -> Outcome<Option<Translated>> {
        let _parsed = exchange.room_to_parse([body, stored])?;
        let mut patch = self.patch_type.parse(body)?;
        let stored = json::value::parse_stored(stored).map_err(bad_reply)?;
        let changed: Option<(Value, _)> = if self.patch_type == PatchType::Apply {
            newer_fields::keep_in_applied(&mut patch, &stored, self.message, self.age).map(|warning| (patch, warning))
        } else {
            let kept = newer_fields::keep_in_patched(&stored, (patch, self.patch_type), self.message, self.age)?;
            kept.map(|(object, warning)| (merge::between(&stored, object), warning))
        };
        Ok(changed.map(|(mut patch, warning)| {
            let precondition = precondition::add(&mut patch, &stored);
            Translated { json: patch.to_string().into(), warnings: vec![warning], precondition }
        }))
    }
}

pub fn may_replace(exchange: &Exchange, body: &[u8], patch_type: PatchType) -> Outcome<bool> {
    let _parsed = exchange.room_to_parse([body])?;
    Ok(newer_fields::may_replace(&patch_type.parse(body)?, patch_type))
}
