//! Lets requests ask a polling task for an early poll, and share its outcome.

use std::time::{Duration, Instant};

use futures_util::FutureExt;
use tokio::sync::{Notify, watch};

#[derive(Default)]
pub struct Poller {
    demanded: Notify,
    /// When the latest finished poll began, and whether it succeeded.
    latest: watch::Sender<Option<(Instant, bool)>>,
}

impl Poller {
    /// Asks for a poll, and does not wait for it.
    pub fn demand(&self) {
        self.demanded.notify_one();
    }

    /// Whether a poll that began at `since` or later has succeeded. It waits for one up to `limit`.
    pub async fn succeeded_since(&self, since: Instant, limit: Duration) -> bool {
        let mut latest = self.latest.subscribe();
        let waiting = async {
            loop {
                if let Some((_, succeeded)) = latest.borrow_and_update().filter(|(began, _)| *began >= since) {
                    return succeeded;
                }
                self.demand();
                if latest.changed().await.is_err() {
                    return false;
                }
            }
        };
        tokio::time::timeout(limit, waiting).await.unwrap_or(false)
    }

    /// For the task. The future is boxed, so that a task between polls is small.
    pub async fn poll<T, E, F: Future<Output = Result<T, E>>>(&self, poll: impl FnOnce() -> F) -> Result<T, E> {
        // This poll serves every demand so far.
        self.demanded.notified().now_or_never();
        let began = Instant::now();
        let outcome = Box::pin(poll()).await;
        self.latest.send_replace(Some((began, outcome.is_ok())));
        outcome
    }

    /// For the task. Returns whether a demand has cut the pause short.
    pub async fn pause(&self, pause: Duration) -> bool {
        tokio::time::timeout(pause, self.demanded.notified()).await.is_ok()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn only_a_poll_that_began_after_the_question_answers_it() {
        let (poller, hour) = (Poller::default(), Duration::from_secs(3600));
        poller.poll(async || Ok::<_, ()>(())).await.unwrap();
        let mut asking = Box::pin(poller.succeeded_since(Instant::now() + Duration::from_nanos(1), hour));
        assert_eq!((&mut asking).now_or_never(), None);
        assert!(poller.pause(hour).await);
        poller.poll(async || Err::<(), _>(())).await.unwrap_err();
        assert!(!asking.await);
    }
}
