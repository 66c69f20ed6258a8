//! Framing and splicing of the formats that an apiserver speaks. Nothing here does I/O or knows of any repair.

mod boundary;
mod error;
pub mod frames;
pub mod gzip;
pub mod http2;
pub mod json;
pub mod protobuf;
pub mod proxy_protocol;
pub mod splice;
#[cfg(test)]
pub mod testing;
mod transform;
pub mod websocket;
pub mod yaml;

pub use self::boundary::EventBoundary;
#[cfg(test)]
pub use self::error::MAX_HELD_BYTES;
pub use self::error::{CodecError, MAX_NESTING, MAX_VALUES, check_held};
pub use self::transform::Transform;
