//! The flow-control window of a connection's streams.
//!
//! A small window makes a stalled reader cheap, and a fast one slow if the upstream is far away. So it grows while a
//! reader keeps up. h2 has one size for all streams of a connection, so it grows only while none of them is stalled.

use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

use tokio::sync::Notify;
use tokio::time::timeout;

/// What client-go grants each stream.
pub const LARGEST: usize = 4 << 20;
/// For all streams of a connection that are likely to want it.
const LARGEST_TOGETHER: usize = 16 << 20;
const SHRINK_AFTER: Duration = Duration::from_secs(2);

pub struct Window {
    initial: usize,
    size: AtomicUsize,
    wanted: AtomicUsize,
    is_wanted: Notify,
    has_grown: AtomicBool,
    pub unread_streams: AtomicUsize,
}

impl Window {
    pub fn new(initial: usize) -> Self {
        let (size, wanted) = (initial.into(), initial.into());
        Self { initial, size, wanted, is_wanted: Notify::new(), has_grown: false.into(), unread_streams: 0.into() }
    }

    pub fn size(&self) -> usize {
        self.size.load(Relaxed)
    }

    pub fn has_grown(&self) -> bool {
        self.has_grown.load(Relaxed)
    }

    /// Asks for the largest size at which `busy_streams` fit into a part of the `free` memory.
    pub fn grow(&self, busy_streams: usize, free: usize) {
        let size = (LARGEST_TOGETHER.min(free / 8) / busy_streams.max(1)).clamp(self.initial, LARGEST);
        if size > self.initial || size != self.size() {
            self.wanted.store(1 << size.ilog2(), Relaxed);
            self.is_wanted.notify_one();
        }
    }

    /// The next size to tell the server. It is safe to cancel.
    pub async fn next_size(&self) -> usize {
        loop {
            if self.size() == self.initial {
                self.is_wanted.notified().await;
            } else if timeout(SHRINK_AFTER, self.is_wanted.notified()).await.is_err() {
                return self.initial;
            }
            match self.wanted.load(Relaxed) {
                smaller if smaller < self.size() => return smaller,
                larger if larger > self.size() && self.unread_streams.load(Relaxed) == 0 => return larger,
                _ => {}
            }
        }
    }

    pub fn set(&self, size: usize) {
        self.size.store(size, Relaxed);
        self.has_grown.store(true, Relaxed);
    }
}

#[cfg(test)]
mod tests {
    use futures_util::FutureExt;

    use super::*;

    #[tokio::test]
    async fn it_grows_only_with_room_and_while_no_stream_is_stalled() {
        const SMALL: usize = 128 << 10;
        for (busy, free, stalled, expected) in [
            (1, 300 << 20, 0, Some(LARGEST)),
            (16, 300 << 20, 0, Some(1 << 20)),
            (250, 300 << 20, 0, None),
            (1, 1 << 20, 0, None),
            (1, 300 << 20, 1, None),
        ] {
            let window = Window::new(SMALL);
            window.unread_streams.store(stalled, Relaxed);
            window.grow(busy, free);
            assert_eq!(window.next_size().now_or_never(), expected, "{busy} busy, {free} free, {stalled} stalled");
        }
    }
}
