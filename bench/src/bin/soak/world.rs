//! The servers, and the credentials that are good or bad at the moment.

use std::cell::{Cell, RefCell};
use std::fs;
use std::path::{Path, PathBuf};

use lab::{ApiServer, Ca, Client, Kubelet, Pair, Proxy, scratch_dir};

use crate::tally::{Outage, Tally};

pub const LOCAL_USER: &str = "system:serviceaccount:default:caller";
pub const HOST_USER: &str = "host:system:serviceaccount:default:operator";
pub const CERTIFICATE_USER: &str = "alice";

pub struct World {
    /// The first runs throughout.
    pub replicas: [Replica; 2],
    /// Of the upstream, past the proxies.
    pub admin: Client,
    pub upstream_outage: Outage,
    pub host_outage: Outage,
    pub local_token: RefCell<String>,
    pub host_token: String,
    pub certificate: RefCell<Pair>,
    /// Tokens and certificates that were good once.
    pub withdrawn: RefCell<Vec<Credential>>,
    pub tally: Tally,
    pub stopping: Cell<bool>,
    _kubelet: Kubelet,
}

pub struct Replica {
    pub proxy: Proxy,
    pub outage: Outage,
}

#[derive(Clone)]
pub enum Credential {
    Token(String),
    Certificate(Pair),
}

/// What only the disturbances touch.
pub struct Controls {
    pub upstream: ApiServer,
    pub host: ApiServer,
    pub client_ca: Ca,
    pub mount: Mount,
}

/// The folder of the files that both proxies read.
pub struct Mount(PathBuf);

impl World {
    pub async fn start(binary: &Path) -> (Self, Controls) {
        let (upstream, host) = tokio::join!(ApiServer::start("virtual"), ApiServer::start("host"));
        upstream.service_account("default", "caller").await;
        upstream.pod("default", "caller", "caller").await;
        upstream.bind("cluster-admin", LOCAL_USER).await;
        host.service_account("default", "operator").await;
        let kubelet = Kubelet::start(&upstream).await;
        kubelet.pod("default", "shell").await;

        let (mount, client_ca) = (Mount(scratch_dir("mount")), Ca::new("clients"));
        mount.put_pair("serving", &upstream.cluster.serving);
        mount.put_pair("front-proxy", &upstream.cluster.front_proxy);
        mount.put("client-ca.crt", &[&client_ca.cert]);
        let replica = async || {
            let proxy = Proxy::builder(binary, &upstream)
                .host(&host)
                .flag("--shutdown-delay-duration=1s")
                .file("--tls-cert-file", mount.0.join("serving.crt"))
                .file("--tls-private-key-file", mount.0.join("serving.key"))
                .file("--proxy-client-cert-file", mount.0.join("front-proxy.crt"))
                .file("--proxy-client-key-file", mount.0.join("front-proxy.key"))
                .file("--client-ca-file", mount.0.join("client-ca.crt"));
            Replica { proxy: proxy.start().await, outage: Outage::default() }
        };
        let world = Self {
            replicas: [replica().await, replica().await],
            admin: upstream.admin.clone(),
            upstream_outage: Outage::default(),
            host_outage: Outage::default(),
            local_token: local_token(&upstream, "caller").await.into(),
            host_token: lasting_token(&host, "operator", serde_json::Value::Null).await,
            certificate: client_ca.client(CERTIFICATE_USER, &[]).into(),
            withdrawn: RefCell::default(),
            tally: Tally::default(),
            stopping: false.into(),
            _kubelet: kubelet,
        };
        (world, Controls { upstream, host, client_ca, mount })
    }

    /// `client` with the local pod's current token.
    pub fn as_local(&self, client: &Client) -> Client {
        client.with_token(self.local_token.borrow().clone())
    }
}

pub async fn local_token(upstream: &ApiServer, pod: &str) -> String {
    lasting_token(upstream, "caller", serde_json::json!({"apiVersion": "v1", "kind": "Pod", "name": pod})).await
}

async fn lasting_token(api: &ApiServer, account: &str, bound_to: serde_json::Value) -> String {
    let spec = serde_json::json!({"expirationSeconds": 365 * 86_400, "boundObjectRef": bound_to});
    api.token_with("default", account, spec).await
}

impl Credential {
    pub fn on(&self, client: &Client) -> Client {
        match self {
            Self::Token(token) => client.with_token(token),
            Self::Certificate(pair) => client.with_certificate(pair),
        }
    }
}

impl Mount {
    pub fn put_pair(&self, name: &str, pair: &Pair) {
        self.put(&format!("{name}.crt"), &[&pair.cert]);
        self.put(&format!("{name}.key"), &[&pair.key]);
    }

    /// Replaces a file, by a rename, with these one after the other.
    pub fn put(&self, name: &str, sources: &[&Path]) {
        let content: Vec<_> = sources.iter().flat_map(|source| fs::read(source).expect("read a PEM file")).collect();
        fs::write(self.0.join("next"), content).expect("write a PEM file");
        fs::rename(self.0.join("next"), self.0.join(name)).expect("rename a PEM file");
    }
}
