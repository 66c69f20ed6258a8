//! Upgraded connections: exec, attach, cp, port-forward and WebSocket watches.

use std::future::poll_fn;
use std::io;

use bytes::{Bytes, BytesMut};
use http::header::{CONNECTION, SEC_WEBSOCKET_EXTENSIONS, UPGRADE};
use http::request::Parts;
use http::{HeaderMap, HeaderValue, Response};
use hyper::upgrade::OnUpgrade;
use hyper_util::rt::TokioIo;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, split};

use super::links::Linking;
use super::streams::OpenStream;
use super::{Failure, Reply, ReplyBody};
use crate::credentials::is_upgrade;
use crate::rewrite::Rewriter;
use crate::route::Route;

const CHUNK: usize = 16 * 1024;

/// A client's wish to switch protocols.
pub struct Upgrade {
    protocol: HeaderValue,
    client: OnUpgrade,
    is_watch: bool,
}

pub struct Tunnel {
    client: OnUpgrade,
    upstream: OnUpgrade,
    rewriter: Option<Rewriter>,
    stream: OpenStream,
}

impl Upgrade {
    /// An offer of any other protocol is ignored. After `h2c` above all, the client would send requests of its own
    /// over a connection that has the proxy's certificate.
    pub fn asked_by(head: &mut Parts, route: &Route) -> Option<Self> {
        let protocol = head.headers.get(UPGRADE).filter(|_| is_upgrade(&head.headers))?.clone();
        let known = [&b"websocket"[..], b"SPDY/3.1"].iter().any(|name| protocol.as_bytes().eq_ignore_ascii_case(name));
        let client = head.extensions.remove().filter(|_| known)?;
        Some(Self { protocol, client, is_watch: route.is_watch() })
    }

    /// Puts the wish back, after the hop-by-hop headers are gone.
    pub fn ask(&self, headers: &mut HeaderMap) {
        headers.insert(CONNECTION, HeaderValue::from_static("Upgrade"));
        headers.insert(UPGRADE, self.protocol.clone());
        if self.is_watch {
            // Compressed messages could not be given links.
            headers.remove(SEC_WEBSOCKET_EXTENSIONS);
        }
    }
}

/// Takes the upstream's 101. Not a byte of the client's is forwarded before that.
pub fn open(
    upgrade: Option<Upgrade>,
    mut response: Response<ReplyBody>,
    stream: Option<OpenStream>,
    linking: Option<Linking>,
) -> Result<Reply, Failure> {
    let (Some(upgrade), Some(stream)) = (upgrade, stream) else {
        return Err(Failure::BadReply("it switches protocols unasked".into()));
    };
    let tunnel = Tunnel {
        client: upgrade.client,
        upstream: hyper::upgrade::on(&mut response),
        rewriter: linking.and_then(Linking::into_websocket_rewriter),
        stream,
    };
    response.headers_mut().insert(CONNECTION, HeaderValue::from_static("Upgrade"));
    Ok((response.map(|_| ReplyBody::Whole(Bytes::new())), Some(Box::new(tunnel))))
}

impl Tunnel {
    /// Copies both ways until both sides have finished, one fails, or the caller's token is revoked.
    pub async fn run(mut self) {
        let copying = async {
            let (client, upstream) = tokio::try_join!(self.client, self.upstream).map_err(io::Error::other)?;
            let (from_client, to_client) = split(TokioIo::new(client));
            let (from_upstream, to_upstream) = split(TokioIo::new(upstream));
            tokio::try_join!(copy(from_client, to_upstream, None), copy(from_upstream, to_client, self.rewriter))
        };
        tokio::select! {
            _ = copying => {}
            () = poll_fn(|cx| self.stream.poll_revoked(cx)) => {}
        }
    }
}

/// Passes the end of `from` on as a half-close, which leaves the other direction open.
async fn copy(
    mut from: impl AsyncRead + Unpin,
    mut to: impl AsyncWrite + Unpin,
    mut rewriter: Option<Rewriter>,
) -> io::Result<()> {
    let mut chunk = Vec::with_capacity(CHUNK);
    loop {
        chunk.clear();
        match from.read_buf(&mut chunk).await {
            // Many clients close without TLS's goodbye.
            Err(error) if error.kind() != io::ErrorKind::UnexpectedEof => return Err(error),
            Err(_) | Ok(0) => break,
            Ok(_) => {}
        }
        if let Some(rewriter) = &mut rewriter {
            let mut linked = BytesMut::new();
            rewriter.push(&chunk, &mut linked).map_err(io::Error::other)?;
            to.write_all(&linked).await?;
        } else {
            to.write_all(&chunk).await?;
        }
        to.flush().await?;
    }
    if let Some(rewriter) = &mut rewriter {
        rewriter.finish(&mut BytesMut::new()).map_err(io::Error::other)?;
    }
    // If the peer is gone already, what it sent last may still be on its way in the other direction.
    let _ = to.shutdown().await;
    Ok(())
}
