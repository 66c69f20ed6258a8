//! `?export`, with which an apiserver up to 1.20 returned an object without what ties it to its cluster.

mod strategy;

use futures_util::future::BoxFuture;
use http::{Response, StatusCode};
use serde_json::Value;

use crate::api::media::Format;
use crate::api::route::{Resource, Verb};
use crate::body::ReplyBody;
use crate::codec::json;
use crate::compat::removed_apis::accept::View;
use crate::compat::removed_apis::encoding::encode;
use crate::compat::removed_apis::fields::Fields;
use crate::compat::removed_apis::schema::Message;
use crate::compat::removed_apis::serve::exchange::{Exchange, Outcome, bad_reply, format_of, with_body};
use crate::compat::removed_apis::serve::turns::Turns;
use crate::compat::removed_apis::status_error::StatusError;
use crate::compat::repair::{Call, Next, Repair, RepairResult};
use crate::config::RemovedApisPolicy;
use crate::upstream::Outbound;

const LAST_MINOR_WITH_EXPORT: u32 = 20;
/// Before, an object had `managedFields` only after a server-side apply.
const FIRST_MINOR_TRACKING_EVERY_OBJECT: u32 = 18;

pub struct Export(pub RemovedApisPolicy);

impl Repair for Export {
    fn applies(&self, call: &Call) -> bool {
        call.route.has_flag("export")
            && exported(call).is_some()
            && self.0.client_minor(call.user_agent, call.identity).is_some_and(|minor| minor <= LAST_MINOR_WITH_EXPORT)
    }

    fn run<'a>(&'a self, call: &'a Call, request: Outbound, next: Next<'a>) -> BoxFuture<'a, RepairResult> {
        Box::pin(async move {
            let turns = Turns::default();
            let mut exchange = Exchange::new(call, request, next, &turns);
            let minor = self.0.client_minor(call.user_agent, call.identity);
            let outcome = answer(&mut exchange, minor).await;
            exchange.finish(outcome)
        })
    }
}

/// A list ignored the parameter, and a subresource or a ComponentStatus refused it. The upstream still does both.
fn exported<'a>(call: &Call<'a>) -> Option<Resource<'a>> {
    let resource = call.route.resource().filter(|_| call.route.verb() == Verb::Get && !call.route.is_head())?;
    let is_stored = resource.subresource.is_none() && (resource.group, resource.plural) != ("", "componentstatuses");
    is_stored.then_some(resource)
}

async fn answer(exchange: &mut Exchange<'_>, minor: Option<u32>) -> Outcome {
    let accepted = exchange.accepted()?;
    exchange.add_parameter("export=false")?;
    let Some(resource) = exported(exchange.call).filter(|_| accepted.view != View::Table) else {
        return exchange.send().await;
    };
    exchange.set_accept(accepted.in_json);
    let response = exchange.send().await?;
    if format_of(&response) != Some(Format::Json) {
        return Ok(response);
    }
    let response = exchange.gather(response).await?;
    if response.status() != StatusCode::OK {
        return Ok(response.map(ReplyBody::whole));
    }

    let _parsed = exchange.room_to_parse([response.body()])?;
    let mut object = json::value::parse_stored(response.body()).map_err(bad_reply)?;
    let is_exact = exchange.call.route.has_flag("exact");
    strategy::export_metadata(&mut object, is_exact);
    if minor.is_some_and(|minor| minor < FIRST_MINOR_TRACKING_EVERY_OBJECT) {
        strategy::drop_managers_unless_applied(&mut object);
    }
    match Message::of_resource(resource.group, resource.version, resource.plural) {
        _ if accepted.view == View::Metadata => {}
        Some(_) => strategy::export_builtin(&mut object, resource, is_exact)?,
        None => {
            let drops_status = object.get("status").is_some() && has_status_subresource(exchange, resource).await?;
            strategy::export_custom(&mut object, drops_status);
        }
    }
    reply(exchange, response, &object, accepted.format)
}

async fn has_status_subresource(exchange: &Exchange<'_>, resource: Resource<'_>) -> Outcome<bool> {
    let discovery: Vec<_> = exchange.call.route.raw_path().split('/').filter(|part| !part.is_empty()).take(3).collect();
    let response = exchange.get(format!("/{}", discovery.join("/"))).await?;
    if response.status() != StatusCode::OK {
        return Err(StatusError::unanswered(response.status(), "the resource's subresources").into());
    }
    let _parsed = exchange.room_to_parse([response.body()])?;
    let list = json::value::parse(response.body()).map_err(bad_reply)?;
    let name = format!("{}/status", resource.plural);
    Ok(list.list("resources").iter().any(|entry| entry.text("name") == name))
}

fn reply<T>(exchange: &Exchange<'_>, response: Response<T>, object: &Value, format: Format) -> Outcome {
    let has_protobuf = Message::of_kind(object.text("apiVersion"), object.text("kind")).is_some();
    let format = if format == Format::Protobuf && !has_protobuf { Format::Json } else { format };
    let body = encode(object.to_string().into(), format).map_err(bad_reply)?;
    Ok(with_body(response, format, ReplyBody::whole(exchange.charged(body))))
}
