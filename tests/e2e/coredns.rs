//! Under a custom cluster domain, pod tokens carry audiences that the apiserver refuses, and CoreDNS never starts.

use std::net::Ipv4Addr;
use std::time::Duration;

use lab::{Client, Port, Process, Tool, command, scratch_file, virtual_cluster, wait_for, wait_until};
use serde_json::json;
use tokio::net::UdpSocket;
use tokio::time::timeout;

use crate::support::proxy;

const DOMAIN: &str = "k8s.my-cluster";

#[tokio::test]
async fn coredns_resolves_names_with_a_token_that_the_apiserver_refuses() {
    let api = virtual_cluster().await;
    let namespace = api.namespace().await;
    api.service_account(&namespace, "coredns").await;
    api.pod(&namespace, "coredns", "coredns").await;
    let resources = ["namespaces", "services", "endpoints", "endpointslices", "pods"];
    let rules = json!([{"apiGroups": ["", "discovery.k8s.io"], "resources": resources, "verbs": ["list", "watch"]}]);
    api.grant(&format!("system:serviceaccount:{namespace}:coredns"), rules).await;
    let request = json!({
        "audiences": [format!("https://kubernetes.default.svc.{DOMAIN}"), "https://kubernetes.default.svc"],
        "boundObjectRef": {"apiVersion": "v1", "kind": "Pod", "name": "coredns"},
    });
    let token = api.token_with(&namespace, "coredns", request).await;
    let services = format!("/api/v1/namespaces/{namespace}/services");
    let create_service = async |name: &str| {
        let service = json!({"metadata": {"name": name}, "spec": {"ports": [{"port": 80}]}});
        api.admin.create(&services, &service).await["spec"]["clusterIP"].as_str().unwrap().parse::<Ipv4Addr>().unwrap()
    };

    assert_eq!(api.client().with_token(&token).whoami().await, Err(401), "the fault, without the proxy");

    let listed = create_service("listed").await;
    let proxy = proxy(api).flag(format!("--cluster-domain={DOMAIN}")).start().await;
    let dns = CoreDns::start(&proxy.client().with_token(&token));
    let name = format!("listed.{namespace}.svc.{DOMAIN}");
    assert_eq!(wait_for("listed service", || dns.resolve(&name)).await, listed);

    let watched = create_service("watched").await;
    let name = format!("watched.{namespace}.svc.{DOMAIN}");
    wait_until("watched service", || async { dns.resolve(&name).await == Some(watched) }).await;
}

struct CoreDns {
    process: Process,
    port: Port,
}

impl CoreDns {
    fn start(client: &Client) -> Self {
        let (port, kubeconfig) = (Port::reserve(), client.kubeconfig());
        let kubernetes = format!("kubernetes {DOMAIN} {{\n kubeconfig {} lab\n }}", kubeconfig.display());
        let corefile = format!(".:{port} {{\n bind 127.0.0.1\n {kubernetes}\n}}\n");
        let mut coredns = command(Tool::CoreDns.path());
        coredns.arg("-conf").arg(scratch_file("Corefile", corefile));
        Self { process: Process::spawn("coredns", coredns), port }
    }

    /// Asks for an A record. In a reply with one answer and nothing else, the address comes last.
    async fn resolve(&self, name: &str) -> Option<Ipv4Addr> {
        const ONE_QUESTION: [u8; 12] = [0, 1, 1, 0, 0, 1, 0, 0, 0, 0, 0, 0];
        const ONLY_ONE_ANSWER: [u8; 6] = [0, 1, 0, 0, 0, 0];
        let labels = name.split('.').flat_map(|label| [label.len() as u8].into_iter().chain(label.bytes()));
        let query: Vec<u8> = ONE_QUESTION.into_iter().chain(labels).chain([0, 0, 1, 0, 1]).collect();

        self.process.assert_running();
        let socket = UdpSocket::bind((Ipv4Addr::LOCALHOST, 0)).await.unwrap();
        socket.send_to(&query, (Ipv4Addr::LOCALHOST, self.port.number())).await.unwrap();
        let mut reply = Vec::with_capacity(512);
        timeout(Duration::from_millis(250), socket.recv_buf(&mut reply)).await.ok()?.ok()?;
        (reply[6..12] == ONLY_ONE_ANSWER).then(|| Ipv4Addr::from(*reply.last_chunk::<4>().unwrap()))
    }
}
