//! Real Kubernetes control planes on loopback, for vestibule's tests, benchmarks and demo.
//!
//! ```no_run
//! # async fn example(binary: &str) {
//! let api = lab::virtual_cluster().await;
//! let namespace = api.namespace().await;
//! api.service_account(&namespace, "reader").await;
//!
//! let proxy = lab::Proxy::builder(binary, api).flag("--self-link=always").start().await;
//! let client = proxy.client().with_token(api.token(&namespace, "reader").await);
//! assert_eq!(client.get("/api/v1/secrets").await.status, 403);
//! # }
//! ```
//!
//! Functions panic with the cause when they fail. Those named `try_*` return the error instead.

mod apiserver;
mod certified_provider;
mod client;
mod cluster;
mod etcd;
mod fixtures;
mod forward_proxy;
mod janitor;
mod kubectl;
mod kubelet;
mod main_job;
mod pki;
mod port;
mod process;
mod provider;
mod proxy;
mod relay;
mod signing;
pub mod standin;
#[cfg(test)]
mod tests;
mod tools;
mod vcluster;
mod wait;

pub use apiserver::{ApiServer, ApiServerBuilder, host_cluster, virtual_cluster};
pub use certified_provider::CertifiedProvider;
pub use client::{Client, Head, Http, RawConnection, Reply, Request, Streaming};
pub use cluster::{Cluster, ISSUER};
pub use etcd::Etcd;
pub use fixtures::{metric, pod};
pub use forward_proxy::ForwardProxy;
pub use janitor::{command, scratch_dir, scratch_file, unique};
pub use kubectl::{Kubectl, Output, Session};
pub use kubelet::{Kubelet, RunningPod};
pub use main_job::does_its_main_job;
pub use pki::{Ca, Pair};
pub use port::{Port, free_port};
pub use process::{Process, Signal};
pub use provider::{Provider, authentication_config};
pub use proxy::{Identity, Proxy, ProxyBuilder};
pub use relay::Relay;
pub use signing::{Algorithm, SigningKey, base64url, claims_of};
pub use standin::StandIn;
pub use tools::{DebianProgram, Release, Tool, fabric8_class_path};
pub use vcluster::Vcluster;
pub use wait::{PATIENCE, soon, wait_for, wait_until, wait_within};

/// Any failure of a `try_*` function.
pub type Error = Box<dyn std::error::Error + Send + Sync>;
