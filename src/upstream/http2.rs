//! A pool of HTTP/2 connections that counts streams, so that no request ever queues behind an open one.
//!
//! It uses h2 directly, because hyper's client hides the peer's stream limit and which failures are safe to retry.

use std::future::poll_fn;
use std::pin::{Pin, pin};
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex, PoisonError, Weak};
use std::task::{Context, Poll, Waker, ready};
use std::time::{Duration, Instant};

use bytes::Bytes;
use h2::client::SendRequest;
use h2::{Ping, PingPong, Reason, SendStream};
use http::uri::{Authority, Scheme};
use http::{Request, Response, Uri, Version};
use http_body::Body;
use tokio::time::{sleep, timeout};
use tokio_util::task::AbortOnDropHandle;

use super::dial::{CONNECT_TIMEOUT, Dialer, Protocol};
use super::error::{AttemptError, UpstreamError};
use super::outbound::Outbound;
use super::request_body::RequestBody;
use super::yielding_reader::YieldingReader;

/// Used where the server allows more. It bounds what shares the fate of one connection.
const MOST_STREAMS: u32 = 250;
/// h2 closes a connection whose unread frames fall too far short of 256 bytes each, and a watch event is one frame.
/// This much for each byte of window lets every stream fill its own with frames of 64 bytes, which no event is below.
const OVERHEAD_OF_SMALL_FRAMES: usize = (256 - 64) / 64;
const MAX_FRAME_SIZE: u32 = 256 * 1024;
const MAX_HEADER_SIZE: u32 = 1024 * 1024;
/// Below the apiserver's 90 s, so that it is not the server that closes a connection as a request sets out.
const IDLE_TIMEOUT: Duration = Duration::from_secs(60);

pub struct Http2Pool {
    stream_window: u32,
    ping_timeout: Duration,
    connections: Mutex<Vec<Arc<Connection>>>,
    /// Held while dialling. It keeps the last failure, which those who waited for that dial share.
    dialling: tokio::sync::Mutex<Option<(Instant, UpstreamError)>>,
}

struct Connection {
    sender: SendRequest<Bytes>,
    streams: AtomicUsize,
    stream_limit: AtomicUsize,
    used_lately: AtomicBool,
    /// Takes no more requests.
    retired: AtomicBool,
}

/// One of a connection's streams, held until the reply's body is dropped.
pub struct Slot {
    connection: Arc<Connection>,
    upload: Option<AbortOnDropHandle<()>>,
}

impl Http2Pool {
    pub fn new(stream_window: u32, ping_timeout: Duration) -> Self {
        Self { stream_window, ping_timeout, connections: Mutex::default(), dialling: Default::default() }
    }

    /// None if the server does not speak HTTP/2.
    pub async fn acquire(&self, dialer: &Dialer) -> Result<Option<Slot>, UpstreamError> {
        match self.free_slot() {
            Some(slot) => Ok(Some(slot)),
            None => Box::pin(self.grow(dialer)).await,
        }
    }

    /// A server that is draining has said goodbye on all of its connections, not only on the one that just failed.
    pub fn retire_closing(&self) {
        let mut cx = Context::from_waker(Waker::noop());
        let mut connections = self.connections.lock().unwrap_or_else(PoisonError::into_inner);
        connections.retain(|connection| !matches!(connection.sender.clone().poll_ready(&mut cx), Poll::Ready(Err(_))));
    }

    fn free_slot(&self) -> Option<Slot> {
        let mut connections = self.connections.lock().unwrap_or_else(PoisonError::into_inner);
        connections.retain(|connection| !connection.retired.load(Relaxed));
        connections.iter().find(|c| c.streams.load(Relaxed) < c.stream_limit.load(Relaxed)).map(Slot::new)
    }

    async fn grow(&self, dialer: &Dialer) -> Result<Option<Slot>, UpstreamError> {
        let arrived = Instant::now();
        let mut last_failure = self.dialling.lock().await;
        if let Some(slot) = self.free_slot() {
            return Ok(Some(slot));
        }
        if let Some((_, error)) = last_failure.as_ref().filter(|(failed, _)| *failed > arrived) {
            return Err(error.clone());
        }
        let connected = self.connect(dialer).await;
        *last_failure = connected.as_ref().err().map(|error| (Instant::now(), error.clone()));
        Ok(connected?.map(|connection| {
            let slot = Slot::new(&connection);
            self.connections.lock().unwrap_or_else(PoisonError::into_inner).push(connection);
            slot
        }))
    }

