//! Logs and metrics.

pub mod log;
pub mod metrics;

pub use metrics::{CertificateRole, Counted, Meter};
