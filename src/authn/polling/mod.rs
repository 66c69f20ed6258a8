//! When the background tasks call an apiserver: seldom for a cluster that is idle or down, and never all at once.

mod activity;
mod backoff;
mod poller;

pub use self::activity::Activity;
pub use self::backoff::{Backoff, jitter};
pub use self::poller::Poller;
