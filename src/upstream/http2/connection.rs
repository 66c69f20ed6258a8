//! One HTTP/2 connection to an apiserver, from its handshake until it is dead or idle.

use std::pin::pin;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex, Weak};
use std::time::{Duration, Instant};

use bytes::Bytes;
use futures_util::future::OptionFuture;
use h2::client::SendRequest;
use h2::{Ping, PingPong, Reason};
use slab::Slab;
use tokio::sync::oneshot;
use tokio::time::{sleep, timeout};
use tokio_util::io::InspectReader;
use tokio_util::task::AbortOnDropHandle;

use super::small_frames::SmallFrames;
use super::window::{self, Window};
use crate::limits::{Budget, Holder, Resource};
use crate::sync::lock;
use crate::upstream::dial::{Dialer, HANDSHAKE_TIMEOUT, Protocol};
use crate::upstream::error::UpstreamError;
use crate::upstream::yielding_reader::YieldingReader;

/// Used where the server allows more. It bounds what shares the fate of one connection.
const MOST_STREAMS: usize = 250;
/// h2 closes a connection whose unread frames fall this far short of 256 bytes each, and a watch event is one frame.
/// It lets every watch fill its window with frames of 64 bytes, which no event is below.
const OVERHEAD_OF_SMALL_FRAMES: usize = MOST_STREAMS * 128 * 1024 / 64 * (256 - 64);
const MAX_FRAME_SIZE: u32 = 256 * 1024;
const MAX_HEADER_SIZE: u32 = 256 * 1024;
/// What one upload can hold in memory if the upstream is slow.
const SEND_BUFFER: usize = 128 * 1024;
/// The buffers of TLS and h2.
const CONNECTION_MEMORY: usize = 64 * 1024;
/// Below the apiserver's 90 s, so that it is not the server that closes a connection as a request sets out.
const IDLE_TIMEOUT: Duration = Duration::from_secs(60);

#[derive(Clone, Copy)]
pub struct Buffers {
    /// What a stalled reader of one reply can hold in memory, unless the window has grown.
    pub stream_window: usize,
    pub read: usize,
}

pub struct Connection {
    pub sender: SendRequest<Bytes>,
    pub window: Arc<Window>,
    pub small_frames: Arc<SmallFrames>,
    /// The requests whose replies may stall. They keep the connection's memory alive, so they are evicted with it.
    pub readers: Mutex<Slab<Arc<Holder>>>,
    /// Tells the connection's task when that memory is gone.
    _alive: oneshot::Sender<()>,
    pub streams: AtomicUsize,
    stream_limit: AtomicUsize,
    /// Halved at each ping.
    pub opened_lately: AtomicUsize,
    /// Takes no more requests.
    pub retired: AtomicBool,
}

