//! The process's [`Budget`] of memory, requests and streams, and the share of it that each cluster and caller gets.
//!
//! ```text
//! Budget ─┬─ cluster ─┬─ user ───── Holder ── Charge
//!         │           └─ caches ─── Holder ── Charge
//!         └─ unauthenticated ── address ── Holder ── Charge
//! ```
//!
//! A [`Holder`] is a connection, a request or a cluster's caches. Each [`Charge`] counts in its [`Account`] and in
//! those above it until it is dropped. A caller past its share is refused. What it was let in with may still grow, and
//! if that fills the budget, the heaviest caller's holders are evicted.

mod account;
mod address;
mod budget;
mod eviction;
mod heap;
mod resource;
mod transform;

pub use self::account::Account;
pub use self::address::network_of;
pub use self::budget::{Budget, Charge, Holder, wake_next_turn};
pub use self::resource::{BudgetError, Resource};
pub use self::transform::ChargedTransform;
