//! A request's body, which streams, and can start over while little of it has been read.

use std::pin::Pin;
use std::sync::{Arc, Mutex};
use std::task::{Context, Poll, ready};

use bytes::{Bytes, BytesMut};
use http_body::{Body, Frame, SizeHint};
use http_body_util::BodyExt;

use super::client_body::ClientBody;
use super::error::BoxError;
use crate::limits::Charge;
use crate::sync::lock;

/// Nearly every API object is smaller. A larger body's client is told to retry instead.
const MOST_KEPT: usize = 64 * 1024;
/// A buffer that grows by doubling, and the changed body that it is gathered for.
const COPIES_OF_GATHERED: usize = 3;

pub struct RequestBody {
    /// Goes out before anything more is read.
    first: Bytes,
    rest: Option<(Arc<Mutex<Source>>, Attempt)>,
}

/// Only the latest reader of a source may read.
type Attempt = u8;

struct Source {
    client: ClientBody,
    /// All that has been read, until that is too much.
    kept: Option<BytesMut>,
    attempt: Attempt,
}

/// Bytes that are charged for as long as any slice of them lives.
struct Gathered(BytesMut, #[expect(dead_code, reason = "it only has to be dropped")] Option<Charge>);

impl AsRef<[u8]> for Gathered {
    fn as_ref(&self) -> &[u8] {
        &self.0
    }
}

impl RequestBody {
    pub fn whole(bytes: Bytes) -> Self {
        Self { first: bytes, rest: None }
    }

    pub fn streaming(client: ClientBody) -> Self {
        let first = Bytes::new();
        if client.is_end_stream() {
            return Self::whole(first);
        }
        Self {
            first,
            rest: Some((Arc::new(Mutex::new(Source { client, kept: Some(BytesMut::new()), attempt: 0 })), 0)),
        }
    }

    /// Reads the whole body, unless it proves larger than `limit`. Either way it can still be sent. What is read is
    /// charged to the request.
    pub async fn gather(&mut self, limit: usize) -> Result<Option<Bytes>, BoxError> {
        let mut gathered = BytesMut::new();
        let mut charge = self.rest.as_ref().map(|(source, _)| lock(source).client.charge.holder().charge(0));
        while gathered.len() <= limit {
            let Some(frame) = self.frame().await else {
                *self = Self::whole(Bytes::from_owner(Gathered(gathered, charge)));
                return Ok(Some(self.first.clone()));
            };
            let chunk = frame?.into_data().unwrap_or_default();
            gathered.extend_from_slice(&chunk);
            charge.iter_mut().for_each(|charge| charge.set(COPIES_OF_GATHERED * gathered.len()));
        }
        self.first = Bytes::from_owner(Gathered(gathered, charge));
        if let Some((source, _)) = &self.rest {
            lock(source).kept = Some(BytesMut::new());
        }
        Ok(None)
    }

    /// A reader of the whole body, which displaces any earlier one. None if too much has been read.
    pub(super) fn restart(&self) -> Option<Self> {
        let Some((shared, _)) = &self.rest else { return Some(Self::whole(self.first.clone())) };
        let mut source = lock(shared);
        let first = match source.kept.as_deref()? {
            [] => self.first.clone(),
            kept => [&self.first, kept].concat().into(),
        };
        source.attempt += 1;
        Some(Self { first, rest: Some((shared.clone(), source.attempt)) })
    }
}

impl Body for RequestBody {
    type Data = Bytes;
    type Error = BoxError;

    fn poll_frame(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Result<Frame<Bytes>, BoxError>>> {
        if !self.first.is_empty() {
            return Poll::Ready(Some(Ok(Frame::data(std::mem::take(&mut self.first)))));
        }
        let Some((shared, attempt)) = &self.rest else { return Poll::Ready(None) };
        let mut source = lock(shared);
        if source.attempt != *attempt {
            return Poll::Ready(Some(Err("the request moved to another connection".into())));
        }
        let chunk = match ready!(Pin::new(&mut source.client).poll_frame(cx)) {
            // Trailers are dropped: they would bypass the checks that headers get.
            Some(Ok(frame)) => frame.into_data().ok(),
            Some(Err(error)) => {
                source.kept = None;
                return Poll::Ready(Some(Err(error)));
            }
            None => None,
        };
        if let Some(chunk) = &chunk {
            source.kept.take_if(|kept| kept.len() + chunk.len() > MOST_KEPT);
            source.kept.iter_mut().for_each(|kept| kept.extend_from_slice(chunk));
        }
        Poll::Ready(chunk.map(|chunk| Ok(Frame::data(chunk))))
    }

    fn is_end_stream(&self) -> bool {
        self.first.is_empty() && self.rest.as_ref().is_none_or(|(shared, _)| lock(shared).client.is_end_stream())
    }

    fn size_hint(&self) -> SizeHint {
        let rest = self.rest.as_ref().map_or(Some(0), |(shared, _)| lock(shared).client.size_hint().exact());
        rest.map(|rest| SizeHint::with_exact(rest.saturating_add(self.first.len() as u64))).unwrap_or_default()
    }
}
