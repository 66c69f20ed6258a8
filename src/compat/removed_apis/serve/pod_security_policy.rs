//! PodSecurityPolicy, which has no successor: a 404 that says so, or a resource that forgets what it is given.

use std::time::Duration;

use bytes::Bytes;
use futures_util::{FutureExt, StreamExt};
use http::{Response, StatusCode};
use serde_json::json;

use super::current;
use super::exchange::{Exchange, Outcome, with_body};
use super::failure::is_allowed;
use crate::api::media::Format;
use crate::api::route::Verb;
use crate::codec::protobuf::write;
use crate::compat::removed_apis::accept::View;
use crate::compat::removed_apis::patch::PatchType;
use crate::compat::removed_apis::request;
use crate::compat::removed_apis::status_error::{StatusError, success};
use crate::compat::removed_apis::versions::Removed;
use crate::upstream::{Pool, ReplyBody};

/// About as long as an apiserver's watch.
const LONGEST_WATCH_SECONDS: u64 = 30 * 60;

/// The upstream is asked all the same, so that a caller whom it refuses is told so.
pub async fn explain_absence(exchange: &mut Exchange<'_>, Removed { kind, release, .. }: &Removed) -> Outcome {
    let response = exchange.send().await?;
    if response.status() != StatusCode::NOT_FOUND {
        return Ok(response);
    }
    let message = format!(
        "the server could not find the requested resource: {kind} is unavailable in v{release}+ and has no successor; \
         use Pod Security Admission, or have policies accepted but not enforced with --discard-pod-security-policies"
    );
    Err(StatusError::new(StatusCode::NOT_FOUND, message).into())
}

pub async fn discard(exchange: &mut Exchange<'_>, removed: &'static Removed) -> Outcome {
    let (Removed { plural, kind, .. }, verb) = (removed, exchange.call.route.verb());
    exchange.warnings.push(format!("{kind} has no successor: vestibule discards it, and nothing is enforced"));
    exchange.call.meter.removed_api(removed.release);
    if !is_allowed(exchange, removed).await? {
        let message = format!("the API server does not allow you to {} {plural}.{}", verb.as_str(), removed.group());
        return Err(StatusError::new(StatusCode::FORBIDDEN, message).into());
    }
    match verb {
        Verb::Create => echo(exchange, StatusCode::CREATED, exchange.body_format()).await,
        Verb::Update => echo(exchange, StatusCode::OK, exchange.body_format()).await,
        Verb::Patch if current::patch_type(exchange) == Some(PatchType::Apply) => {
            echo(exchange, StatusCode::CREATED, Some(Format::Yaml)).await
        }
        Verb::List | Verb::DeleteCollection => empty_list(exchange, removed),
        Verb::Watch if exchange.request.pool != Pool::Upgrade => silent_watch(exchange),
        Verb::Delete => Ok(exchange.reply(StatusCode::OK, &success())?),
        _ => Err(StatusError::new(StatusCode::NOT_FOUND, format!("no {kind} is stored: each is discarded")).into()),
    }
}

/// The schema lacks the kind, so protobuf stays protobuf and all else is JSON. Clients go by a reply's own format.
async fn echo(exchange: &mut Exchange<'_>, code: StatusCode, format: Option<Format>) -> Outcome {
    let body = exchange.body().await?;
    let _parsed = exchange.room_to_parse([&body[..]])?;
    Ok(match format {
        Some(Format::Protobuf) => whole(code, Format::Protobuf, body),
        _ => whole(code, Format::Json, exchange.charged(request::parse(&body, format, None)?.to_string().into())),
    })
}

fn empty_list(exchange: &Exchange, removed: &Removed) -> Outcome {
    let accepted = exchange.accepted()?;
    let (api_version, kind) = match accepted.view {
        View::Metadata => ("meta.k8s.io/v1", "PartialObjectMetadataList".into()),
        _ => (removed.api_version, format!("{}List", removed.kind)),
    };
    if accepted.format == Format::Protobuf {
        return Ok(whole(
            StatusCode::OK,
            accepted.format,
            write::envelope(api_version.as_bytes(), kind.as_bytes(), 0).into(),
        ));
    }
    Ok(exchange
        .reply(StatusCode::OK, &json!({"kind": kind, "apiVersion": api_version, "metadata": {}, "items": []}))?)
}

fn silent_watch(exchange: &Exchange) -> Outcome {
    let seconds = exchange.parameter("timeoutSeconds").and_then(|seconds| seconds.parse().ok());
    let seconds = seconds.filter(|seconds| (1..LONGEST_WATCH_SECONDS).contains(seconds));
    let timeout = tokio::time::sleep(Duration::from_secs(seconds.unwrap_or(LONGEST_WATCH_SECONDS)));
    let silence = timeout.into_stream().filter_map(|()| async { None });
    Ok(with_body(Response::new(()), exchange.accepted()?.format, ReplyBody::streamed(silence)))
}

fn whole(code: StatusCode, format: Format, body: Bytes) -> Response<ReplyBody> {
    let mut response = with_body(Response::new(()), format, ReplyBody::Whole(body));
    *response.status_mut() = code;
    response
}
