//! A 1.17 with its default versions, and today's apiserver behind a proxy. No test breaks their discovery.

use lab::{ApiServer, Client, Cluster, Proxy, Release};
use tokio::sync::OnceCell;

use crate::support;

pub struct Twins {
    pub old: ApiServer,
    pub upstream: ApiServer,
    /// An administrator, through a proxy that knows a release only from a user agent.
    pub client: Client,
    _proxy: Proxy,
}

pub async fn twins() -> &'static Twins {
    static SHARED: OnceCell<Twins> = OnceCell::const_new();
    let start = async || {
        let (old, upstream) = tokio::join!(stock(Release::V1_17), ApiServer::start("twin"));
        let proxy = support::proxy(&upstream).flag("--removed-apis=always").start().await;
        Twins { client: proxy.client().with_certificate(&upstream.cluster.admin), old, upstream, _proxy: proxy }
    };
    SHARED.get_or_init(start).await
}

impl Twins {
    /// The administrator, with a user agent that proves Kubernetes 1.`minor`.
    pub fn of_release(&self, minor: u32) -> Client {
        crate::removed_apis::of_release(&self.client, minor)
    }
}

/// An apiserver of a release before 1.24.
pub async fn stock(release: Release) -> ApiServer {
    Cluster::new("stock").apiserver().release(release).flag("--insecure-port=0").start().await
}
