//! A reply's body as it arrives from the upstream. Dropping it frees its stream or connection.
//!
//! Nobody polls the body of a client that has stopped reading, so nobody would see its buffer fill. It is therefore
//! charged for all that the upstream may send, whenever it is not known to be empty.

use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};

use bytes::Bytes;
use http::Response;
use http_body::{Body, Frame};
use hyper::body::Incoming;

use super::error::BoxError;
use super::http1::{HTTP1_CONNECTION, READ_BUFFER};
use super::http2::Slot;
use crate::api::headers::content_length;
use crate::limits::{Charge, Holder};

/// A request's own charge covers a reply of this size.
const NEGLIGIBLE: usize = 4096;

pub struct IncomingBody {
    source: Source,
    /// At most.
    remaining: usize,
    charge: Option<Charge>,
}

enum Source {
    Http1(Incoming),
    Http2(h2::RecvStream, Slot),
}

impl IncomingBody {
    /// `connection` is the charge for the connection.
    pub(super) fn http1(response: Response<Incoming>, connection: Option<Charge>) -> Response<Self> {
        let remaining = content_length(response.headers()).unwrap_or(usize::MAX);
        response.map(|body| Self::new(Source::Http1(body), remaining, connection))
    }

    pub(super) fn http2(response: Response<(h2::RecvStream, Slot)>, holder: Option<&Arc<Holder>>) -> Response<Self> {
        let remaining = content_length(response.headers()).unwrap_or(usize::MAX);
        let charge = holder.filter(|_| remaining > NEGLIGIBLE).map(|holder| holder.charge(0));
        response.map(|(stream, mut slot)| {
            charge.iter().for_each(|charge| slot.read_by(charge.holder()));
            Self::new(Source::Http2(stream, slot), remaining, charge)
        })
    }

    fn new(source: Source, remaining: usize, charge: Option<Charge>) -> Self {
        let mut body = Self { source, remaining, charge };
        body.note_read(0);
        body
    }

    fn note_read(&mut self, len: usize) {
        self.remaining = self.remaining.saturating_sub(len);
        let Some(charge) = &mut self.charge else { return };
        charge.set(match &mut self.source {
            Source::Http1(_) => HTTP1_CONNECTION + self.remaining.min(READ_BUFFER),
            Source::Http2(stream, slot) => self.remaining.min(slot.note_read(len, stream)),
        });
    }

    fn note_empty(&mut self) {
        let Some(charge) = &mut self.charge else { return };
        match &mut self.source {
            Source::Http1(_) => charge.set(HTTP1_CONNECTION),
            Source::Http2(_, slot) => {
                charge.set(0);
                slot.note_empty(charge.holder().budget());
            }
        }
    }
}

impl Source {
    fn poll_frame(&mut self, cx: &mut Context<'_>) -> Poll<Option<Result<Frame<Bytes>, BoxError>>> {
        match self {
            Self::Http1(body) => Pin::new(body).poll_frame(cx).map_err(Into::into),
            Self::Http2(stream, _) => match ready!(stream.poll_data(cx)).transpose()? {
                Some(chunk) => {
                    stream.flow_control().release_capacity(chunk.len())?;
                    Poll::Ready(Some(Ok(Frame::data(chunk))))
                }
                None => Poll::Ready(ready!(stream.poll_trailers(cx))?.map(|trailers| Ok(Frame::trailers(trailers)))),
            },
        }
    }
}

impl Body for IncomingBody {
    type Data = Bytes;
    type Error = BoxError;

    fn poll_frame(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Result<Frame<Bytes>, BoxError>>> {
        let polled = self.source.poll_frame(cx);
        match &polled {
            Poll::Ready(Some(Ok(frame))) => self.note_read(frame.data_ref().map_or(0, Bytes::len)),
            _ => self.note_empty(),
        }
        polled
    }

    fn is_end_stream(&self) -> bool {
        match &self.source {
            Source::Http1(body) => body.is_end_stream(),
            Source::Http2(stream, _) => stream.is_end_stream(),
        }
    }
}
