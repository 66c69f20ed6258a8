//! One client connection: the handshake, its requests, and the tunnel that it may become.

use std::convert::Infallible;
use std::io;
use std::net::IpAddr;
use std::pin::{Pin, pin};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use http::header::CONNECTION;
use http::{HeaderValue, Request, Response, StatusCode, Version};
use hyper::body::Incoming;
use hyper::server::conn::{http1, http2};
use hyper::service::service_fn;
use hyper_util::rt::{TokioExecutor, TokioIo};
use socket2::{SockRef, TcpKeepalive};
use tokio::net::TcpStream;
use tokio::time::timeout;
use tokio_rustls::server::TlsStream;
use tokio_util::io::InspectReader;
use tracing::{debug, info};

use super::Server;
use super::activity::{Activity, BusyBody};
use super::batched::Batched;
use crate::api::status::Status;
use crate::proxy::{Peer, ReplyKind, Tunnel};
use crate::telemetry::Meter;
use crate::telemetry::log::{describe, has_room};
use crate::upstream::{BoxError, MOST_HEADERS, ReplyBody};

/// Finds clients that vanished, and keeps load balancers from dropping quiet watches.
const KEEPALIVE: TcpKeepalive =
    TcpKeepalive::new().with_time(Duration::from_secs(30)).with_interval(Duration::from_secs(15));
/// What a stalled client can hold in memory for one reply.
const SEND_BUFFER: usize = 128 * 1024;
/// How long a connection with no open request gets to close by itself.
const CLOSE_TIMEOUT: Duration = Duration::from_secs(2);

#[derive(Clone, Copy, PartialEq)]
pub enum Admission {
    Served,
    /// Past `--max-connections`, which every request is told.
    Refused,
}

struct Connection {
    server: Arc<Server>,
    peer: Peer,
    admission: Admission,
    activity: Arc<Activity>,
    tunnel: Mutex<Option<Box<Tunnel>>>,
}

pub async fn serve(server: Arc<Server>, socket: std::net::TcpStream, address: IpAddr, admission: Admission) {
    // Each phase is boxed, so that an idle connection holds the memory of only the one that it is in.
    let stream = match Box::pin(handshake(&server, socket)).await {
        Ok(stream) => stream,
        Err(error) => return note_failed_handshake(address, &error),
    };
    let tls = stream.get_ref().1;
    let (peer, is_http2) = (Peer::new(address, tls), tls.alpn_protocol() == Some(b"h2"));
    let connection =
        Arc::new(Connection { server, peer, admission, activity: Arc::default(), tunnel: Mutex::default() });
    let served = if is_http2 { connection.serve_http2(stream).boxed() } else { connection.serve_http1(stream).boxed() };
    if let Err(error) = served.await {
        debug!(client = %address, error = describe(&*error), "a connection ended with an error");
    }
    let tunnel = connection.tunnel.lock().unwrap_or_else(PoisonError::into_inner).take();
    if let Some(tunnel) = tunnel {
        Box::pin(tunnel.run()).await;
    }
}

type Stream = Box<TlsStream<TcpStream>>;

async fn handshake(server: &Server, socket: std::net::TcpStream) -> io::Result<Stream> {
    socket.set_nodelay(true)?;
    SockRef::from(&socket).set_tcp_keepalive(&KEEPALIVE)?;
    let accepting = server.tls.accept(TcpStream::from_std(socket)?);
    Ok(Box::new(timeout(server.limits.handshake_timeout, accepting).await??))
}

fn note_failed_handshake(client: IpAddr, error: &io::Error) {
    // A load balancer's probe connects and leaves.
    if !matches!(error.kind(), io::ErrorKind::InvalidData | io::ErrorKind::TimedOut) {
        return;
    }
    Meter::PROCESS.failure("handshake");
    if has_room(Meter::PROCESS, "handshake") {
        info!(%client, error = error.to_string(), "a TLS handshake failed; does the client use https and trust our CA?");
    }
}

impl Connection {
    async fn serve_http1(self: &Arc<Self>, stream: Stream) -> Result<(), BoxError> {
        let activity = self.activity.clone();
        let io = TokioIo::new(InspectReader::new(stream, move |_| activity.note_bytes()));
        let connection = self.clone();
        let http = http1::Builder::new()
            .header_read_timeout(None)
            .max_headers(MOST_HEADERS)
            .max_buf_size(self.hard_header_limit().max(SEND_BUFFER))
            .serve_connection(io, service_fn(move |request| connection.clone().respond(request)));
        Ok(self.drive(pin!(http.with_upgrades()), |http| http.graceful_shutdown()).await?)
    }

