//! The chart in front of one vcluster, for the pages that begin with such a release.

use std::fs;

use lab::{Client, Port, Process, Tool, host_cluster, virtual_cluster};

use super::administrator;
use super::page::Block;
use super::terminal::Terminal;
use crate::chart::rig::Install;
use crate::node::{LocalPod, get, text};

pub struct Release {
    /// The host's administrator, who also has the vcluster's kubeconfig.
    pub terminal: Terminal,
    /// It stands for the pages' `team-a`, which the gateway's guide has on the shared host.
    pub namespace: String,
    /// For the proxy, without a credential.
    pub client: Client,
    install: Install,
    _ports: [Port; 2],
}

impl Release {
    pub async fn install(values: &[&str]) -> Self {
        let (host, api) = tokio::join!(host_cluster(), virtual_cluster());
        let install = Install::beside_vcluster("server-ca", "client-ca").await;
        let (namespace, ports) = (install.namespace.clone(), [Port::reserve(), Port::reserve()]);
        let listen = format!("listen.address=127.0.0.1,listen.port={},listen.adminPort={}", ports[0], ports[1]);
        install.helm(&[values, &[&listen, &format!("vcluster.url={}", api.admin.url())]].concat()).await;

        let terminal = administrator(host, "default").await;
        terminal.install("helm", &Tool::Helm.path());
        fs::copy(api.admin.kubeconfig(), terminal.home.join(format!("{namespace}.yaml"))).unwrap();
        Self { terminal, namespace, client: api.cluster.client(ports[0].number()), install, _ports: ports }
    }

    pub async fn run(&self, block: Block) -> String {
        block.replace("team-a", &self.namespace).run(&self.terminal).await
    }

    pub async fn start_pod(&self) -> (LocalPod, Process) {
        let pod = self.install.pod().await;
        let process = pod.start("vestibule").await;
        (pod, process)
    }
}

/// Whom a ClusterRoleBinding of the vcluster names. The lab runs no controller that would give `edit` its rules.
pub async fn subject_of(binding: &str) -> String {
    let path = format!("/apis/rbac.authorization.k8s.io/v1/clusterrolebindings/{binding}");
    text(&get(&virtual_cluster().await.admin, &path).await["subjects"][0]["name"]).to_owned()
}
