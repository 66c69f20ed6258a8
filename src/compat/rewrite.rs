//! What every repair needs that edits a reply as it streams: a body that can be read, and the client's encoding after.

use http::header::{ACCEPT, ACCEPT_ENCODING, CONTENT_ENCODING, CONTENT_LENGTH, CONTENT_TYPE, VARY};
use http::response::Parts;
use http::{HeaderValue, Response};

use super::repair::{Call, RepairResult};
use crate::api::headers::content_length;
use crate::api::media::{Format, accepts_gzip, rewritable_accept};
use crate::body::ReplyBody;
use crate::codec::gzip::{Deflater, Inflater};
use crate::upstream::Outbound;

/// The apiserver compresses replies that are larger.
pub const SMALL_REPLY: usize = 128 * 1024;

#[derive(Clone, Copy)]
pub struct Rewrite {
    wants_gzip: bool,
}

impl Rewrite {
    /// Makes the request ask for a reply that can be read.
    pub fn prepare(request: &mut Outbound) -> Self {
        let headers = &mut request.headers;
        if let Some(accept) = headers.get(ACCEPT).and_then(rewritable_accept) {
            headers.insert(ACCEPT, accept);
        }
        let wants_gzip = accepts_gzip(headers);
        headers.remove(ACCEPT_ENCODING);
        Self { wants_gzip }
    }

    /// Decodes `body`, and gives its format and the length that it came with. `None` if it has to pass as it is.
    pub fn open(call: &Call, head: &mut Parts, body: &mut ReplyBody) -> Option<(Format, Option<usize>)> {
        let encoding = head.headers.get(CONTENT_ENCODING).filter(|encoding| *encoding != "identity");
        let readable = encoding.is_none_or(|encoding| encoding == "gzip") && !body.is_end_stream();
        let format = head.headers.get(CONTENT_TYPE).and_then(Format::of).filter(|_| readable)?;
        if encoding.is_some() {
            head.headers.remove(CONTENT_ENCODING);
            *body = std::mem::take(body).transformed(Inflater::default(), call.consumer);
        }
        let length = content_length::<usize>(&head.headers);
        head.headers.remove(CONTENT_LENGTH);
        Some((format, length))
    }

    /// `length` is the one from [`Self::open`].
    pub async fn close(
        self,
        call: &Call<'_>,
        mut head: Parts,
        mut body: ReplyBody,
        length: Option<usize>,
    ) -> RepairResult {
        // Whether to compress depends on the size, and a small reply is cheapest to send in one piece.
        let is_worth_gathering = self.wants_gzip || length.is_some_and(|length| length <= SMALL_REPLY);
        if is_worth_gathering && !call.route.is_watch() && body.as_whole().is_none() {
            body = body.gather(SMALL_REPLY).await?;
        }
        match body.as_whole() {
            Some(bytes) if bytes.len() <= SMALL_REPLY || !self.wants_gzip => {
                head.headers.insert(CONTENT_LENGTH, bytes.len().into());
            }
            _ if self.wants_gzip => {
                head.headers.insert(CONTENT_ENCODING, HeaderValue::from_static("gzip"));
                if !head.headers.get_all(VARY).iter().any(|vary| vary == "Accept-Encoding") {
                    head.headers.append(VARY, HeaderValue::from_static("Accept-Encoding"));
                }
                body = body.transformed(Deflater::default(), call.consumer).batched(call.consumer);
            }
            _ => {}
        }
        Ok(Response::from_parts(head, body))
    }
}
