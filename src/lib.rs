//! vestibule: an authenticating reverse proxy for a Kubernetes API server.
//!
//! The product is the binary, and this library promises no API. `docs/architecture.md` follows a request through the
//! modules. Each imports only from those that are listed below it.
//!
//! | Module | What it is for |
//! |---|---|
//! | `cli` | The subcommands, each with the logic that only it uses |
//! | `app` | `vestibule serve`: the wiring, and the order of shutdown |
//! | `server` | Accepts, shakes hands and drains; the admin port |
//! | `proxy` | One request from top to bottom; tunnels; the one place where errors become replies |
//! | `clusters` | A cluster, the table that picks one, and the sources that say which should exist |
//! | `access` | Who may enter which cluster as what |
//! | `compat` | The repairs for old clients, with a folder for each |
//! | `authn` | The ordered chain of authenticators, with a folder for each |
//! | `apiserver` | The proxy's own calls to an apiserver |
//! | `upstream` | Connections to an apiserver |
//! | `kubeconfig` | Finds an apiserver, and a credential for it, as kubectl does |
//! | `body` | The bodies of requests and replies, and the transforms of a reply |
//! | `limits` | Bounds on what peers can make the proxy hold |
//! | `codec` | Framing and splicing of JSON, protobuf, YAML, gzip and WebSocket |
//! | `api` | Facts of the Kubernetes API: paths, `Status`, identity, credentials, media types |
//! | `tls` | Keys and certificates |
//! | `config` | Flags and the clusters file, and their checked form |
//! | `files` | Reading, reloading and writing files |
//! | `telemetry` | Logs and metrics |
//! | `sync` | Taking a lock |
//! | `error` | The error of a setting or file that can't be used |

#![cfg_attr(not(test), warn(clippy::unwrap_used, clippy::expect_used, clippy::panic))]
#![cfg_attr(not(test), warn(clippy::print_stdout, clippy::print_stderr))]

mod access;
mod api;
mod apiserver;
mod app;
mod authn;
mod body;
mod cli;
mod clusters;
mod codec;
mod compat;
mod config;
mod error;
mod files;
mod kubeconfig;
mod limits;
mod proxy;
mod server;
mod sync;
mod telemetry;
mod tls;
mod upstream;

#[doc(hidden)]
pub use self::cli::run;

/// What the benchmark and the fuzz targets call. It may change in any release.
#[doc(hidden)]
pub mod internals {
    pub use crate::api::credentials::{BASE64_URL, is_websocket, take_token};
    pub use crate::api::media::Format;
    pub use crate::api::route::{Route, RouteError};
    pub use crate::codec::protobuf::envelope::announced_len;
    pub use crate::codec::{CodecError, EventBoundary, Transform, proxy_protocol};
    pub use crate::compat::emulation::hide::{Filter, Shape};
    pub use crate::compat::pod_priority::fields::{is_priority_refusal, without_priority};
    pub use crate::compat::removed_apis::internals as removed_apis;
    pub use crate::compat::self_link::protobuf::relink;
    pub use crate::compat::self_link::{Links, Rewriter};
    pub use crate::config::Limits;
    pub use crate::limits::{Budget, Resource};
    pub use crate::server::HeaderBlocks;
}
