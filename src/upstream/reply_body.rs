//! The body of a reply on its way to a client: as the upstream sends it, or as a repair has made it.

use std::future::poll_fn;
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use bytes::{Bytes, BytesMut};
use futures_util::stream::{self, BoxStream};
use futures_util::{Stream, StreamExt};
use http_body::{Body, Frame, SizeHint};

use super::incoming_body::IncomingBody;
use crate::codec::{CodecError, Transform};
use crate::telemetry::log::describe;

pub enum ReplyBody {
    Whole(Bytes),
    Incoming(IncomingBody),
    /// The same, with a start that was read and has been put back or replaced.
    Resumed(Bytes, IncomingBody),
    Streamed(BoxStream<'static, Result<Bytes, BodyError>>),
    /// A 101 has no body. These are applied in order to what the upstream sends after it.
    Upgraded(Vec<Box<dyn Transform>>),
}

/// Aborts the reply. It keeps no source, or hyper would pass on an upstream's "no error" reset as a clean end.
#[derive(Debug, thiserror::Error)]
pub enum BodyError {
    #[error("{0}")]
    Upstream(String),
    #[error("{0}")]
    Codec(#[from] CodecError),
    #[error("{0}")]
    CutOff(&'static str),
}

impl ReplyBody {
    pub fn streamed(chunks: impl Stream<Item = Result<Bytes, BodyError>> + Send + 'static) -> Self {
        Self::Streamed(chunks.boxed())
    }

    /// For the reply to a WebSocket watch.
    pub fn upgraded(self, transform: impl Transform + 'static) -> Self {
        let mut transforms = if let Self::Upgraded(earlier) = self { earlier } else { Vec::new() };
        transforms.push(Box::new(transform));
        Self::Upgraded(transforms)
    }

    pub fn poll_chunk(&mut self, cx: &mut Context<'_>) -> Poll<Option<Result<Bytes, BodyError>>> {
        // Trailers come last, so they end the chunks.
        Poll::Ready(
            ready!(Pin::new(self).poll_frame(cx)).and_then(|frame| frame.map(|f| f.into_data().ok()).transpose()),
        )
    }

    pub async fn chunk(&mut self) -> Result<Option<Bytes>, BodyError> {
        poll_fn(|cx| self.poll_chunk(cx)).await.transpose()
    }

    /// Reads until the body ends, and is then `Whole`, or until it proves larger than `limit`. Nothing is lost.
    pub async fn gather(mut self, limit: usize) -> Result<Self, BodyError> {
        let mut gathered = Bytes::new();
        while gathered.len() <= limit {
            match self.chunk().await? {
                Some(chunk) if gathered.is_empty() => gathered = chunk,
                Some(chunk) => {
                    let mut joined = BytesMut::from(gathered);
                    joined.extend_from_slice(&chunk);
                    gathered = joined.freeze();
                }
                None => return Ok(Self::Whole(gathered)),
            }
        }
        Ok(self.prepend(gathered))
    }

    /// Puts back what was read.
    pub fn prepend(mut self, start: Bytes) -> Self {
        if let Self::Incoming(body) = self {
            return Self::Resumed(start, body);
        }
        Self::streamed(stream::iter([Ok(start)]).chain(stream::poll_fn(move |cx| self.poll_chunk(cx))))
    }
}

impl Body for ReplyBody {
    type Data = Bytes;
    type Error = BodyError;

    fn poll_frame(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Result<Frame<Bytes>, BodyError>>> {
        match self.get_mut() {
            Self::Whole(bytes) => Poll::Ready((!bytes.is_empty()).then(|| Ok(Frame::data(std::mem::take(bytes))))),
            Self::Resumed(start, _) if !start.is_empty() => Poll::Ready(Some(Ok(Frame::data(std::mem::take(start))))),
            Self::Incoming(body) | Self::Resumed(_, body) => {
                Pin::new(body).poll_frame(cx).map_err(|error| BodyError::Upstream(describe(&*error)))
            }
            Self::Streamed(chunks) => chunks.poll_next_unpin(cx).map_ok(Frame::data),
            Self::Upgraded(_) => Poll::Ready(None),
        }
    }

    fn is_end_stream(&self) -> bool {
        match self {
            Self::Whole(bytes) => bytes.is_empty(),
            Self::Incoming(body) => body.is_end_stream(),
            Self::Resumed(..) | Self::Streamed(_) => false,
            Self::Upgraded(_) => true,
        }
    }

    fn size_hint(&self) -> SizeHint {
        match self {
            Self::Whole(bytes) => SizeHint::with_exact(bytes.len() as u64),
            _ => SizeHint::default(),
        }
    }
}
