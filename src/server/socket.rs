//! A client's socket, which tells its consumer while the client does not read.

use std::io::{self, IoSlice};
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::Duration;

use socket2::{SockRef, TcpKeepalive};
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::net::TcpStream;

use crate::limits::{Charge, Consumer, WaitsFor};
use crate::tls::ReadAhead;

/// Finds clients that vanished, and keeps load balancers from dropping quiet watches.
const KEEPALIVE: TcpKeepalive =
    TcpKeepalive::new().with_time(Duration::from_secs(30)).with_interval(Duration::from_secs(15));
/// The kernel would take megabytes, and a slow reader's progress would then show only every minute or so.
#[cfg(target_os = "linux")]
const MOST_UNSENT: u32 = 256 * 1024;

pub struct Socket {
    tcp: ReadAhead<TcpStream>,
    /// For what rustls has encrypted and the kernel does not take.
    unsent: Charge,
}

impl Socket {
    pub fn new(socket: std::net::TcpStream, consumer: &Arc<Consumer>) -> io::Result<Self> {
        socket.set_nodelay(true)?;
        SockRef::from(&socket).set_tcp_keepalive(&KEEPALIVE)?;
        #[cfg(target_os = "linux")]
        SockRef::from(&socket).set_tcp_notsent_lowat(MOST_UNSENT)?;
        Ok(Self { tcp: ReadAhead::new(TcpStream::from_std(socket)?), unsent: consumer.charge(0) })
    }

    pub fn tcp(&self) -> &TcpStream {
        &self.tcp.io
    }

    pub fn read_ahead(&mut self) -> &mut ReadAhead<TcpStream> {
        &mut self.tcp
    }
}

impl AsyncRead for Socket {
    fn poll_read(mut self: Pin<&mut Self>, cx: &mut Context<'_>, buffer: &mut ReadBuf<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.tcp).poll_read(cx, buffer)
    }
}

impl AsyncWrite for Socket {
    fn poll_write(self: Pin<&mut Self>, cx: &mut Context<'_>, bytes: &[u8]) -> Poll<io::Result<usize>> {
        self.poll_write_vectored(cx, &[IoSlice::new(bytes)])
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        slices: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        let written = Pin::new(&mut self.tcp.io).poll_write_vectored(cx, slices);
        self.unsent.consumer().set_waiting(WaitsFor::Client, written.is_pending());
        self.unsent.set(if written.is_pending() { slices.iter().map(|slice| slice.len()).sum() } else { 0 });
        written
    }

    fn is_write_vectored(&self) -> bool {
        true
    }

    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.tcp.io).poll_flush(cx)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.tcp.io).poll_shutdown(cx)
    }
}
