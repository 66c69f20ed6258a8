//! Logs and metrics.

mod append_map;
mod collector;
pub mod escape;
pub mod held;
pub mod log;
mod meter;
pub mod metrics;

pub use self::meter::{CertificateRole, Counted, Meter};
