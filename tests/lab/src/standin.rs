//! A TLS server whose answers a test writes, for faults that a real apiserver can't be made to show.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};

use bytes::Bytes;
use futures_util::future::BoxFuture;
use futures_util::stream;
use http::request::Parts;
use http::{Request, Response};
use http_body_util::combinators::UnsyncBoxBody;
use http_body_util::{BodyExt, Full, StreamBody};
use hyper::body::{Frame, Incoming};
use hyper::server::conn::{http1, http2};
use hyper::service::service_fn;
use hyper_util::rt::{TokioExecutor, TokioIo};
use rustls::ServerConfig;
use rustls::crypto::aws_lc_rs;
use rustls::server::WebPkiClientVerifier;
use serde_json::Value;
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::mpsc;
use tokio::task::JoinSet;
use tokio_rustls::TlsAcceptor;
use tokio_rustls::server::TlsStream;

use crate::port::loopback;
use crate::{Error, Http, Pair, pki};
use std::net::SocketAddr;

/// Runs on the runtime that started it, until dropped.
pub struct StandIn {
    port: u16,
    seen: Arc<Seen>,
    _task: JoinSet<()>,
}

#[derive(Default)]
struct Seen {
    requests: Mutex<Vec<Parts>>,
    connections: AtomicUsize,
}

impl StandIn {
    pub fn builder(serving: &Pair) -> Builder {
        Builder { serving: serving.clone(), versions: vec![Http::V2, Http::V1], max_streams: None, client_ca: None }
    }

    pub fn port(&self) -> u16 {
        self.port
    }

    /// The heads of all requests so far, in order.
    pub fn requests(&self) -> Vec<Parts> {
        self.seen.requests.lock().unwrap().clone()
    }

    pub fn requests_to(&self, path: &str) -> Vec<Parts> {
        self.requests().into_iter().filter(|head| head.uri.path() == path).collect()
    }

    /// How many connections have been accepted, open or not.
    pub fn connections(&self) -> usize {
        self.seen.connections.load(Ordering::Relaxed)
    }
}

#[must_use]
pub struct Builder {
    serving: Pair,
    versions: Vec<Http>,
    max_streams: Option<u32>,
    client_ca: Option<PathBuf>,
}

type Handler = Arc<dyn Fn(Request<Incoming>) -> BoxFuture<'static, io::Result<Response<Body>>> + Send + Sync>;

impl Builder {
    /// Offers one HTTP version instead of both.
    pub fn only(mut self, http: Http) -> Self {
        self.versions = vec![http];
        self
    }

    /// The limit on concurrent streams of each HTTP/2 connection. There is none by default.
    pub fn max_streams(mut self, limit: u32) -> Self {
        self.max_streams = Some(limit);
        self
    }

    pub fn require_client_certificate(mut self, ca: &Path) -> Self {
        self.client_ca = Some(ca.to_owned());
        self
    }

