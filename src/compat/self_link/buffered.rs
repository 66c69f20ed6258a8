//! A protobuf reply states its length first, so it has to be held whole to get links.

use std::sync::Arc;
use std::time::Duration;

use bytes::BytesMut;
use futures_util::stream;
use tokio::sync::mpsc;
use tokio::time::timeout;

use super::links::Links;
use super::protobuf::{self, Relinked};
use crate::codec::CodecError;
use crate::codec::protobuf::envelope::announced_len;
use crate::limits::{BudgetError, Charge, Holder, Resource};
use crate::upstream::{BodyError, ReplyBody};

/// The apiserver compresses replies that are larger.
pub const SMALL_REPLY: usize = 128 * 1024;
/// The apiserver's own limit for a request. A slower client must not keep the budget from the others.
const HOLD_LIMIT: Duration = Duration::from_secs(60);
/// Room for the envelope's fields before and after the object.
const ENVELOPE: usize = 4096;

pub enum Buffered {
    Relinked(ReplyBody),
    /// The body is as it came.
    OverBudget(ReplyBody, BudgetError),
}

/// Small replies are outside `--protobuf-budget`, so that large lists never hold up the rest.
pub async fn hold_and_relink(mut body: ReplyBody, links: &Links, holder: &Arc<Holder>) -> Result<Buffered, BodyError> {
    let mut held = BytesMut::new();
    let length = loop {
        match announced_len(&held)? {
            Some(length) => break length,
            None if held.len() > ENVELOPE => return Err(CodecError::Malformed("protobuf").into()),
            None => held.extend_from_slice(&body.chunk().await?.ok_or(CodecError::Truncated)?),
        }
    };
    let charge = match length {
        ..=SMALL_REPLY => holder.charge(length),
        _ => match holder.reserve(Resource::Protobuf, length).await {
            Ok(charge) => charge,
            Err(error) => return Ok(Buffered::OverBudget(body.prepend(held.freeze()), error)),
        },
    };
    held.reserve((length + ENVELOPE).saturating_sub(held.len()));
    while let Some(chunk) = body.chunk().await? {
        if held.len() + chunk.len() > length + ENVELOPE {
            return Err(CodecError::Malformed("protobuf").into());
        }
        held.extend_from_slice(&chunk);
    }
    let relinked = protobuf::relink(held.freeze(), links)?;
    // Links may be many times as long as the objects that get them.
    Ok(Buffered::Relinked(match relinked.output_len() {
        ..=SMALL_REPLY => ReplyBody::streamed(stream::iter(relinked.map(Ok))).gather(usize::MAX).await?,
        _ => hand_out(relinked, charge),
    }))
}

/// A task owns the reply, because nobody polls the body of a client that has stopped reading.
fn hand_out(relinked: Relinked, charge: Charge) -> ReplyBody {
    let mut missing = relinked.output_len();
    let (sender, mut receiver) = mpsc::channel(2);
    tokio::spawn(timeout(HOLD_LIMIT, async move {
        for chunk in relinked {
            sender.send(chunk).await.ok()?;
        }
        drop(charge);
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
