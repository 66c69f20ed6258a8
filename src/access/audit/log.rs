//! The queue of events between the workers and the thread that writes them, and who gets a place in it.

use std::hash::{BuildHasher, RandomState};
use std::net::IpAddr;
use std::num::NonZeroU32;
use std::path::Path;
use std::sync::{Arc, Condvar, Mutex, PoisonError};
use std::time::Duration;
use std::{io, thread};

use governor::{DefaultDirectRateLimiter, Quota, RateLimiter};
use tokio::sync::Notify;
use tokio::time::{sleep, timeout};
use tracing::{error, info};

use super::shares::{Author, Shares};
use super::sink::Sink;
use crate::error::SetupError;
use crate::limits::network_of;
use crate::sync::lock;
use crate::telemetry::metrics;

/// With this many bytes waiting, no more requests are let in. Those that are under way still add their events.
const MOST_WAITING: u64 = 32 << 20;
/// While fewer bytes wait, the writer keeps up, and nobody's share is counted.
const BACKED_UP: u64 = 4 * BATCH as u64;
/// Events are written once there are this many bytes, or after the interval, which is also the pause after a failure.
const BATCH: usize = 128 * 1024;
const INTERVAL: Duration = Duration::from_millis(100);
/// A sink that takes nothing for this long is down.
const PATIENCE: Duration = Duration::from_secs(2);

/// What callers without a confirmed credential may add, in events of an ordinary size, so that a flood fills no disk.
/// Addresses are spread over several allowances, so that it also leaves most other strangers theirs.
const STRANGERS: Quota = Quota::per_second(NonZeroU32::new(50).unwrap()).allow_burst(NonZeroU32::new(10_000).unwrap());
const ALLOWANCES: usize = 64;

pub struct AuditLog {
    queue: Mutex<Queue>,
    /// Wakes the writer.
    is_due: Condvar,
    /// Tells that `written` or `is_down` has changed.
    changed: Notify,
    allowances: [DefaultDirectRateLimiter; ALLOWANCES],
    hasher: RandomState,
}

#[derive(Default)]
struct Queue {
    /// Those that the writer has not taken yet.
    lines: Vec<u8>,
    /// In bytes since the start, like `written`.
    appended: u64,
    written: u64,
    shares: Shares,
    is_urgent: bool,
    is_down: bool,
}

/// A caller whom nobody has confirmed.
pub struct Stranger {
    pub address: IpAddr,
    /// How many ordinary events the request's counts as.
    pub weight: NonZeroU32,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Unwritable {
    /// Events can't be written now, but the refusal's own can wait in the queue.
    Down,
    /// Not even the refusal gets an event.
    Full,
}

impl AuditLog {
    pub fn start(path: &Path) -> Result<Arc<Self>, SetupError> {
        let unusable = |error: io::Error| {
            let problem = format!("--audit-log-path {} can't be written: {error}", path.display());
            SetupError::new(problem, "name a file in a folder that exists and is writable, or - for standard output")
        };
        let sink = Sink::open(path).map_err(unusable)?;
        let log = Arc::new(Self {
            queue: Mutex::default(),
            is_due: Condvar::new(),
            changed: Notify::new(),
            allowances: std::array::from_fn(|_| RateLimiter::direct(STRANGERS)),
            hasher: RandomState::new(),
        });
        let writer = log.clone();
        thread::Builder::new().name("audit".into()).spawn(move || writer.write_to(sink)).map_err(unusable)?;
        tokio::spawn(log.clone().notice_stalls());
        Ok(log)
    }

    /// Whether a request may go on. If so, all its events will be taken.
    pub(super) fn admit(&self, author: Author, stranger: Option<Stranger>) -> Result<(), Unwritable> {
        let (has_room, is_down) = {
            let queue = lock(&self.queue);
            (queue.appended - queue.written < MOST_WAITING && queue.shares.has_room(author), queue.is_down)
        };
        let has_room = has_room && stranger.is_none_or(|stranger| self.is_within_allowance(&stranger));
        match (has_room, is_down) {
            (false, _) => Err(Unwritable::Full),
            (true, true) => Err(Unwritable::Down),
            (true, false) => Ok(()),
        }
    }

