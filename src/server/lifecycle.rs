//! A connection's life: the handshake, HTTP, and the tunnel that it may become.

use std::pin::pin;
use std::sync::Arc;

use futures_util::FutureExt;
use tracing::debug;

use super::activity::Activity;
use super::connection::Connection;
use super::handshake::{Accepted, Established, handshake};
use super::{Server, http1, http2};
use crate::limits::{Consumer, WaitsFor};
use crate::proxy::Peer;
use crate::telemetry::log::describe;

/// The socket, TLS session and task of a connection that is doing nothing.
const CONNECTION_MEMORY: usize = 8 * 1024;
/// The buffers of its handshake and then of HTTP, which a tunnel does without.
const BUFFER_MEMORY: usize = 16 * 1024;

pub async fn serve(server: Arc<Server>, accepted: Accepted, consumer: Arc<Consumer>) {
    consumer.set_waiting(WaitsFor::Request, true);
    consumer.keep(CONNECTION_MEMORY);
    let serving = pin!(serve_until_closed(server, accepted, &consumer));
    // Biased, so that a request can still be told why its connection ends.
    tokio::select! {
        biased;
        () = consumer.in_turns(serving) => {}
        () = consumer.evicted() => {}
    }
}

async fn serve_until_closed(server: Arc<Server>, accepted: Accepted, consumer: &Arc<Consumer>) {
    let buffers = consumer.charge(BUFFER_MEMORY);
    // Each phase is boxed, so that an idle connection holds the memory of only the one that it is in.
    let Some(Established { stream, address, slot }) = Box::pin(handshake(&server, accepted, consumer)).await else {
        return;
    };
    let is_over_limit = slot.is_over_limit();
    let tls = stream.get_ref().1;
    let (peer, is_http2) = (Peer::new(address, tls, consumer.clone()), tls.alpn_protocol() == Some(b"h2"));
    let connection = Arc::new(Connection { server, peer, is_over_limit, activity: Activity::new(consumer) });
    let served =
        if is_http2 { http2::serve(connection, stream).boxed() } else { http1::serve(connection, stream).boxed() };
    match served.await {
        Ok(Some(tunnel)) => {
            drop(buffers);
            Box::pin(tunnel.run()).await;
        }
        Ok(None) => {}
        Err(error) => debug!(client = %address, error = describe(&*error), "a connection ended with an error"),
    }
}