impl Connection {
    /// `holder` is charged for it. None if the server does not speak HTTP/2.
    pub async fn open(
        dialer: &Dialer,
        buffers: Buffers,
        ping_timeout: Duration,
        holder: Option<Arc<Holder>>,
        on_close: impl FnOnce() + Send + 'static,
    ) -> Result<Option<Arc<Self>>, UpstreamError> {
        let (stream, Protocol::Http2) = dialer.dial_with(HANDSHAKE_TIMEOUT, Protocol::Http2, buffers.read).await?
        else {
            return Ok(None);
        };
        let small_frames = Arc::<SmallFrames>::default();
        let stream = InspectReader::new(stream, small_frames.clone().counter(holder.clone()));
        let handshake = async {
            let (sender, mut io) = h2::client::Builder::new()
                .enable_push(false)
                .initial_window_size(buffers.stream_window as u32)
                // Covers every stream's window, so that stalled readers can't starve the others.
                .initial_connection_window_size((window::LARGEST * MOST_STREAMS) as u32)
                .data_frame_budget(OVERHEAD_OF_SMALL_FRAMES)
                .max_frame_size(MAX_FRAME_SIZE)
                .max_header_list_size(MAX_HEADER_SIZE)
                .max_send_buffer_size(SEND_BUFFER)
                .max_concurrent_reset_streams(4 * MOST_STREAMS)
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
            Ok::<_, h2::Error>((sender, Box::new(io), pings))
        };
        let (sender, mut io, pings) = match timeout(HANDSHAKE_TIMEOUT, handshake).await {
            Ok(done) => done.map_err(|error| dialer.unreachable(&format!("HTTP/2 handshake: {error}")))?,
            Err(_) => return Err(dialer.unreachable("the HTTP/2 handshake timed out")),
        };
        holder.iter().for_each(|holder| holder.keep(CONNECTION_MEMORY + buffers.read));
        let window = Arc::new(Window::new(buffers.stream_window));
        let (_alive, gone) = oneshot::channel();
        let connection = Arc::new(Self {
            stream_limit: stream_limit(&sender).into(),
            sender,
            window: window.clone(),
            small_frames,
            readers: Mutex::default(),
            _alive,
            streams: 0.into(),
            opened_lately: 0.into(),
            retired: false.into(),
        });
        // The task holds no strong reference: h2 closes the connection once the pool and every slot have let go.
        let weak = Arc::downgrade(&connection);
        tokio::spawn(async move {
            let mut watchdog =
                pin!(AbortOnDropHandle::new(tokio::spawn(until_dead_or_idle(weak.clone(), pings, ping_timeout))));
            let evicted = || OptionFuture::from(holder.as_ref().map(|holder| holder.evicted()));
            loop {
                tokio::select! {
                    biased;
                    _ = &mut io => break,
                    _ = &mut watchdog => break,
                    Some(()) = evicted() => break,
                    // This fails while the last size is unconfirmed, and a reader that still wants more asks again.
                    size = window.next_size() => if io.set_initial_window_size(size as u32).is_ok() {
                        window.set(size);
                    },
                }
            }
            if let Some(connection) = weak.upgrade() {
                connection.retired.store(true, Relaxed);
            }
            drop(io);
            on_close();
            tokio::select! {
                _ = gone => {}
                Some(()) = evicted() => weak.upgrade().iter().for_each(|connection| connection.evict_readers()),
            }
        });
        Ok(Some(connection))
    }

    fn evict_readers(&self) {
        lock(&self.readers).iter().for_each(|(_, reader)| reader.evict());
    }

    pub fn has_room(&self) -> bool {
        self.streams.load(Relaxed) < self.stream_limit.load(Relaxed)
    }

    /// It is new streams that have much to read: lists, and the first events of watches.
    pub fn grow_window(&self, budget: &Budget) {
        self.window
            .grow(self.opened_lately.load(Relaxed).min(self.streams.load(Relaxed)), budget.free(Resource::Memory));
    }
}

fn stream_limit(sender: &SendRequest<Bytes>) -> usize {
    sender.current_max_send_streams().min(MOST_STREAMS)
}

async fn until_dead_or_idle(connection: Weak<Connection>, mut pings: PingPong, ping_timeout: Duration) {
    let mut last_use = Instant::now();
    loop {
        sleep(ping_timeout / 2).await;
        if let Some(connection) = connection.upgrade() {
            connection.stream_limit.store(stream_limit(&connection.sender), Relaxed);
            if connection.window.unread_streams.load(Relaxed) == 0 {
                connection.small_frames.reset();
            }
            let opened = connection.opened_lately.load(Relaxed);
            connection.opened_lately.store(opened.min(MOST_STREAMS) / 2, Relaxed);
            if opened > 0 || connection.streams.load(Relaxed) > 0 {
                last_use = Instant::now();
            } else if connection
                .retired
                .fetch_or(last_use.elapsed() > IDLE_TIMEOUT || connection.small_frames.have_been_many(), Relaxed)
            {
                // A whole round after retiring, no request can still be on its way in.
                return;
            }
        }
        if !matches!(timeout(ping_timeout, pings.ping(Ping::opaque())).await, Ok(Ok(_))) {
            return;
        }
    }
}
