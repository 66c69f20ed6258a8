//! Protobuf's wire format, and the envelope that Kubernetes puts around it.

pub mod envelope;
pub mod wire;
pub mod write;
