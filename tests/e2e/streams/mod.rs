//! Requests that stay open: watches, logs and upgraded connections.

mod kubectl;
mod quiet;
mod tunnels;

use lab::{ApiServer, Client, Kubelet, Proxy, ProxyBuilder, RunningPod, virtual_cluster};

use crate::support::{proxy, root_client};

/// A running pod called `shell` in a new namespace, and a client of the proxy that may do anything.
struct Shell {
    api: &'static ApiServer,
    namespace: String,
    pod: RunningPod,
    proxy: Proxy,
    client: Client,
    _kubelet: Kubelet,
}

impl Shell {
    async fn start() -> Self {
        Self::behind(|proxy| proxy).await
    }

    async fn behind(configure: impl FnOnce(ProxyBuilder) -> ProxyBuilder) -> Self {
        let api = virtual_cluster().await;
        let (namespace, kubelet) = (api.namespace().await, Kubelet::start(api).await);
        let pod = kubelet.pod(&namespace, "shell").await;
        let proxy = configure(proxy(api)).start().await;
        Self { client: root_client(&proxy, api).await, api, namespace, pod, proxy, _kubelet: kubelet }
    }

    fn kubectl(&self) -> lab::Kubectl {
        self.client.kubectl().namespace(&self.namespace)
    }
}
