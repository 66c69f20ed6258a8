//! What comes before HTTP on a connection: a load balancer's PROXY header, and the TLS handshake.

use std::io;
use std::net::IpAddr;
use std::sync::Arc;

use tokio::time::timeout;
use tracing::{info, warn};

use super::Server;
use super::connection::Stream;
use super::proxy_protocol::{Refusal, refuse_header, take_header};
use super::slots::{Slot, note_turned_away};
use super::socket::Socket;
use crate::limits::Consumer;
use crate::telemetry::Meter;
use crate::telemetry::log::is_within_rate;

/// What rustls holds during a handshake.
const HANDSHAKE_MEMORY: usize = 16 * 1024;

pub struct Accepted {
    pub socket: std::net::TcpStream,
    pub address: IpAddr,
    pub slot: Slot,
}

pub struct Established {
    pub stream: Stream,
    /// That of the socket's peer, or the one that its PROXY header names.
    pub address: IpAddr,
    pub slot: Slot,
}

/// A failure is logged here.
pub async fn handshake(server: &Server, accepted: Accepted, consumer: &Arc<Consumer>) -> Option<Established> {
    let _charge = consumer.charge(HANDSHAKE_MEMORY);
    let Accepted { socket, mut address, mut slot } = accepted;
    let steps = async {
        let mut socket = Socket::new(socket, consumer)?;
        let is_trusted = server.proxy.trusts(address);
        if is_trusted && let Some(source) = take_header(socket.read_ahead(), consumer).await? {
            // From here on, all is as if the client had connected by itself.
            address = source;
            drop(slot);
            consumer.move_to(&server.budget.address(address));
            slot = server.slots.take(socket.tcp(), consumer, address).ok_or(io::ErrorKind::ConnectionRefused)?;
        }
        if slot.is_over_limit() {
            note_turned_away(address);
        }
        refuse_header(socket.read_ahead(), if is_trusted { Refusal::Second } else { Refusal::Untrusted }).await?;
        let stream = Box::new(server.tls.accept(socket).await?);
        io::Result::Ok(Established { stream, address, slot })
    };
    let outcome = timeout(server.limits.handshake_timeout, steps).await.unwrap_or_else(|late| Err(late.into()));
    outcome.inspect_err(|error| note_failure(address, error)).ok()
}

fn note_failure(client: IpAddr, error: &io::Error) {
    // A load balancer's probe connects and leaves.
    if !matches!(error.kind(), io::ErrorKind::InvalidData | io::ErrorKind::TimedOut) {
        return;
    }
    let refusal = error.get_ref().and_then(|inner| inner.downcast_ref::<Refusal>());
    let reason = if refusal.is_some() { "proxy_protocol" } else { "handshake" };
    Meter::PROCESS.failure(reason);
    if !is_within_rate(&Meter::PROCESS, reason) {
        return;
    }
    match refusal {
        Some(refusal) => warn!(%client, "refused a PROXY header, since {refusal}"),
        None => info!(%client, error = error.to_string(), "a TLS handshake failed; {}", likely_cause(error)),
    }
}

/// rustls is stricter than the apiserver, and its errors don't say in what.
fn likely_cause(error: &io::Error) -> &'static str {
    match error.get_ref().and_then(|inner| inner.downcast_ref()) {
        Some(rustls::Error::PeerIncompatible(_)) => {
            "the client needs TLS 1.2 or later with ECDHE and AES-GCM or ChaCha20, and may have only CBC"
        }
        Some(rustls::Error::InvalidCertificate(_)) => {
            "the client's certificate may have an RSA key below 2048 bits; issue a stronger one, or send none"
        }
        _ => "does the client use https and trust our CA?",
    }
}
