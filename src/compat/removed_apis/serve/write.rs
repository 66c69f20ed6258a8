//! Creates, updates, patches and rollbacks.

use bytes::Bytes;
use http::{Response, StatusCode};
use serde_json::json;

use super::exchange::{Exchange, JSON, Outcome};
use super::retry::Retry;
use super::served::Served;
use super::target::Target;
use super::{failure, old_patch, references, status, stored};
use crate::api::route::{Resource, Verb};
use crate::body::ReplyBody;
use crate::compat::removed_apis::convert::workload;
use crate::compat::removed_apis::fields::Fields;
use crate::compat::removed_apis::newer_fields::ClientAge;
use crate::compat::removed_apis::patch::PatchType;
use crate::compat::removed_apis::precondition;
use crate::compat::removed_apis::request::{self, Translated, Write};
use crate::compat::removed_apis::schema::Message;
use crate::compat::removed_apis::status_error::{StatusError, success};

pub async fn object(exchange: &mut Exchange<'_>, served: &Served, target: &Target<'_>) -> Outcome {
    let (body, format) = (exchange.body().await?, exchange.body_format());
    let typed = || ClientAge::in_removed_version(exchange.writer(), target.removed.release, format);
    let age = exchange.filtered_age(target.translation.message()).map(|age| age.reading(format)).or_else(typed);
    // A lease is renewed every few seconds, and has nothing to keep.
    let needs_object =
        exchange.call.route.verb() == Verb::Update && target.resource.name.is_some() && target.removed.kind != "Lease";
    let mut retry = Retry::new(target.resource);
    loop {
        let mut stored = None;
        if needs_object {
            match stored::if_readable(stored::for_update(exchange, target.resource).await?) {
                Ok(object) => stored = object,
                Err(response) => return Ok(response.map(ReplyBody::whole)),
            }
        }
        let parsed = exchange.room_to_parse([&body[..], stored.as_deref().unwrap_or_default()])?;
        let object = request::parse(&body, format, target.translation.message())?;
        let translated = write(target, stored.as_deref()).object(object, age)?;
        drop((parsed, stored));
        if let Some(response) = attempt(exchange, served, target, JSON, translated, &mut retry).await? {
            return Ok(response);
        }
    }
}

pub async fn patch(exchange: &mut Exchange<'_>, served: &Served, target: &Target<'_>) -> Outcome {
    let body = exchange.body().await?;
    let patch_type = exchange.patch_type().ok_or_else(|| {
        let message = "send a JSON patch, a merge patch, a strategic merge patch, or an apply in YAML";
        StatusError::new(StatusCode::UNSUPPORTED_MEDIA_TYPE, message)
    })?;
    let is_apply = patch_type == PatchType::Apply;
    let parse = || patch_type.parse(&body);
    let needs_object = target.translation.changes_patches() && !(is_apply && target.resource.subresource.is_some());
    let age = exchange.filtered_age(target.translation.message());
    let needs_object = needs_object || age.is_some() && old_patch::may_replace(exchange, &body, patch_type)?;
    if !needs_object || target.resource.name.is_none() {
        let parsed = exchange.room_to_parse([&body[..]])?;
        let translated = write(target, None).unchanged_patch(parse()?)?;
        drop(parsed);
        return Ok(send(exchange, served, target, patch_type.media_type(), translated.json).await?.0);
    }

    let mut retry = Retry::new(target.resource);
    loop {
        let stored = stored::for_patch(exchange, target.resource).await?;
        let stored = match if is_apply { stored::if_readable(stored) } else { stored.map(Some) } {
            Ok(stored) => stored,
            Err(response) => return Ok(response.map(ReplyBody::whole)),
        };
        let parsed = exchange.room_to_parse([&body[..], stored.as_deref().unwrap_or_default()])?;
        let write = write(target, stored.as_deref());
        let (translated, sent_type) = match patch_type {
            PatchType::Apply => (write.apply(parse()?, age)?, PatchType::Apply),
            _ => (write.patch(parse()?, patch_type, age)?, PatchType::Merge),
        };
        drop((parsed, stored));
        let media_type = sent_type.media_type();
        if let Some(response) = attempt(exchange, served, target, media_type, translated, &mut retry).await? {
            return Ok(response);
        }
    }
}

/// The subresource only ever set annotations, on which the deployment controller still acts.
pub async fn roll_back(exchange: &mut Exchange<'_>, target: &Target<'_>) -> Outcome {
    let (body, name) = (exchange.body().await?, target.resource.name.unwrap_or_default());
    let patch = {
        let _parsed = exchange.room_to_parse([&body[..]])?;
        let message = Message::of_kind(target.removed.api_version, "DeploymentRollback");
        let rollback = request::parse(&body, exchange.body_format(), message)?;
        if rollback.text("name") != name {
            return Err(StatusError::bad_request("the rollback's name must be the one in the path").into());
        }
        let mut patch = json!({"metadata": {"annotations": rollback.at("updatedAnnotations")}});
        patch.annotate(workload::ROLLBACK_TO, workload::revision(rollback.at("rollbackTo")));
        patch.to_string()
    };
    let response = stored::merge_patch(exchange, Resource { subresource: None, ..target.resource }, patch).await?;
    let response = response.map(ReplyBody::whole);
    if !response.status().is_success() {
        return failure::translate(exchange, target, response).await;
    }
    let mut done = success();
    done.put("code", 200);
    done.put("message", format!("rollback request for deployment \"{name}\" succeeded"));
    Ok(exchange.reply(StatusCode::OK, &done)?)
}

fn write<'a>(target: &'a Target, stored: Option<&'a [u8]>) -> Write<'a> {
    let may_add_precondition = precondition::is_optional(target.resource.group, target.resource.plural);
    Write { translation: target.translation, stored, served: &target.successor.plurals, may_add_precondition }
}

/// `None` if the write has to be made again from the object as it is now.
async fn attempt(
    exchange: &mut Exchange<'_>,
    served: &Served,
    target: &Target<'_>,
    media_type: &'static str,
    translated: Translated,
    retry: &mut Retry<'_>,
) -> Outcome<Option<Response<ReplyBody>>> {
    let Translated { json, warnings, precondition } = translated;
    status::check_view(exchange, target, &json)?;
    let (response, sent) = send(exchange, served, target, media_type, json).await?;
    let Some(response) = retry.settle(exchange, response, precondition).await? else { return Ok(None) };
    exchange.warnings.extend(warnings);
    status::write(exchange, target, response, &sent).await.map(Some)
}

/// Also returns the body that was sent.
async fn send(
    exchange: &mut Exchange<'_>,
    served: &Served,
    target: &Target<'_>,
    media_type: &'static str,
    json: Vec<u8>,
) -> Outcome<(Response<ReplyBody>, Bytes)> {
    let json = exchange.charged(json);
    exchange.set_body(Some(media_type), json.clone());
    Ok((references::send(exchange, served, target.resource).await?, json))
}
