//! Long-running requests: how many may be open, and when the proxy ends one.

use std::num::NonZeroU32;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};

use futures_util::{FutureExt, stream};
use http::Response;
use http::header::{CONTENT_LENGTH, CONTENT_TYPE};
use http_body::Body;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio_util::sync::WaitForCancellationFutureOwned;

use super::{BodyError, Failure, ReplyBody};
use crate::authn::{Admitted, Revocation};
use crate::cluster::Cluster;
use crate::rewrite::{EventBoundary, Format};
use crate::route::Route;
use crate::telemetry::Counted;

pub struct Streams {
    slots: Arc<Semaphore>,
}

pub struct OpenStream {
    is_watch: bool,
    revocation: Option<Revocation>,
    /// Keeps the cluster's revocation watch running, even after the clusters file has replaced it.
    cluster: Arc<Cluster>,
    _slot: OwnedSemaphorePermit,
    _counted: Counted,
}

impl Streams {
    pub fn new(most: NonZeroU32) -> Self {
        Self { slots: Arc::new(Semaphore::new(most.get() as usize)) }
    }

    /// None for a request that ends by itself.
    pub fn open(
        &self,
        cluster: &Arc<Cluster>,
        route: &Route,
        admitted: &Admitted,
        upgrading: bool,
    ) -> Result<Option<OpenStream>, Failure> {
        let kind = match route {
            _ if upgrading => "tunnel",
            route if route.is_watch() => "watch",
            route if route.is_long_running() => "other",
            _ => return Ok(None),
        };
        Ok(Some(OpenStream {
            _slot: self.slots.clone().try_acquire_owned().map_err(|_| Failure::TooManyStreams)?,
            _counted: cluster.meter.open_stream(kind),
            is_watch: route.is_watch(),
            revocation: cluster.authenticator.revocation(admitted),
            cluster: cluster.clone(),
        }))
    }
}

impl OpenStream {
    /// Ready once, when the caller's token is revoked.
    pub fn poll_revoked(&mut self, cx: &mut Context<'_>) -> Poll<()> {
        let Some(revocation) = &mut self.revocation else { return Poll::Pending };
        let revoked = ready!(revocation.poll_unpin(cx)).is_ok();
        self.revocation = None;
        if revoked { Poll::Ready(()) } else { Poll::Pending }
    }

    /// Ties the stream to the response's body. A watch that has to end does so between events, for its client to resume.
    pub fn carry(mut self, response: Response<ReplyBody>) -> Response<ReplyBody> {
        if response.body().is_end_stream() {
            return response;
        }
        let headers = response.headers();
        let is_endless_watch = self.is_watch && response.status().is_success() && !headers.contains_key(CONTENT_LENGTH);
        let mut watch = is_endless_watch.then(|| Watch {
            boundary: EventBoundary::new(headers.get(CONTENT_TYPE).and_then(Format::of)),
            retired: Box::pin(self.cluster.retired.clone().cancelled_owned()),
        });
        response.map(|mut body| {
            ReplyBody::streamed(stream::poll_fn(move |cx| {
                let between_events = watch.as_ref().is_some_and(|watch| watch.boundary.is_between_events());
                if self.poll_revoked(cx).is_ready() {
                    return Poll::Ready((!between_events).then_some(Err(BodyError::CutOff("the token is revoked"))));
                }
                if between_events && watch.as_mut().is_some_and(|watch| watch.retired.poll_unpin(cx).is_ready()) {
                    return Poll::Ready(None);
                }
                let chunk = ready!(body.poll_chunk(cx));
                if let (Some(watch), Some(Ok(chunk))) = (&mut watch, &chunk) {
                    watch.boundary.advance(chunk);
                }
                Poll::Ready(chunk)
            }))
        })
    }
}

struct Watch {
    boundary: EventBoundary,
    retired: Pin<Box<WaitForCancellationFutureOwned>>,
}