    pub async fn serve<F>(self, handler: impl Fn(Request<Incoming>) -> F + Send + Sync + 'static) -> StandIn
    where
        F: Future<Output = Response<Body>> + Send + 'static,
    {
        self.serve_fallible(move |request| {
            let response = handler(request);
            async { Ok(response.await) }
        })
        .await
    }

    /// An error from `handler` resets the stream, or closes an HTTP/1.1 connection, without an answer.
    pub async fn serve_fallible<F>(self, handler: impl Fn(Request<Incoming>) -> F + Send + Sync + 'static) -> StandIn
    where
        F: Future<Output = io::Result<Response<Body>>> + Send + 'static,
    {
        let seen = Arc::new(Seen::default());
        let recorder = seen.clone();
        let handler: Handler = Arc::new(move |request| {
            let (head, body) = request.into_parts();
            let mut copy = head.clone();
            copy.extensions.clear();
            recorder.requests.lock().unwrap().push(copy);
            Box::pin(handler(Request::from_parts(head, body)))
        });
        let max_streams = self.max_streams;
        self.listen(seen, move |tls| serve_http(tls, max_streams, handler.clone())).await
    }

    /// Hands over each connection after its handshake, for answers written byte by byte.
    pub async fn serve_raw<F>(self, handler: impl Fn(TlsStream<TcpStream>) -> F + Send + Sync + 'static) -> StandIn
    where
        F: Future<Output = ()> + Send + 'static,
    {
        self.listen(Arc::default(), handler).await
    }

    async fn listen<F>(
        self,
        seen: Arc<Seen>,
        serve: impl Fn(TlsStream<TcpStream>) -> F + Send + Sync + 'static,
    ) -> StandIn
    where
        F: Future<Output = ()> + Send + 'static,
    {
        let (acceptor, serve, counter) = (self.acceptor().expect("a TLS configuration"), Arc::new(serve), seen.clone());
        let (port, task) = accept(move |tcp| {
            counter.connections.fetch_add(1, Ordering::Relaxed);
            let (handshake, serve) = (acceptor.accept(tcp), serve.clone());
            async move {
                if let Ok(tls) = handshake.await {
                    serve(tls).await;
                }
            }
        })
        .await;
        StandIn { port, seen, _task: task }
    }

    fn acceptor(&self) -> Result<TlsAcceptor, Error> {
        let provider = Arc::new(aws_lc_rs::default_provider());
        let verifier = match &self.client_ca {
            Some(ca) => WebPkiClientVerifier::builder_with_provider(pki::roots(ca).into(), provider.clone()).build()?,
            None => WebPkiClientVerifier::no_client_auth(),
        };
        let mut config = ServerConfig::builder_with_provider(provider)
            .with_safe_default_protocol_versions()?
            .with_client_cert_verifier(verifier)
            .with_single_cert(self.serving.chain(), self.serving.private_key())?;
        config.alpn_protocols = self.versions.iter().map(|http| http.alpn()).collect();
        Ok(Arc::new(config).into())
    }
}

/// Serves connections to a new loopback port. Dropping the set closes the port and every connection.
pub(crate) async fn accept<F>(serve: impl Fn(TcpStream) -> F + Send + 'static) -> (u16, JoinSet<()>)
where
    F: Future<Output = ()> + Send + 'static,
{
    accept_at(loopback(0), serve).await
}

pub(crate) async fn accept_at<F>(
    address: SocketAddr,
    serve: impl Fn(TcpStream) -> F + Send + 'static,
) -> (u16, JoinSet<()>)
where
    F: Future<Output = ()> + Send + 'static,
{
    let listener = TcpListener::bind(address).await.expect("listen on loopback");
    let port = listener.local_addr().expect("a local address").port();
    let mut task = JoinSet::new();
    task.spawn(async move {
        let mut connections = JoinSet::new();
        loop {
            let (tcp, _) = listener.accept().await.expect("accept a connection");
            let _ = tcp.set_nodelay(true);
            connections.spawn(serve(tcp));
            while connections.try_join_next().is_some() {}
        }
    });
    (port, task)
}

async fn serve_http(tls: TlsStream<TcpStream>, max_streams: Option<u32>, handler: Handler) {
    let is_h2 = tls.get_ref().1.alpn_protocol() == Some(b"h2");
    let (io, service) = (TokioIo::new(tls), service_fn(move |request| handler(request)));
    // A broken connection is what many tests set out to cause.
    let _ = if is_h2 {
        let mut builder = http2::Builder::new(TokioExecutor::new());
        builder.max_concurrent_streams(max_streams).max_header_list_size(1 << 20);
        builder.serve_connection(io, service).await
    } else {
        http1::Builder::new().serve_connection(io, service).with_upgrades().await
    };
}

/// The body of a stand-in's response or a client's request.
pub type Body = UnsyncBoxBody<Bytes, io::Error>;

pub fn json_response(status: u16, body: &Value) -> Response<Body> {
    response(status, "application/json", full(body.to_string()))
}

pub fn response(status: u16, content_type: &str, body: Body) -> Response<Body> {
    Response::builder().status(status).header("content-type", content_type).body(body).expect("a valid response")
}

pub fn full(bytes: impl Into<Bytes>) -> Body {
    Full::new(bytes.into()).map_err(|never| match never {}).boxed_unsync()
}

/// A body of these chunks, taken as the reader makes room. It may be endless.
pub fn chunks(chunks: impl Iterator<Item = Bytes> + Send + 'static) -> Body {
    StreamBody::new(stream::iter(chunks.map(|chunk| Ok(Frame::data(chunk))))).boxed_unsync()
}

/// A body that sends what is fed to it, and ends cleanly when the feed is dropped.
pub fn channel() -> (Feed, Body) {
    let (sender, mut receiver) = mpsc::channel(1);
    (Feed(sender), StreamBody::new(stream::poll_fn(move |cx| receiver.poll_recv(cx))).boxed_unsync())
}

#[derive(Clone)]
pub struct Feed(mpsc::Sender<io::Result<Frame<Bytes>>>);

impl Feed {
    /// Waits for room. Returns false if the reader has gone.
    pub async fn send(&self, bytes: impl Into<Bytes>) -> bool {
        self.0.send(Ok(Frame::data(bytes.into()))).await.is_ok()
    }

    /// Breaks the body off. Bytes that have not been flushed yet may be lost.
    pub async fn abort(self) {
        let _ = self.0.send(Err(io::Error::other("aborted by the test"))).await;
    }

    /// Completes when the reader has gone.
    pub async fn closed(&self) {
        self.0.closed().await;
    }
}
