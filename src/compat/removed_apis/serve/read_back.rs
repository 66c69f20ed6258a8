//! Shows a single object as its client wrote it. Lists and watches show what is stored, and are not looked into.

use http::Response;
use http::header::CONTENT_ENCODING;

use super::exchange::{Exchange, Outcome, format_of, with_body};
use super::references::message;
use crate::api::route::{Resource, Verb};
use crate::body::ReplyBody;
use crate::codec::json;
use crate::compat::removed_apis::applied;
use crate::compat::removed_apis::convert::ingress;
use crate::compat::removed_apis::references::{self, Referrer};
use crate::compat::removed_apis::versions::Removed;
use crate::compat::repair::{Call, RepairError};
use crate::compat::user_agent::is_control_plane;

/// An apiserver compresses a larger reply for most clients.
const LARGEST_OBJECT: usize = 128 << 10;

/// The resource, if the reply is one of its objects. The garbage collector and the autoscaler read what is stored.
pub fn resource<'a>(call: &Call<'a>) -> Option<Resource<'a>> {
    let is_single = matches!(call.route.verb(), Verb::Get | Verb::Create | Verb::Update | Verb::Patch);
    let resource = call.route.resource().filter(|resource| matches!(resource.subresource, None | Some("status")));
    resource.filter(|_| is_single && !is_control_plane(call.user_agent))
}

/// Takes the reply in the client's own version and format.
pub async fn show(exchange: &Exchange<'_>, response: Response<ReplyBody>) -> Outcome {
    let is_readable = response.status().is_success() && !response.headers().contains_key(CONTENT_ENCODING);
    let Some((resource, format)) = resource(exchange.call).zip(format_of(&response)).filter(|_| is_readable) else {
        return Ok(response);
    };
    let (head, body) = response.into_parts();
    let response = Response::from_parts(head, body.gather(LARGEST_OBJECT).await.map_err(RepairError::from)?);
    let Some(body) = response.body().as_whole() else { return Ok(response) };
    let removed = Removed::of(resource);
    let applied_in = removed.filter(|removed| applied::may_have_mark(body, removed.api_version));
    let hides_path_types =
        removed.is_some() && resource.plural == "ingresses" && exchange.call.user_agent.starts_with("kubectl");
    let referrer = Referrer::of(resource.group, resource.plural, exchange.may_add_rights);
    if applied_in.is_none() && !hides_path_types && !referrer.may_have_marks(body) {
        return Ok(response);
    }
    let show = |object: &mut _| {
        referrer.show(object);
        // Terraform plans to remove every annotation that it has not written.
        if exchange.call.user_agent.to_ascii_lowercase().contains("terraform") {
            references::hide_notice(object);
        }
        if let Some(removed) = applied_in {
            applied::hide_mark(object, removed.api_version);
        }
        if hides_path_types {
            ingress::hide_default_path_types(object);
        }
    };
    let _parsed = exchange.call.consumer.charge(2 * json::value::tree_size(body));
    // A write has happened by now, so an object that can't be edited is shown as it is stored.
    let Ok(Some(shown)) = references::edited((body, format), referrer, message(resource), show) else {
        return Ok(response);
    };
    Ok(with_body(response, format, ReplyBody::whole(exchange.charged(shown))))
}
