//! Runs a reply through the selfLink rewriter, with what that means for compression and length.

use futures_util::TryStreamExt;
use futures_util::stream::try_unfold;
use http::header::{ACCEPT, ACCEPT_ENCODING, CONTENT_ENCODING, CONTENT_LENGTH, CONTENT_TYPE, USER_AGENT, VARY};
use http::request::Parts;
use http::{HeaderValue, Response};
use http_body::Body;
use tracing::warn;

use super::protobuf_budget::{Held, ProtobufBudget};
use super::pump::{Pace, Pump};
use super::{BodyError, Failure, ReplyBody};
use crate::authn::Admitted;
use crate::cluster::Cluster;
use crate::rewrite::gzip::{Deflater, Inflater};
use crate::rewrite::{self, Format, Links, Rewriter};
use crate::route::Route;
use crate::telemetry::Meter;
use crate::telemetry::log::has_room;

/// The apiserver compresses replies that are larger.
pub const SMALL_REPLY: usize = 128 * 1024;

/// The decision that a request's reply gets links.
pub struct Linking {
    links: Links,
    wants_gzip: bool,
    is_watch: bool,
    is_write: bool,
    meter: Meter,
}

impl Linking {
    /// Also makes the request ask for a reply that can be read.
    pub fn plan(cluster: &Cluster, route: &Route, admitted: &Admitted, head: &mut Parts) -> Option<Self> {
        let headers = &mut head.headers;
        if route.is_watch() {
            // Compression would hide where events end, which shutdown needs to know even without links.
            headers.remove(ACCEPT_ENCODING);
        }
        let user_agent = headers.get(USER_AGENT).and_then(|agent| std::str::from_utf8(agent.as_bytes()).ok());
        if !cluster.config.links.wants_links(user_agent.unwrap_or(""), admitted.identity()) {
            return None;
        }
        let links = Links::for_route(route)?;
        if let Some(accept) = headers.get(ACCEPT).and_then(rewrite::rewritable_accept) {
            headers.insert(ACCEPT, accept);
        }
        let wants_gzip = rewrite::accepts_gzip(headers);
        headers.remove(ACCEPT_ENCODING);
        Some(Self {
            links: links.accepting(headers.get(ACCEPT)),
            wants_gzip,
            is_watch: route.is_watch(),
            is_write: !head.method.is_safe(),
            meter: cluster.meter,
        })
    }

    /// The rewriter for a watch that became a WebSocket.
    pub fn into_websocket_rewriter(self) -> Option<Rewriter> {
        self.is_watch.then(|| {
            self.meter.rewrite("websocket", "rewritten");
            Rewriter::websocket(self.links)
        })
    }

    pub async fn apply(
        self,
        response: Response<ReplyBody>,
        budget: &ProtobufBudget,
    ) -> Result<Response<ReplyBody>, Failure> {
        let (mut head, mut body) = response.into_parts();
        let encoding = head.headers.get(CONTENT_ENCODING).filter(|encoding| *encoding != "identity");
        let readable = encoding.is_none_or(|encoding| encoding == "gzip") && !body.is_end_stream();
        let Some(format) = head.headers.get(CONTENT_TYPE).and_then(Format::of).filter(|_| readable) else {
            self.meter.rewrite("other", "unsupported");
            return Ok(Response::from_parts(head, body));
        };
        if encoding.is_some() {
            head.headers.remove(CONTENT_ENCODING);
            body = inflated(body);
        }
        let length = head.headers.remove(CONTENT_LENGTH).and_then(|length| length.to_str().ok()?.parse::<usize>().ok());

        let (meter, label) = (self.meter, label(format));
        let mut result = "rewritten";
        body = match format {
            Format::Protobuf => match Box::pin(budget.relink(body, &self.links)).await {
                Ok(Held::Relinked(body)) => body,
                // The write has happened, and an error would make the client repeat it.
                Ok(Held::OverBudget(body, _)) if self.is_write => {
                    result = "over_budget";
                    body
                }
                Ok(Held::OverBudget(_, failure)) => {
                    meter.rewrite(label, "over_budget");
                    return Err(failure);
                }
                Err(error) => return Err(note_failure(meter, label, error).into()),
            },
            _ => {
                let pace = if self.links.is_collection() { Pace::InBatches } else { Pace::AtOnce };
                let chunks = Pump::new(body, Some(Rewriter::new(format, self.links)), pace);
                ReplyBody::streamed(chunks.map_err(move |error| note_failure(meter, label, error)))
            }
        };
        meter.rewrite(label, result);

        // Whether to compress depends on the size, and a small reply is cheapest to send in one piece.
        if !self.is_watch && (self.wants_gzip || length.is_some_and(|length| length <= SMALL_REPLY)) {
            body = body.gather(SMALL_REPLY).await?;
        }
        match &body {
            ReplyBody::Whole(bytes) => drop(head.headers.insert(CONTENT_LENGTH, bytes.len().into())),
            _ if self.wants_gzip => {
                head.headers.insert(CONTENT_ENCODING, HeaderValue::from_static("gzip"));
                if !head.headers.get_all(VARY).iter().any(|vary| vary == "Accept-Encoding") {
                    head.headers.append(VARY, HeaderValue::from_static("Accept-Encoding"));
                }
                body = deflated(body);
            }
            _ => {}
        }
        Ok(Response::from_parts(head, body))
    }
}

fn label(format: Format) -> &'static str {
    match format {
        Format::Json => "json",
        Format::Yaml => "yaml",
        Format::Protobuf | Format::ProtobufWatch => "protobuf",
    }
}

fn note_failure(meter: Meter, format: &'static str, error: BodyError) -> BodyError {
    if let BodyError::Rewrite(cause) = &error {
        meter.rewrite(format, "failed");
        if has_room(meter, "broken_reply") {
            warn!(cluster = meter.cluster(), format, %cause, "aborted a reply that could not be given its links");
        }
    }
    error
}

fn inflated(body: ReplyBody) -> ReplyBody {
    ReplyBody::streamed(try_unfold((body, Inflater::new()), |(mut body, mut inflater)| async move {
        loop {
            if let Some(chunk) = inflater.pull()? {
                return Ok(Some((chunk, (body, inflater))));
            }
            match body.chunk().await? {
                Some(chunk) => inflater.push(chunk),
                None => return Ok(inflater.finish().map(|()| None)?),
            }
        }
    }))
}

fn deflated(body: ReplyBody) -> ReplyBody {
    ReplyBody::streamed(try_unfold(Some((body, Deflater::new())), |state| async move {
        let Some((mut body, mut deflater)) = state else { return Ok(None) };
        while let Some(chunk) = body.chunk().await? {
            let out = deflater.push(&chunk);
            // Compression is slow, and the worker has other clients.
            tokio::task::yield_now().await;
            if !out.is_empty() {
                return Ok(Some((out, Some((body, deflater)))));
            }
        }
        Ok(Some((deflater.finish(), None)))
    }))
}
