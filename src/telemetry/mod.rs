//! Logs and metrics.

pub mod log;
mod memo;
pub mod metrics;

pub use metrics::{CertificateRole, Counted, Meter};
