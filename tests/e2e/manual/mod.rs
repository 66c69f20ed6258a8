//! Types the commands of the tutorial and the guides as their pages have them. Each page has a module.

mod access;
mod clusters;
mod connecting;
mod gateway;
mod oidc;
mod old_clients;
mod page;
mod release;
mod sidecar;
mod terminal;
mod tutorial;

use std::os::unix::fs::symlink;

use lab::{ApiServer, ForwardProxy};

use self::terminal::Terminal;
use crate::cli::text;
use crate::support::{VESTIBULE, repository};

/// The workload that a guide gives a sidecar.
const CONTROLLER: &str = "
apiVersion: apps/v1
kind: Deployment
metadata: {name: old}
spec:
  selector: {matchLabels: {app: old}}
  template: {metadata: {labels: {app: old}}, spec: {containers: [{name: old, image: none}]}}";

/// In a checkout of this repository, with vestibule installed, and working in `namespace` of `api`.
async fn administrator(api: &ApiServer, namespace: &str) -> Terminal {
    let terminal = Terminal::new(&[("KUBECONFIG", text(&api.admin.kubeconfig()))], &["cat", "curl", "grep", "sort"]);
    terminal.install("vestibule", VESTIBULE.as_ref());
    symlink(repository("deploy"), terminal.home.join("deploy")).unwrap();
    terminal.run(&format!("kubectl config set-context --current --namespace={namespace}")).await;
    terminal
}

/// Stands for DNS and the load balancer, and knows no other names.
async fn names<const N: usize>(ports: [(&'static str, u16); N]) -> ForwardProxy {
    ForwardProxy::start(move |head| {
        ports.iter().find(|(name, _)| head.starts_with(&format!("CONNECT {name}:443 "))).map(|(_, port)| *port)
    })
    .await
}
