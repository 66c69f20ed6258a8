//! The proxy's own calls to an apiserver or an OpenID provider, and the values that it keeps from them.

mod answer;
mod backoff;
mod client;
mod error;
mod gated;
mod idle;
pub mod list_watch;
mod lookup;
mod metadata;
mod outage;
pub mod provider;
mod refreshed;
mod reply;
pub mod whoami;

pub use self::answer::Answer;
pub use self::backoff::{Backoff, jitter};
pub use self::client::Apiserver;
pub use self::error::{ApiError, ErrorKind};
pub use self::gated::GatedError;
pub use self::idle::IdleTracker;
pub use self::lookup::{Finding, Lookup};
pub use self::metadata::{LARGEST_OBJECT, Metadata};
pub use self::outage::Outage;
pub use self::refreshed::{DemandLimit, Refreshed};
pub use self::reply::Reply;
