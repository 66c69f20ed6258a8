//! Access reviews, in any version, as they are about to reach the upstream. They answer for the translated request.

use std::sync::Arc;

use futures_util::future::BoxFuture;
use http::{HeaderValue, Response};
use serde_json::Value;

use super::exchange::{Exchange, JSON, Outcome, bad_reply};
use super::references::message;
use super::served::{Availability, Served};
use super::turns::Turns;
use crate::api::route::{Resource, Route, Verb};
use crate::body::ReplyBody;
use crate::codec::json;
use crate::compat::removed_apis::fields::Fields;
use crate::compat::removed_apis::request;
use crate::compat::removed_apis::rights::{self, EXTENSIONS};
use crate::compat::removed_apis::versions::{REMOVED, Removed, split};
use crate::compat::repair::{Call, Next, Repair, RepairResult};
use crate::config::RemovedApisPolicy;
use crate::upstream::Outbound;

const ATTRIBUTES: &str = "spec.resourceAttributes";
const RULES: &str = "status.resourceRules";

pub struct Reviews {
    pub(super) policy: RemovedApisPolicy,
    pub(super) served: Arc<Served>,
}

impl Repair for Reviews {
    fn applies(&self, call: &Call) -> bool {
        review(call.route).is_some() && self.policy.serves(call.user_agent, call.identity)
    }

    fn run<'a>(&'a self, call: &'a Call, request: Outbound, next: Next<'a>) -> BoxFuture<'a, RepairResult> {
        Box::pin(async move {
            // A translation has changed the path, and sends its own reads this way too.
            let route = Route::parse(&request.method, &request.path).ok();
            let Some(resource) = route.as_ref().and_then(review) else { return next.send(request).await };
            let turns = Turns::default();
            let mut exchange = Exchange::new(call, request, next, &turns);
            let outcome = match resource.plural {
                "selfsubjectrulesreviews" => review_rules(&mut exchange, &self.served).await,
                _ => review_access(&mut exchange, &self.served, resource).await,
            };
            exchange.finish(outcome)
        })
    }
}

fn review(route: &Route) -> Option<Resource<'_>> {
    route.resource().filter(|resource| resource.group == "authorization.k8s.io" && route.verb() == Verb::Create)
}

/// A body that can't be read here is left for the upstream to judge.
async fn review_access(exchange: &mut Exchange<'_>, served: &Served, resource: Resource<'_>) -> Outcome {
    let Some(body) = exchange.body_unless_large().await? else { return exchange.send().await };
    let _parsed = exchange.room_to_parse([&body[..]])?;
    let Ok(mut review) = request::parse(&body, exchange.body_format(), message(resource)) else {
        return exchange.send().await;
    };
    let asked = review.at(ATTRIBUTES).clone();
    let mut answer = None;
    // A wildcard stands for several requests, which must all be allowed.
    for attributes in translations(exchange, served, &asked).await? {
        review.put(ATTRIBUTES, attributes);
        exchange.set_body(Some(JSON), exchange.charged(review.to_string().into()));
        let mut is_allowed = false;
        let restore = |review: &mut Value| {
            is_allowed = *review.at("status.allowed") == true;
            review.put(ATTRIBUTES, asked.clone());
        };
        answer = Some(send_and_edit(exchange, restore).await?);
        if !is_allowed {
            break;
        }
    }
    match answer {
        Some(answer) => Ok(answer),
        None => exchange.send().await,
    }
}

/// Empty if such a request is authorized as it is.
async fn translations(exchange: &Exchange<'_>, served: &Served, asked: &Value) -> Outcome<Vec<Value>> {
    let is_asked = |row: &&Removed| match (asked.text("group"), asked.text("resource")) {
        (group, _) if group != row.group() => false,
        (EXTENSIONS, "*") => true,
        (group, plural) => plural == row.plural && (group == EXTENSIONS || rights::is_rollback(asked, row)),
    };
    let rows: Vec<_> = REMOVED.iter().filter(is_asked).collect();
    let mut translations = Vec::new();
    for row in rows {
        if let Availability::InSuccessor(successor) = served.availability(exchange, row).await? {
            translations.push(rights::translated_attributes(asked, row, split(successor.api_version)));
        }
    }
    Ok(translations)
}

async fn review_rules(exchange: &mut Exchange<'_>, served: &Served) -> Outcome {
    let mut moved = Vec::new();
    for row in rights::extensions() {
        if let Availability::InSuccessor(successor) = served.availability(exchange, row).await? {
            moved.push((row, split(successor.api_version).0));
        }
    }
    send_and_edit(exchange, |review| review.put(RULES, rights::in_effect(review.list(RULES), &moved))).await
}

async fn send_and_edit(exchange: &mut Exchange<'_>, edit: impl FnOnce(&mut Value)) -> Outcome {
    exchange.set_accept(HeaderValue::from_static(JSON));
    let response = exchange.send().await?;
    let (head, body) = exchange.gather(response).await?.into_parts();
    let _parsed = exchange.room_to_parse([&body[..]])?;
    let review = match json::value::parse_stored(&body) {
        Ok(mut review) if head.status.is_success() => {
            edit(&mut review);
            review
        }
        Err(error) if head.status.is_success() => return Err(bad_reply(error).into()),
        _ => return Ok(Response::from_parts(head, ReplyBody::whole(body))),
    };
    Ok(exchange.with_object(Response::from_parts(head, ()), review.to_string().into())?)
}
