//! The process's [`Budget`] of memory, requests and streams, and the share of it that each cluster and caller gets.
//!
//! ```text
//! Budget ─┬─ cluster ─┬─ user ───── Consumer ── Charge
//!         │           └─ caches ─── Consumer ── Charge
//!         └─ unauthenticated ── address ── Consumer ── Charge
//! ```
//!
//! A [`Consumer`] is a connection, a request or a cluster's caches. Each [`Charge`] counts in its [`Account`] and in
//! those above it until it is dropped. A caller past its share waits, and is then refused. What it was let in with may
//! still grow, and if that fills the budget, the upstream connections that carry it are not read until clients have
//! caught up. Only consumers that make no progress are evicted.

mod account;
mod address;
mod backlog;
mod budget;
pub mod cache;
mod eviction;
mod gate;
mod heap;
pub mod memory;
mod resource;

pub use self::account::Account;
pub use self::address::network_of;
pub use self::backlog::{Backlog, Place};
pub use self::budget::{Budget, Charge, Consumer, Overdraft, WaitsFor, wake_next_tick};
pub use self::gate::{Closed, Gate, GateLimits, Party, Permit};
pub use self::resource::{BudgetError, Resource};
