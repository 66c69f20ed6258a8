//! A watch and a tunnel that a test holds open while something happens to the proxy.

use lab::{ApiServer, Client, Http, Kubelet, RawConnection, RunningPod, Streaming, unique};
use serde_json::json;

/// A new namespace with a running pod.
pub struct Workload {
    pub namespace: String,
    pub maps: String,
    pub pod: RunningPod,
    admin: Client,
    _kubelet: Kubelet,
}

pub struct Held<'a> {
    workload: &'a Workload,
    label: String,
    watches: Vec<Streaming>,
    /// `exec cat` over a WebSocket.
    tunnel: RawConnection,
}

impl Workload {
    pub async fn start(api: &ApiServer) -> Self {
        let (namespace, kubelet) = (api.namespace().await, Kubelet::start(api).await);
        let pod = kubelet.pod(&namespace, "shell").await;
        let maps = format!("/api/v1/namespaces/{namespace}/configmaps");
        Self { namespace, maps, pod, admin: api.admin.clone(), _kubelet: kubelet }
    }

    /// Opens a watch over each HTTP version, and a tunnel.
    pub async fn hold(&self, client: &Client) -> Held<'_> {
        let (label, mut watches) = (unique("held"), Vec::new());
        for http in Http::ALL {
            let path = format!("{}?watch=1&labelSelector={label}", self.maps);
            watches.push(client.with_http(http).get(&path).stream().await);
        }
        assert!(watches.iter().all(|watch| watch.status == 200), "{watches:?}");
        let exec = format!("{}/exec?command=cat&stdin=true&stdout=true", self.pod.path);
        let (head, tunnel) = client.websocket(&exec, &["Sec-WebSocket-Protocol: v5.channel.k8s.io"]).await;
        assert_eq!(head.status, 101);
        let mut held = Held { workload: self, label, watches, tunnel };
        held.assert_open().await;
        held
    }
}

impl Held<'_> {
    pub async fn assert_open(&mut self) {
        let name = unique("event");
        let map = json!({"metadata": {"name": name, "labels": {&self.label: ""}}});
        self.workload.admin.create(&self.workload.maps, &map).await;
        for watch in &mut self.watches {
            assert_eq!(watch.event().await["object"]["metadata"]["name"], name);
        }
        self.assert_tunnel_open().await;
    }

    pub async fn assert_tunnel_open(&mut self) {
        const STDIN: u8 = 0;
        const STDOUT: u8 = 1;
        // A binary frame of two bytes, under a mask of zeros.
        self.tunnel.send([0x82, 0x82, 0, 0, 0, 0, STDIN, b'x']).await;
        while self.tunnel.websocket_frame().await.1 != [STDOUT, b'x'] {}
    }

    /// Waits for the watches to end, which they must do cleanly and with nothing more said.
    pub async fn watches_end(&mut self) {
        for watch in &mut self.watches {
            assert_eq!(watch.line().await, None);
        }
    }

    pub async fn tunnel_ends(&mut self) {
        self.tunnel.rest().await;
    }
}
