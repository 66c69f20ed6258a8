//! Takes the PROXY header that may come before a connection's TLS handshake.

use std::io;
use std::net::IpAddr;
use std::sync::Arc;

use tokio::net::TcpStream;

use crate::codec::proxy_protocol::{Malformed, decode, has_signature};
use crate::limits::Consumer;
use crate::tls::ReadAhead;

#[derive(Debug, thiserror::Error)]
pub enum Refusal {
    #[error(
        "its sender is not in --trusted-proxies. \
         Fix: if that is your load balancer, list its address there, or turn its PROXY protocol off"
    )]
    Untrusted,
    #[error("it follows another. Fix: let each proxy on the way accept the header before it sends its own")]
    Second,
    #[error("it is malformed. Fix: make the load balancer send version 1 or 2 of the protocol")]
    Malformed,
}

impl From<Refusal> for io::Error {
    fn from(refusal: Refusal) -> Self {
        Self::new(io::ErrorKind::InvalidData, refusal)
    }
}

/// The client's address, if a header comes next and names one.
pub async fn take_header(tcp: &mut ReadAhead<TcpStream>, consumer: &Arc<Consumer>) -> io::Result<Option<IpAddr>> {
    if !is_header_next(tcp).await? {
        return Ok(None);
    }
    // The extensions of version 2 can take 64 KiB.
    let mut charge = consumer.charge(0);
    loop {
        if let Some(header) = decode(tcp.unread()).map_err(|Malformed| Refusal::Malformed)? {
            tcp.skip(header.len);
            return Ok(header.source);
        }
        charge.set(tcp.unread().len());
        tcp.read_more().await?;
    }
}

/// rustls would refuse a header too, but could not say what it is.
pub async fn refuse_header(tcp: &mut ReadAhead<TcpStream>, refusal: Refusal) -> io::Result<()> {
    if is_header_next(tcp).await? { Err(refusal.into()) } else { Ok(()) }
}

async fn is_header_next(tcp: &mut ReadAhead<TcpStream>) -> io::Result<bool> {
    loop {
        match has_signature(tcp.unread()) {
            Some(verdict) => return Ok(verdict),
            None => tcp.read_more().await?,
        }
    }
}
