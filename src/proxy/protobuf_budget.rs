//! A protobuf reply states its length first, so it has to be held whole to get links. This bounds the memory for that.

use std::sync::Arc;
use std::time::Duration;

use bytes::BytesMut;
use futures_util::stream;
use tokio::sync::{OwnedSemaphorePermit, Semaphore, mpsc};
use tokio::time::timeout;

use super::links::SMALL_REPLY;
use super::{BodyError, Failure, ReplyBody};
use crate::rewrite::protobuf::{self, Relinked};
use crate::rewrite::{Links, RewriteError};

const WAIT: Duration = Duration::from_secs(2);
/// The apiserver's own limit for a request. A slower client must not keep the budget from the others.
const HOLD_LIMIT: Duration = Duration::from_secs(60);
/// Room for the envelope's fields before and after the object.
const ENVELOPE: usize = 4096;

pub struct ProtobufBudget {
    bytes: usize,
    free_kib: Arc<Semaphore>,
}

pub enum Held {
    Relinked(ReplyBody),
    /// The body is as it came.
    OverBudget(ReplyBody, Failure),
}

impl ProtobufBudget {
    pub fn new(bytes: usize) -> Self {
        Self { bytes, free_kib: Arc::new(Semaphore::new(kib(bytes) as usize)) }
    }

    /// Small replies are outside the budget, so that large lists never hold up the rest.
    pub async fn relink(&self, mut body: ReplyBody, links: &Links) -> Result<Held, BodyError> {
        let mut held = BytesMut::new();
        let length = loop {
            match protobuf::announced_len(&held)? {
                Some(length) => break length,
                None if held.len() > ENVELOPE => return Err(RewriteError::Malformed("protobuf").into()),
                None => held.extend_from_slice(&body.chunk().await?.ok_or(RewriteError::Truncated)?),
            }
        };
        let permit = match (length > SMALL_REPLY).then(|| self.reserve(length)) {
            Some(reserving) => match reserving.await {
                Ok(permit) => Some(permit),
                Err(failure) => return Ok(Held::OverBudget(body.after(held.freeze()), failure)),
            },
            None => None,
        };
        held.reserve((length + ENVELOPE).saturating_sub(held.len()));
        while let Some(chunk) = body.chunk().await? {
            if held.len() + chunk.len() > length + ENVELOPE {
                return Err(RewriteError::Malformed("protobuf").into());
            }
            held.extend_from_slice(&chunk);
        }
        let relinked = protobuf::relink(held.freeze(), links)?;
        Ok(Held::Relinked(match permit {
            Some(permit) => hand_out(relinked, permit),
            None => ReplyBody::streamed(stream::iter(relinked.map(Ok))).gather(usize::MAX).await?,
        }))
    }

    async fn reserve(&self, bytes: usize) -> Result<OwnedSemaphorePermit, Failure> {
        if bytes > self.bytes {
            return Err(Failure::BudgetTooSmall(bytes));
        }
        let permit = timeout(WAIT, self.free_kib.clone().acquire_many_owned(kib(bytes))).await;
        permit.ok().and_then(Result::ok).ok_or(Failure::BudgetBusy)
    }
}

fn kib(bytes: usize) -> u32 {
    bytes.div_ceil(1024).try_into().unwrap_or(u32::MAX)
}

/// A task owns the reply, because nobody polls the body of a client that has stopped reading.
fn hand_out(relinked: Relinked, permit: OwnedSemaphorePermit) -> ReplyBody {
    let mut missing = relinked.output_len();
    let (sender, mut receiver) = mpsc::channel(2);
    tokio::spawn(timeout(HOLD_LIMIT, async move {
        for chunk in relinked {
            sender.send(chunk).await.ok()?;
        }
        drop(permit);
        Some(())
    }));
    ReplyBody::streamed(stream::poll_fn(move |cx| {
        receiver.poll_recv(cx).map(|chunk| match chunk {
            Some(chunk) => {
                missing = missing.saturating_sub(chunk.len());
                Some(Ok(chunk))
            }
            None => (missing > 0).then_some(Err(BodyError::CutOff("the client reads too slowly"))),
        })
    }))
}
