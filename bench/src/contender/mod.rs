//! The proxies under test, each as one process on one core.

mod config;
mod token_check;

use std::net::Ipv4Addr;
use std::path::PathBuf;
use std::process::Command;

use clap::ValueEnum;
use lab::{
    Cluster, DebianProgram, Http, Identity, Port, Process, Proxy, ProxyBuilder, Release, Tool, command, wait_until,
};
use serde_json::{Value, json};
use tokio::net::TcpStream;

pub use self::config::Tuning;
pub use self::token_check::TokenCheck;
use crate::load::Endpoint;
use crate::machine::Cores;
use crate::workload::Workload;

#[derive(Clone, Copy, Debug, PartialEq, ValueEnum)]
pub enum Kind {
    Vestibule,
    /// The other vestibule, of --baseline
    Baseline,
    Nginx,
    /// HAProxy with HTTP/1.1 to the upstream
    HaproxyH1,
    /// HAProxy with HTTP/2 to the upstream
    HaproxyH2,
    /// The same, and it checks each request's token with `jwt_verify`
    HaproxyJwt,
    /// The least that a proxy on h2 and rustls can do. It serves only HTTP/2
    Bare,
    /// `kubectl proxy`, which serves only plain HTTP/1.1
    Kubectl,
}

impl Kind {
    /// Those that pass an upgrade on. An apiserver takes none over HTTP/2.
    pub const UPGRADING: [Self; 4] = [Self::Vestibule, Self::Baseline, Self::Nginx, Self::HaproxyH1];

    /// Those that most work is measured on, for clients with this protocol.
    pub fn usual(http: Http) -> Vec<Self> {
        let mut kinds = vec![Self::Vestibule, Self::Baseline, Self::Nginx, Self::HaproxyH1, Self::HaproxyH2];
        kinds.extend((http == Http::V2).then_some(Self::Bare));
        kinds
    }

    pub fn name(self) -> String {
        self.to_possible_value().expect("no variant is skipped").get_name().to_owned()
    }
}

pub struct Upstream {
    pub cluster: Cluster,
    pub port: u16,
    /// A pod's token that it knows.
    pub token: String,
    pub token_check: TokenCheck,
    pub is_real: bool,
}

impl Upstream {
    pub fn real(workload: &Workload) -> Self {
        let (Workload { api, token }, token_check) = (workload, TokenCheck::of(workload));
        Self { cluster: api.cluster.clone(), port: api.port(), token: token.clone(), token_check, is_real: true }
    }

    pub fn name(&self) -> &'static str {
        if self.is_real { "real apiserver" } else { "replay" }
    }

    pub fn endpoint(&self) -> Endpoint {
        Endpoint::tls(self.port, &self.cluster.ca.cert, Http::V2)
    }
}

pub struct Launcher {
    pub binary: PathBuf,
    pub baseline: Option<PathBuf>,
    pub cores: Cores,
}

impl Launcher {
    pub async fn start(&self, kind: Kind, upstream: &Upstream, tuning: Tuning) -> Contender {
        let running = match kind {
            Kind::Vestibule | Kind::Baseline => return self.start_in_mode(kind, upstream, Identity::FrontProxy).await,
            Kind::Nginx => self.start_peer(kind, |port| config::nginx(port, upstream, tuning)).await,
            Kind::HaproxyH1 => {
                self.start_peer(kind, |port| config::haproxy(port, upstream, tuning, Http::V1, "")).await
            }
            Kind::HaproxyH2 => {
                self.start_peer(kind, |port| config::haproxy(port, upstream, tuning, Http::V2, "")).await
            }
            Kind::HaproxyJwt => {
                let rules = config::jwt_rules(upstream);
                self.start_peer(kind, |port| config::haproxy(port, upstream, tuning, Http::V2, &rules)).await
            }
            Kind::Bare => self.start_peer(kind, |port| bare_proxy(port, upstream)).await,
            Kind::Kubectl => self.start_peer(kind, |port| kubectl_proxy(port, upstream)).await,
        };
        let contender = Contender { kind, ca: upstream.cluster.ca.cert.clone(), running };
        if kind == Kind::HaproxyJwt {
            upstream.token_check.assert_enforced(&contender.client()).await;
        }
        contender
    }

    /// vestibule or the baseline, with this `--identity`.
    pub async fn start_in_mode(&self, kind: Kind, upstream: &Upstream, identity: Identity) -> Contender {
        Contender { kind, ..self.start_vestibule(self.builder(kind, upstream).identity(identity), upstream).await }
    }

    /// vestibule or the baseline, on two cores.
    pub async fn start_with_two_workers(&self, kind: Kind, upstream: &Upstream) -> Contender {
        let proxy = self.cores.on_two(|| self.builder(kind, upstream).flag("--workers=2").spawn());
        proxy.ready().await;
        Contender { kind, ca: upstream.cluster.ca.cert.clone(), running: Running::Vestibule(proxy) }
    }

    /// vestibule with more flags.
    pub async fn start_with(&self, upstream: &Upstream, flags: &[&str]) -> Contender {
        let builder = self.builder(Kind::Vestibule, upstream).flags(flags.iter().copied());
        self.start_vestibule(builder, upstream).await
    }

