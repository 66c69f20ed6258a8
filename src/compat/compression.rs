//! gzip around a repair, which can change a reply only while it is not compressed.

use std::sync::Arc;

use futures_util::stream::try_unfold;

use crate::codec::gzip::{Deflater, Inflater};
use crate::limits::Holder;
use crate::upstream::ReplyBody;

/// The memory that each takes.
const INFLATER: usize = 128 * 1024;
const DEFLATER: usize = 512 * 1024;

pub fn inflated(body: ReplyBody, holder: &Arc<Holder>) -> ReplyBody {
    let charge = holder.charge(INFLATER);
    ReplyBody::streamed(try_unfold((body, Inflater::new(), charge), |(mut body, mut inflater, charge)| async move {
        loop {
            // A few bytes may inflate to gigabytes, and the worker has other clients.
            tokio::task::yield_now().await;
            if let Some(chunk) = inflater.pull()? {
                return Ok(Some((chunk, (body, inflater, charge))));
            }
            match body.chunk().await? {
                Some(chunk) => inflater.push(chunk),
                None => return Ok(inflater.finish().map(|()| None)?),
            }
        }
    }))
}

pub fn deflated(body: ReplyBody, holder: &Arc<Holder>) -> ReplyBody {
    ReplyBody::streamed(try_unfold(Some((body, Deflater::new(), holder.charge(DEFLATER))), |state| async move {
        let Some((mut body, mut deflater, charge)) = state else { return Ok(None) };
        while let Some(chunk) = body.chunk().await? {
            let out = deflater.push(&chunk);
            // Compression is slow, and the worker has other clients.
            tokio::task::yield_now().await;
            if !out.is_empty() {
                return Ok(Some((out, Some((body, deflater, charge)))));
            }
        }
        Ok(Some((deflater.finish(), None)))
    }))
}
