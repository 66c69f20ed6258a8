//! A client's request body, which is read to its end even if nobody wants it.

use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use bytes::Bytes;
use http_body::{Body, Frame, SizeHint};
use http_body_util::{BodyExt, Limited};
use hyper::body::Incoming;

use super::error::BoxError;
use crate::limits::{Charge, Holder};

/// More than the apiserver takes in one request.
const MOST_DISCARDED: usize = 4 * 1024 * 1024;
const DISCARD_TIMEOUT: Duration = Duration::from_secs(5);

/// The client's window, what is kept for a second attempt, and the upstream's send buffer.
const UPLOAD_MEMORY: usize = 512 * 1024;

pub struct ClientBody {
    /// None once it has ended.
    unread: Option<Source>,
    /// For as long as the upload goes on, which may be well after the reply has begun.
    pub(super) charge: Charge,
}

enum Source {
    Http1(Incoming),
    /// With its `Content-Length`, less what has been read.
    Http2(h2::RecvStream, Option<u64>),
}

impl ClientBody {
    /// The memory that a body of this length, or of an unknown one, may take on its way.
    pub fn footprint(length: Option<u64>) -> usize {
        length.map_or(UPLOAD_MEMORY, |length| (length.min(UPLOAD_MEMORY as u64 / 2) * 2) as usize)
    }

    pub fn http1(body: Incoming, holder: &Arc<Holder>) -> Self {
        let charge = holder.charge(Self::footprint(body.size_hint().exact()));
        Self { unread: (!body.is_end_stream()).then_some(Source::Http1(body)), charge }
    }

    pub fn http2(stream: h2::RecvStream, length: Option<u64>, holder: &Arc<Holder>) -> Self {
        let charge = holder.charge(if stream.is_end_stream() { 0 } else { Self::footprint(length) });
        Self { unread: (!stream.is_end_stream()).then_some(Source::Http2(stream, length)), charge }
    }
}

impl Body for ClientBody {
    type Data = Bytes;
    type Error = BoxError;

    fn poll_frame(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Result<Frame<Bytes>, BoxError>>> {
        let frame = match &mut self.unread {
            None => None,
            Some(Source::Http1(body)) => ready!(Pin::new(body).poll_frame(cx)).transpose()?,
            Some(Source::Http2(stream, remaining)) => {
                let chunk = ready!(stream.poll_data(cx)).transpose()?;
                let len = chunk.as_ref().map_or(0, Bytes::len);
                stream.flow_control().release_capacity(len)?;
                *remaining = remaining.map(|remaining| remaining.saturating_sub(len as u64));
                chunk.map(Frame::data)
            }
        };
        self.unread.take_if(|_| frame.is_none());
        Poll::Ready(frame.map(Ok))
    }

    fn is_end_stream(&self) -> bool {
        match &self.unread {
            None => true,
            Some(Source::Http1(body)) => body.is_end_stream(),
            Some(Source::Http2(stream, _)) => stream.is_end_stream(),
        }
    }

    fn size_hint(&self) -> SizeHint {
        match &self.unread {
            None => SizeHint::with_exact(0),
            Some(Source::Http1(body)) => body.size_hint(),
            Some(Source::Http2(_, remaining)) => remaining.map(SizeHint::with_exact).unwrap_or_default(),
        }
    }
}

/// Many HTTP/1.1 clients send the whole body before they read. If an early answer closed the connection, they would
/// see a broken pipe instead of the answer.
impl Drop for ClientBody {
    fn drop(&mut self) {
        if let Some(Source::Http1(body)) = self.unread.take()
            && !body.is_end_stream()
        {
            let mut body = Limited::new(body, MOST_DISCARDED);
            tokio::spawn(tokio::time::timeout(DISCARD_TIMEOUT, async move {
                while let Some(Ok(_)) = body.frame().await {}
            }));
        }
    }
}