    /// Returns the position after the line.
    pub(super) fn append(&self, line: &[u8], author: Option<Author>) -> u64 {
        let mut queue = lock(&self.queue);
        queue.lines.extend_from_slice(line);
        queue.appended += line.len() as u64;
        let position = queue.appended;
        if let Some(author) = author.filter(|_| position - queue.written >= BACKED_UP) {
            queue.shares.hold(author, line.len() as u64, position);
        }
        if queue.lines.len() >= BATCH {
            self.hurry(&mut queue);
        }
        position
    }

    /// Waits until all before `position` is written.
    pub(super) async fn written(&self, position: u64) -> Result<(), Unwritable> {
        self.hurry(&mut lock(&self.queue));
        self.wait_for(|queue| match queue.written >= position {
            true => Some(Ok(())),
            false => queue.is_down.then_some(Err(Unwritable::Down)),
        })
        .await
    }

    /// For the end of the process, once nothing adds events.
    pub async fn flush(&self) {
        self.hurry(&mut lock(&self.queue));
        let emptied = self.wait_for(|queue| (queue.written == queue.appended).then_some(()));
        if timeout(PATIENCE, emptied).await.is_err() {
            let queue = lock(&self.queue);
            error!(bytes = queue.appended - queue.written, "audit events are lost, since the log can't be written");
        }
    }

    fn is_within_allowance(&self, stranger: &Stranger) -> bool {
        let index = self.hasher.hash_one(network_of(stranger.address)) as usize % ALLOWANCES;
        matches!(self.allowances[index].check_n(stranger.weight), Ok(Ok(())))
    }

    fn hurry(&self, queue: &mut Queue) {
        if !std::mem::replace(&mut queue.is_urgent, true) {
            self.is_due.notify_one();
        }
    }

    async fn wait_for<T>(&self, outcome: impl Fn(&Queue) -> Option<T>) -> T {
        loop {
            let changed = self.changed.notified();
            if let Some(outcome) = outcome(&lock(&self.queue)) {
                return outcome;
            }
            changed.await;
        }
    }

    fn write_to(&self, mut sink: Sink) {
        let mut batch = Vec::new();
        loop {
            self.take_batch(&mut batch);
            let mut rest = &batch[..];
            while !rest.is_empty() {
                match sink.write(rest) {
                    Ok(done) => {
                        rest = &rest[done..];
                        self.note_written(done);
                    }
                    // Standard output does not block if whoever shares it has said so.
                    Err(error) if error.kind() == io::ErrorKind::WouldBlock => thread::sleep(INTERVAL / 10),
                    Err(error) => {
                        self.note_down(&mut lock(&self.queue), &error.to_string());
                        thread::sleep(INTERVAL);
                    }
                }
            }
            batch.clear();
            batch.shrink_to(4 * BATCH);
        }
    }

    fn take_batch(&self, empty: &mut Vec<u8>) {
        let waited = self.is_due.wait_timeout_while(lock(&self.queue), INTERVAL, |queue| !queue.is_urgent);
        let (mut queue, _) = waited.unwrap_or_else(PoisonError::into_inner);
        queue.is_urgent = false;
        std::mem::swap(&mut queue.lines, empty);
    }

    /// The writer can't tell of a write that never returns.
    async fn notice_stalls(self: Arc<Self>) {
        let mut waiting_at = None;
        loop {
            sleep(PATIENCE).await;
            let mut queue = lock(&self.queue);
            if waiting_at == Some(queue.written) {
                self.note_down(&mut queue, "writing blocks");
            }
            waiting_at = (queue.written < queue.appended).then_some(queue.written);
        }
    }

    fn note_written(&self, bytes: usize) {
        let mut queue = lock(&self.queue);
        let written = queue.written + bytes as u64;
        queue.written = written;
        queue.shares.release(written);
        if bytes > 0 && std::mem::take(&mut queue.is_down) {
            metrics::audit_log_down(false);
            info!("the audit log is written again");
        }
        drop(queue);
        self.changed.notify_waiters();
    }

    fn note_down(&self, queue: &mut Queue, cause: &str) {
        if !std::mem::replace(&mut queue.is_down, true) {
            metrics::audit_log_down(true);
            error!(
                cause,
                "the audit log can't be written, so audited requests are refused. Fix: check the disk, the folder or \
                 the reader of --audit-log-path"
            );
            self.changed.notify_waiters();
        }
    }
}
