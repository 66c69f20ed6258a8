//! Sends a write so that the references in it are stored with their successors, in any version.

use bytes::Bytes;
use http::StatusCode;

use super::exchange::{Exchange, Outcome};
use super::retry::Retry;
use super::served::{Availability, Served};
use super::{failure, stored};
use crate::api::media::Format;
use crate::api::route::{Resource, Verb};
use crate::body::ReplyBody;
use crate::compat::removed_apis::patch::PatchType;
use crate::compat::removed_apis::references::{self, Referrer, Successors};
use crate::compat::removed_apis::schema::Message;
use crate::compat::removed_apis::schema::decode::DecodeError;
use crate::compat::removed_apis::status_error::StatusError;
use crate::limits::Charge;

/// Takes the place of [`Exchange::send`]. A body that can't be read here is left for the upstream to refuse.
pub async fn send(exchange: &mut Exchange<'_>, served: &Served, resource: Resource<'_>) -> Outcome {
    let Some(body) = exchange.body_unless_large().await? else { return exchange.send().await };
    let referrer = Referrer::of(resource.group, resource.plural, exchange.may_add_rights);
    let format = match (exchange.call.route.verb(), exchange.patch_type()) {
        (Verb::Patch, Some(PatchType::Apply)) => Some(Format::Yaml),
        (Verb::Patch, Some(patch_type)) if resource.name.is_some() && referrer.is_touched_by(&body) => {
            return Box::pin(send_patch(exchange, served, resource, (body, patch_type))).await;
        }
        (Verb::Patch, _) => None,
        _ => exchange.body_format(),
    };
    let Some(format) = format else { return exchange.send().await };
    let successors = successors(exchange, served, referrer, &[&body]).await?;
    if successors.0.is_empty() {
        return exchange.send().await;
    }
    let edited = {
        let _parsed = (exchange.room_to_parse([&body[..]])?, room_to_add_rules(exchange, referrer, &body)?);
        references::edited((&body, format), referrer, message(resource), |object| referrer.store(object, &successors))
    };
    match edited {
        Ok(Some(edited)) => {
            exchange.set_body(None, exchange.charged(edited));
            send_edited(exchange, referrer).await
        }
        // The upstream would take it, and store the removed version.
        Err(error @ DecodeError::UnknownField(..)) => Err(StatusError::from(error).into()),
        Ok(None) | Err(_) => exchange.send().await,
    }
}

async fn send_edited(exchange: &mut Exchange<'_>, referrer: Referrer) -> Outcome {
    let response = exchange.send().await?;
    if referrer == Referrer::Role && response.status() == StatusCode::FORBIDDEN {
        return failure::explain_escalation(exchange, response).await;
    }
    Ok(response)
}

/// A rule may be copied for each of the five resources that have left `extensions`.
fn room_to_add_rules(exchange: &Exchange, referrer: Referrer, body: &[u8]) -> Result<Option<Charge>, StatusError> {
    (referrer == Referrer::Role).then(|| exchange.room_to_parse([body; 5])).transpose()
}

/// A patch may name only a part of a reference, so the stored object has to tell the rest.
async fn send_patch(
    exchange: &mut Exchange<'_>,
    served: &Served,
    resource: Resource<'_>,
    (body, patch_type): (Bytes, PatchType),
) -> Outcome {
    let referrer = Referrer::of(resource.group, resource.plural, exchange.may_add_rights);
    let message = message(resource);
    // Only a kind's own schema tells how its lists merge. A custom resource takes no such patch at all.
    if patch_type == PatchType::Strategic && message.is_none() {
        if !referrer.may_name_removed(&body) {
            return exchange.send().await;
        }
        let advice = "send a JSON patch or a merge patch to name a removed version in this resource";
        return Err(StatusError::new(StatusCode::UNSUPPORTED_MEDIA_TYPE, advice).into());
    }
    let mut retry = Retry::new(resource);
    loop {
        let stored = match stored::for_patch(exchange, resource).await? {
            Ok(stored) => stored,
            Err(response) if referrer == Referrer::Role || referrer.may_name_removed(&body) => {
                return Ok(response.map(ReplyBody::whole));
            }
            Err(_) => break,
        };
        let successors = successors(exchange, served, referrer, &[&body, &stored]).await?;
        if successors.0.is_empty() {
            break;
        }
        let patch = {
            let _parsed = exchange.room_to_parse([&body[..], &stored, &stored])?;
            let _added =
                (room_to_add_rules(exchange, referrer, &body)?, room_to_add_rules(exchange, referrer, &stored)?);
            let Ok(patch) = patch_type.parse(&body) else { break };
            referrer.patch(&stored, (patch, patch_type), message, &successors)?
        };
        let Some(patch) = patch else { break };
        exchange.set_body(Some(PatchType::Merge.media_type()), exchange.charged(patch.json));
        let response = send_edited(exchange, referrer).await?;
        if let Some(response) = retry.settle(exchange, response, patch.precondition).await? {
            return Ok(response);
        }
    }
    exchange.set_body(Some(patch_type.media_type()), body);
    exchange.send().await
}

async fn successors(
    exchange: &Exchange<'_>,
    served: &Served,
    referrer: Referrer,
    bodies: &[&[u8]],
) -> Outcome<Successors> {
    let mut successors = Vec::new();
    for removed in referrer.mentioned(bodies) {
        if let Availability::InSuccessor(successor) = served.availability(exchange, removed).await? {
            successors.push((removed, successor.api_version));
        }
    }
    Ok(Successors(successors))
}

pub fn message(resource: Resource) -> Option<&'static Message> {
    Message::of_resource(resource.group, resource.version, resource.plural)
}
