//! HTTP/2, by the h2 crate.
//!
//! hyper's server hands a whole reply to h2 and forgets it, so a reply that nobody reads could be neither charged to its
//! caller nor cut without its connection. Here each stream is a task that gives h2 only what the client has room for.

mod batched;
mod header_blocks;
mod send_queue;
mod sending;
mod stream;

use std::pin::{Pin, pin};
use std::sync::Arc;
use std::task::{Context, Poll};

use socket2::SockRef;

use self::batched::Batched;
pub use self::header_blocks::HeaderBlocks;
use self::send_queue::{Place, SendQueue};
use super::chunk::Chunk;
use super::connection::{Connection, Stream};
use crate::error::BoxError;
use crate::limits::{Charge, WaitsFor};
use crate::proxy::Tunnel;

/// h2's buffers and header tables.
const CONNECTION_MEMORY: usize = 32 * 1024;

/// A part of a reply, with its place in the queue.
type Piece = Chunk<Option<Place>>;

/// HTTP/2 never becomes a tunnel.
pub async fn serve(connection: Arc<Connection>, tls: Stream) -> Result<Option<Box<Tunnel>>, BoxError> {
    let (limits, consumer) = (&connection.server.limits, &connection.peer.consumer);
    consumer.keep(CONNECTION_MEMORY);
    // An open watch keeps a connection from being idle, and must not let it hold replies that it does not read.
    SockRef::from(tls.get_ref().0.tcp()).set_tcp_user_timeout(Some(limits.idle_timeout))?;
    let (streams, largest_block) = (limits.http2_max_streams_per_connection.get(), connection.hard_header_limit());
    let header_blocks = HeaderBlocks::new(largest_block, consumer.charge(0));
    let (io, queue) = (Batched::new(*tls, header_blocks, consumer.budget().clone()), SendQueue::new());
    let serving = async {
        let handshake = h2::server::Builder::new()
            .max_concurrent_streams(streams)
            // A client that stops many watches at once is no attacker.
            .max_pending_accept_reset_streams(streams as usize)
            .max_header_list_size(largest_block.try_into().unwrap_or(u32::MAX))
            // The queue bounds all streams together.
            .max_send_buffer_size(u32::MAX as usize)
            // Several stalled uploads leave room for the others.
            .initial_window_size(256 * 1024)
            .initial_connection_window_size(4 * 1024 * 1024)
            .handshake(io.clone());
        let h2 = tokio::select! {
            biased;
            h2 = Box::pin(handshake) => h2?,
            () = connection.reason_to_close() => return Ok(()),
        };
        connection
            .drive(
                Pin::new(&mut Accepting { h2, queue, queued: consumer.charge(0), connection: &connection }),
                |mut accepting| accepting.h2.graceful_shutdown(),
            )
            .await
    };
    io.drive(pin!(serving)).await??;
    Ok(None)
}

/// Starts a task for each request, until the connection ends.
struct Accepting<'a> {
    h2: h2::server::Connection<Batched, Piece>,
    queue: SendQueue,
    queued: Charge,
    connection: &'a Arc<Connection>,
}

impl Future for Accepting<'_> {
    type Output = Result<(), h2::Error>;

    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        let mut this_tick = 0;
        while let Poll::Ready(accepted) = self.h2.poll_accept(cx) {
            let Some((request, responder)) = accepted.transpose()? else { return Poll::Ready(Ok(())) };
            this_tick += 1;
            stream::start(self.connection, request, responder, self.queue.clone(), this_tick);
        }
        let queued = self.queue.len();
        self.queued.set(queued);
        // Each place that a stream gets is progress.
        self.queued.consumer().set_waiting(WaitsFor::Queue, queued > 0);
        Poll::Pending
    }
}
