//! Makes concurrent requests for the same answer share one call, as Go's `singleflight` does in the apiserver.

use std::collections::HashMap;
use std::hash::Hash;
use std::sync::{Arc, Mutex};

use futures_util::FutureExt;
use futures_util::future::{BoxFuture, Shared};

use super::refusal::{Reason, Refusal};
use crate::sync::lock;

type Call<T> = Shared<BoxFuture<'static, Result<T, Refusal>>>;

pub struct SingleFlight<K, T>(Arc<Mutex<HashMap<K, Call<T>>>>);

impl<K, T> Default for SingleFlight<K, T> {
    fn default() -> Self {
        Self(Arc::default())
    }
}

impl<K: Copy + Eq + Hash + Send + 'static, T: Clone + Send + Sync + 'static> SingleFlight<K, T> {
    /// Runs `call` unless one for `key` is under way. `call` should look in its cache first and fill it last, so that
    /// a request that comes just as a call ends starts no second one.
    pub async fn run(
        &self,
        key: K,
        call: impl Future<Output = Result<T, Refusal>> + Send + 'static,
    ) -> Result<T, Refusal> {
        let start = || {
            let calls = self.0.clone();
            // A task of its own, so that the first caller's hanging up does not cancel it for the others.
            let task = tokio::spawn(async move {
                let answer = call.await;
                let mut calls = lock(&calls);
                calls.remove(&key);
                if calls.is_empty() {
                    calls.shrink_to_fit();
                }
                answer
            });
            let cancelled = |_| Err(Reason::Unavailable.because("the call was cancelled"));
            task.map(move |ended| ended.unwrap_or_else(cancelled)).boxed().shared()
        };
        let shared = lock(&self.0).entry(key).or_insert_with(start).clone();
        shared.await
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_call_outlives_its_first_caller_and_serves_the_next() {
        let (calls, (answer, answered)) = (SingleFlight::default(), tokio::sync::oneshot::channel());
        assert!(calls.run(1, async { Ok(answered.await.unwrap()) }).now_or_never().is_none());
        answer.send("first").unwrap();
        assert_eq!(calls.run(1, async { Ok("second") }).await.unwrap(), "first");
        assert_eq!(calls.run(1, async { Ok("third") }).await.unwrap(), "third");
    }
}
