//! The body of a reply on its way to a client: a source, and the transforms that repairs have added.

use std::future::poll_fn;
use std::sync::Arc;
use std::task::{Context, Poll, ready};

use bytes::{Bytes, BytesMut};
use futures_util::{Stream, stream};
use http::HeaderMap;

use super::pipeline::{ORDINARY, Pipeline};
use super::source::{BodyError, Chunks, Source};
use crate::codec::Transform;
use crate::limits::{Charge, Consumer, Resource, WaitsFor};

#[derive(Default)]
pub struct ReplyBody {
    /// Goes out next.
    ready: Bytes,
    /// What `ready` keeps allocated, unless a charge of its own covers that.
    ready_size: usize,
    /// None once it has ended.
    source: Option<Box<dyn Source>>,
    pipeline: Option<Box<Pipeline>>,
    interrupt: Option<Box<dyn Interrupt>>,
    /// For all that the body holds whenever it has to wait.
    charge: Option<Charge>,
    /// Whether the task will be woken for the next chunk.
    is_pending: bool,
}

/// A reason outside of a body to end it early.
pub trait Interrupt: Send {
    /// Ready if the body is to end here, cleanly or not.
    fn poll_end(&mut self, cx: &mut Context<'_>) -> Poll<Result<(), BodyError>>;

    fn note_sent(&mut self, bytes: &[u8]);
}

impl ReplyBody {
    /// For bytes that are few, or [charged](super::charged).
    pub fn whole(bytes: Bytes) -> Self {
        let mut body = Self::default();
        body.ready = bytes;
        body
    }

    pub fn streamed(chunks: impl Stream<Item = Result<Bytes, BodyError>> + Send + 'static) -> Self {
        Self::default().with_source(Chunks(Box::pin(chunks)))
    }

    pub fn arriving(source: impl Source + 'static, consumer: Option<&Arc<Consumer>>) -> Self {
        let mut body = Self::default();
        body.charge = consumer.map(|consumer| consumer.empty_charge(Resource::Backlog));
        body.with_source(source)
    }

    /// After a 101, the transforms apply to what the upstream sends on the connection.
    pub fn with_source(mut self, source: impl Source + 'static) -> Self {
        self.source = (!source.is_end_stream()).then(|| Box::new(source) as _);
        self
    }

    pub fn transformed(mut self, transform: impl Transform + 'static, consumer: &Arc<Consumer>) -> Self {
        let start = std::mem::take(&mut self.ready);
        self.pipeline(consumer).push(Box::new(transform), start);
        self
    }

    /// Hands out large chunks, and none at once.
    pub fn batched(mut self, consumer: &Arc<Consumer>) -> Self {
        self.pipeline(consumer).is_batched = true;
        self
    }

    pub fn interrupted_by(mut self, interrupt: impl Interrupt + 'static) -> Self {
        self.interrupt = Some(Box::new(interrupt));
        self
    }

    /// Puts back what was read.
    pub fn prepend(mut self, start: Bytes) -> Self {
        self.ready = if self.ready.is_empty() { start } else { [&start[..], &self.ready].concat().into() };
        self.ready_size = self.ready.len();
        self
    }

    /// For a body that is [whole](Self::as_whole).
    pub fn replaced(mut self, bytes: Bytes) -> Self {
        self.ready.clear();
        self.prepend(bytes)
    }

    /// All of the body, if it has all come.
    pub fn as_whole(&self) -> Option<&Bytes> {
        (self.source.is_none() && self.pipeline.as_deref().is_none_or(Pipeline::is_finished)).then_some(&self.ready)
    }

    /// Whether it comes from the upstream a little at a time.
    pub fn is_arriving(&self) -> bool {
        self.source.is_some() && self.charge.is_some()
    }

    pub fn is_end_stream(&self) -> bool {
        self.as_whole().is_some_and(Bytes::is_empty)
    }

    /// How many bytes can be [taken](Self::take). Zero at the end.
    pub fn poll_ready(&mut self, cx: &mut Context<'_>) -> Poll<Result<usize, BodyError>> {
        self.heed_interrupt(cx);
        let polled = self.poll_next(cx);
        if polled.is_pending() {
            // Only a large part of an event is worth evicting.
            self.note_waiting(self.pipeline.as_ref().is_some_and(|pipeline| pipeline.unfinished() > ORDINARY));
        } else if let Some(charge) = &self.charge {
            charge.consumer().set_waiting(WaitsFor::Upstream, false);
        }
        polled
    }

    pub fn take(&mut self, most: usize) -> Bytes {
        let bytes = if most < self.ready.len() { self.ready.split_to(most) } else { std::mem::take(&mut self.ready) };
        self.interrupt.iter_mut().for_each(|interrupt| interrupt.note_sent(&bytes));
        bytes
    }

