//! YAML as the apiserver writes it.

pub mod scalar;
