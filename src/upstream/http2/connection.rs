//! One HTTP/2 connection to an apiserver, from its handshake until it is dead or idle.

use std::pin::pin;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use bytes::Bytes;
use h2::client::SendRequest;
use h2::{Ping, PingPong, Reason};
use tokio::time::{sleep, timeout};
use tokio_util::task::AbortOnDropHandle;
use tracing::warn;

use super::paced_reader::PacedReader;
use super::window::{self, Window};
use crate::limits::{Consumer, Resource};
use crate::telemetry::Meter;
use crate::telemetry::log::is_within_rate;
use crate::upstream::dial::{Dialer, HANDSHAKE_TIMEOUT, Protocol};
use crate::upstream::error::UpstreamError;

/// Used where the server allows more. It bounds what shares the fate of one connection.
const MOST_STREAMS: usize = 250;
/// h2 closes a connection whose unread frames fall this far short of 256 bytes each. Replies take their frames at once,
/// so this is for a few ticks of the event loop.
const OVERHEAD_OF_SMALL_FRAMES: usize = 8 << 20;
const MAX_FRAME_SIZE: u32 = 256 * 1024;
const MAX_HEADER_SIZE: u32 = 256 * 1024;
/// What one upload can hold in memory if the upstream is slow.
const SEND_BUFFER: usize = 128 * 1024;
/// The buffers of TLS and h2.
const CONNECTION_MEMORY: usize = 64 * 1024;
/// Below the apiserver's 90 s, so that it is not the server that closes a connection as a request sets out.
const IDLE_TIMEOUT: Duration = Duration::from_secs(60);

pub struct Connection {
    pub sender: SendRequest<Bytes>,
    pub window: Arc<Window>,
    consumer: Option<Arc<Consumer>>,
    pub streams: AtomicUsize,
    stream_limit: AtomicUsize,
    /// Halved at each ping.
    pub opened_lately: AtomicUsize,
    /// Streams whose clients lag behind.
    pub backlogged: Arc<AtomicUsize>,
    /// Takes no more requests.
    pub retired: AtomicBool,
}

impl Connection {
    /// `consumer` is charged for it. None if the server does not speak HTTP/2.
    pub async fn open(
        dialer: &Dialer,
        stream_window: usize,
        ping_timeout: Duration,
        consumer: Option<Arc<Consumer>>,
        on_close: impl FnOnce() + Send + 'static,
    ) -> Result<Option<Arc<Self>>, UpstreamError> {
        let (stream, Protocol::Http2) = dialer.dial_with(HANDSHAKE_TIMEOUT, Protocol::Http2).await? else {
            return Ok(None);
        };
        let is_alive = Arc::<AtomicBool>::default();
        let backlogged = Arc::<AtomicUsize>::default();
        let handshake = async {
            let (sender, mut io) = h2::client::Builder::new()
                .enable_push(false)
                .initial_window_size(stream_window as u32)
                // Covers every stream's window, so that stalled readers can't starve the others.
                .initial_connection_window_size((window::LARGEST * MOST_STREAMS) as u32)
                .data_frame_budget(OVERHEAD_OF_SMALL_FRAMES)
                .max_frame_size(MAX_FRAME_SIZE)
                .max_header_list_size(MAX_HEADER_SIZE)
                .max_send_buffer_size(SEND_BUFFER)
                .max_concurrent_reset_streams(4 * MOST_STREAMS)
                // Late frames for streams that clients gave up are no reason to end everyone else's.
                .max_local_error_reset_streams(None)
                .handshake(PacedReader::new(stream, consumer.clone(), backlogged.clone(), is_alive.clone()))
                .await?;
            let mut pings = io.ping_pong().ok_or(Reason::INTERNAL_ERROR)?;
            // The server's settings, and with them its stream limit, come before its first pong.
            tokio::select! {
                pong = pings.ping(Ping::opaque()) => pong?,
                ended = &mut io => return Err(ended.err().unwrap_or(Reason::CANCEL.into())),
            };
            Ok::<_, h2::Error>((sender, Box::new(io), pings))
        };
        let (sender, mut io, pings) = match timeout(HANDSHAKE_TIMEOUT, handshake).await {
            Ok(done) => done.map_err(|error| dialer.unreachable(&format!("HTTP/2 handshake: {error}")))?,
            Err(_) => return Err(dialer.unreachable("the HTTP/2 handshake timed out")),
        };
        consumer.iter().for_each(|consumer| consumer.keep(CONNECTION_MEMORY));
        let window = Arc::new(Window::new(stream_window));
        let connection = Arc::new(Self {
            stream_limit: stream_limit(&sender).into(),
            sender,
            window: window.clone(),
            consumer,
            streams: 0.into(),
            opened_lately: 0.into(),
            backlogged,
            retired: false.into(),
        });
        // The task holds no strong reference: h2 closes the connection once the pool and every slot have let go.
        let (weak, address) = (Arc::downgrade(&connection), dialer.address().clone());
        let watchdog = until_dead_or_idle(weak.clone(), pings, ping_timeout, is_alive);
        tokio::spawn(async move {
            let mut watchdog = pin!(AbortOnDropHandle::new(tokio::spawn(watchdog)));
            loop {
                tokio::select! {
                    biased;
                    // First, so that a smaller size goes out before the requests that it is meant for.
                    size = window.next_size() => if io.set_initial_window_size(size as u32).is_ok() {
                        window.set(size);
                    },
                    _ = &mut io => break,
                    ended = &mut watchdog => {
                        if matches!(ended, Ok(Ended::Dead)) && is_within_rate(&Meter::PROCESS, "ping") {
                            warn!(upstream = %address, "closed a connection that was silent for --upstream-ping-timeout");
                        }
                        break;
                    }
                }
            }
            if let Some(connection) = weak.upgrade() {
                connection.retired.store(true, Relaxed);
            }
            drop(io);
            on_close();
        });
        Ok(Some(connection))
    }

