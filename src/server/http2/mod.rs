//! HTTP/2, by the h2 crate.
//!
//! hyper's server hands a whole reply to h2 and forgets it, so a reply that nobody reads could be neither charged to its
//! caller nor cut without its connection. Here each stream is a task that gives h2 only what the client has room for.

mod batched;
mod header_blocks;
mod malformed;
mod stream;

use std::pin::{Pin, pin};
use std::sync::Arc;
use std::task::{Context, Poll, ready};

use socket2::SockRef;

use self::batched::Batched;
use self::header_blocks::HeaderBlocks;
use super::chunk::Chunk;
use super::connection::{Connection, SEND_BUFFER, Stream};
use crate::proxy::Tunnel;
use crate::upstream::BoxError;

/// h2's buffers and header tables.
const CONNECTION_MEMORY: usize = 32 * 1024;

/// HTTP/2 never becomes a tunnel.
pub async fn serve(connection: Arc<Connection>, tls: Stream) -> Result<Option<Box<Tunnel>>, BoxError> {
    let (limits, holder) = (&connection.server.limits, &connection.peer.holder);
    holder.keep(CONNECTION_MEMORY);
    // An open watch keeps a connection from being idle, and must not let it hold replies that it does not read.
    SockRef::from(tls.get_ref().0).set_tcp_user_timeout(Some(limits.idle_timeout))?;
    let (streams, largest_block) = (limits.http2_max_streams_per_connection.get(), connection.hard_header_limit());
    let io = Batched::new(*tls, HeaderBlocks::new(largest_block, holder.charge(0)), holder.charge(0));
    let serving = async {
        let handshake = h2::server::Builder::new()
            .max_concurrent_streams(streams)
            // A client that stops many watches at once is no attacker.
            .max_pending_accept_reset_streams(streams as usize)
            .max_header_list_size(largest_block.try_into().unwrap_or(u32::MAX))
            .max_send_buffer_size(SEND_BUFFER)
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
            .drive(Pin::new(&mut Accepting { h2, io: &io, connection: &connection }), |mut accepting| {
                accepting.h2.graceful_shutdown()
            })
            .await
    };
    io.drive(pin!(serving)).await??;
    Ok(None)
}

/// Starts a task for each request, until the connection ends.
struct Accepting<'a> {
    h2: h2::server::Connection<Batched, Chunk>,
    io: &'a Batched,
    connection: &'a Arc<Connection>,
}

impl Future for Accepting<'_> {
    type Output = Result<(), h2::Error>;

    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        let mut this_turn = 0;
        while let Some((request, responder)) = ready!(self.h2.poll_accept(cx)).transpose()? {
            this_turn += 1;
            self.io.note_request(responder.stream_id().into());
            stream::start(self.connection, request, responder, this_turn);
        }
        Poll::Ready(Ok(()))
    }
}
