//! One HTTP connection of either version.

use std::sync::Arc;

use http::header::HOST;
use http::{Request, Response};
use hyper::body::Incoming;
use hyper::client::conn::{http1, http2};
use hyper_util::rt::{TokioExecutor, TokioIo};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpStream;
use tokio::sync::Mutex;

use super::{Http, Reply, Streaming};
use crate::Error;
use crate::port::loopback;
use crate::standin::{Body, full};

#[derive(Clone)]
pub(super) enum Connection {
    V1(Arc<Mutex<http1::SendRequest<Body>>>),
    V2(http2::SendRequest<Body>),
}

impl Connection {
    pub async fn handshake(
        io: impl AsyncRead + AsyncWrite + Send + Unpin + 'static,
        http: Http,
    ) -> Result<Self, Error> {
        let io = TokioIo::new(io);
        match http {
            Http::V1 => {
                let (sender, driver) = http1::handshake(io).await?;
                tokio::spawn(driver);
                Ok(Self::V1(Arc::new(Mutex::new(sender))))
            }
            Http::V2 => {
                // With this window, a stream that a test leaves unread does not stall the others.
                let mut builder = http2::Builder::new(TokioExecutor::new());
                builder.initial_connection_window_size(1 << 30).max_header_list_size(1 << 20);
                let (sender, driver) = builder.handshake(io).await?;
                tokio::spawn(driver);
                Ok(Self::V2(sender))
            }
        }
    }

    pub async fn send(self, request: Request<Body>) -> hyper::Result<Response<Incoming>> {
        match self {
            Self::V1(sender) => {
                let mut sender = sender.lock().await;
                sender.ready().await?;
                sender.send_request(request).await
            }
            Self::V2(mut sender) => sender.send_request(request).await,
        }
    }
}

/// A GET without TLS.
pub(crate) async fn plain_get(port: u16, path: &str) -> Result<Reply, Error> {
    let connection = Connection::handshake(TcpStream::connect(loopback(port)).await?, Http::V1).await?;
    let request = Request::get(path).header(HOST, loopback(port).to_string()).body(full(""))?;
    Streaming::new(connection.send(request).await?).try_collect().await
}
