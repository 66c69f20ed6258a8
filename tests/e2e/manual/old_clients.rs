//! The guide for old clients, with an old manifest, a stuck release of Helm and a CI job's account.

use std::fs;
use std::os::unix::fs::symlink;

use lab::{Client, Tool, virtual_cluster};
use serde_json::json;

use super::page::{Block, blocks};
use super::terminal::{Terminal, script};
use super::{CONTROLLER, administrator};
use crate::cli::text;
use crate::node::get;
use crate::removed_apis::helm::chart;

const OLD_DEPLOYMENT: &str = "
apiVersion: extensions/v1beta1
kind: Deployment
metadata: {name: web}
spec: {template: {metadata: {labels: {app: web}}, spec: {containers: [{name: web, image: none}]}}}";
const OLD_INGRESS: &str = "
apiVersion: extensions/v1beta1
kind: Ingress
metadata: {name: shop}
spec: {backend: {serviceName: shop, servicePort: 80}}";
const MODERN_INGRESS: &str = "
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata: {name: shop}
spec: {defaultBackend: {service: {name: shop, port: {number: 80}}}}";
const DEPLOYER: &str = "system:serviceaccount:ci:deployer";

#[tokio::test]
async fn the_guide_keeps_old_clients_working() {
    let [run, upgrade, check_release, serve, check_client, inject, report] = blocks("docs/old-clients.md");
    let api = virtual_cluster().await;
    let terminal = administrator(api, &api.namespace().await).await;
    terminal.install("helm", &Tool::Helm.path());

    an_old_manifest_is_applied(&terminal, run).await;
    a_stuck_release_is_upgraded(&terminal, upgrade, check_release).await;
    a_named_client_is_served_and_reported(&terminal, serve, check_client, report).await;

    fs::write(terminal.home.join("controller.yaml"), CONTROLLER).unwrap();
    inject.run(&terminal).await;
    let sidecar = terminal.run("kubectl get deployment old -o jsonpath='{..initContainers[0]}'").await;
    assert!(sidecar.contains("--replace-stale-tokens"), "{sidecar}");
}

async fn an_old_manifest_is_applied(terminal: &Terminal, run: Block) {
    let staging = virtual_cluster().await.namespace().await;
    terminal.run(&format!("kubectl config set-context staging --cluster=lab --user=lab --namespace={staging}")).await;
    fs::write(terminal.home.join("old.yaml"), OLD_DEPLOYMENT).unwrap();
    symlink(script("kubectl apply -f old.yaml"), terminal.home.join("deploy.sh")).unwrap();

    let screen = run.run(terminal).await;
    assert_eq!(screen.matches("translated deployments from extensions/v1beta1 to apps/v1").count(), 2, "{screen}");
    terminal.run("kubectl get deployment web\nkubectl get deployment web --context staging").await;
}

async fn a_stuck_release_is_upgraded(terminal: &Terminal, upgrade: Block, check: Block) {
    let admin = &virtual_cluster().await.admin;
    let uid = async || {
        get(admin, "/apis/networking.k8s.io/v1/namespaces/shop/ingresses/shop").await["metadata"]["uid"].take()
    };
    symlink(chart("2.0.0", &[MODERN_INGRESS.into()]), terminal.home.join("modern-chart")).unwrap();
    let old = chart("1.0.0", &[OLD_INGRESS.into()]);
    terminal.run(&format!("vestibule run -- helm install shop '{}' -n shop --create-namespace", text(&old))).await;
    let (before, directly) = (uid().await, upgrade.commands.strip_prefix("vestibule run -- ").unwrap());
    let stuck = terminal.attempt(directly).await;
    assert!(stuck.stderr.contains("no matches for kind"), "{stuck:?}");

    upgrade.run(terminal).await;
    assert_eq!(uid().await, before);
    assert_eq!(check.run(terminal).await, "apiVersion: networking.k8s.io/v1\n");
    terminal.run(directly).await;
}

async fn a_named_client_is_served_and_reported(terminal: &Terminal, serve: Block, check: Block, report: Block) {
    let api = virtual_cluster().await;
    api.admin.create("/api/v1/namespaces", &json!({"metadata": {"name": "ci"}})).await;
    api.service_account("ci", "deployer").await;
    api.bind("cluster-admin", DEPLOYER).await;
    terminal.run("export VESTIBULE_CERT_DIR=proxy").await;
    let proxy = serve.serve(terminal).await;

    let client = Client::new(proxy.port.number(), terminal.home.join("proxy/ca.crt"));
    let kubeconfig = client.with_token(api.token("ci", "deployer").await).kubeconfig();
    check.run(&Terminal::new(&[("KUBECONFIG", text(&kubeconfig))], &[])).await;

    let table = report.run(terminal).await;
    let is_the_row = |row: &str| [DEPLOYER, "extensions/v1beta1", "apps/v1"].iter().all(|cell| row.contains(cell));
    assert!(table.lines().any(is_the_row), "{table}");
}
