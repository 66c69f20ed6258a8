//! Accepts connections on the API port, hands each to a worker, and drains them at shutdown. Also the admin port.

mod activity;
mod admin;
mod chunk;
mod connection;
mod handshake;
mod http1;
mod http2;
mod lifecycle;
mod listener;
pub mod local;
mod proxy_protocol;
mod slots;
mod socket;
mod workers;

use std::sync::Arc;

use tokio::net::TcpListener;
use tokio_rustls::TlsAcceptor;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

pub use self::admin::Admin;
use self::handshake::Accepted;
pub use self::http2::HeaderBlocks;
use self::listener::accept;
pub use self::listener::listen;
use self::slots::Slots;
pub use self::workers::Workers;
use crate::access::audit::AuditLog;
use crate::clusters::Clusters;
use crate::config::{Limits, ProcessOptions};
use crate::limits::Budget;
use crate::proxy::Proxy;
use crate::telemetry::metrics;
use crate::tls;

/// The two steps of a shutdown.
#[derive(Clone, Default)]
pub struct Shutdown {
    /// Unready, but still serving while load balancers catch up.
    pub leaving: CancellationToken,
    /// No more connections or requests; open ones finish.
    pub draining: CancellationToken,
}

pub struct Server {
    pub proxy: Proxy,
    pub tls: TlsAcceptor,
    pub budget: Arc<Budget>,
    pub limits: Limits,
    pub shutdown: Shutdown,
    slots: Slots,
}

impl Server {
    pub fn new(
        clusters: Arc<Clusters>,
        options: &ProcessOptions,
        budget: Arc<Budget>,
        shutdown: Shutdown,
        audit_log: Option<Arc<AuditLog>>,
    ) -> Self {
        Self {
            tls: tls::server_config(clusters.clone()).into(),
            proxy: Proxy::new(clusters, options, audit_log),
            budget,
            limits: options.limits.clone(),
            shutdown,
            slots: Slots::new(),
        }
    }

    /// Accepts until draining begins, and returns when the last connection has ended.
    pub async fn run(self, listener: TcpListener, workers: &Workers) {
        let (server, connections) = (Arc::new(self), TaskTracker::new());
        loop {
            let (socket, address) = tokio::select! {
                // Closing the listener resets whatever waits in its backlog, so that is taken first.
                biased;
                accepted = accept(&listener) => accepted,
                () = server.shutdown.draining.cancelled() => break,
            };
            let address = address.ip().to_canonical();
            let consumer = server.budget.consumer(server.budget.address(address));
            let slot = server.slots.take(&socket, &consumer, address);
            // The socket moves to the worker's own event loop.
            let (Some(slot), Ok(socket)) = (slot, socket.into_std()) else { continue };
            let (server, held) = (server.clone(), (connections.token(), metrics::open_connection()));
            workers.spawn(async move {
                lifecycle::serve(server, Accepted { socket, address, slot }, consumer).await;
                drop(held);
            });
        }
        drop(listener);
        connections.close();
        connections.wait().await;
    }
}
