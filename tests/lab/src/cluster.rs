//! What the apiservers of one cluster have in common.

use crate::{Algorithm, ApiServerBuilder, Ca, Client, Pair, SigningKey, unique};

/// The issuer and audience of every lab cluster, as of most real ones.
pub const ISSUER: &str = "https://kubernetes.default.svc.cluster.local";

/// A cluster's keys and etcd prefix. It starts no process by itself.
#[derive(Clone)]
pub struct Cluster {
    /// Unique in this process, and the cluster's prefix in etcd.
    pub name: String,
    /// Signs serving and client certificates.
    pub ca: Ca,
    /// For `localhost` and `127.0.0.1`.
    pub serving: Pair,
    /// `admin`, in `system:masters`.
    pub admin: Pair,
    pub front_proxy_ca: Ca,
    pub front_proxy: Pair,
    pub signing_key: SigningKey,
}

impl Cluster {
    /// A cluster that signs tokens with RS256.
    pub fn new(name: &str) -> Self {
        Self::signing_with(name, Algorithm::Rs256)
    }

    pub fn signing_with(name: &str, algorithm: Algorithm) -> Self {
        let (ca, front_proxy_ca) = (Ca::new(name), Ca::new("front-proxy-ca"));
        Self {
            name: unique(name),
            serving: ca.serving(&["localhost", "127.0.0.1"]),
            admin: ca.client("admin", &["system:masters"]),
            front_proxy: front_proxy_ca.client("front-proxy-client", &[]),
            signing_key: SigningKey::new(algorithm),
            ca,
            front_proxy_ca,
        }
    }

    /// One more apiserver. All of a cluster's apiservers serve the same objects.
    pub fn apiserver(&self) -> ApiServerBuilder {
        ApiServerBuilder::new(self.clone())
    }

    /// A client without a credential, of whatever serves this cluster's certificate on `port`.
    pub fn client(&self, port: u16) -> Client {
        Client::new(port, &self.ca.cert)
    }
}
