//! Moves a body's chunks on: through a transform if there is one, and in batches if nobody waits for the first.

use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use bytes::{Bytes, BytesMut};
use futures_util::Stream;
use tokio::time::{Sleep, sleep};

use super::reply_body::{BodyError, ReplyBody};
use crate::codec::Transform;
use crate::limits::{Charge, ChargedTransform, Holder};

/// The apiserver sends a list 4 KiB at a time, and a write to the client for each would cost more than all the rest.
const BATCH: usize = 112 * 1024;
/// A transform gets no more at once, since its output may be many times its input. A batch ends with the piece that
/// fills it.
const PIECE: usize = 16 * 1024;
/// A slow list must still be seen to move, or its connection would be closed as idle.
const LONGEST_HOLD: Duration = Duration::from_millis(100);

/// The body was empty at the last poll and so is not charged, but may fill its window before the next.
const UNREAD: usize = 1024 * 1024;

#[derive(Clone, Copy, PartialEq)]
pub enum Flush {
    AtOnce,
    /// For lists, which are of no use to a client until they end.
    InBatches,
}

pub struct BatchedBody {
    /// None once it has ended.
    body: Option<ReplyBody>,
    transform: Option<ChargedTransform>,
    /// What the transform has not been given yet.
    input: Bytes,
    charge: Charge,
    flush: Flush,
    out: BytesMut,
    deadline: Option<Pin<Box<Sleep>>>,
}

impl BatchedBody {
    pub fn new(body: ReplyBody, transform: Option<Box<dyn Transform>>, flush: Flush, holder: &Arc<Holder>) -> Self {
        let transform = transform.map(|transform| ChargedTransform::new(transform, holder.charge(0)));
        Self {
            body: Some(body),
            transform,
            input: Bytes::new(),
            charge: holder.charge(0),
            flush,
            out: BytesMut::new(),
            deadline: None,
        }
    }
}

impl Stream for BatchedBody {
    type Item = Result<Bytes, BodyError>;

    fn poll_next(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        let Self { body, transform, input, charge, flush, out, deadline } = self.get_mut();
        let mut unread = 0;
        let enough = if *flush == Flush::InBatches { BATCH } else { 1 };
        while let Some(source) = body.as_mut().filter(|_| out.len() < enough) {
            // The budget counts on this memory being freed, so it must not grow by another window first.
            if charge.holder().is_evicted()
                && out.is_empty()
                && transform.as_ref().is_some_and(ChargedTransform::is_holding)
            {
                return Poll::Ready(Some(Err(BodyError::CutOff("the memory budget is full"))));
            }
            let next =
                if input.is_empty() { source.poll_chunk(cx) } else { Poll::Ready(Some(Ok(std::mem::take(input)))) };
            let Poll::Ready(chunk) = next else {
                charge.set(out.capacity());
                if out.is_empty() {
                    return Poll::Pending;
                }
                ready!(deadline.get_or_insert_with(|| Box::pin(sleep(LONGEST_HOLD))).as_mut().poll(cx));
                unread = UNREAD;
                break;
            };
            let Some(mut chunk) = chunk.transpose()? else {
                *body = None;
                transform.as_mut().map_or(Ok(()), |transform| transform.finish(out))?;
                break;
            };
            if chunk.len() > PIECE {
                *input = chunk.split_off(PIECE);
            }
            // A list that fits one chunk needs no room for a batch.
            if *flush == Flush::InBatches && !out.is_empty() {
                out.reserve(BATCH + PIECE - out.len());
            }
            match transform {
                Some(transform) => transform.push(&chunk, out)?,
                None => out.extend_from_slice(&chunk),
            }
        }
        *deadline = None;
        charge.set(input.len() + unread);
        // Taken whole, so that an idle watch holds no buffer.
        Poll::Ready((!out.is_empty()).then(|| Ok(std::mem::take(out).freeze())))
    }
}
