//! The vestibule binary in front of real apiservers. One test binary, so that its modules share them.

mod coredns;
mod forwarding;
mod streams;
pub mod support;
