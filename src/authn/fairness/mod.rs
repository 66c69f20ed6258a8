//! Limits that several parties share, such that one party can't keep another out.

mod rate;
mod retry_after;
mod semaphore;

pub use self::rate::FairRate;
pub use self::retry_after::RetryAfter;
pub use self::semaphore::{FairSemaphore, Permit};
