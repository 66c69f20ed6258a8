//! Removes what a chart has dropped from an object that it moves to another group.
//!
//! Since 3.17.1, Helm doesn't find such an object in the former manifest. Its patch then deletes nothing in an upgrade,
//! and in a rollback all that other writers have set.

use bytes::Bytes;
use http::{Method, Response};

use super::exchange::{Exchange, Outcome};
use super::retry::Retry;
use super::stored;
use super::target::path_of;
use crate::api::route::Resource;
use crate::body::ReplyBody;
use crate::compat::removed_apis::fields::Fields;
use crate::compat::removed_apis::helm_move::Move;
use crate::compat::removed_apis::request;
use crate::compat::removed_apis::schema::Message;
use crate::compat::removed_apis::status_error::StatusError;

/// Corrects Helm's own patch, so that the object changes once and Helm reports a refusal.
pub async fn with_patch(exchange: &mut Exchange<'_>, resource: Resource<'_>, moved: &Move) -> Outcome<()> {
    let body = exchange.body().await?;
    let stored = stored::for_patch(exchange, resource).await?.map_err(|refusal| not_removed(&refusal))?;
    let _parsed = exchange.room_to_parse([&body[..], &stored, &moved.former.json, &moved.next.json])?;
    let patch = moved.correct(&body, &stored)?;
    exchange.set_body(None, exchange.charged(patch));
    Ok(())
}

/// For the delete of the former version. Helm may have sent no patch, or an apply by a manager that owned nothing.
pub async fn at_delete(exchange: &mut Exchange<'_>, resource: Resource<'_>, moved: &Move) -> Outcome<()> {
    if is_dry_run(exchange).await? {
        return Ok(());
    }
    let mut retry = Retry::new(resource);
    loop {
        let stored = stored::for_update(exchange, resource).await?.map_err(|refusal| not_removed(&refusal))?;
        let parsed = exchange.room_to_parse([&stored[..], &stored, &moved.former.json, &moved.next.json])?;
        let Some((patch_type, patch)) = moved.remainder(&stored)? else { return Ok(()) };
        drop((parsed, stored));
        let body = Some((patch_type.media_type(), patch.json));
        let response = exchange.ask(Method::PATCH, path_of(resource), body).await?;
        match retry.settle(exchange, response.map(ReplyBody::whole), patch.precondition).await? {
            Some(response) if response.status().is_success() => return Ok(()),
            Some(response) => {
                let error = not_removed(&exchange.gather(response).await?);
                // Helm 3 ignores a failed delete, but prints a warning.
                exchange.warnings.push(error.message.clone());
                return Err(error.into());
            }
            None => {}
        }
    }
}

async fn is_dry_run(exchange: &mut Exchange<'_>) -> Outcome<bool> {
    let body = exchange.body().await?;
    let is_in_query = exchange.parameter("dryRun").is_some();
    if is_in_query || body.is_empty() {
        return Ok(is_in_query);
    }
    let _parsed = exchange.room_to_parse([&body[..]])?;
    let options = request::parse(&body, exchange.body_format(), Message::of_kind("v1", "DeleteOptions"))?;
    Ok(!options.list("dryRun").is_empty())
}

fn not_removed(refusal: &Response<Bytes>) -> StatusError {
    let message = format!("what the chart has dropped can't be removed from the object{}", stored::cause(refusal));
    StatusError::new(refusal.status(), message)
}
