//! Wires the parts together, and shuts them down in order.

mod hint;
mod private;

use std::net::SocketAddr;
use std::pin::pin;
use std::sync::Arc;

use tokio::signal::unix::{Signal, SignalKind, signal};
use tokio::time::sleep;
use tracing::{info, warn};

pub use self::private::PrivateProxy;
use crate::access::audit::AuditLog;
use crate::clusters::Clusters;
use crate::config::{ClusterOptions, ProcessOptions};
use crate::error::SetupError;
use crate::limits::Budget;
use crate::server::{self, Admin, Server, Shutdown, Workers};

pub async fn serve(options: ProcessOptions, flags: ClusterOptions) -> Result<(), SetupError> {
    if let Err(error) = rlimit::increase_nofile_limit(u64::MAX) {
        warn!(%error, "could not raise the limit on open files");
    }
    options.check()?;
    let audit_log = options.log.audit_log_path.as_deref().map(AuditLog::start).transpose()?;
    let shutdown = Shutdown::default();
    let budget = Budget::new(&options.limits);
    tokio::spawn(budget.clone().follow_heap());
    let clusters = Arc::new(Clusters::start(&options, &flags, budget.clone(), shutdown.draining.clone())?);
    let api_port = server::listen("--listen", options.listen)?;
    let admin_port = server::listen("--admin-listen", options.admin_listen)?;
    let (workers, mut signals) = (Workers::start(options.workers)?, Signals::new()?);

    let address = api_port.local_addr().unwrap_or(options.listen);
    announce(&clusters, &options, address, admin_port.local_addr().unwrap_or(options.admin_listen));
    tokio::spawn(server::local::serve(admin_port.local_addr().unwrap_or(options.admin_listen), clusters.clone()));
    tokio::spawn(Admin::new(clusters.clone(), budget.clone(), shutdown.leaving.clone()).run(admin_port));
    let server = Server::new(clusters, &options, budget, shutdown.clone(), audit_log.clone());
    let serving = pin!(server.run(api_port, &workers));
    tokio::select! {
        () = serving => info!("drained"),
        () = leave(&mut signals, &shutdown, &options) => warn!("closing the connections that are still open"),
    }
    if let Some(audit_log) = audit_log {
        // What is still open writes its last event as it is dropped.
        workers.stop().await;
        audit_log.flush().await;
    }
    Ok(())
}

/// Takes the process through its shutdown, and returns when it should wait no longer. Each further signal skips a wait.
async fn leave(signals: &mut Signals, shutdown: &Shutdown, options: &ProcessOptions) {
    let stop = signals.next().await;
    shutdown.leaving.cancel();
    // Ctrl-C comes from a person, and no load balancer needs time.
    if stop == Stop::Terminate {
        info!(delay = ?options.shutdown_delay_duration, "shutting down: unready, still serving");
        tokio::select! {
            () = sleep(options.shutdown_delay_duration) => {}
            _ = signals.next() => {}
        }
    }
    info!(deadline = ?options.shutdown_timeout, "shutting down: draining");
    shutdown.draining.cancel();
    tokio::select! {
        () = sleep(options.shutdown_timeout) => {}
        _ = signals.next() => {}
    }
}

fn announce(clusters: &Clusters, options: &ProcessOptions, address: SocketAddr, admin: SocketAddr) {
    info!(version = env!("CARGO_PKG_VERSION"), %address, %admin, "listening");
    let Some(ca_file) = &clusters.serving.ca_file else { return };
    info!(ca_file = %ca_file.display(), "clients must trust the CA of the issued serving certificate");
    let first = clusters.all().into_iter().find_map(|handle| {
        let ca_file = if handle.config.serving.is_some() { handle.serving()?.ca_file.as_ref()? } else { ca_file };
        Some(hint::connect(&handle.config, options.config.as_deref(), address, ca_file))
    });
    if let Some(command) = first {
        info!("connect with: {command}");
    }
}

struct Signals {
    terminate: Signal,
    interrupt: Signal,
}

#[derive(PartialEq)]
enum Stop {
    Terminate,
    Interrupt,
}

impl Signals {
    fn new() -> Result<Self, SetupError> {
        let listen = |kind| {
            signal(kind)
                .map_err(|error| SetupError::new(format!("signals can't be handled: {error}"), "check the sandbox"))
        };
        Ok(Self { terminate: listen(SignalKind::terminate())?, interrupt: listen(SignalKind::interrupt())? })
    }

    async fn next(&mut self) -> Stop {
        tokio::select! {
            _ = self.terminate.recv() => Stop::Terminate,
            _ = self.interrupt.recv() => Stop::Interrupt,
        }
    }
}
