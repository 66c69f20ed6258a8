//! A single-member etcd.

use std::sync::Arc;

use tokio::sync::OnceCell;

use crate::client::plain_get;
use crate::{Port, Process, Tool, command, scratch_dir, wait_until};

pub struct Etcd {
    pub process: Process,
    port: Port,
    _peer_port: Port,
}

impl Etcd {
    /// The etcd of every cluster that is not given its own.
    pub async fn shared() -> Arc<Self> {
        static SHARED: OnceCell<Arc<Etcd>> = OnceCell::const_new();
        SHARED.get_or_init(Self::start).await.clone()
    }

    pub async fn start() -> Arc<Self> {
        let (port, peer_port) = (Port::reserve(), Port::reserve());
        let mut etcd = command(Tool::Etcd.path());
        etcd.arg("--data-dir").arg(scratch_dir("etcd-data")).args([
            format!("--listen-client-urls=http://127.0.0.1:{port}"),
            format!("--advertise-client-urls=http://127.0.0.1:{port}"),
            format!("--listen-peer-urls=http://127.0.0.1:{peer_port}"),
            format!("--initial-advertise-peer-urls=http://127.0.0.1:{peer_port}"),
            format!("--initial-cluster=default=http://127.0.0.1:{peer_port}"),
            "--unsafe-no-fsync".to_owned(),
        ]);
        let etcd = Self { process: Process::spawn("etcd", etcd), port, _peer_port: peer_port };
        wait_until("healthy etcd", || async {
            etcd.process.assert_running();
            plain_get(etcd.port.number(), "/health").await.is_ok_and(|reply| reply.status == 200)
        })
        .await;
        Arc::new(etcd)
    }

    pub fn url(&self) -> String {
        format!("http://127.0.0.1:{}", self.port)
    }
}
