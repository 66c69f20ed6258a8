//! A reply's body as it arrives from the upstream. Dropping it frees its stream or connection.

use std::pin::Pin;
use std::task::{Context, Poll, ready};

use bytes::Bytes;
use http_body::{Body, Frame};
use hyper::body::Incoming;

use super::error::BoxError;
use super::http2::Slot;

pub enum ResponseBody {
    Http1(Incoming),
    Http2 { stream: h2::RecvStream, _slot: Slot },
}

impl Body for ResponseBody {
    type Data = Bytes;
    type Error = BoxError;

    fn poll_frame(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Result<Frame<Bytes>, BoxError>>> {
        match self.get_mut() {
            Self::Http1(body) => Pin::new(body).poll_frame(cx).map_err(Into::into),
            Self::Http2 { stream, .. } => match ready!(stream.poll_data(cx)).transpose()? {
                Some(chunk) => {
                    stream.flow_control().release_capacity(chunk.len())?;
                    Poll::Ready(Some(Ok(Frame::data(chunk))))
                }
                None => Poll::Ready(ready!(stream.poll_trailers(cx))?.map(|trailers| Ok(Frame::trailers(trailers)))),
            },
        }
    }

    fn is_end_stream(&self) -> bool {
        match self {
            Self::Http1(body) => body.is_end_stream(),
            Self::Http2 { stream, .. } => stream.is_end_stream(),
        }
    }
}
