//! The host cluster's signing keys. They only tell its tokens from others, and never let anyone in.

use std::sync::Arc;
use std::time::Duration;

use arc_swap::ArcSwap;

use super::jwt::Jwt;
use super::key::{self, Key, Signature};
use crate::authn::apiserver::Apiserver;

const POLL_INTERVAL: Duration = Duration::from_secs(60);
const RETRY_INTERVAL: Duration = Duration::from_secs(5);

#[derive(Default)]
pub struct HostKeys(ArcSwap<Vec<Key>>);

impl HostKeys {
    pub async fn follow(self: Arc<Self>, host: Apiserver) {
        loop {
            let published = key::published(&host).await;
            let unanswered = published.as_ref().is_err_and(|error| error.status.is_none());
            if let Ok(keys) = published {
                self.0.store(Arc::new(keys));
            }
            tokio::time::sleep(if unanswered { RETRY_INTERVAL } else { POLL_INTERVAL }).await;
        }
    }

    /// None if the host publishes no keys.
    pub fn have_signed(&self, jwt: &Jwt) -> Option<bool> {
        let keys = self.0.load();
        (!keys.is_empty()).then(|| key::check_signature(&keys, jwt) == Signature::Valid)
    }
}
