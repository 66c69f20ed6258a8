//! The vestibule binary in front of real apiservers. One test binary, so that its modules share them.

mod access;
mod authn;
#[cfg(target_os = "linux")]
mod chart;
mod cli;
mod clusters;
mod coredns;
mod doctor;
mod emulation;
mod forwarding;
mod frames;
#[cfg(target_os = "linux")]
mod gateway;
mod held;
mod ingress;
#[cfg(target_os = "linux")]
mod inject;
mod install;
mod layout;
mod limits;
#[cfg(target_os = "linux")]
mod manual;
mod monitoring;
#[cfg(target_os = "linux")]
mod node;
mod oidc;
mod outages;
mod paths;
mod pod_priority;
mod post_renderer;
mod proxy_protocol;
mod read_upstream;
mod released;
mod removed_apis;
mod report;
mod revocation;
mod rotation;
mod run;
mod secrecy;
mod self_link;
mod shutdown;
mod stale_token;
mod streams;
pub mod support;
