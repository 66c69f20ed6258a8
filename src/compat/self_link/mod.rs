//! `metadata.selfLink`, put back into replies for clients from before Kubernetes 1.20.

mod buffered;
mod json;
mod links;
pub mod protobuf;
mod rewriter;
#[cfg(test)]
mod tests;
mod yaml;

use std::borrow::Cow;
use std::sync::Arc;

use bytes::BytesMut;
use futures_util::future::BoxFuture;
use http::header::ACCEPT;
use http::{Response, StatusCode};
use tracing::warn;

use self::buffered::{Buffered, hold_and_relink};
pub use self::links::Links;
pub use self::rewriter::Rewriter;
use super::clients::may_read_links;
use super::repair::{Call, Next, Repair, RepairResult};
use super::rewrite::Rewrite;
use super::usage::{Need, Use};
use crate::api::media::Format;
use crate::body::{BodyError, ReplyBody};
use crate::codec::{CodecError, Transform};
use crate::config::LinkPolicy;
use crate::limits::Consumer;
use crate::telemetry::Meter;
use crate::telemetry::log::is_within_rate;
use crate::upstream::Outbound;

const USED: Use = Use::of(Need::SelfLink, "nothing, if it also works when --self-link-never names it");
/// A reply that is no longer is rewritten at once.
const ONE_PIECE: usize = 16 * 1024;

pub struct SelfLink {
    policy: LinkPolicy,
}

impl SelfLink {
    pub fn new(policy: LinkPolicy) -> Self {
        Self { policy }
    }
}

impl Repair for SelfLink {
    fn applies(&self, call: &Call) -> bool {
        self.policy.wants_links(call.user_agent, call.identity)
    }

    fn run<'a>(&'a self, call: &'a Call, mut request: Outbound, next: Next<'a>) -> BoxFuture<'a, RepairResult> {
        Box::pin(async move {
            let plan = Plan::new(call, &mut request);
            let response = next.send(request).await?;
            match plan {
                Some(plan) if response.status().is_success() => {
                    note(call);
                    plan.apply(call, response).await
                }
                Some(plan) if response.status() == StatusCode::SWITCHING_PROTOCOLS && call.route.is_watch() => {
                    note(call);
                    call.meter.rewrite("websocket", "rewritten");
                    Ok(response.map(|body| body.transformed(Rewriter::websocket(plan.links), call.consumer)))
                }
                _ => Ok(response),
            }
        })
    }
}

fn note(call: &Call) {
    if may_read_links(call.user_agent) {
        call.note(USED);
    }
}

/// What must be remembered of a request to give its reply links.
struct Plan {
    links: Links,
    rewrite: Rewrite,
    is_write: bool,
}

impl Plan {
    /// Also makes the request ask for a reply that can be read.
    fn new(call: &Call, request: &mut Outbound) -> Option<Self> {
        let links = Links::for_route(call.route)?;
        let rewrite = Rewrite::prepare(request);
        Some(Self { links: links.accepting(request.headers.get(ACCEPT)), rewrite, is_write: !request.method.is_safe() })
    }

    async fn apply(self, call: &Call<'_>, response: Response<ReplyBody>) -> RepairResult {
        let (mut head, mut body) = response.into_parts();
        let Some((format, length)) = Rewrite::open(call, &mut head, &mut body) else {
            call.meter.rewrite("other", "unsupported");
            return Ok(Response::from_parts(head, body));
        };

        let (meter, label) = (call.meter, label(format));
        let mut result = "rewritten";
        if length.is_some_and(|length| length <= ONE_PIECE) && !call.route.is_watch() {
            body = body.gather(ONE_PIECE).await?;
        }
        let is_collection = self.links.is_collection();
        let rewritten = |body, rewriter| {
            Noted { rewriter, meter: Cow::Borrowed(meter), label }.apply(body, is_collection, call.consumer)
        };
        body = match format {
            Format::Json => rewritten(body, Rewriter::json(self.links))?,
            Format::Yaml => rewritten(body, Rewriter::yaml(self.links))?,
            Format::ProtobufWatch => rewritten(body, Rewriter::protobuf_watch(self.links))?,
            Format::Protobuf => match Box::pin(hold_and_relink(body, &self.links, call.consumer)).await {
                Ok(Buffered::Relinked(body)) => body,
                // The write has happened, and an error would make the client repeat it.
                Ok(Buffered::OverBudget(body, _)) if self.is_write => {
                    result = "over_budget";
                    body
                }
                Ok(Buffered::OverBudget(_, error)) => {
                    meter.rewrite(label, "over_budget");
                    return Err(error.into());
                }
                Err(error) => {
                    if let BodyError::Codec(cause) = error {
                        note_failure(meter, label, cause);
                    }
                    return Err(error.into());
                }
            },
        };
        meter.rewrite(label, result);

        self.rewrite.close(call, head, body, length).await
    }
}

fn label(format: Format) -> &'static str {
    match format {
        Format::Json => "json",
        Format::Yaml => "yaml",
        Format::Protobuf | Format::ProtobufWatch => "protobuf",
    }
}

/// A rewriter whose failures are counted and logged.
struct Noted<'a> {
    rewriter: Rewriter,
    meter: Cow<'a, Meter>,
    label: &'static str,
}

impl Noted<'_> {
    fn apply(mut self, body: ReplyBody, is_collection: bool, consumer: &Arc<Consumer>) -> Result<ReplyBody, BodyError> {
        let Some(whole) = body.as_whole().filter(|whole| whole.len() <= ONE_PIECE) else {
            let owned =
                Noted { meter: Cow::Owned(self.meter.into_owned()), rewriter: self.rewriter, label: self.label };
            let body = body.transformed(owned, consumer);
            return Ok(if is_collection { body.batched(consumer) } else { body });
        };
        let mut out = BytesMut::new();
        self.push(whole, &mut out)?;
        self.finish(&mut out)?;
        Ok(body.replaced(out.freeze()))
    }
}

impl Transform for Noted<'_> {
    fn push(&mut self, chunk: &[u8], out: &mut BytesMut) -> Result<(), CodecError> {
        self.rewriter.push(chunk, out).inspect_err(|cause| note_failure(&self.meter, self.label, *cause))
    }

    fn finish(&mut self, out: &mut BytesMut) -> Result<(), CodecError> {
        self.rewriter.finish(out).inspect_err(|cause| note_failure(&self.meter, self.label, *cause))
    }

    fn held(&self) -> usize {
        self.rewriter.held()
    }
}

fn note_failure(meter: &Meter, format: &'static str, cause: CodecError) {
    meter.rewrite(format, "failed");
    if is_within_rate(meter, "broken_reply") {
        warn!(cluster = meter.cluster(), format, %cause, "aborted a reply that could not be given its links");
    }
}
