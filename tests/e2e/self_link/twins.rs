//! The oracle: two apiservers 1.23 on one etcd, of which only one still sets selfLink. The proxy fronts the other.

use lab::{ApiServer, Client, Cluster, Etcd, Proxy, Release, Reply, Request};
use tokio::sync::OnceCell;

use super::fixtures;
use crate::support;

/// Two reads can differ by a write between them, or by a tick of a Table's ages. Wrong links differ every time.
const ATTEMPTS: usize = 30;

pub struct Twins {
    pub upstream: ApiServer,
    pub oracle: ApiServer,
    /// An administrator, through the proxy.
    pub client: Client,
    _proxy: Proxy,
}

pub async fn twins() -> &'static Twins {
    static SHARED: OnceCell<Twins> = OnceCell::const_new();
    SHARED.get_or_init(Twins::start).await
}

impl Twins {
    async fn start() -> Twins {
        // Every list states etcd's revision, which other clusters' writes would keep moving.
        let (cluster, etcd) = (Cluster::new("twins"), Etcd::start().await);
        let apiserver = || cluster.apiserver().release(Release::V1_23).etcd(etcd.clone());
        let upstream = apiserver().start().await;
        let oracle = apiserver().flag("--feature-gates=RemoveSelfLink=false").start().await;
        fixtures::populate(&upstream.admin, &oracle.admin).await;
        let proxy = support::proxy(&upstream).start().await;
        Twins { client: proxy.client().with_certificate(&cluster.admin), upstream, oracle, _proxy: proxy }
    }

    /// Expects a 200 from both, the same byte for byte.
    pub async fn agree_on_get(&self, path: &str, accept: &str) -> Reply {
        let what = format!("GET {path} as {accept}");
        let reply = self.agree(&what, |client| client.get(path).header("accept", accept)).await;
        assert_eq!(reply.status, 200, "{what}: {reply:?}");
        reply
    }

    pub async fn agree(&self, what: &str, request: impl Fn(&Client) -> Request) -> Reply {
        self.agree_through(&self.client, what, request).await
    }

    /// Sends the request with `client` and to the oracle, and expects the same status, type and body.
    pub async fn agree_through(&self, client: &Client, what: &str, request: impl Fn(&Client) -> Request) -> Reply {
        let mut difference = String::new();
        for _ in 0..ATTEMPTS {
            let (ours, theirs) = tokio::join!(request(client).send(), request(&self.oracle.admin).send());
            assert_eq!(ours.header("content-type"), theirs.header("content-type"), "{what}: {ours:?}");
            assert_eq!(ours.status, theirs.status, "{what}: {ours:?}");
            match first_difference(&ours.body, &theirs.body) {
                None => return ours,
                Some(found) => difference = found,
            }
        }
        panic!("{what}: {difference}");
    }
}

#[track_caller]
pub fn assert_same(what: &str, ours: &[u8], theirs: &[u8]) {
    if let Some(difference) = first_difference(ours, theirs) {
        panic!("{what}: {difference}");
    }
}

fn first_difference(ours: &[u8], theirs: &[u8]) -> Option<String> {
    (ours != theirs).then(|| {
        let common = ours.iter().zip(theirs).take_while(|(a, b)| a == b).count();
        let excerpt =
            |body: &[u8]| body[common.saturating_sub(80)..body.len().min(common + 160)].escape_ascii().to_string();
        format!("the bodies differ at byte {common}\n proxy  {}\n oracle {}", excerpt(ours), excerpt(theirs))
    })
}
