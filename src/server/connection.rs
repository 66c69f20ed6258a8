//! What a client's connection does in either version of HTTP: answer requests, and close when it is idle.

use std::pin::Pin;
use std::sync::Arc;
use std::time::Duration;

use http::{HeaderMap, Request, StatusCode, Uri, Version};
use tokio::time::timeout;
use tokio_rustls::server::TlsStream;

use super::Server;
use super::activity::Activity;
use super::socket::Socket;
use crate::api::headers;
use crate::api::status::Status;
use crate::body::{ReplyBody, RequestBody};
use crate::limits::Consumer;
use crate::proxy::{Peer, Reply, ReplyKind};

/// What a stalled client can hold in memory for one reply.
pub const SEND_BUFFER: usize = 128 * 1024;
/// The state of a request until its reply begins, and from then on.
const REQUEST_MEMORY: usize = 10 * 1024;
pub const REPLY_MEMORY: usize = 4 * 1024;
/// How long a connection with no open request gets to close by itself.
const CLOSE_TIMEOUT: Duration = Duration::from_secs(2);

pub type Stream = Box<TlsStream<Socket>>;

pub struct Connection {
    pub server: Arc<Server>,
    pub peer: Peer,
    /// Past `--max-connections`, so every request gets a 429.
    pub is_over_limit: bool,
    pub activity: Arc<Activity>,
}

impl Connection {
    /// The refusals of hyper and h2 have no body, so they come only well past the limit at which we send a `Status`.
    pub fn hard_header_limit(&self) -> usize {
        self.server.limits.max_header_size.saturating_mul(2)
    }

    pub async fn drive<C, E>(&self, mut http: Pin<&mut C>, graceful_shutdown: fn(Pin<&mut C>)) -> Result<(), E>
    where
        C: Future<Output = Result<(), E>>,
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

    pub async fn reason_to_close(&self) {
        if !self.is_over_limit {
            // A child, because each poll takes the token's lock.
            self.server
                .shutdown
                .draining
                .child_token()
                .run_until_cancelled(self.activity.overdue(&self.server.limits))
                .await;
        }
        // Whoever has only just connected is about to send a request, and a graceful shutdown would drop it.
        if self.activity.is_unused() {
            tokio::time::sleep(CLOSE_TIMEOUT).await;
        }
    }

    pub async fn respond(&self, request: Request<RequestBody>, consumer: &Arc<Consumer>) -> Reply {
        let (mut response, kind) = match self.is_over_limit {
            false => self.server.proxy.handle(&self.peer, request, consumer).await,
            true => {
                let message = "vestibule: as many connections are open as --max-connections allows; try again".into();
                let status = Status { code: StatusCode::TOO_MANY_REQUESTS, message };
                (self.server.proxy.turn_away(&self.peer, &request, status).map(ReplyBody::whole), ReplyKind::Body)
            }
        };
        *response.version_mut() = Version::default();
        (response, kind)
    }
}

/// An estimate of what a request's head takes until its reply begins. Each attempt at the upstream has a copy.
pub fn footprint(headers: &HeaderMap, uri: &Uri) -> usize {
    let target = uri.path_and_query().map_or(0, |target| target.as_str().len());
    REQUEST_MEMORY + 2 * (target + headers::footprint(headers))
}
