//! The allocator. It is jemalloc because that gives freed memory back to the system, and says how much is in use.
//!
//! `heap.c` says how soon.

use tikv_jemalloc_ctl::{epoch, stats};

#[global_allocator]
static ALLOCATOR: tikv_jemallocator::Jemalloc = tikv_jemallocator::Jemalloc;

/// Bytes in use.
pub(super) fn allocated() -> usize {
    epoch::advance().and_then(|_| stats::allocated::read()).unwrap_or_default()
}
