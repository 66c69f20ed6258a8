//! Charges what h2 needs for unread frames besides their bytes. A window of one-byte frames is hundreds of times its size.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use crate::codec::http2::{DATA, FrameHeaders};
use crate::limits::Charge;

/// What h2 needs for each. A frame that is longer at most doubles.
const FRAME_MEMORY: usize = 288;

/// How many of a connection's small frames have not been read.
#[derive(Clone, Default)]
pub struct SmallFrames(Arc<AtomicUsize>);

impl SmallFrames {
    /// To be called with all that the server sends.
    pub fn counter(&self, mut charge: Option<Charge>) -> impl FnMut(&[u8]) + use<> {
        let (unread, mut frames) = (self.0.clone(), FrameHeaders::default());
        move |mut bytes| {
            let Some(charge) = &mut charge else { return };
            let small = std::iter::from_fn(|| frames.next(&mut bytes))
                .filter(|frame| frame.kind == DATA && is_small(frame.len))
                .count();
            charge.set((unread.fetch_add(small, Relaxed) + small) * FRAME_MEMORY);
        }
    }

    pub fn note_read(&self, len: usize) {
        if is_small(len) {
            let _ = self.0.fetch_update(Relaxed, Relaxed, |unread| unread.checked_sub(1));
        }
    }

    /// For when no stream has any, since those of a cancelled stream are never read.
    pub fn reset(&self) {
        self.0.store(0, Relaxed);
    }
}

fn is_small(len: usize) -> bool {
    (1..FRAME_MEMORY).contains(&len)
}
