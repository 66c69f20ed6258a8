//! Installs the chart beside what a vcluster leaves on the host, or only renders it.

use std::fs;
use std::path::Path;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use lab::{ApiServer, Client, Output, Port, Process, Tool};
use lab::{command, host_cluster, scratch_file, virtual_cluster, wait_until};
use serde_json::{Value, json};

use crate::node::{self, LocalPod, get, items, text};
use crate::support::{VESTIBULE, output, repository};

pub const CHART: &str = "deploy/helm/vestibule";
pub const VCLUSTER: &str = "team-a";
pub const DOMAIN: &str = "k8s.team-a";
/// The values that turn the chart of [`helm`] into a gateway for all namespaces.
pub const GATEWAY: &str = "vcluster.name=,discovery.enabled=true,discovery.allNamespaces=true";

/// A namespace of the host that holds what vcluster leaves there.
pub struct Install {
    pub namespace: String,
}

pub struct Running {
    pub pod: LocalPod,
    pub client: Client,
    pub notes: String,
    _process: Process,
    _ports: [Port; 2],
}

impl Install {
    pub async fn empty() -> Self {
        Self { namespace: node::namespace(host_cluster().await, "restricted").await }
    }

    pub async fn beside_vcluster(server_ca: &str, client_ca: &str) -> Self {
        let (host, cluster) = (host_cluster().await, &virtual_cluster().await.cluster);
        let install = Self::empty().await;
        let certs = [
            (&*format!("{server_ca}.crt"), &cluster.ca.cert),
            (&*format!("{server_ca}.key"), &cluster.ca.key),
            (&*format!("{client_ca}.crt"), &cluster.ca.cert),
            ("front-proxy-client.crt", &cluster.front_proxy.cert),
            ("front-proxy-client.key", &cluster.front_proxy.key),
            ("sa.key", &cluster.signing_key.private),
        ];
        install.secret(&format!("{VCLUSTER}-certs"), certs.map(|(key, file)| (key, read(file)))).await;

        let data = |file| STANDARD.encode(read(file));
        let user =
            json!({"client-certificate-data": data(&cluster.admin.cert), "client-key-data": data(&cluster.admin.key)});
        let server = json!({"server": "https://localhost:8443", "certificate-authority-data": data(&cluster.ca.cert)});
        let kubeconfig = json!({
            "apiVersion": "v1",
            "kind": "Config",
            "current-context": "vcluster",
            "clusters": [{"name": "kubernetes", "cluster": server}],
            "users": [{"name": "admin", "user": user}],
            "contexts": [{"name": "vcluster", "context": {"cluster": "kubernetes", "user": "admin"}}],
        });
        install.secret(&format!("vc-{VCLUSTER}"), [("config", kubeconfig.to_string())]).await;
        let config = format!("networking:\n  advanced:\n    clusterDomain: {DOMAIN}\n");
        install.secret(&format!("vc-config-{VCLUSTER}"), [("config.yaml", config)]).await;
        let service = json!({"metadata": {"name": VCLUSTER}, "spec": {"ports": [{"port": 443}]}});
        host.admin.create(&format!("/api/v1/namespaces/{}/services", install.namespace), &service).await;
        install
    }

    pub async fn secret<const N: usize>(&self, name: &str, data: [(&str, String); N]) {
        let secret = json!({"metadata": {"name": name}, "stringData": Value::from_iter(data)});
        host_cluster().await.admin.create(&format!("/api/v1/namespaces/{}/secrets", self.namespace), &secret).await;
    }

    /// Installs the chart, and returns its notes. A warning of the apiserver counts as a failure.
    pub async fn helm(&self, values: &[&str]) -> String {
        self.release("install", values).await
    }

    pub async fn upgrade(&self, values: &[&str]) -> String {
        self.release("upgrade", values).await
    }

    async fn release(&self, verb: &str, values: &[&str]) -> String {
        let installed = self.attempt(verb, values).await;
        assert_eq!((installed.code, installed.stderr.as_str()), (Some(0), ""));
        installed.stdout
    }

    pub async fn attempt(&self, verb: &str, values: &[&str]) -> Output {
        let kubeconfig = scratch_file("kubeconfig", read(&host_cluster().await.admin.kubeconfig()));
        let mut args = vec![verb, "--namespace", &self.namespace, "--kubeconfig", kubeconfig.to_str().unwrap()];
        args.extend(values.iter().flat_map(|value| ["--set", value]));
        helm(&args).await
    }

    /// Installs the chart in front of the virtual cluster, and starts its pod.
    pub async fn run(&self, values: &[&str]) -> Running {
        self.start(&[values, &[&format!("vcluster.url={}", virtual_cluster().await.admin.url())]].concat()).await
    }

    /// Installs the chart and starts its pod. Only the addresses differ from a real one's.
    pub async fn start(&self, values: &[&str]) -> Running {
        let (api, ports) = (virtual_cluster().await, [Port::reserve(), Port::reserve()]);
        let listen = format!("listen.address=127.0.0.1,listen.port={},listen.adminPort={}", ports[0], ports[1]);
        let notes = self.helm(&[values, &[&listen]].concat()).await;
        let pod = self.pod().await;
        let process = pod.start("vestibule").await;
        Running { pod, client: api.cluster.client(ports[0].number()), notes, _process: process, _ports: ports }
    }

