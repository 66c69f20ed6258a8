//! Reads a busy socket in turns.
//!
//! Left alone, an HTTP/2 connection reads megabytes before any reply gets to move on. By then the first bytes have left
//! the processor's cache, and the worker's other clients have waited.

use std::io::{self, IoSlice};
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};

const TURN: usize = 64 * 1024;

pub struct InTurns<T> {
    io: T,
    read_this_turn: usize,
}

impl<T> InTurns<T> {
    pub fn new(io: T) -> Self {
        Self { io, read_this_turn: 0 }
    }
}

impl<T: AsyncRead + Unpin> AsyncRead for InTurns<T> {
    fn poll_read(mut self: Pin<&mut Self>, cx: &mut Context<'_>, buffer: &mut ReadBuf<'_>) -> Poll<io::Result<()>> {
        let (read, before) = (std::mem::take(&mut self.read_this_turn), buffer.filled().len());
        if read >= TURN {
            cx.waker().wake_by_ref();
            return Poll::Pending;
        }
        ready!(Pin::new(&mut self.io).poll_read(cx, buffer))?;
        self.read_this_turn = read + buffer.filled().len() - before;
        Poll::Ready(Ok(()))
    }
}

impl<T: AsyncWrite + Unpin> AsyncWrite for InTurns<T> {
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
    fn an_endless_source_pauses_after_each_turn() {
        let (mut source, mut buffer) = (InTurns::new(tokio::io::repeat(1)), vec![0; TURN / 2]);
        let is_ready = [(); 6].map(|()| source.read(&mut buffer).now_or_never().is_some());
        assert_eq!(is_ready, [true, true, false, true, true, false]);
    }
}
