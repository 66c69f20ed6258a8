//! The vestibule binary in front of real apiservers. One test binary, so that its modules share them.

#[cfg(target_os = "linux")]
mod chart;
mod coredns;
mod forwarding;
mod ingress;
#[cfg(target_os = "linux")]
mod inject;
mod install;
mod monitoring;
#[cfg(target_os = "linux")]
mod node;
mod pod_priority;
mod self_link;
mod streams;
pub mod support;
