//! Shows a client of known release only the fields that its release had, since a strict one throws on any other.
//!
//! Protobuf passes as it is: skipping an unknown field is part of that format. `newer_fields` keeps what is hidden.

mod filter;
mod shape;
#[cfg(test)]
mod tests;

use bytes::BytesMut;
use futures_util::future::BoxFuture;
use http::header::ACCEPT;
use http::{Response, StatusCode};

pub use self::filter::Filter;
pub use self::shape::Shape;
use crate::api::media::Format;
use crate::body::ReplyBody;
use crate::codec::json::split::{Piece, Splitter};
use crate::codec::websocket::{Message, MessageEditor};
use crate::codec::{CodecError, Transform};
use crate::compat::removed_apis::accept::Accepted;
use crate::compat::removed_apis::encoding::encode;
use crate::compat::removed_apis::reply::ListTranslator;
use crate::compat::removed_apis::serve::exchange::with_body;
use crate::compat::repair::{Call, Next, Repair, RepairResult};
use crate::compat::rewrite::Rewrite;
use crate::config::RemovedApisPolicy;
use crate::upstream::Outbound;

pub struct HideFields(pub RemovedApisPolicy);

impl HideFields {
    fn plan(&self, call: &Call) -> Option<(Shape, u32)> {
        let minor = self.0.shown_minor(call.user_agent, call.identity)?;
        Some((Shape::of_reply(call.route)?, minor))
    }
}

impl Repair for HideFields {
    fn applies(&self, call: &Call) -> bool {
        self.plan(call).is_some()
    }

    fn run<'a>(&'a self, call: &'a Call, mut request: Outbound, next: Next<'a>) -> BoxFuture<'a, RepairResult> {
        Box::pin(async move {
            let Some((shape, minor)) = self.plan(call) else { return next.send(request).await };
            let rewrite = Rewrite::prepare(&mut request);
            let wants_yaml = matches!(shape, Shape::Tagged { .. }) && ask_for_json_in_place_of_yaml(&mut request);
            let (mut head, mut body) = next.send(request).await?.into_parts();

            if head.status == StatusCode::SWITCHING_PROTOCOLS {
                if call.route.is_watch() {
                    body = body.transformed(Messages { editor: MessageEditor::default(), minor }, call.consumer);
                }
                return Ok(Response::from_parts(head, body));
            }
            let Some((format, length)) = Rewrite::open(call, &mut head, &mut body) else {
                return Ok(Response::from_parts(head, body));
            };
            if format == Format::Json {
                // A failure is a `Status`, whatever was asked for.
                let shape = if head.status.is_success() { shape } else { Shape::Tagged { is_list: false } };
                let is_list = matches!(shape, Shape::Tagged { is_list: true });
                body = body.transformed(Filter::new(shape, minor), call.consumer);
                if wants_yaml {
                    let yaml = in_yaml(body, is_list, call);
                    (head, body) = with_body(Response::from_parts(head, ()), Format::Yaml, yaml).into_parts();
                }
                if is_list {
                    body = body.batched(call.consumer);
                }
            }
            rewrite.close(call, head, body, length).await
        })
    }
}

/// YAML names its kind only after other members, so it is made here from JSON. Returns whether it has to be.
fn ask_for_json_in_place_of_yaml(request: &mut Outbound) -> bool {
    let accept = request.headers.get(ACCEPT);
    let names_yaml = accept.is_some_and(|accept| accept.as_bytes().windows(4).any(|word| word == b"yaml"));
    match names_yaml.then(|| Accepted::negotiate(accept, false)) {
        Some(Ok(Accepted { format: Format::Yaml, in_json, .. })) => {
            request.headers.insert(ACCEPT, in_json);
            true
        }
        _ => false,
    }
}

fn in_yaml(json: ReplyBody, is_list: bool, call: &Call) -> ReplyBody {
    if is_list {
        json.transformed(ListTranslator::unconverted(Format::Yaml), call.consumer)
    } else {
        json.transformed(ObjectInYaml(Splitter::documents()), call.consumer)
    }
}

struct ObjectInYaml(Splitter);

impl Transform for ObjectInYaml {
    fn push(&mut self, chunk: &[u8], out: &mut BytesMut) -> Result<(), CodecError> {
        self.0.push(chunk, |piece| {
            let Piece::Document(json) = piece else { return Err(CodecError::Malformed("JSON")) };
            out.extend_from_slice(&encode(json.into(), Format::Yaml)?);
            Ok(())
        })
    }

    fn finish(&mut self, _: &mut BytesMut) -> Result<(), CodecError> {
        self.0.finish()
    }

    fn held(&self) -> usize {
        self.0.held()
    }
}

/// A watch over WebSocket, which has an event in each message.
struct Messages {
    editor: MessageEditor,
    minor: u32,
}

impl Transform for Messages {
    fn push(&mut self, chunk: &[u8], out: &mut BytesMut) -> Result<(), CodecError> {
        let edit = |message: Message, out: &mut BytesMut| match message {
            Message::Text(event) => {
                let mut filter = Filter::new(Shape::WatchEvent, self.minor);
                filter.push(event, out)?;
                filter.finish(out)
            }
            Message::Binary(event) => {
                out.extend_from_slice(event);
                Ok(())
            }
        };
        self.editor.push(chunk, edit, out)
    }

    fn finish(&mut self, _: &mut BytesMut) -> Result<(), CodecError> {
        self.editor.finish()
    }

    fn held(&self) -> usize {
        self.editor.held()
    }
}
