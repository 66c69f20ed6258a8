//! Threads that each run their own event loop.
//!
//! A connection, its requests and the upstream connections that carry them stay on one thread, so no request pays for
//! waking another.

use std::num::NonZeroU16;
use std::sync::Arc;
use std::time::Duration;

use tokio::runtime::{Builder, Handle};
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use crate::error::SetupError;

const MOST_BY_DEFAULT: usize = 8;
/// Dropping its connections takes a worker far less, unless it hangs.
const LONGEST_STOP: Duration = Duration::from_secs(2);

pub struct Workers {
    all: Vec<Worker>,
    stop: CancellationToken,
    running: TaskTracker,
}

struct Worker {
    runtime: Handle,
    /// Each of its connections holds a clone.
    load: Arc<()>,
}

impl Workers {
    /// The threads last until they are [stopped](Self::stop), or else as long as the process.
    pub fn start(count: Option<NonZeroU16>) -> Result<Self, SetupError> {
        let cpus = || std::thread::available_parallelism().map_or(1, |cpus| cpus.get().min(MOST_BY_DEFAULT));
        let (stop, running) = (CancellationToken::new(), TaskTracker::new());
        let start = |number| {
            let runtime = Builder::new_current_thread().enable_all().build()?;
            let worker = Worker { runtime: runtime.handle().clone(), load: Arc::default() };
            let thread = std::thread::Builder::new().name(format!("worker-{number}"));
            let (stopped, is_running) = (stop.clone().cancelled_owned(), running.token());
            thread.spawn(move || {
                runtime.block_on(stopped);
                runtime.shutdown_background();
                drop(is_running);
            })?;
            Ok(worker)
        };
        let workers: std::io::Result<_> = (0..count.map_or_else(cpus, |count| count.get().into())).map(start).collect();
        let all =
            workers.map_err(|error| SetupError::new(format!("a worker can't start: {error}"), "lower --workers"))?;
        Ok(Self { all, stop, running })
    }

    /// Drops all that still runs on them.
    pub async fn stop(&self) {
        self.stop.cancel();
        self.running.close();
        let _ = timeout(LONGEST_STOP, self.running.wait()).await;
    }

    /// Runs `connection` on the worker that has the fewest.
    pub fn spawn(&self, connection: impl Future<Output = ()> + Send + 'static) {
        if let Some(worker) = self.all.iter().min_by_key(|worker| Arc::strong_count(&worker.load)) {
            let load = worker.load.clone();
            worker.runtime.spawn(futures_util::FutureExt::map(connection, move |()| drop(load)));
        }
    }
}