    pub fn has_room(&self) -> bool {
        self.streams.load(Relaxed) < self.stream_limit.load(Relaxed)
    }

    /// New streams have much to read: lists, and the first events of watches.
    pub fn busy_streams(&self) -> usize {
        (self.opened_lately.load(Relaxed) + self.backlogged.load(Relaxed)).min(self.streams.load(Relaxed))
    }

    pub fn grow_window(&self) {
        if let Some(consumer) = &self.consumer {
            self.window.grow(self.busy_streams(), consumer.budget().free(Resource::Memory));
        }
    }
}

enum Ended {
    Dead,
    Idle,
}

fn stream_limit(sender: &SendRequest<Bytes>) -> usize {
    sender.current_max_send_streams().min(MOST_STREAMS)
}

async fn until_dead_or_idle(
    connection: Weak<Connection>,
    mut pings: PingPong,
    ping_timeout: Duration,
    is_alive: Arc<AtomicBool>,
) -> Ended {
    let mut last_use = Instant::now();
    loop {
        sleep(ping_timeout / 2).await;
        if let Some(connection) = connection.upgrade() {
            connection.stream_limit.store(stream_limit(&connection.sender), Relaxed);
            let opened = connection.opened_lately.load(Relaxed);
            connection.opened_lately.store(opened.min(MOST_STREAMS) / 2, Relaxed);
            if opened > 0 || connection.streams.load(Relaxed) > 0 {
                last_use = Instant::now();
            } else if connection.retired.fetch_or(last_use.elapsed() > IDLE_TIMEOUT, Relaxed) {
                // A whole round after retiring, no request can still be on its way in.
                return Ended::Idle;
            }
        }
        // On a thin link the pong comes behind all that is under way, so any byte will do.
        let mut pong = pin!(pings.ping(Ping::opaque()));
        is_alive.store(false, Relaxed);
        loop {
            match timeout(ping_timeout, &mut pong).await {
                Ok(Ok(_)) => break,
                Ok(Err(_)) => return Ended::Idle,
                Err(_) if is_alive.swap(false, Relaxed) => {}
                Err(_) => return Ended::Dead,
            }
        }
    }
}