    /// vestibule with a clusters file. The first cluster is at 127.0.0.1, and each other at `localhost`, under `/NAME`.
    pub async fn start_for(&self, clusters: &[(String, &Upstream)], flags: &[&str]) -> Contender {
        let entry = |(index, (name, Upstream { cluster, port, .. })): (usize, &(String, &Upstream))| {
            let mut entry = json!({
                "name": name,
                "kubeconfig": cluster.client(*port).with_certificate(&cluster.admin).kubeconfig(),
                "proxyClientCertFile": cluster.front_proxy.cert,
                "proxyClientKeyFile": cluster.front_proxy.key,
            });
            if index == 0 {
                entry["serverNames"] = json!("127.0.0.1");
            } else {
                entry["pathPrefix"] = json!(format!("/{name}"));
            }
            entry
        };
        let file = json!({"apiVersion": "vestibule/v1", "clusters": clusters.iter().enumerate().map(entry).collect::<Value>()});
        let builder =
            ["--identity", "--kubeconfig", "--client-ca-file", "--proxy-client-cert-file", "--proxy-client-key-file"]
                .into_iter()
                .fold(Proxy::builder_at(&self.binary, &clusters[0].1.cluster, 0), ProxyBuilder::without)
                .file("--config", lab::scratch_file("clusters.json", file.to_string()));
        self.start_vestibule(builder.flags(flags.iter().copied()), clusters[0].1).await
    }

    /// vestibule as the gateway for the vclusters on `host`, once it serves `count` of them.
    pub async fn start_gateway(&self, host: &lab::ApiServer, count: usize, flags: &[&str]) -> Contender {
        let builder = Proxy::gateway(&self.binary, host).flags(["--discovery-domain=k8s.example.test", "--workers=1"]);
        let proxy = self.cores.on_contenders(|| builder.flags(flags.iter().copied()).spawn());
        lab::wait_within(std::time::Duration::from_secs(120), "a ready gateway", || async {
            proxy.is_ready().await.then_some(())
        })
        .await;
        assert_eq!(proxy.metric("vestibule_cluster_state", &[("state", "Ready")]).await, count as f64);
        Contender { kind: Kind::Vestibule, ca: host.cluster.ca.cert.clone(), running: Running::Vestibule(proxy) }
    }

    fn builder(&self, kind: Kind, upstream: &Upstream) -> ProxyBuilder {
        let binary = self.baseline.as_ref().filter(|_| kind == Kind::Baseline).unwrap_or(&self.binary);
        Proxy::builder_at(binary, &upstream.cluster, upstream.port)
    }

    async fn start_vestibule(&self, builder: ProxyBuilder, upstream: &Upstream) -> Contender {
        let proxy = self.cores.on_contenders(|| builder.flag("--workers=1").spawn());
        proxy.ready().await;
        Contender { kind: Kind::Vestibule, ca: upstream.cluster.ca.cert.clone(), running: Running::Vestibule(proxy) }
    }

    async fn start_peer(&self, kind: Kind, command: impl FnOnce(u16) -> Command) -> Running {
        let port = Port::reserve();
        let command = command(port.number());
        let process = self.cores.on_contenders(|| Process::spawn(&kind.name(), command));
        wait_until(&format!("listening {}", kind.name()), || async {
            process.assert_running();
            TcpStream::connect((Ipv4Addr::LOCALHOST, port.number())).await.is_ok()
        })
        .await;
        Running::Peer(process, port)
    }
}

fn bare_proxy(port: u16, Upstream { cluster, port: upstream_port, .. }: &Upstream) -> Command {
    let mut bare = command(bench::program("bare"));
    bare.args([port.to_string(), upstream_port.to_string()]);
    bare.args([&cluster.serving.cert, &cluster.serving.key, &cluster.ca.cert]);
    bare
}

fn kubectl_proxy(port: u16, upstream: &Upstream) -> Command {
    let kubeconfig = upstream.cluster.client(upstream.port).with_token(&upstream.token).kubeconfig();
    let mut kubectl = command(Tool::Kubectl(Release::Current).path());
    kubectl.args(["proxy", &format!("--port={port}"), "--kubeconfig"]).arg(kubeconfig);
    kubectl
}

/// Such as `nginx 1.22.1`, for a peer that says so itself.
pub fn version(kind: Kind) -> Option<String> {
    let (name, program) = match kind {
        Kind::Nginx => ("nginx", DebianProgram::Nginx),
        Kind::HaproxyH1 | Kind::HaproxyH2 | Kind::HaproxyJwt => ("HAProxy", DebianProgram::HaProxy),
        Kind::Vestibule | Kind::Baseline | Kind::Bare | Kind::Kubectl => return None,
    };
    let output = command(program.path()).arg("-v").output().ok()?;
    let text = String::from_utf8([output.stdout, output.stderr].concat()).ok()?;
    let number = text.split(|c: char| !c.is_ascii_digit() && c != '.').find(|word| !word.is_empty())?;
    Some(format!("{name} {number}"))
}

/// Killed when dropped.
pub struct Contender {
    pub kind: Kind,
    ca: PathBuf,
    running: Running,
}

enum Running {
    Vestibule(Proxy),
    Peer(Process, Port),
}

impl Contender {
    pub fn endpoint(&self, http: Http) -> Endpoint {
        match &self.running {
            Running::Vestibule(proxy) => Endpoint::tls(proxy.port(), &self.ca, http),
            Running::Peer(_, port) if self.kind == Kind::Kubectl => Endpoint::plain(port.number()),
            Running::Peer(_, port) => Endpoint::tls(port.number(), &self.ca, http),
        }
    }

    /// For what the load's own client can't do.
    pub fn client(&self) -> lab::Client {
        lab::Client::new(self.endpoint(Http::V2).port, &self.ca).with_http(Http::V2)
    }

    /// Of a vestibule.
    pub async fn metrics(&self) -> String {
        let Running::Vestibule(proxy) = &self.running else { panic!("a peer has no metrics") };
        proxy.admin("/metrics").await.expect(200).text()
    }

    pub fn process(&self) -> &Process {
        match &self.running {
            Running::Vestibule(proxy) => &proxy.process,
            Running::Peer(process, _) => process,
        }
    }
}
