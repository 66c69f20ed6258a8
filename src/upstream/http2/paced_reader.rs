//! Paces the reading of an upstream's socket.
//!
//! Left alone, an HTTP/2 connection reads megabytes before any reply gets to move on. By then the first bytes have left
//! the processor's cache, and the worker's other clients have waited. It would also fill every window that it has
//! granted, whether the budget still has room or not.

use std::io::{self, IoSlice};
use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::task::{Context, Poll, ready};
use std::time::Duration;

use futures_util::FutureExt;
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::time::{Sleep, sleep};

use crate::limits::{Consumer, wake_next_tick};

const YIELD_AFTER: usize = 32 * 1024;
const PAUSE: Duration = Duration::from_millis(10);

pub struct PacedReader<T> {
    io: T,
    read_since_yield: usize,
    /// The connection's. None for that of the proxy's own calls.
    consumer: Option<Arc<Consumer>>,
    /// The connection's streams whose clients lag behind.
    backlogged: Arc<AtomicUsize>,
    pause: Option<Pin<Box<Sleep>>>,
    /// Set by any byte, and while the silence is of our own making.
    is_alive: Arc<AtomicBool>,
}

impl<T> PacedReader<T> {
    pub fn new(
        io: T,
        consumer: Option<Arc<Consumer>>,
        backlogged: Arc<AtomicUsize>,
        is_alive: Arc<AtomicBool>,
    ) -> Self {
        Self { io, read_since_yield: 0, consumer, backlogged, pause: None, is_alive }
    }

    /// Without a backlog of its own, a connection is in its handshake or carries replies that leave at once.
    fn must_pause(&self) -> bool {
        self.backlogged.load(Relaxed) > 0
            && self.consumer.as_ref().is_some_and(|consumer| consumer.cluster_must_pause())
    }
}

impl<T: AsyncRead + Unpin> AsyncRead for PacedReader<T> {
    fn poll_read(mut self: Pin<&mut Self>, cx: &mut Context<'_>, buffer: &mut ReadBuf<'_>) -> Poll<io::Result<()>> {
        while self.must_pause() {
            self.is_alive.store(true, Relaxed);
            ready!(self.pause.get_or_insert_with(|| Box::pin(sleep(PAUSE))).poll_unpin(cx));
            self.pause = None;
        }
        let (read, before) = (std::mem::take(&mut self.read_since_yield), buffer.filled().len());
        if read >= YIELD_AFTER {
            wake_next_tick(cx);
            return Poll::Pending;
        }
        ready!(Pin::new(&mut self.io).poll_read(cx, buffer))?;
        self.is_alive.store(true, Relaxed);
        self.read_since_yield = read + buffer.filled().len() - before;
        Poll::Ready(Ok(()))
    }
}

impl<T: AsyncWrite + Unpin> AsyncWrite for PacedReader<T> {
    fn poll_write(mut self: Pin<&mut Self>, cx: &mut Context<'_>, bytes: &[u8]) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.io).poll_write(cx, bytes)
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        slices: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.io).poll_write_vectored(cx, slices)
    }

    fn is_write_vectored(&self) -> bool {
        self.io.is_write_vectored()
    }

    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.io).poll_flush(cx)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.io).poll_shutdown(cx)
    }
}

#[cfg(test)]
mod tests {
    use futures_util::FutureExt;
    use tokio::io::AsyncReadExt;

    use super::*;

    #[test]
    fn an_endless_source_yields_at_intervals() {
        let mut source = PacedReader::new(tokio::io::repeat(1), None, Arc::default(), Arc::default());
        let mut buffer = vec![0; YIELD_AFTER / 2];
        let is_ready = [(); 6].map(|()| source.read(&mut buffer).now_or_never().is_some());
        assert_eq!(is_ready, [true, true, false, true, true, false]);
    }
}
