//! A client's request body, which is read to its end even if nobody wants it.

use std::pin::Pin;
use std::task::{Context, Poll};
use std::time::Duration;

use bytes::Bytes;
use http::Version;
use http_body::{Body, Frame, SizeHint};
use http_body_util::{BodyExt, Limited};
use hyper::body::Incoming;

/// More than the apiserver takes in one request.
const MOST_DISCARDED: usize = 4 * 1024 * 1024;
const DISCARD_TIMEOUT: Duration = Duration::from_secs(5);

/// Many HTTP/1.1 clients send the whole body before they read. If an early answer closed the connection, they would
/// see a broken pipe instead of the answer.
pub struct ClientBody {
    /// None once it has ended.
    unread: Option<Incoming>,
    blocks_connection: bool,
}

impl ClientBody {
    pub fn new(body: Incoming, version: Version) -> Self {
        Self { unread: (!body.is_end_stream()).then_some(body), blocks_connection: version < Version::HTTP_2 }
    }
}

impl Body for ClientBody {
    type Data = Bytes;
    type Error = hyper::Error;

    fn poll_frame(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<hyper::Result<Frame<Bytes>>>> {
        let frame = self.unread.as_mut().map_or(Poll::Ready(None), |body| Pin::new(body).poll_frame(cx));
        if matches!(frame, Poll::Ready(None)) {
            self.unread = None;
        }
        frame
    }

    fn is_end_stream(&self) -> bool {
        self.unread.as_ref().is_none_or(Body::is_end_stream)
    }

    fn size_hint(&self) -> SizeHint {
        self.unread.as_ref().map_or(SizeHint::with_exact(0), Body::size_hint)
    }
}

impl Drop for ClientBody {
    fn drop(&mut self) {
        if let Some(body) = self.unread.take().filter(|body| self.blocks_connection && !body.is_end_stream()) {
            let mut body = Limited::new(body, MOST_DISCARDED);
            tokio::spawn(tokio::time::timeout(DISCARD_TIMEOUT, async move {
                while let Some(Ok(_)) = body.frame().await {}
            }));
        }
    }
}
