//! A real kube-apiserver, with the flags that vcluster gives its own.

use std::path::Path;
use std::sync::Arc;

use tokio::sync::OnceCell;

use crate::{Client, Cluster, Etcd, ISSUER, Port, Process, Release, SigningKey, Tool, command, wait_until};

/// The virtual cluster that all tests share. Work in [`ApiServer::namespace`], and never stop it.
pub async fn virtual_cluster() -> &'static ApiServer {
    static SHARED: OnceCell<ApiServer> = OnceCell::const_new();
    SHARED.get_or_init(|| ApiServer::start("virtual")).await
}

/// The host that all tests share. It has the virtual cluster's issuer, and other keys.
pub async fn host_cluster() -> &'static ApiServer {
    static SHARED: OnceCell<ApiServer> = OnceCell::const_new();
    SHARED.get_or_init(ApiServer::start_host).await
}

pub struct ApiServer {
    pub cluster: Cluster,
    /// A direct client in `system:masters`.
    pub admin: Client,
    /// For killing and freezing.
    pub process: Process,
    port: Port,
    _etcd: Arc<Etcd>,
}

impl ApiServer {
    /// The only apiserver of a new cluster. [`Cluster::apiserver`] has the options.
    pub async fn start(name: &str) -> Self {
        Cluster::new(name).apiserver().start().await
    }

    /// Its Services get loopback addresses, at which a [`crate::Vcluster`] can listen.
    pub async fn start_host() -> Self {
        Cluster::new("host").apiserver().flag("--service-cluster-ip-range=127.96.0.0/16").start().await
    }

    pub fn port(&self) -> u16 {
        self.port.number()
    }

    /// A direct client without a credential.
    pub fn client(&self) -> Client {
        self.cluster.client(self.port())
    }

    /// Kills the apiserver if it still runs, and starts it again on the same port.
    pub async fn restart(&self) {
        self.process.respawn();
        self.ready().await;
    }

    /// Replaces the apiserver with one of other settings on the same port, as a key rotation does.
    pub async fn restart_with(self, edit: impl FnOnce(ApiServerBuilder) -> ApiServerBuilder) -> Self {
        self.process.kill();
        edit(self.cluster.apiserver().etcd(self._etcd).port(self.port)).start().await
    }

    /// Runs these controllers, such as `serviceaccount-token`, until the result is dropped. Needs 1.22 or later.
    pub fn controller_manager(&self, release: Release, controllers: &str) -> Process {
        let mut manager = command(Tool::ControllerManager(release).path());
        manager.args(["--leader-elect=false", "--secure-port=0"]).arg(format!("--controllers={controllers}"));
        manager.arg(file_flag("kubeconfig", &self.admin.kubeconfig()));
        manager.arg(file_flag("service-account-private-key-file", &self.cluster.signing_key.private));
        manager.arg(file_flag("root-ca-file", &self.cluster.ca.cert));
        Process::spawn(&format!("{}-controller-manager", self.cluster.name), manager)
    }

    pub async fn ready(&self) {
        for path in ["/readyz", "/api/v1/namespaces/default", "/api/v1/namespaces/kube-system"] {
            wait_until(&format!("{path} from the {} apiserver", self.cluster.name), || async {
                self.process.assert_running();
                self.admin.get(path).try_send().await.is_ok_and(|reply| reply.status == 200)
            })
            .await;
        }
    }
}

#[must_use]
pub struct ApiServerBuilder {
    cluster: Cluster,
    release: Release,
    etcd: Option<Arc<Etcd>>,
    port: Option<Port>,
    issuer: String,
    flags: Vec<String>,
}

impl ApiServerBuilder {
    pub(crate) fn new(cluster: Cluster) -> Self {
        Self { cluster, release: Release::Current, etcd: None, port: None, issuer: ISSUER.into(), flags: Vec::new() }
    }

    /// Comes after the lab's own flags, so it overrides one that takes a single value and adds to a list.
    pub fn flag(mut self, flag: impl Into<String>) -> Self {
        self.flags.push(flag.into());
        self
    }

    /// Replaces the lab's issuer, to which [`Self::flag`] could only add.
    pub fn only_issuer(mut self, issuer: &str) -> Self {
        self.issuer = issuer.into();
        self
    }

    pub fn release(mut self, release: Release) -> Self {
        self.release = release;
        self
    }

    /// Signs with `key` and forgets the cluster's key, unless [`Self::also_accept`] names it.
    pub fn signing_key(mut self, key: &SigningKey) -> Self {
        self.cluster.signing_key = key.clone();
        self
    }

    /// Accepts and publishes one more service account key.
    pub fn also_accept(self, key: &SigningKey) -> Self {
        self.flag(file_flag("service-account-key-file", &key.public))
    }

    pub fn etcd(mut self, etcd: Arc<Etcd>) -> Self {
        self.etcd = Some(etcd);
        self
    }

    /// For an apiserver that a proxy is told about before it exists.
    pub fn port(mut self, port: Port) -> Self {
        self.port = Some(port);
        self
    }

    pub async fn start(self) -> ApiServer {
        let Self { cluster, release, etcd, port, issuer, flags } = self;
        let etcd = match etcd {
            Some(etcd) => etcd,
            None => Etcd::shared().await,
        };
        let port = port.unwrap_or_else(Port::reserve);
        let mut apiserver = command(Tool::ApiServer(release).path());
        apiserver.args(FIXED_FLAGS).args(cluster_flags(&cluster)).arg(format!("--service-account-issuer={issuer}"));
        apiserver.args([format!("--etcd-servers={}", etcd.url()), format!("--secure-port={port}")]).args(flags);
        let server = ApiServer {
            admin: cluster.client(port.number()).with_certificate(&cluster.admin),
            process: Process::spawn(&format!("{}-apiserver", cluster.name), apiserver),
            cluster,
            port,
            _etcd: etcd,
        };
        server.ready().await;
        server
    }
}

const FIXED_FLAGS: [&str; 13] = [
    "--bind-address=127.0.0.1",
    "--advertise-address=127.0.0.1",
    "--endpoint-reconciler-type=none",
    "--service-cluster-ip-range=10.96.0.0/16",
    // The watch cache needs progress notifications, which etcd 3.4.16 lacks: watches would end in a 504.
    "--watch-cache=false",
    "--authorization-mode=RBAC",
    "--enable-bootstrap-token-auth=true",
    // No controller runs that would create each namespace's default account.
    "--disable-admission-plugins=ServiceAccount",
    "--kubelet-preferred-address-types=InternalIP",
    "--requestheader-allowed-names=front-proxy-client",
    "--requestheader-username-headers=X-Remote-User",
    "--requestheader-group-headers=X-Remote-Group",
    "--requestheader-extra-headers-prefix=X-Remote-Extra-",
];

fn cluster_flags(cluster: &Cluster) -> [String; 9] {
    [
        format!("--etcd-prefix=/{}", cluster.name),
        file_flag("service-account-key-file", &cluster.signing_key.public),
        file_flag("service-account-signing-key-file", &cluster.signing_key.private),
        file_flag("client-ca-file", &cluster.ca.cert),
        file_flag("tls-cert-file", &cluster.serving.cert),
        file_flag("tls-private-key-file", &cluster.serving.key),
        file_flag("requestheader-client-ca-file", &cluster.front_proxy_ca.cert),
        file_flag("kubelet-client-certificate", &cluster.admin.cert),
        file_flag("kubelet-client-key", &cluster.admin.key),
    ]
}

pub(crate) fn file_flag(name: &str, path: &Path) -> String {
    format!("--{name}={}", path.display())
}
