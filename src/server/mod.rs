//! The API port: accepts connections, hands each to a worker, and drains them at shutdown.

mod activity;
mod batched;
mod connection;
mod workers;

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use tokio::net::{TcpListener, TcpSocket, TcpStream};
use tokio::sync::Semaphore;
use tokio_rustls::TlsAcceptor;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;
use tracing::warn;

use self::connection::Admission;
pub use self::workers::Workers;
use crate::config::{Limits, SetupError};
use crate::proxy::Proxy;
use crate::telemetry::log::has_room;
use crate::telemetry::{Meter, metrics};

const BACKLOG: u32 = 4096;
/// Connections past the limit that are told so. Any more are closed unanswered.
const OVERFLOW: usize = 128;
const ACCEPT_PAUSE: Duration = Duration::from_millis(100);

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
    pub limits: Limits,
    pub shutdown: Shutdown,
}

impl Server {
    /// Accepts until draining begins, and returns when the last connection has ended.
    pub async fn run(self, listener: TcpListener, workers: &Workers) {
        let (server, connections) = (Arc::new(self), TaskTracker::new());
        let slots = Arc::new(Semaphore::new(server.limits.max_connections.get() as usize));
        let overflow = Arc::new(Semaphore::new(OVERFLOW));
        loop {
            let (socket, address) = tokio::select! {
                // Closing the listener resets whatever waits in its backlog, so that is taken first.
                biased;
                accepted = accept(&listener) => accepted,
                () = server.shutdown.draining.cancelled() => break,
            };
            let (admission, slot) = match slots.clone().try_acquire_owned() {
                Ok(slot) => (Admission::Served, Ok(slot)),
                Err(_) => (Admission::TurnedAway, overflow.clone().try_acquire_owned()),
            };
            if admission == Admission::TurnedAway {
                Meter::PROCESS.failure("max_connections");
                if has_room(Meter::PROCESS, "max_connections") {
                    warn!(client = %address.ip(), "turned a connection away. Fix: raise --max-connections, or add replicas");
                }
            }
            // The socket moves to the worker's own event loop.
            let (Ok(slot), Ok(socket)) = (slot, socket.into_std()) else { continue };
            let (server, held) = (server.clone(), (slot, connections.token(), metrics::open_connection()));
            workers.spawn(async move {
                connection::serve(server, socket, address.ip().to_canonical(), admission).await;
                drop(held);
            });
        }
        drop(listener);
        connections.close();
        connections.wait().await;
    }
}

pub fn listen(flag: &str, address: SocketAddr) -> Result<TcpListener, SetupError> {
    let bind = || {
        let socket = if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
        socket.set_reuseaddr(true)?;
        socket.bind(address)?;
        socket.listen(BACKLOG)
    };
    bind().map_err(|error| {
        SetupError::new(format!("{flag} {address}: can't listen there: {error}"), format!("choose another {flag}"))
    })
}

/// Outlasts errors. Without file descriptors every call fails at once, so it pauses rather than spins.
pub async fn accept(listener: &TcpListener) -> (TcpStream, SocketAddr) {
    loop {
        match listener.accept().await {
            Ok(accepted) => return accepted,
            Err(error) if error.kind() == std::io::ErrorKind::ConnectionAborted => {}
            Err(error) => {
                Meter::PROCESS.failure("accept");
                if has_room(Meter::PROCESS, "accept") {
                    warn!(%error, "could not accept a connection. Fix: raise the limit on open files");
                }
                tokio::time::sleep(ACCEPT_PAUSE).await;
            }
        }
    }
}
