//! Waiting, with a deadline that turns a hang into a failure.

use std::time::Duration;

use tokio::time::{sleep, timeout};

/// How long the lab waits for anything. It is generous because tests share the machine; it measures nothing.
pub const PATIENCE: Duration = Duration::from_secs(90);

/// Awaits `future`, and panics with "no `what`" if it hangs.
pub async fn soon<T>(what: &str, future: impl IntoFuture<Output = T>) -> T {
    timeout(PATIENCE, future).await.unwrap_or_else(|_| panic!("no {what} after {PATIENCE:?}"))
}

/// Polls until `probe` is true.
pub async fn wait_until<F: Future<Output = bool>>(what: &str, mut probe: impl FnMut() -> F) {
    wait_for(what, || {
        let attempt = probe();
        async { attempt.await.then_some(()) }
    })
    .await;
}

/// Polls until `probe` has a value.
pub async fn wait_for<T, F: Future<Output = Option<T>>>(what: &str, probe: impl FnMut() -> F) -> T {
    wait_within(PATIENCE, what, probe).await
}

/// Polls until `probe` has a value, for a bound that the product promises.
pub async fn wait_within<T, F: Future<Output = Option<T>>>(
    limit: Duration,
    what: &str,
    mut probe: impl FnMut() -> F,
) -> T {
    let poll = async {
        let mut pause = Duration::from_millis(5);
        loop {
            if let Some(value) = probe().await {
                return value;
            }
            sleep(pause).await;
            pause = Duration::from_millis(100).min(pause * 2);
        }
    };
    timeout(limit, poll).await.unwrap_or_else(|_| panic!("no {what} after {limit:?}"))
}
