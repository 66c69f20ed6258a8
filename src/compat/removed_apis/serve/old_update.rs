//! An update in a current version, by a client that is too old to know every field.

use bytes::Bytes;
use http::StatusCode;
use http::header::CONTENT_TYPE;

use super::exchange::{Exchange, JSON, Outcome, bad_reply};
use super::retry::Retry;
use super::served::Served;
use super::{references, stored};
use crate::api::media::Format;
use crate::api::route::{Resource, Verb};
use crate::body::ReplyBody;
use crate::codec::json;
use crate::codec::json::node::Node;
use crate::compat::removed_apis::newer_fields::{self, ClientAge};
use crate::compat::removed_apis::precondition;
use crate::compat::removed_apis::request::{self, Translated};
use crate::compat::removed_apis::schema::Message;

/// They are updated all the time, and an old client's types drop nothing of them that the upstream would let it.
const NOTHING_TO_KEEP: [&str; 4] = ["configmaps", "events", "leases", "secrets"];

pub struct OldUpdate<'a> {
    resource: Resource<'a>,
    /// `None` for a custom resource, of which only `metadata` can have hidden fields.
    message: Option<&'static Message>,
    age: ClientAge,
    format: Option<Format>,
}

impl<'a> OldUpdate<'a> {
    /// `None` for any other request, and if there can be nothing to keep.
    pub fn of(exchange: &Exchange, resource: Resource<'a>, body: &[u8]) -> Option<Self> {
        let is_update = exchange.call.route.verb() == Verb::Update && resource.name.is_some();
        if !is_update || resource.subresource == Some("scale") {
            return None;
        }
        let (message, format) = (references::message(resource), exchange.body_format());
        let age = match (exchange.shown_minor, message) {
            (Some(minor), None) if format == Some(Format::Json) && has_filtered_metadata(body, minor) => {
                ClientAge::filtered(minor)
            }
            (Some(_), _) => exchange.filtered_age(message)?,
            (None, Some(_)) if !NOTHING_TO_KEEP.contains(&resource.plural) => {
                ClientAge::in_current_version(exchange.writer())?
            }
            (None, _) => return None,
        };
        Some(Self { resource, message, age, format })
    }

    pub async fn send(self, exchange: &mut Exchange<'_>, served: &Served, body: Bytes) -> Outcome {
        let content_type = exchange.request.headers.get(CONTENT_TYPE).cloned();
        let mut retry = Retry::new(self.resource);
        loop {
            let changed = match stored::if_readable(stored::for_update(exchange, self.resource).await?) {
                Ok(Some(stored)) => self.keep_newer_fields(exchange, &body, &stored)?,
                Ok(None) => None,
                Err(response) => return Ok(response.map(ReplyBody::whole)),
            };
            let Some(Translated { json, warnings, precondition }) = changed else {
                // An earlier attempt may have replaced both.
                exchange.request.headers.extend(content_type.map(|given| (CONTENT_TYPE, given)));
                exchange.set_body(None, body);
                return references::send(exchange, served, self.resource).await;
            };
            exchange.set_body(Some(JSON), exchange.charged(json));
            let response = references::send(exchange, served, self.resource).await?;
            if let Some(response) = retry.settle(exchange, response, precondition).await? {
                exchange.warnings.extend(warnings);
                return Ok(response);
            }
        }
    }

    /// `None` if the body can go as it is. One that can't be read here is left for the upstream to judge.
    fn keep_newer_fields(&self, exchange: &Exchange, body: &[u8], stored: &[u8]) -> Outcome<Option<Translated>> {
        let _parsed = exchange.room_to_parse([body, stored])?;
        let Some(message) = self.message else { return Ok(self.keep_in_metadata(body, stored)) };
        let mut update = match request::parse(body, self.format, Some(message)) {
            Ok(update) => update,
            // The upstream would take it, and lose what is hidden.
            Err(error) if exchange.shown_minor.is_some() && error.code == StatusCode::PAYLOAD_TOO_LARGE => {
                return Err(error.into());
            }
            Err(_) => return Ok(None),
        };
        let stored = json::value::parse_stored(stored).map_err(bad_reply)?;
        let warnings = Vec::from_iter(newer_fields::keep(&mut update, &stored, message, self.age));
        // Even if nothing is kept, another write may set a newer field before this one arrives.
        let may_add = precondition::is_optional(self.resource.group, self.resource.plural);
        let precondition = may_add.then(|| precondition::add(&mut update, &stored)).flatten();
        let is_changed = !warnings.is_empty() || precondition.is_some();
        Ok(is_changed.then(|| Translated { json: update.to_string().into(), warnings, precondition }))
    }

    /// The rest of a custom resource keeps its text. Its update always names a `resourceVersion`.
    fn keep_in_metadata(&self, body: &[u8], stored: &[u8]) -> Option<Translated> {
        let metadata = |object| json::value::parse_stored(&Node::Raw(object).remove("metadata")?.to_vec()).ok();
        let (mut update, message) = (metadata(body)?, Message::named("meta/v1.ObjectMeta")?);
        let warning = newer_fields::keep(&mut update, &metadata(stored)?, message, self.age)?;
        let mut object = Node::Raw(body);
        *object.member("metadata")? = Node::encode(&update);
        Some(Translated { json: object.to_vec(), warnings: vec![warning], precondition: None })
    }
}

/// Whether `body` sends back entries of `managedFields` that the release has not been shown whole.
fn has_filtered_metadata(body: &[u8], minor: u32) -> bool {
    let entry = Message::named("meta/v1.ManagedFieldsEntry");
    entry.is_some_and(|entry| entry.fields.iter().any(|field| !field.is_in(minor)))
        && memchr::memmem::find(body, b"\"managedFields\"").is_some()
}
