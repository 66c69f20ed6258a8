//! Long-running requests: what they count against, and when the proxy ends one.

use std::future::poll_fn;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};
use std::time::{Duration, Instant};

use futures_util::FutureExt;
use http::Response;
use http::header::{CONTENT_LENGTH, CONTENT_TYPE};
use tokio_util::sync::WaitForCancellationFutureOwned;

use super::failure::Failure;
use crate::access::audit::StreamEnd;
use crate::api::media::Format;
use crate::api::route::Route;
use crate::authn::{Admitted, Credentials, Reason, Refusal, Revocation};
use crate::body::{BodyError, Interrupt, ReplyBody};
use crate::clusters::Cluster;
use crate::codec::EventBoundary;
use crate::limits::{BudgetError, Charge, Consumer, Resource};
use crate::telemetry::Counted;
use crate::upstream::HANDSHAKE_TIMEOUT;

const SHORTEST_WAIT: Duration = Duration::from_millis(500);

pub struct OpenStream {
    is_watch: bool,
    revocation: Option<Revocation>,
    /// None for a watch, which is retired instead.
    removal: Option<Pin<Box<WaitForCancellationFutureOwned>>>,
    /// Keeps the cluster's revocation watch running, even after the clusters file has replaced it.
    cluster: Arc<Cluster>,
    pub audit: Option<StreamEnd>,
    _charge: Charge,
    _counted: Counted,
}

/// While the upstream takes connections but does not answer yet, a watch waits, as it would at the apiserver itself.
pub async fn authenticate_watch(
    cluster: &Cluster,
    credentials: &Credentials<'_>,
    is_open: bool,
) -> Result<Admitted, Refusal> {
    let (began, timeout) = (Instant::now(), cluster.config.authentication.review_timeout);
    loop {
        let attempt = Instant::now();
        match cluster.authenticators.authenticate(credentials, is_open).await {
            // One that fails sooner than any wait for the upstream would end has been told no.
            Err(refusal)
                if refusal.reason == Reason::Unavailable
                    && attempt.elapsed() > SHORTEST_WAIT
                    && began.elapsed() + timeout < HANDSHAKE_TIMEOUT => {}
            verdict => return verdict,
        }
    }
}

/// An upload to a pod can go on for any time before the reply's headers come.
pub async fn unless_ended<T>(
    stream: &mut Option<OpenStream>,
    mut work: Pin<&mut impl Future<Output = T>>,
) -> Result<T, Failure> {
    poll_fn(|cx| match stream.as_mut().map_or(Poll::Pending, |stream| stream.poll_ended(cx)) {
        Poll::Ready(failure) => Poll::Ready(Err(failure)),
        Poll::Pending => work.as_mut().poll(cx).map(Ok),
    })
    .await
}

impl OpenStream {
    /// None for a request that ends by itself.
    pub fn open(
        cluster: &Arc<Cluster>,
        route: &Route,
        admitted: &Admitted,
        upgrading: bool,
        consumer: &Arc<Consumer>,
    ) -> Result<Option<Self>, BudgetError> {
        let kind = match route {
            _ if upgrading => "tunnel",
            route if route.is_watch() => "watch",
            route if route.is_long_running() => "other",
            _ => return Ok(None),
        };
        Ok(Some(Self {
            _charge: consumer.try_charge(Resource::Streams, 1)?,
            _counted: cluster.meter.open_stream(kind),
            is_watch: route.is_watch(),
            audit: None,
            revocation: cluster.revocation(admitted),
            removal: (!route.is_watch()).then(|| Box::pin(cluster.accounting.removed.clone().cancelled_owned())),
            cluster: cluster.clone(),
        }))
    }

    /// Resolves when a watch should end, for its client to resume elsewhere. None for other streams.
    pub fn retirement(&self) -> Option<Pin<Box<WaitForCancellationFutureOwned>>> {
        self.is_watch.then(|| Box::pin(self.cluster.retired.clone().cancelled_owned()))
    }

    /// Ready once, when the caller's token or access is revoked, or the cluster is removed.
    pub fn poll_ended(&mut self, cx: &mut Context<'_>) -> Poll<Failure> {
        if self.removal.take_if(|removal| removal.poll_unpin(cx).is_ready()).is_some() {
            return Poll::Ready(Failure::NoCluster);
        }
        let Some(revocation) = &mut self.revocation else { return Poll::Pending };
        let revoked = ready!(revocation.poll_unpin(cx));
        self.revocation = None;
        revoked.map_or(Poll::Pending, |refusal| Poll::Ready(refusal.into()))
    }

    /// Ties the stream to the response's body. A watch that has to end does so between events, for its client to resume.
    pub fn carry(self, response: Response<ReplyBody>) -> Response<ReplyBody> {
        if response.body().is_end_stream() {
            return response;
        }
        let headers = response.headers();
        let is_endless = response.status().is_success() && !headers.contains_key(CONTENT_LENGTH);
        let watch = self.retirement().filter(|_| is_endless).map(|retired| Watch {
            boundary: EventBoundary::new(headers.get(CONTENT_TYPE).and_then(Format::of)),
            retired,
        });
        response.map(|body| body.interrupted_by(Carried { stream: self, watch }))
    }
}

struct Carried {
    stream: OpenStream,
    watch: Option<Watch>,
}

impl Interrupt for Carried {
    fn poll_end(&mut self, cx: &mut Context<'_>) -> Poll<Result<(), BodyError>> {
        let between_events = self.watch.as_mut().filter(|watch| watch.boundary.is_between_events());
        match (self.stream.poll_ended(cx), between_events) {
            (Poll::Ready(_), Some(_)) => Poll::Ready(Ok(())),
            (Poll::Ready(_), None) => {
                Poll::Ready(Err(BodyError::CutOff("the caller's access is revoked, or the cluster removed")))
            }
            (Poll::Pending, Some(watch)) => watch.retired.poll_unpin(cx).map(Ok),
            (Poll::Pending, None) => Poll::Pending,
        }
    }

    fn note_sent(&mut self, bytes: &[u8]) {
        self.watch.iter_mut().for_each(|watch| watch.boundary.advance(bytes));
    }
}

struct Watch {
    boundary: EventBoundary,
    retired: Pin<Box<WaitForCancellationFutureOwned>>,
}
