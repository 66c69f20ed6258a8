//! Deletes, whose options name the old version and whose default policy was another.

use super::exchange::{Exchange, JSON, Outcome};
use super::target::{Target, path_of};
use crate::codec::json::node::Node;
use crate::compat::removed_apis::convert::Difference;
use crate::compat::removed_apis::fields::Fields;
use crate::compat::removed_apis::request;
use crate::compat::removed_apis::schema::Message;
use crate::compat::removed_apis::status_error::StatusError;

const POLICY_OPTIONS: [&str; 2] = ["propagationPolicy", "orphanDependents"];

pub async fn send(exchange: &mut Exchange<'_>, target: &Target<'_>) -> Outcome {
    let body = exchange.body().await?;
    let orphans = target.removed.has(|difference| matches!(difference, Difference::OrphansOnDelete))
        && !waits_for_dependents(exchange, target).await?;
    // An apiserver reads the query only if there is no body.
    if body.is_empty() {
        if orphans && POLICY_OPTIONS.iter().all(|name| exchange.parameter(name).is_none()) {
            exchange.add_parameter("propagationPolicy=Orphan")?;
        }
    } else {
        let _parsed = exchange.room_to_parse([&body[..]])?;
        let mut options = request::parse(&body, exchange.body_format(), Message::of_kind("v1", "DeleteOptions"))?;
        options.put("apiVersion", "meta.k8s.io/v1");
        if orphans && POLICY_OPTIONS.iter().all(|name| options.at(name).is_null()) {
            options.put("propagationPolicy", "Orphan");
        }
        exchange.set_body(Some(JSON), exchange.charged(options.to_string().into()));
    }
    exchange.send().await
}

/// This finalizer overrode the default, but would not override the option that stands in for it.
async fn waits_for_dependents(exchange: &Exchange<'_>, target: &Target<'_>) -> Outcome<bool> {
    if target.resource.name.is_none() {
        return Ok(false);
    }
    let (stored, mut waits) = (exchange.get(path_of(target.resource)).await?, false);
    if !matches!(stored.status().as_u16(), 200 | 401 | 403 | 404) {
        return Err(StatusError::unanswered(stored.status(), "the object's finalizers").into());
    }
    Node::Raw(stored.body()).each("metadata.finalizers[]", &mut |name| waits |= name.is("foregroundDeletion"));
    Ok(waits)
}
