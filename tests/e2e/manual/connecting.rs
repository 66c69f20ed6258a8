//! The guide to routes, certificates and kubeconfigs. Only the cluster suite has controllers to serve the routes.

use std::fs;

use lab::{ApiServer, Tool, Vcluster, virtual_cluster};
use serde_json::json;

use super::page::{Block, blocks};
use super::terminal::Terminal;
use super::{administrator, names};
use crate::chart::rig::define_in;
use crate::node::get;
use crate::support::VESTIBULE;

const HOST_NAME: &str = "team-a.example.com";
const DEPLOYER: &str = "system:serviceaccount:apps:deployer";

#[tokio::test]
async fn the_guide_leads_to_a_route_a_certificate_and_working_kubeconfigs() {
    let [route, serve, cert_manager, name_secret, certs, from_existing, for_account, for_token] =
        blocks("docs/connecting.md");
    cert_manager.leave_out("kubectl -n team-a apply -f certs/", "it needs cert-manager");
    tokio::join!(
        the_release_gets_a_route_and_a_certificate(route, certs, name_secret),
        each_kubeconfig_connects(serve, [from_existing, for_account, for_token]),
    );
}

async fn the_release_gets_a_route_and_a_certificate(route: Block, certs: Block, name_secret: Block) {
    // On the shared host, the gateway's guide has the namespace team-a.
    let (host, api) = tokio::join!(ApiServer::start("host"), virtual_cluster());
    let terminal = administrator(&host, "default").await;
    terminal.install("helm", &Tool::Helm.path());
    terminal.run("kubectl create namespace team-a").await;
    let vcluster = Vcluster::new("team-a", "team-a", &api.cluster, api.port());
    host.admin.create(&vcluster.path("services"), &vcluster.service).await;
    vcluster.write_secrets(&host.admin).await;
    define_in(&host, "gateway.networking.k8s.io", "v1", "TLSRoute", "tlsroutes").await;
    let install = "helm install vestibule deploy/helm/vestibule -n team-a --set vcluster.name=team-a";
    terminal.run(&format!("{install} --set 'tls.extraNames={{other.example.com}}'")).await;

    route.run(&terminal).await;
    certs.run(&terminal).await;
    name_secret.run(&terminal).await;

    let route = get(&host.admin, "/apis/gateway.networking.k8s.io/v1/namespaces/team-a/tlsroutes/vestibule").await;
    assert_eq!(route["spec"]["hostnames"], json!([HOST_NAME]));
    assert_eq!(route["spec"]["parentRefs"], json!([{"name": "edge", "namespace": "gateways"}]));
    let mounted = terminal.run("kubectl -n team-a get deployment vestibule -o jsonpath='{..volumes}'").await;
    assert!(mounted.contains("\"vestibule-tls\"") && !mounted.contains("server-ca.key"), "{mounted}");
    let secret = get(&host.admin, &vcluster.path("secrets/vestibule-tls")).await;
    assert_eq!(Vec::from_iter(secret["data"].as_object().unwrap().keys()), ["ca.crt", "tls.crt", "tls.key"]);
}

async fn each_kubeconfig_connects(serve: Block, [from_existing, for_account, for_token]: [Block; 3]) {
    let api = virtual_cluster().await;
    let (ca, machine) = (&api.cluster.ca, administrator(api, "default").await);
    for (name, file) in [("server-ca.crt", &ca.cert), ("server-ca.key", &ca.key), ("client-ca.crt", &ca.cert)] {
        fs::copy(file, machine.home.join(name)).unwrap();
    }
    let proxy = serve.serve(&machine).await;
    machine.run("kubectl create namespace apps\nkubectl -n apps create serviceaccount deployer").await;

    let dns = names([(HOST_NAME, proxy.port.number())]).await;
    let laptop = Terminal::new(&[("HTTPS_PROXY", &format!("http://127.0.0.1:{}", dns.port()))], &[]);
    laptop.install("vestibule", VESTIBULE.as_ref());
    fs::copy(api.admin.kubeconfig(), laptop.home.join("team-a.yaml")).unwrap();
    fs::copy(&ca.cert, laptop.home.join("ca.crt")).unwrap();
    for (block, file, user) in [
        (from_existing, "proxied.yaml", "admin"),
        (for_account, "deployer.yaml", DEPLOYER),
        (for_token, "ci.yaml", DEPLOYER),
    ] {
        block.run(&laptop).await;
        let (before, whoami) = (dns.connections(), "auth whoami -o jsonpath='{..username}'");
        assert_eq!(laptop.run(&format!("kubectl --kubeconfig {file} {whoami}")).await, user);
        assert!(dns.connections() > before, "{file} does not lead to the proxy");
    }
}
