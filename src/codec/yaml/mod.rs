//! YAML as the apiserver writes it.

pub mod read;
pub mod scalar;
pub mod write;