    /// After the last chunk. A body that is transformed has none.
    pub fn take_trailers(&mut self) -> Option<HeaderMap> {
        self.source.take()?.take_trailers()
    }

    /// For while the client has no room, at every wake of the task. It keeps the charge true, and lets go of an
    /// interrupted source.
    pub fn hold(&mut self, cx: &mut Context<'_>) {
        if !self.is_pending {
            self.heed_interrupt(cx);
            self.source.iter_mut().for_each(|source| source.fill(cx));
            self.note_waiting(false);
        }
    }

    /// For a repair, which holds something while it waits.
    pub async fn chunk(&mut self) -> Result<Option<Bytes>, BodyError> {
        let len = poll_fn(|cx| {
            let polled = self.poll_next(cx);
            if polled.is_pending() {
                self.note_waiting(true);
            }
            polled
        });
        let len = len.await?;
        Ok((len > 0).then(|| self.take(len)))
    }

    /// Reads until the body ends, and is then [whole](Self::as_whole), or until it proves larger than `limit`. Nothing is
    /// lost.
    pub async fn gather(mut self, limit: usize) -> Result<Self, BodyError> {
        let (mut gathered, mut charge) = (Bytes::new(), None::<Charge>);
        while gathered.len() <= limit
            && let Some(chunk) = self.chunk().await?
        {
            if gathered.is_empty() {
                gathered = chunk;
                continue;
            }
            let mut joined = BytesMut::from(gathered);
            joined.extend_from_slice(&chunk);
            charge = charge.or_else(|| Some(self.charge.as_ref()?.consumer().charge(0)));
            charge.iter_mut().for_each(|charge| charge.set(joined.capacity()));
            gathered = joined.freeze();
        }
        if gathered.len() <= limit {
            (self.source, self.pipeline) = (None, None);
        }
        Ok(self.prepend(gathered))
    }

    /// Leaves nothing of an interrupted body but how it ends.
    fn heed_interrupt(&mut self, cx: &mut Context<'_>) {
        match self.interrupt.as_mut().map(|interrupt| interrupt.poll_end(cx)) {
            Some(Poll::Ready(Ok(()))) => *self = Self::default(),
            Some(Poll::Ready(Err(error))) => *self = Self::streamed(stream::iter([Err(error)])),
            Some(Poll::Pending) | None => {}
        }
    }

    fn poll_next(&mut self, cx: &mut Context<'_>) -> Poll<Result<usize, BodyError>> {
        self.is_pending = true;
        while self.ready.is_empty() {
            let next = match (&mut self.pipeline, &mut self.source) {
                (Some(pipeline), source) => {
                    let polled = pipeline.poll_chunk(source, cx);
                    if polled.is_pending() && pipeline.waits_for_room() {
                        source.iter_mut().for_each(|source| source.fill(cx));
                    }
                    ready!(polled)?.map(|out| (out.capacity(), out.freeze()))
                }
                (None, Some(source)) => ready!(source.poll_chunk(cx))?.map(|chunk| (chunk.len(), chunk)),
                (None, None) => None,
            };
            let Some(next) = next else { break };
            (self.ready_size, self.ready) = next;
            if self.pipeline.is_none() {
                self.source.take_if(|source| source.is_end_stream());
            }
        }
        self.is_pending = false;
        if let Some(charge) = &self.charge {
            charge.consumer().note_moved(WaitsFor::Upstream, self.ready.len());
        }
        Poll::Ready(Ok(self.ready.len()))
    }

    fn note_waiting(&mut self, holds_much_for_upstream: bool) {
        let Some(charge) = &mut self.charge else { return };
        let (source, pipeline) = (self.source.as_deref(), self.pipeline.as_deref());
        let ready = if self.ready.is_empty() { 0 } else { self.ready_size };
        let held = ready + source.map_or(0, Source::held) + pipeline.map_or(0, Pipeline::backlog);
        let waits = holds_much_for_upstream && !pipeline.is_some_and(Pipeline::waits_for_room);
        charge.consumer().set_waiting(WaitsFor::Upstream, waits);
        charge.set(held);
    }

    fn pipeline(&mut self, consumer: &Arc<Consumer>) -> &mut Pipeline {
        self.charge.get_or_insert_with(|| consumer.empty_charge(Resource::Backlog));
        self.pipeline.get_or_insert_with(|| Box::new(Pipeline::new(consumer)))
    }
}

impl Drop for ReplyBody {
    fn drop(&mut self) {
        self.charge.iter().for_each(|charge| charge.consumer().set_waiting(WaitsFor::Upstream, false));
    }
}
