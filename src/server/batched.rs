//! Sends all that an HTTP/2 connection has to say in one system call.
//!
//! h2 flushes after every DATA frame. Here a frame is only encrypted, and the socket is written when the connection has
//! nothing more to do. So nothing waits for a timer, or for more data.

use std::future::poll_fn;
use std::io::{self, IoSlice, Write};
use std::pin::Pin;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::task::{Context, Poll, ready};

use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::net::TcpStream;
use tokio_rustls::server::TlsStream;

/// Also what a stalled connection can hold in memory here.
const BATCH: usize = 128 * 1024;

#[derive(Clone)]
pub struct Batched(Arc<Mutex<TlsStream<TcpStream>>>);

impl Batched {
    pub fn new(mut stream: TlsStream<TcpStream>) -> Self {
        stream.get_mut().1.set_buffer_limit(Some(BATCH));
        Self(Arc::new(Mutex::new(stream)))
    }

    /// Runs the connection that writes to this stream, and sends whenever it pauses. Ends early if the socket fails.
    pub async fn drive<T>(&self, mut connection: Pin<&mut impl Future<Output = T>>) -> io::Result<T> {
        poll_fn(|cx| match connection.as_mut().poll(cx) {
            Poll::Ready(outcome) => Poll::Ready(Ok(outcome)),
            Poll::Pending => {
                ready!(Pin::new(&mut *self.stream()).poll_flush(cx))?;
                Poll::Pending
            }
        })
        .await
    }

    fn stream(&self) -> MutexGuard<'_, TlsStream<TcpStream>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl AsyncRead for Batched {
    fn poll_read(self: Pin<&mut Self>, cx: &mut Context<'_>, buffer: &mut ReadBuf<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut *self.stream()).poll_read(cx, buffer)
    }
}

impl AsyncWrite for Batched {
    fn poll_write(self: Pin<&mut Self>, cx: &mut Context<'_>, bytes: &[u8]) -> Poll<io::Result<usize>> {
        self.poll_write_vectored(cx, &[IoSlice::new(bytes)])
    }

    fn poll_write_vectored(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        slices: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        let mut stream = self.stream();
        let taken = stream.get_mut().1.writer().write_vectored(slices)?;
        if taken > 0 {
            return Poll::Ready(Ok(taken));
        }
        ready!(Pin::new(&mut *stream).poll_flush(cx))?;
        Poll::Ready(stream.get_mut().1.writer().write_vectored(slices))
    }

    fn is_write_vectored(&self) -> bool {
        true
    }

    fn poll_flush(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }

    fn poll_shutdown(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut *self.stream()).poll_shutdown(cx)
    }
}
