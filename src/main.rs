//! vestibule: an authenticating reverse proxy for a Kubernetes API server.
//!
//! The modules form tiers, and none imports from a higher one. `docs/architecture.md` follows a request through them.

#![cfg_attr(not(test), warn(clippy::unwrap_used, clippy::expect_used, clippy::panic))]
#![cfg_attr(not(test), warn(clippy::print_stdout, clippy::print_stderr))]

// Arguments, wiring, and the order of shutdown.
mod app;
mod cli;

// Connections and requests.
mod admin;
mod cluster;
mod fleet;
mod proxy;
mod server;

// From credential to identity, and from request to response.
mod authn;
mod upstream;

// Files, certificates, logs and metrics.
mod reload;
mod staged;
mod telemetry;
mod tls;

// No I/O: bytes and plain data, in and out.
mod config;
mod credentials;
mod identity;
mod inject;
mod removed;
mod rewrite;
mod route;
mod status;
mod text;

fn main() -> std::process::ExitCode {
    cli::run()
}
