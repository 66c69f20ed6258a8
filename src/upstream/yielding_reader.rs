//! Makes the reader of a busy socket yield to other tasks.
//!
//! Left alone, an HTTP/2 connection reads megabytes before any reply gets to move on. By then the first bytes have left
//! the processor's cache, and the worker's other clients have waited.

use std::io::{self, IoSlice};
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};

use crate::limits::wake_next_turn;

const YIELD_AFTER: usize = 32 * 1024;

pub struct YieldingReader<T> {
    io: T,
    read_since_yield: usize,
}

impl<T> YieldingReader<T> {
    pub fn new(io: T) -> Self {
        Self { io, read_since_yield: 0 }
    }
}

impl<T: AsyncRead + Unpin> AsyncRead for YieldingReader<T> {
    fn poll_read(mut self: Pin<&mut Self>, cx: &mut Context<'_>, buffer: &mut ReadBuf<'_>) -> Poll<io::Result<()>> {
        let (read, before) = (std::mem::take(&mut self.read_since_yield), buffer.filled().len());
        if read >= YIELD_AFTER {
            wake_next_turn(cx);
            return Poll::Pending;
        }
        ready!(Pin::new(&mut self.io).poll_read(cx, buffer))?;
        self.read_since_yield = read + buffer.filled().len() - before;
        Poll::Ready(Ok(()))
    }
}

impl<T: AsyncWrite + Unpin> AsyncWrite for YieldingReader<T> {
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
        let (mut source, mut buffer) = (YieldingReader::new(tokio::io::repeat(1)), vec![0; YIELD_AFTER / 2]);
        let is_ready = [(); 6].map(|()| source.read(&mut buffer).now_or_never().is_some());
        assert_eq!(is_ready, [true, true, false, true, true, false]);
    }
}
