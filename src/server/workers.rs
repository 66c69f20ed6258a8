//! Threads that each run their own event loop.
//!
//! A connection, its requests and the upstream connections that carry them stay on one thread, so no request pays for
//! waking another.

use std::num::NonZeroU16;
use std::sync::Arc;

use tokio::runtime::{Builder, Handle};

use crate::error::SetupError;

const MOST_BY_DEFAULT: usize = 8;

pub struct Workers(Vec<Worker>);

struct Worker {
    runtime: Handle,
    /// Each of its connections holds a clone.
    load: Arc<()>,
}

impl Workers {
    /// The threads last as long as the process.
    pub fn start(count: Option<NonZeroU16>) -> Result<Self, SetupError> {
        let cpus = || std::thread::available_parallelism().map_or(1, |cpus| cpus.get().min(MOST_BY_DEFAULT));
        let start = |number| {
            let runtime = Builder::new_current_thread().enable_all().build()?;
            let worker = Worker { runtime: runtime.handle().clone(), load: Arc::default() };
            let thread = std::thread::Builder::new().name(format!("worker-{number}"));
            thread.spawn(move || runtime.block_on(std::future::pending::<()>()))?;
            Ok(worker)
        };
        let workers: std::io::Result<_> = (0..count.map_or_else(cpus, |count| count.get().into())).map(start).collect();
        workers.map(Self).map_err(|error| SetupError::new(format!("a worker can't start: {error}"), "lower --workers"))
    }

    /// Runs `connection` on the worker that has the fewest.
    pub fn spawn(&self, connection: impl Future<Output = ()> + Send + 'static) {
        if let Some(worker) = self.0.iter().min_by_key(|worker| Arc::strong_count(&worker.load)) {
            let load = worker.load.clone();
            worker.runtime.spawn(futures_util::FutureExt::map(connection, move |()| drop(load)));
        }
    }
}
