//! The clients.
//!
//! They share a core with the upstream, and the two together must cost less than the proxy between them. So they
//! speak just enough HTTP to send a GET, see a 200 or a 101 and count the body. Anything else panics.

mod connection;
mod http1;
mod http2;
mod requests;
mod watchers;

use std::sync::Arc;

pub use self::connection::Endpoint;
pub use self::requests::{Load, Until};
pub use self::watchers::Watchers;
use crate::expected::Format;

/// A client that gets links under `--self-link=auto`.
pub const USER_AGENT: &str = "legacy-controller/v0.0.0 (linux/amd64) kubernetes/$Format";

/// A GET, the same for every contender.
#[derive(Clone)]
pub struct Call {
    pub path: String,
    pub format: Format,
    pub user_agent: &'static str,
    pub accepts_gzip: bool,
    /// Over HTTP/1.1. The messages then count as the body.
    pub is_websocket: bool,
    /// Used in turn. A single one enters HTTP/2's header table, as with client-go; several are sent in full each time.
    pub tokens: Arc<[String]>,
}

/// What arrives for a request. A connection numbers its requests from 0.
enum Event<'a> {
    Head,
    Data(&'a [u8]),
    End,
}

type OnEvent<'a> = &'a mut dyn FnMut(usize, Event);

/// One version of HTTP, without I/O.
trait Codec: Send {
    fn request(&mut self, number: usize, token: &str, out: &mut Vec<u8>);

    /// Returns how much of `input` it has used.
    fn receive(&mut self, input: &[u8], out: &mut Vec<u8>, on_event: OnEvent) -> usize;
}

async fn joined<T>(tasks: Vec<tokio::task::JoinHandle<T>>) -> Vec<T> {
    let all = futures_util::future::try_join_all(tasks).await;
    all.unwrap_or_else(|failure| std::panic::resume_unwind(failure.into_panic()))
}
