//! The API versions that Kubernetes has removed, served from their successors.
//!
//! `versions` is the table of what was removed and how it differs. `serve` talks to the upstream, and all else is free
//! of I/O: `request` and `reply` convert bodies, by the rules in `convert` and the fields in `schema`.

pub(super) mod accept;
mod admission_rules;
mod applied;
mod convert;
mod discovery;
pub(super) mod encoding;
pub(super) mod fields;
mod helm_move;
mod helm_release;
pub mod leftovers;
mod newer_fields;
mod notice;
mod openapi;
pub(super) mod patch;
pub(super) mod precondition;
mod preferences;
mod references;
pub(super) mod reply;
pub(super) mod request;
mod rights;
pub(super) mod schema;
pub(super) mod serve;
pub(super) mod status_error;
mod translation;
mod versions;

pub use self::notice::Notice;
pub use self::serve::RemovedApis;

/// What the fuzz targets call.
pub mod internals {
    pub use super::discovery::add_to_aggregated;
    pub use super::encoding::encode;
    pub use super::helm_release::{Named, Revision, manifest_in};
    pub use super::newer_fields::{ClientAge, Writer};
    pub use super::openapi::v2::Extender;
    pub use super::patch::PatchType;
    pub use super::preferences::order;
    pub use super::references::{Referrer, Successors, edited};
    pub use super::reply::{ListTranslator, WatchTranslator, rename, translate};
    pub use super::request::{Write, parse};
    pub use super::translation::Translation;
    pub use super::versions::REMOVED;
}
