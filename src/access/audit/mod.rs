//! The audit log: an `audit.k8s.io/v1` Event for each request but those of a cluster's own service accounts.
//!
//! A request's `entry` gathers the facts, also from its `body`, and `event` spells them. The `log` queues the lines and
//! decides by their `shares` who may go on, and a thread writes them to the `sink`.

mod body;
mod caller;
mod entry;
mod event;
mod json;
mod log;
mod shares;
mod sink;
mod stamps;

pub use self::caller::{confirms_token, is_own_service_account};
pub use self::entry::{Entry, StreamEnd};
pub use self::log::{AuditLog, Unwritable};
