//! Facts of the Kubernetes API, with no I/O: how it reads paths, credentials and headers, and how it words errors.

pub mod credentials;
pub mod headers;
pub mod identity;
pub mod media;
pub mod route;
pub mod status;
