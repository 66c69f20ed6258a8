//! Charges what h2 needs for unread frames besides their bytes. A window of one-byte frames is hundreds of times its size.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use crate::codec::http2::{DATA, FrameHeaders};
use crate::limits::Holder;

/// What h2 needs for each. A frame that is longer at most doubles.
const FRAME_MEMORY: usize = 288;
/// A connection that has had more at once is better replaced.
const MANY: usize = 4096;

/// h2 keeps room for as many frames as it ever had, until the connection and all its streams are gone.
#[derive(Default)]
pub struct SmallFrames {
    unread: AtomicUsize,
    peak: AtomicUsize,
}

impl SmallFrames {
    /// To be called with all that the server sends. `connection` is charged.
    pub fn counter(self: Arc<Self>, connection: Option<Arc<Holder>>) -> impl FnMut(&[u8]) {
        let mut frames = FrameHeaders::default();
        move |mut bytes| {
            let Some(connection) = &connection else { return };
            let small = std::iter::from_fn(|| frames.next(&mut bytes))
                .filter(|frame| frame.kind == DATA && is_small(frame.len))
                .count();
            let unread = self.unread.fetch_add(small, Relaxed) + small;
            connection.keep(unread.saturating_sub(self.peak.fetch_max(unread, Relaxed)) * FRAME_MEMORY);
        }
    }

    pub fn note_read(&self, len: usize) {
        if is_small(len) {
            let _ = self.unread.fetch_update(Relaxed, Relaxed, |unread| unread.checked_sub(1));
        }
    }

    /// For when no stream has any, since those of a cancelled stream are never read.
    pub fn reset(&self) {
        self.unread.store(0, Relaxed);
    }

    pub fn have_been_many(&self) -> bool {
        self.peak.load(Relaxed) > MANY
    }
}

fn is_small(len: usize) -> bool {
    (1..FRAME_MEMORY).contains(&len)
}
