//! Long-running requests: how many may be open, and when the proxy ends one.

use std::future::poll_fn;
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

use super::failure::Failure;
use crate::api::media::Format;
use crate::api::route::Route;
use crate::authn::{Admitted, Refusal, Revocation};
use crate::clusters::Cluster;
use crate::codec::EventBoundary;
use crate::telemetry::Counted;
use crate::upstream::{BodyError, ReplyBody};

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
            revocation: cluster.authenticators.revocation(admitted),
            cluster: cluster.clone(),
        }))
    }
}

/// An upload to a pod can go on for any time before the reply's headers come.
pub async fn unless_revoked<T>(
    stream: &mut Option<OpenStream>,
    mut work: Pin<&mut impl Future<Output = T>>,
) -> Result<T, Refusal> {
    poll_fn(|cx| match stream.as_mut().map_or(Poll::Pending, |stream| stream.poll_revoked(cx)) {
        Poll::Ready(refusal) => Poll::Ready(Err(refusal)),
        Poll::Pending => work.as_mut().poll(cx).map(Ok),
    })
    .await
}

impl OpenStream {
    /// Resolves when a watch should end, for its client to resume elsewhere. None for other streams.
    pub fn retirement(&self) -> Option<Pin<Box<WaitForCancellationFutureOwned>>> {
        self.is_watch.then(|| Box::pin(self.cluster.retired.clone().cancelled_owned()))
    }

    /// Ready once, when the caller's token is revoked.
    pub fn poll_revoked(&mut self, cx: &mut Context<'_>) -> Poll<Refusal> {
        let Some(revocation) = &mut self.revocation else { return Poll::Pending };
        let revoked = ready!(revocation.poll_unpin(cx));
        self.revocation = None;
        revoked.map_or(Poll::Pending, Poll::Ready)
    }

    /// Ties the stream to the response's body. A watch that has to end does so between events, for its client to resume.
    pub fn carry(mut self, response: Response<ReplyBody>) -> Response<ReplyBody> {
        if response.body().is_end_stream() {
            return response;
        }
        let headers = response.headers();
        let is_endless = response.status().is_success() && !headers.contains_key(CONTENT_LENGTH);
        let mut watch = self.retirement().filter(|_| is_endless).map(|retired| Watch {
            boundary: EventBoundary::new(headers.get(CONTENT_TYPE).and_then(Format::of)),
            retired,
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