    async fn connect(&self, dialer: &Dialer) -> Result<Option<Arc<Connection>>, UpstreamError> {
        let (stream, Protocol::Http2) = dialer.dial(Protocol::Http2).await? else { return Ok(None) };
        let handshake = async {
            let (sender, mut io) = h2::client::Builder::new()
                .enable_push(false)
                .initial_window_size(self.stream_window)
                // Covers every stream's window, so that stalled readers can't starve the others.
                .initial_connection_window_size(self.stream_window * MOST_STREAMS)
                .data_frame_budget((self.stream_window * MOST_STREAMS) as usize * OVERHEAD_OF_SMALL_FRAMES)
                .max_frame_size(MAX_FRAME_SIZE)
                .max_header_list_size(MAX_HEADER_SIZE)
                .max_concurrent_reset_streams(4 * MOST_STREAMS as usize)
                // Late frames for streams that clients gave up are no reason to end everyone else's.
                .max_local_error_reset_streams(None)
                .handshake(YieldingReader::new(stream))
                .await?;
            let mut pings = io.ping_pong().ok_or(Reason::INTERNAL_ERROR)?;
            // The server's settings, and with them its stream limit, come before its first pong.
            tokio::select! {
                pong = pings.ping(Ping::opaque()) => pong?,
                ended = &mut io => return Err(ended.err().unwrap_or(Reason::CANCEL.into())),
            };
            Ok::<_, h2::Error>((sender, io, pings))
        };
        let (sender, io, pings) = match timeout(CONNECT_TIMEOUT, handshake).await {
            Ok(done) => done.map_err(|error| dialer.unreachable(&format!("HTTP/2 handshake: {error}")))?,
            Err(_) => return Err(dialer.unreachable("the HTTP/2 handshake timed out")),
        };
        let connection = Arc::new(Connection {
            stream_limit: stream_limit(&sender).into(),
            sender,
            streams: 0.into(),
            used_lately: true.into(),
            retired: false.into(),
        });
        // The task holds no strong reference: h2 closes the connection once the pool and every slot have let go.
        let (weak, ping_timeout) = (Arc::downgrade(&connection), self.ping_timeout);
        tokio::spawn(async move {
            let watchdog = AbortOnDropHandle::new(tokio::spawn(until_dead_or_idle(weak.clone(), pings, ping_timeout)));
            futures_util::future::select(pin!(io), watchdog).await;
            if let Some(connection) = weak.upgrade() {
                connection.retired.store(true, Relaxed);
            }
        });
        Ok(Some(connection))
    }
}

fn stream_limit(sender: &SendRequest<Bytes>) -> usize {
    sender.current_max_send_streams().min(MOST_STREAMS as usize)
}

async fn until_dead_or_idle(connection: Weak<Connection>, mut pings: PingPong, ping_timeout: Duration) {
    let mut last_use = Instant::now();
    loop {
        sleep(ping_timeout / 2).await;
        if let Some(connection) = connection.upgrade() {
            connection.stream_limit.store(stream_limit(&connection.sender), Relaxed);
            if connection.used_lately.swap(false, Relaxed) || connection.streams.load(Relaxed) > 0 {
                last_use = Instant::now();
            } else if connection.retired.fetch_or(last_use.elapsed() > IDLE_TIMEOUT, Relaxed) {
                // A whole round after retiring, no request can still be on its way in.
                return;
            }
        }
        if !matches!(timeout(ping_timeout, pings.ping(Ping::opaque())).await, Ok(Ok(_))) {
            return;
        }
    }
}

impl Slot {
    fn new(connection: &Arc<Connection>) -> Self {
        connection.streams.fetch_add(1, Relaxed);
        connection.used_lately.store(true, Relaxed);
        Self { connection: connection.clone(), upload: None }
    }

    pub async fn send(
        mut self,
        outbound: &Outbound,
        host: &Authority,
        body: RequestBody,
    ) -> Result<Response<(h2::RecvStream, Self)>, AttemptError> {
        let reply = self.open(outbound, host, body)?;
        match reply.await {
            Ok(response) => Ok(response.map(|stream| (stream, self))),
            Err(error) => {
                // RFC 9113, 8.7: a stream that is refused, or is past a GOAWAY's last one, was not processed.
                let unprocessed = error.is_remote()
                    && error.reason()
                        == Some(if error.is_go_away() { Reason::NO_ERROR } else { Reason::REFUSED_STREAM });
                if unprocessed {
                    return Err(self.unprocessed(&error));
                }
                Err(UpstreamError::Interrupted(error.to_string()).into())
            }
        }
    }

    fn open(
        &mut self,
        outbound: &Outbound,
        host: &Authority,
        body: RequestBody,
    ) -> Result<h2::client::ResponseFuture, AttemptError> {
        let uri = Uri::builder().scheme(Scheme::HTTPS).authority(host.clone()).path_and_query(outbound.path.clone());
        let mut request = Request::new(());
        *request.uri_mut() = uri.build().map_err(|error| UpstreamError::Unreachable(error.to_string()))?;
        *request.method_mut() = outbound.method.clone();
        *request.version_mut() = Version::HTTP_2;
        *request.headers_mut() = outbound.headers.clone();

        let bodiless = body.is_end_stream();
        let opened = self.connection.sender.clone().send_request(request, bodiless);
        let (reply, stream) = opened.map_err(|error| self.unprocessed(&error))?;
        if !bodiless {
            self.upload = Some(AbortOnDropHandle::new(tokio::spawn(upload(body, stream))));
        }
        Ok(reply)
    }

    fn unprocessed(&self, error: &h2::Error) -> AttemptError {
        self.connection.retired.store(true, Relaxed);
        AttemptError::Unprocessed(error.to_string())
    }
}

impl Drop for Slot {
    fn drop(&mut self) {
        self.connection.streams.fetch_sub(1, Relaxed);
    }
}

/// Reads no further into the client's body than the server has room for.
async fn upload(mut body: RequestBody, mut stream: SendStream<Bytes>) {
    let sent = poll_fn(|cx| {
        loop {
            stream.reserve_capacity(1);
            while stream.capacity() == 0 {
                ready!(stream.poll_capacity(cx)).ok_or(Reason::CANCEL)??;
            }
            let (chunk, last) = match ready!(Pin::new(&mut body).poll_frame(cx)) {
                Some(Ok(frame)) => (frame.into_data().unwrap_or_default(), body.is_end_stream()),
                Some(Err(_)) => return Poll::Ready(Err(h2::Error::from(Reason::CANCEL))),
                None => (Bytes::new(), true),
            };
            stream.send_data(chunk, last)?;
            if last {
                return Poll::Ready(Ok(()));
            }
        }
    });
    if sent.await.is_err() {
        // A body that broke off must not look complete.
        stream.send_reset(Reason::CANCEL);
    }
}