    pub async fn pod(&self) -> LocalPod {
        let deployment = self.object("/apis/apps/v1", "deployments/vestibule").await;
        LocalPod::admit(host_cluster().await, &self.namespace, &deployment["spec"]["template"]).await
    }

    pub async fn object(&self, api: &str, name: &str) -> Value {
        get(&host_cluster().await.admin, &format!("{api}/namespaces/{}/{name}", self.namespace)).await
    }

    pub async fn cluster_roles(&self) -> Value {
        let roles = get(&host_cluster().await.admin, "/apis/rbac.authorization.k8s.io/v1/clusterroles").await;
        let ours = |role: &&Value| role["metadata"]["annotations"]["meta.helm.sh/release-namespace"] == self.namespace;
        items(&roles["items"]).filter(ours).cloned().collect()
    }
}

pub async fn helm(args: &[&str]) -> Output {
    let mut helm = command(Tool::Helm.path());
    helm.args([args[0], "vestibule"]).arg(repository(CHART));
    helm.arg(format!("--set=vcluster.name={VCLUSTER}")).args(&args[1..]);
    output(helm, b"").await
}

/// The objects of `helm template` with these flags.
pub async fn render(flags: &[&str]) -> Vec<Value> {
    let rendered = helm(&[&["template"], flags].concat()).await;
    assert_eq!(rendered.code, Some(0), "{flags:?}: {}", rendered.stderr);
    serde_saphyr::from_multiple(&rendered.stdout).unwrap()
}

/// Checks that `helm template` fails with these flags, and says why.
pub async fn assert_refused(flags: &[&str], cause: &str) {
    let refusal = helm(&[&["template"], flags].concat()).await;
    assert!(refusal.code == Some(1) && refusal.stderr.contains(cause), "{flags:?}: {}", refusal.stderr);
}

#[track_caller]
pub fn of_kind<'a>(objects: &'a [Value], kind: &str) -> &'a Value {
    objects.iter().find(|object| object["kind"] == kind).unwrap_or_else(|| panic!("no {kind}"))
}

/// The ConfigMap of this name.
#[track_caller]
pub fn config_map<'a>(objects: &'a [Value], name: &str) -> &'a Value {
    let is_it = |object: &&Value| object["kind"] == "ConfigMap" && object["metadata"]["name"] == name;
    objects.iter().find(is_it).unwrap_or_else(|| panic!("no ConfigMap {name}"))
}

/// The spec of the proxy's pods, as rendered with these flags.
pub async fn pod_spec(flags: &[&str]) -> Value {
    of_kind(&render(flags).await, "Deployment")["spec"]["template"]["spec"].clone()
}

/// The value of a variable of the proxy's container, as rendered with these flags.
pub async fn variable(flags: &[&str], name: &str) -> Option<String> {
    let pod = pod_spec(flags).await;
    items(&pod["containers"][0]["env"])
        .find(|variable| variable["name"] == name)
        .map(|variable| text(&variable["value"]).to_owned())
}

/// The file of the allow lists, as rendered with these flags.
pub async fn allow_lists(flags: &[&str]) -> Value {
    lists_in(config_map(&render(flags).await, "vestibule-allow-lists"))
}

/// The one file of that ConfigMap.
pub fn lists_in(map: &Value) -> Value {
    serde_saphyr::from_str(text(map["data"].as_object().unwrap().values().next().unwrap())).unwrap()
}

/// The default that `vestibule serve --help` gives for a flag.
pub async fn default_of(flag: &str) -> String {
    let mut serve = command(VESTIBULE);
    serve.args(["serve", "--help"]);
    let help = output(serve, b"").await.stdout;
    let (_, entry) = help.split_once(&format!("{flag} <")).unwrap();
    let (_, default) = entry.split_once("[default:").unwrap();
    default.split_once(']').unwrap().0.trim().to_owned()
}

/// Teaches the host a kind, without its schema.
pub async fn define(group: &str, version: &str, kind: &str, plural: &str) {
    define_in(host_cluster().await, group, version, kind, plural).await;
}

pub async fn define_in(host: &ApiServer, group: &str, version: &str, kind: &str, plural: &str) {
    let schema = json!({"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}});
    let definition = json!({
        "metadata": {"name": format!("{plural}.{group}"), "annotations": {"api-approved.kubernetes.io": "unapproved"}},
        "spec": {
            "group": group,
            "scope": "Namespaced",
            "names": {"kind": kind, "plural": plural},
            "versions": [{"name": version, "served": true, "storage": true, "schema": schema}],
        },
    });
    host.admin.create("/apis/apiextensions.k8s.io/v1/customresourcedefinitions", &definition).await;
    let listed = format!("/apis/{group}/{version}");
    wait_until("discovery of a new kind", || async { host.admin.get(&listed).await.text().contains(kind) }).await;
}

pub fn read(file: &Path) -> String {
    fs::read_to_string(file).unwrap()
}
