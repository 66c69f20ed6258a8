//! A read buffer for a socket under TLS, which exists only while the socket is busy.
//!
//! rustls reads 4 KiB at a time, which would make a large body cost hundreds of system calls. Most connections are idle,
//! and should hold nothing. The buffer also lets the server look at a connection's first bytes before rustls does.

use std::io;
use std::pin::{Pin, pin};
use std::task::{Context, Poll, ready};

use bytes::{Buf, BytesMut};
use tokio::io::{AsyncRead, AsyncReadExt, ReadBuf};
use tokio_util::io::poll_read_buf;

/// The largest size that the allocator keeps at hand for each thread.
const BUFFER: usize = 32 * 1024;
/// As much as rustls would ask for, so that a look at the first bytes adds no system call.
const LOOK_AHEAD: usize = 4 * 1024;

pub struct ReadAhead<T> {
    pub io: T,
    unread: BytesMut,
    /// Whether the last read was given all that it had room for.
    is_busy: bool,
}

impl<T> ReadAhead<T> {
    pub fn new(io: T) -> Self {
        Self { io, unread: BytesMut::new(), is_busy: false }
    }

    /// What the next reads will give.
    pub fn unread(&self) -> &[u8] {
        &self.unread
    }

    /// Drops the start of what is [unread](Self::unread), and the memory that it took.
    pub fn skip(&mut self, len: usize) {
        self.unread = self.unread.get(len..).unwrap_or_default().into();
    }
}

impl<T: AsyncRead + Unpin> ReadAhead<T> {
    /// Adds to what is [unread](Self::unread). The end of the stream is an error.
    pub async fn read_more(&mut self) -> io::Result<()> {
        if self.unread.len() == self.unread.capacity() {
            self.unread.reserve(LOOK_AHEAD);
        }
        match self.io.read_buf(&mut self.unread).await? {
            0 => Err(io::ErrorKind::UnexpectedEof.into()),
            _ => Ok(()),
        }
    }
}

impl<T: AsyncRead + Unpin> AsyncRead for ReadAhead<T> {
    fn poll_read(self: Pin<&mut Self>, cx: &mut Context<'_>, buffer: &mut ReadBuf<'_>) -> Poll<io::Result<()>> {
        let Self { io, unread, is_busy } = self.get_mut();
        if unread.is_empty() {
            if !std::mem::take(is_busy) {
                ready!(pin!(io).poll_read(cx, buffer))?;
                *is_busy = buffer.remaining() == 0;
                return Poll::Ready(Ok(()));
            }
            let mut ahead = BytesMut::with_capacity(BUFFER);
            *is_busy = ready!(poll_read_buf(pin!(io), cx, &mut ahead))? == BUFFER;
            *unread = ahead;
        }
        let len = unread.len().min(buffer.remaining());
        buffer.put_slice(&unread[..len]);
        unread.advance(len);
        if unread.is_empty() {
            *unread = BytesMut::new();
        }
        Poll::Ready(Ok(()))
    }
}
