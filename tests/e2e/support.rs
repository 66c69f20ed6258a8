//! What the test modules have in common beyond the `lab` crate.

use lab::{ApiServer, Client, Cluster, Identity, Proxy, ProxyBuilder, StandIn};

pub const VESTIBULE: &str = env!("CARGO_BIN_EXE_vestibule");

/// The binary under test in front of `api`, in front-proxy mode unless told otherwise.
pub fn proxy(api: &ApiServer) -> ProxyBuilder {
    Proxy::builder(VESTIBULE, api)
}

/// The binary under test in front of a stand-in that serves `cluster`'s certificate.
///
/// In passthrough mode it needs no keys and no reviews, so the stand-in has to answer only the test's own requests.
pub fn proxy_to_stand_in(cluster: &Cluster, upstream: &StandIn) -> ProxyBuilder {
    Proxy::builder_at(VESTIBULE, cluster, upstream.port()).identity(Identity::Passthrough)
}

/// A client of `proxy` with the token of a new service account that may do anything in `api`.
pub async fn root_client(proxy: &Proxy, api: &ApiServer) -> Client {
    proxy.client().with_token(api.token_for_role("cluster-admin").await)
}
