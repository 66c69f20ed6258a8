//! gzip around a repair, which can change a reply only while it is not compressed.

use futures_util::stream::try_unfold;

use crate::codec::gzip::{Deflater, Inflater};
use crate::upstream::ReplyBody;

pub fn inflated(body: ReplyBody) -> ReplyBody {
    ReplyBody::streamed(try_unfold((body, Inflater::new()), |(mut body, mut inflater)| async move {
        loop {
            if let Some(chunk) = inflater.pull()? {
                return Ok(Some((chunk, (body, inflater))));
            }
            match body.chunk().await? {
                Some(chunk) => inflater.push(chunk),
                None => return Ok(inflater.finish().map(|()| None)?),
            }
        }
    }))
}

pub fn deflated(body: ReplyBody) -> ReplyBody {
    ReplyBody::streamed(try_unfold(Some((body, Deflater::new())), |state| async move {
        let Some((mut body, mut deflater)) = state else { return Ok(None) };
        while let Some(chunk) = body.chunk().await? {
            let out = deflater.push(&chunk);
            // Compression is slow, and the worker has other clients.
            tokio::task::yield_now().await;
            if !out.is_empty() {
                return Ok(Some((out, Some((body, deflater)))));
            }
        }
        Ok(Some((deflater.finish(), None)))
    }))
}
