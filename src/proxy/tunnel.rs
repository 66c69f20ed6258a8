//! Upgraded connections: exec, attach, cp, port-forward and WebSocket watches.

use std::future::poll_fn;
use std::io;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::{Either, select};
use http::header::{CONNECTION, SEC_WEBSOCKET_EXTENSIONS, UPGRADE};
use http::request::Parts;
use http::{HeaderMap, HeaderValue, Response};
use hyper::upgrade::OnUpgrade;
use hyper_util::rt::TokioIo;
use tokio::io::{AsyncWrite, AsyncWriteExt, split};
use tokio::sync::Notify;

use super::copy::{Reader, write};
use super::failure::Failure;
use super::streams::OpenStream;
use crate::api::credentials::is_upgrade;
use crate::api::route::Route;
use crate::body::ReplyBody;
use crate::codec::websocket::MessageBoundary;
use crate::limits::{Consumer, WaitsFor};

/// The upstream's connection and the tunnel's own state, while nothing moves.
const TUNNEL_MEMORY: usize = 8 * 1024;
/// Closing a socket with unread input resets it, which would lose what the client has not read yet.
const LINGER: Duration = Duration::from_secs(2);

/// A client's wish to switch protocols.
pub struct Upgrade {
    protocol: HeaderValue,
    client: OnUpgrade,
    is_watch: bool,
}

pub struct Tunnel {
    client: OnUpgrade,
    upstream: OnUpgrade,
    /// Has the transforms of a watch.
    reply: ReplyBody,
    stream: OpenStream,
    consumer: Arc<Consumer>,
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
            // Compressed messages could not be repaired.
            headers.remove(SEC_WEBSOCKET_EXTENSIONS);
        }
    }
}

/// Takes the upstream's 101. Not a byte of the client's is forwarded before that.
pub fn open(
    upgrade: Option<Upgrade>,
    mut response: Response<ReplyBody>,
    stream: Option<OpenStream>,
    consumer: &Arc<Consumer>,
) -> Result<(Response<ReplyBody>, Tunnel), Failure> {
    let (Some(upgrade), Some(stream)) = (upgrade, stream) else {
        return Err(Failure::BadReply("it switches protocols unasked".into()));
    };
    consumer.keep(TUNNEL_MEMORY);
    let tunnel = Tunnel {
        client: upgrade.client,
        upstream: hyper::upgrade::on(&mut response),
        reply: std::mem::take(response.body_mut()),
        stream,
        consumer: consumer.clone(),
    };
    response.headers_mut().insert(CONNECTION, HeaderValue::from_static("Upgrade"));
    Ok((response, tunnel))
}

impl Tunnel {
    /// Copies both ways until both sides have finished, the client fails, or its access is revoked.
    pub async fn run(mut self) {
        let Ok((client, upstream)) = tokio::try_join!(self.client, self.upstream) else { return };
        let (from_client, mut to_client) = split(TokioIo::new(client));
        let (from_upstream, mut to_upstream) = split(TokioIo::new(upstream));
        let (mut from_client, mut from_upstream) = (Reader::new(from_client), Reader::new(from_upstream));
        let consumer = &self.consumer;
        let retirement = self.stream.retirement();
        let is_watch = retirement.is_some();
        let upstream_is_gone = Notify::new();

        let sending = async {
            while let Some(chunk) = from_client.read().await? {
                consumer.set_waiting(WaitsFor::Upload, true);
                // The upstream's last words may still be on their way to the client, so that direction goes on.
                if write(&mut to_upstream, &chunk, consumer).await.is_err() {
                    upstream_is_gone.notify_one();
                }
                consumer.set_waiting(WaitsFor::Upload, false);
            }
            let _ = to_upstream.shutdown().await;
            io::Result::Ok(())
        };
        let receiving = async {
            match retirement {
                Some(retirement) => {
                    relay_watch(self.reply.with_source(from_upstream), &mut to_client, retirement, consumer).await?
                }
                None => {
                    while let Some(chunk) = from_upstream.read().await.unwrap_or(None) {
                        write(&mut to_client, &chunk, consumer).await?;
                    }
                }
            }
            to_client.shutdown().await
        };
        let copying = async {
            match select(pin!(sending), pin!(receiving)).await {
                Either::Left((sent, receiving)) => {
                    sent?;
                    receiving.await
                }
                // A half-close: the client may send on for as long as the upstream listens.
                Either::Right((received, sending)) => {
                    received?;
                    let lingering = async {
                        if !is_watch {
                            upstream_is_gone.notified().await;
                        }
                        tokio::time::sleep(LINGER).await;
                    };
                    select(sending, pin!(lingering)).await;
                    Ok(())
                }
            }
        };
        select(pin!(copying), poll_fn(|cx| self.stream.poll_ended(cx))).await;
    }
}

/// Relays a WebSocket watch until it ends, or until `retirement` finds it between two events.
async fn relay_watch(
    mut events: ReplyBody,
    client: &mut (impl AsyncWrite + Unpin),
    mut retirement: impl Future<Output = ()> + Unpin,
    consumer: &Arc<Consumer>,
) -> io::Result<()> {
    let mut boundary = MessageBoundary::default();
    loop {
        let len = tokio::select! {
            biased;
            () = &mut retirement, if boundary.is_between_messages() => {
                return write(client, &MessageBoundary::GOING_AWAY, consumer).await;
            }
            len = poll_fn(|cx| events.poll_ready(cx)) => len.map_err(io::Error::other)?,
        };
        if len == 0 {
            return Ok(());
        }
        let bytes = events.take(len);
        boundary.advance(&bytes);
        write(client, &bytes, consumer).await?;
    }
}
