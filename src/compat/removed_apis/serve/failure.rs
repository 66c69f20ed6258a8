//! The upstream's `Status`, in the old version's words.

use bytes::Bytes;
use http::{Method, Response, StatusCode};
use serde_json::{Value, json};

use super::exchange::{Exchange, JSON, Outcome, format_of};
use super::target::Target;
use crate::api::route::{Resource, Verb};
use crate::body::ReplyBody;
use crate::codec::json;
use crate::compat::removed_apis::fields::Fields;
use crate::compat::removed_apis::status_error::StatusError;
use crate::compat::removed_apis::versions::{Removed, split};
use crate::compat::removed_apis::{request, rights};

pub async fn translate(exchange: &Exchange<'_>, target: &Target<'_>, response: Response<ReplyBody>) -> Outcome {
    let response = exchange.gather(response).await?;
    let status = match response.status() {
        // A refusal stays in the successor's words, since that is what a role has to name.
        StatusCode::FORBIDDEN => {
            let advice = missing_rule(exchange, target, &response).await?;
            status_in(&response).map(|mut status| {
                status.put("message", status.text("message").to_owned() + &advice.unwrap_or_default());
                status
            })
        }
        _ => renamed_status(target, &response),
    };
    Ok(match status {
        Some(status) => exchange.with_object(response, status.to_string().into())?,
        None => response.map(ReplyBody::whole),
    })
}

/// Takes the refusal of a role that has got rules for successors, which its writer may not know of.
pub async fn explain_escalation(exchange: &Exchange<'_>, response: Response<ReplyBody>) -> Outcome {
    let response = exchange.gather(response).await?;
    let names_successor = |status: &Value| {
        let mut groups = rights::extensions().flat_map(|row| row.successors).map(|successor| split(successor).0);
        groups.any(|group| status.text("message").contains(&format!("APIGroups:[\"{group}\"]")))
    };
    let Some(mut status) = status_in(&response).filter(names_successor) else {
        return Ok(response.map(ReplyBody::whole));
    };
    let cause = "vestibule: under --emulated-version, a rule for a resource that has left \"extensions\" also grants its \
                 successor; get the rights above, or have someone who holds them write the role";
    status.put("message", format!("{}\n{cause}", status.text("message")));
    Ok(exchange.with_object(response, status.to_string().into())?)
}

/// `None` if the body is not a `Status`.
pub fn renamed_status(target: &Target, response: &Response<Bytes>) -> Option<Value> {
    let (mut status, old, new) = (status_in(response)?, target.removed.group(), target.resource.group);
    if status.text("details.group") == new {
        status.put("details.group", old);
    }
    for name in [target.removed.plural, target.removed.kind] {
        if let Some(Value::String(message)) = status.get_mut("message") {
            *message = message.replacen(&format!("{name}.{new} "), &format!("{name}.{old} "), 1);
        }
    }
    Some(status)
}

/// What to add to a refusal if the caller's roles allow the request as it was sent, but not as it was translated.
async fn missing_rule(
    exchange: &Exchange<'_>,
    target: &Target<'_>,
    refusal: &Response<Bytes>,
) -> Outcome<Option<String>> {
    let (Removed { api_version, plural, .. }, new) = (target.removed, target.resource.group);
    let is_rollback = target.resource.subresource == Some("rollback");
    let is_from_authorizer = |status: Value| status.text("message").contains(&format!("in API group \"{new}\""));
    let is_suspect =
        (target.removed.group() != new || is_rollback) && status_in(refusal).is_some_and(is_from_authorizer);
    if !is_suspect || !is_allowed(exchange, target.removed).await? {
        return Ok(None);
    }
    let (verb, resource) = match (exchange.call.route.verb(), target.resource.subresource) {
        _ if is_rollback => (Verb::Patch, plural.to_string()),
        (verb, Some(subresource)) => (verb, format!("{plural}/{subresource}")),
        (verb, None) => (verb, plural.to_string()),
    };
    let rule = json!({"apiGroups": [new], "resources": [resource], "verbs": [verb.as_str()]});
    Ok(Some(format!(
        ". vestibule: your role allows this only as it was in {api_version}, which is now served from {}; \
         add this rule to the role: {rule}",
        target.successor.api_version,
    )))
}

/// Whether the upstream's authorizer allows the request as the client has sent it.
pub async fn is_allowed(exchange: &Exchange<'_>, removed: &Removed) -> Outcome<bool> {
    let (group, version) = split(removed.api_version);
    let Some(asked) = exchange.call.route.resource() else { return Ok(false) };
    is_allowed_on(exchange, Resource { group, version, ..asked }).await
}

/// Whether the upstream's authorizer allows the request's verb on this resource.
pub async fn is_allowed_on(exchange: &Exchange<'_>, resource: Resource<'_>) -> Outcome<bool> {
    let review = json!({"spec": {"resourceAttributes": {
        "verb": exchange.call.route.verb().as_str(),
        "group": resource.group,
        "version": resource.version,
        "resource": resource.plural,
        "subresource": resource.subresource,
        "namespace": resource.namespace,
        "name": resource.name,
    }}});
    let path = "/apis/authorization.k8s.io/v1/selfsubjectaccessreviews".into();
    let response = exchange.ask(Method::POST, path, Some((JSON, review.to_string().into()))).await?;
    match response.status() {
        status if status.is_success() => {
            Ok(json::value::parse(response.body()).is_ok_and(|review| *review.at("status.allowed") == true))
        }
        StatusCode::FORBIDDEN => Ok(false),
        StatusCode::UNAUTHORIZED => Err(StatusError::new(StatusCode::UNAUTHORIZED, "Unauthorized").into()),
        status => Err(StatusError::unanswered(status, "what you may do").into()),
    }
}

fn status_in(response: &Response<Bytes>) -> Option<Value> {
    request::parse(response.body(), format_of(response), None).ok().filter(|status| status.text("kind") == "Status")
}
