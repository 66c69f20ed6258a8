//! An old client's writes in any version: its references to removed versions, and the fields that it doesn't know.

use super::exchange::{Exchange, Outcome};
use super::old_patch::OldPatch;
use super::old_update::OldUpdate;
use super::references;
use super::served::Served;
use crate::api::route::Verb;

/// Sends a request that needs no translation. A body that can't be read here is left for the upstream to refuse.
pub async fn forward(exchange: &mut Exchange<'_>, served: &Served) -> Outcome {
    let route = exchange.call.route;
    let resource = route.resource().filter(|_| matches!(route.verb(), Verb::Create | Verb::Update | Verb::Patch));
    if let Some(resource) = resource
        && let Some(body) = exchange.body_unless_large().await?
    {
        if let Some(update) = OldUpdate::of(exchange, resource, &body) {
            return Box::pin(update.send(exchange, served, body)).await;
        }
        if route.verb() == Verb::Patch
            && let Some(patch) = OldPatch::of(exchange, resource, &body)?
        {
            return Box::pin(patch.send(exchange, served, body)).await;
        }
        return references::send(exchange, served, resource).await;
    }
    exchange.send().await
}