    async fn serve_http2(self: &Arc<Self>, stream: Stream) -> Result<(), BoxError> {
        let streams = self.server.limits.http2_max_streams_per_connection.get();
        let (connection, stream) = (self.clone(), Batched::new(*stream));
        let http = http2::Builder::new(TokioExecutor::new())
            .max_concurrent_streams(streams)
            // A client that stops many watches at once is no attacker.
            .max_pending_accept_reset_streams(streams as usize)
            .max_header_list_size(self.hard_header_limit().try_into().unwrap_or(u32::MAX))
            .max_send_buf_size(SEND_BUFFER)
            // Several stalled uploads leave room for the others.
            .initial_stream_window_size(256 * 1024)
            .initial_connection_window_size(4 * 1024 * 1024)
            .serve_connection(
                TokioIo::new(stream.clone()),
                service_fn(move |request| connection.clone().respond(request)),
            );
        Ok(stream.drive(pin!(self.drive(pin!(http), |http| http.graceful_shutdown()))).await??)
    }

    /// hyper's own refusal has no body, so it comes only well past the limit at which we send a `Status`.
    fn hard_header_limit(&self) -> usize {
        self.server.limits.max_header_size.saturating_mul(2)
    }

    async fn drive<C>(&self, mut http: Pin<&mut C>, graceful_shutdown: fn(Pin<&mut C>)) -> hyper::Result<()>
    where
        C: Future<Output = hyper::Result<()>>,
    {
        tokio::select! {
            biased;
            ended = &mut http => return ended,
            () = self.reason_to_close() => graceful_shutdown(http.as_mut()),
        }
        loop {
            let progress = self.activity.is_idle().then(|| self.activity.progress());
            if let Ok(ended) = timeout(CLOSE_TIMEOUT, &mut http).await {
                return ended;
            }
            // While draining, the end of a reply may still be on its way, and the deadline is the process's.
            if progress == Some(self.activity.progress()) && !self.server.shutdown.draining.is_cancelled() {
                return Ok(());
            }
        }
    }

    async fn reason_to_close(&self) {
        if self.admission == Admission::Served {
            // A child, because each poll takes the token's lock.
            self.server
                .shutdown
                .draining
                .child_token()
                .run_until_cancelled(self.activity.overdue(&self.server.limits))
                .await;
        }
        // Whoever has only just connected is about to send a request, and hyper's graceful shutdown would drop it.
        if self.activity.is_unused() {
            tokio::time::sleep(CLOSE_TIMEOUT).await;
        }
    }

    /// Boxed, so that a watch does not keep the memory that it took to open it.
    fn respond(
        self: Arc<Self>,
        request: Request<Incoming>,
    ) -> BoxFuture<'static, Result<Response<BusyBody>, Infallible>> {
        let busy = self.activity.begin_request();
        Box::pin(async move {
            let is_http1 = request.version() < Version::HTTP_2;
            let (mut response, kind) = match self.admission {
                Admission::Served => self.server.proxy.handle(&self.peer, request).await,
                Admission::Refused => (too_many_connections(), ReplyKind::Body),
            };
            let is_stream = matches!(kind, ReplyKind::Stream);
            if let ReplyKind::Tunnel(tunnel) = kind {
                *self.tunnel.lock().unwrap_or_else(PoisonError::into_inner) = Some(tunnel);
            } else if is_http1 && (self.admission == Admission::Refused || self.server.shutdown.leaving.is_cancelled())
            {
                // HTTP/1.1 has no GOAWAY, and closing an idle connection later could cross the next request.
                response.headers_mut().insert(CONNECTION, HeaderValue::from_static("close"));
            }
            *response.version_mut() = Version::default();
            Ok(response.map(|body| busy.sending(body, is_stream)))
        })
    }
}

fn too_many_connections() -> Response<ReplyBody> {
    let message = "vestibule: as many connections are open as --max-connections allows; try again".into();
    Status { code: StatusCode::TOO_MANY_REQUESTS, message }.into_response().map(ReplyBody::Whole)
}
