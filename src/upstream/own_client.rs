//! Sends a request that the proxy makes itself. `crate::apiserver` is the client on top of this.

use bytes::Bytes;
use futures_util::stream;
use http::header::{AUTHORIZATION, CONTENT_ENCODING, USER_AGENT};
use http::{HeaderName, HeaderValue, Request, Response};
use http_body::Frame;
use http_body_util::combinators::UnsyncBoxBody;
use http_body_util::{BodyExt, Full, LengthLimitError, Limited, StreamBody};

use super::client::Upstream;
use super::outbound::{OnBehalfOf, Outbound, Pool};
use crate::api::credentials::redact;
use crate::api::headers::ForwardedHeaders;
use crate::body::{ReplyBody, RequestBody};
use crate::error::BoxError;

/// Keeps the proxy's own watches and polls from holding a vcluster awake.
const SLEEP_MODE_IGNORE: HeaderName = HeaderName::from_static("x-sleep-mode-ignore");
pub(super) const AGENT: HeaderValue = HeaderValue::from_static(concat!("vestibule/", env!("CARGO_PKG_VERSION")));
/// Beyond the size of the request, which an error may quote.
const LARGEST_ERROR: usize = 16 << 10;

pub type OwnBody = UnsyncBoxBody<Bytes, BoxError>;

/// Whose credential a call has.
#[derive(Clone, Copy)]
pub enum Sender<'a> {
    Proxy,
    /// The call goes the way of a client's request.
    Caller(OnBehalfOf<'a>),
}

impl Upstream {
    /// Equal for two upstreams that reach the same server, whatever their credentials. Not for logs.
    pub fn endpoint(&self) -> String {
        self.endpoint.get().server.clone()
    }

    /// Retries nothing. A successful reply is handed over unread, and the caller bounds what it holds of that.
    pub async fn call(&self, sender: Sender<'_>, request: Request<Vec<u8>>) -> Result<Response<OwnBody>, BoxError> {
        let (head, body) = request.into_parts();
        let largest_error = LARGEST_ERROR + body.len();
        let path = head.uri.path_and_query().cloned().ok_or("a request without a path")?;
        let (headers, body) = (ForwardedHeaders::from(head.headers), RequestBody::whole(body.into()));
        let mut outbound = Outbound { method: head.method, host: None, path, headers, body, pool: Pool::Own };
        outbound.headers.insert(USER_AGENT, AGENT);
        outbound.headers.insert(SLEEP_MODE_IGNORE, HeaderValue::from_static("true"));
        let (response, authorization) = match sender {
            Sender::Proxy => {
                let endpoint = self.endpoint.share();
                let connections = endpoint.authorize(&mut outbound.headers).await?;
                let authorization = outbound.headers.get(AUTHORIZATION).cloned();
                (connections.send(&mut outbound, None, None).await?.map(BodyExt::boxed_unsync), authorization)
            }
            Sender::Caller(who) => {
                let authorization =
                    if let OnBehalfOf::Bearer(token) = who { Some(token.authorization()) } else { None };
                (self.send(Outbound { pool: Pool::Dedicated, ..outbound }, who).await?.map(own_body), authorization)
            }
        };
        if matches!((sender, response.status().as_u16()), (Sender::Proxy, 401 | 403 | 502 | 503)) {
            self.note_refusal();
        }
        // Nothing is inflated here, so a small reply can't become a large one.
        if response.headers().get(CONTENT_ENCODING).is_some_and(|encoding| encoding != "identity") {
            // The code still counts, for a probe.
            let unreadable = Err("its answer is compressed, which the proxy did not ask for".into());
            return Ok(response.map(|_| StreamBody::new(stream::iter([unreadable])).boxed_unsync()));
        }
        if response.status().is_success() {
            return Ok(response);
        }

        // An error's text goes into the log. A long one is dropped whole: cut short, it could end inside a token.
        let (head, error) = response.into_parts();
        let token = authorization.as_ref().and_then(|value| value.as_bytes().splitn(2, |&byte| byte == b' ').nth(1));
        let text = match Limited::new(error, largest_error).boxed_unsync().collect().await {
            Ok(error) => redact(&String::from_utf8_lossy(&error.to_bytes()), token.unwrap_or_default()),
            Err(error) if error.is::<LengthLimitError>() => format!("[an error of over {} KiB]", LARGEST_ERROR >> 10),
            Err(error) => return Err(error),
        };
        Ok(Response::from_parts(head, Full::from(text).map_err(Into::into).boxed_unsync()))
    }
}

fn own_body(body: ReplyBody) -> OwnBody {
    let next = async |mut body: ReplyBody| Ok(body.chunk().await?.map(|chunk| (Frame::data(chunk), body)));
    StreamBody::new(stream::try_unfold(body, next)).boxed_unsync()
}
