//! A protobuf reply states its length first, so it has to be held whole to get links.

use std::sync::Arc;

use futures_util::stream;

use super::links::Links;
use super::protobuf;
use crate::body::{BodyError, ReplyBody, charged};
use crate::codec::CodecError;
use crate::codec::protobuf::envelope::announced_len;
use crate::compat::rewrite::SMALL_REPLY;
use crate::limits::{BudgetError, Consumer};

/// Room for the envelope's fields before and after the object.
const ENVELOPE: usize = 4096;

pub enum Buffered {
    Relinked(ReplyBody),
    /// The body is as it came.
    OverBudget(ReplyBody, BudgetError),
}

/// Small replies wait for no room, so that large lists never hold up the rest.
pub async fn hold_and_relink(
    mut body: ReplyBody,
    links: &Links,
    consumer: &Arc<Consumer>,
) -> Result<Buffered, BodyError> {
    let mut held = Vec::new();
    let length = loop {
        match announced_len(&held)? {
            Some(length) => break length,
            None if held.len() > ENVELOPE => return Err(CodecError::Malformed("protobuf").into()),
            None => held.extend_from_slice(&body.chunk().await?.ok_or(CodecError::Truncated)?),
        }
    };
    let mut charge = consumer.charge(length.min(SMALL_REPLY));
    if let Err(error) = charge.reserve(length).await {
        return Ok(Buffered::OverBudget(body.prepend(held.into()), error));
    }
    held.reserve_exact((length + ENVELOPE).saturating_sub(held.len()));
    while let Some(chunk) = body.chunk().await? {
        if held.len() + chunk.len() > length + ENVELOPE {
            return Err(CodecError::Malformed("protobuf").into());
        }
        held.extend_from_slice(&chunk);
    }
    let relinked = protobuf::relink(charged(held, charge), links)?;
    // Links may be many times as long as the objects that get them.
    Ok(Buffered::Relinked(match relinked.output_len() {
        ..=SMALL_REPLY => ReplyBody::whole(charged(relinked.collect::<Vec<_>>().concat(), consumer.charge(0))),
        _ => ReplyBody::streamed(stream::iter(relinked.map(Ok))),
    }))
}
