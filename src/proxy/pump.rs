//! Moves a body's chunks on: through the rewriter if there is one, and in batches if nobody waits for the first.

use std::pin::Pin;
use std::task::{Context, Poll, ready};

use bytes::{Bytes, BytesMut};
use futures_util::Stream;

use super::{BodyError, ReplyBody};
use crate::rewrite::Rewriter;

/// The apiserver sends a list 4 KiB at a time, and a write to the client for each would cost more than all the rest.
const BATCH: usize = 112 * 1024;
/// A batch ends with the chunk that fills it.
const OVERSHOOT: usize = 16 * 1024;

#[derive(Clone, Copy, PartialEq)]
pub enum Pace {
    AtOnce,
    /// For lists, which are of no use to a client until they end.
    InBatches,
}

pub struct Pump {
    /// None once it has ended.
    body: Option<ReplyBody>,
    rewriter: Option<Rewriter>,
    pace: Pace,
    out: BytesMut,
}

impl Pump {
    pub fn new(body: ReplyBody, rewriter: Option<Rewriter>, pace: Pace) -> Self {
        Self { body: Some(body), rewriter, pace, out: BytesMut::new() }
    }
}

impl Stream for Pump {
    type Item = Result<Bytes, BodyError>;

    fn poll_next(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        let Self { body, rewriter, pace, out } = self.get_mut();
        let enough = if *pace == Pace::InBatches { BATCH } else { 1 };
        while let Some(source) = body.as_mut().filter(|_| out.len() < enough) {
            let Some(chunk) = ready!(source.poll_chunk(cx)).transpose()? else {
                *body = None;
                rewriter.as_mut().map_or(Ok(()), |rewriter| rewriter.finish(out))?;
                break;
            };
            // A list that fits one chunk needs no room for a batch.
            if *pace == Pace::InBatches && !out.is_empty() {
                out.reserve(BATCH + OVERSHOOT - out.len());
            }
            match rewriter {
                Some(rewriter) => rewriter.push(&chunk, out)?,
                None => out.extend_from_slice(&chunk),
            }
        }
        // Taken whole, so that an idle watch holds no buffer.
        Poll::Ready((!out.is_empty()).then(|| Ok(std::mem::take(out).freeze())))
    }
}
