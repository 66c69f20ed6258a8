//! Which new connections are served. No address can take all of `--max-connections` without a credential, and clients
//! can't take the descriptors that probes and upstream connections need.

use std::net::IpAddr;
use std::os::fd::AsRawFd;
use std::sync::{Arc, Mutex};

use tokio::net::TcpStream;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tracing::warn;

use crate::limits::{Charge, Consumer, Resource};
use crate::sync::lock;
use crate::telemetry::Meter;
use crate::telemetry::log::is_within_rate;

/// Connections past the limit that are told so. Any more are closed unanswered.
const OVERFLOW: usize = 128;
/// This part of the descriptors is kept from clients.
const RESERVED_PART: u64 = 8;

pub struct Slots {
    overflow: Arc<Semaphore>,
    /// Workers take slots too, and no two threads may both see the last one free.
    taking: Mutex<()>,
}

pub enum Slot {
    Served(#[expect(dead_code, reason = "it only has to be dropped")] Charge),
    /// Every request gets a 429.
    OverLimit(#[expect(dead_code, reason = "it only has to be dropped")] OwnedSemaphorePermit),
}

impl Slot {
    pub fn is_over_limit(&self) -> bool {
        matches!(self, Self::OverLimit(_))
    }
}

impl Slots {
    pub fn new() -> Self {
        Self { overflow: Arc::new(Semaphore::new(OVERFLOW)), taking: Mutex::default() }
    }

    /// `consumer` is the connection's, which counts for `address` until a user has been authenticated on it.
    pub fn take(&self, socket: &TcpStream, consumer: &Arc<Consumer>, address: IpAddr) -> Option<Slot> {
        let descriptors = spare_descriptors(socket);
        let _taking = lock(&self.taking);
        let free = consumer.budget().free(Resource::Connections).min(descriptors);
        if consumer.account().used(Resource::Connections) < free {
            let mut charge = consumer.empty_charge(Resource::Connections);
            charge.set(1);
            return Some(Slot::Served(charge));
        }
        let permit = self.overflow.clone().try_acquire_owned().ok().filter(|_| descriptors > 0);
        if permit.is_none() {
            note_turned_away(address);
        }
        permit.map(Slot::OverLimit)
    }
}

pub fn note_turned_away(client: IpAddr) {
    Meter::PROCESS.failure("max_connections");
    if is_within_rate(&Meter::PROCESS, "max_connections") {
        warn!(%client, "turned a connection away. Fix: raise --max-connections and the limit on open files, or add replicas");
    }
}

/// A new descriptor is the lowest that is free, so all below it are in use.
fn spare_descriptors(socket: &TcpStream) -> usize {
    let limit = rlimit::Resource::NOFILE.get_soft().unwrap_or(u64::MAX);
    let spare = (limit - limit / RESERVED_PART).saturating_sub(socket.as_raw_fd().unsigned_abs().into());
    spare.try_into().unwrap_or(usize::MAX)
}
