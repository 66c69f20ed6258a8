//! Logs and metrics.

pub mod log;
pub mod metrics;
mod series_cache;

pub use metrics::{CertificateRole, Counted, Meter};
