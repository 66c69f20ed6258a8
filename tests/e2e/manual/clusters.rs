//! A proxy for the clusters of a file, and a gateway that runs on a workstation.

use std::fs;

use lab::{Client, Port, Vcluster, host_cluster, virtual_cluster, wait_until};

use super::administrator;
use super::page::{Block, blocks, examples};

const PAGE: &str = "docs/clusters.md";

#[tokio::test]
async fn the_page_serves_the_clusters_of_a_file_and_those_of_a_host() {
    let [check, serve_file, list, serve_host] = blocks(PAGE);
    tokio::join!(
        a_name_and_a_path_lead_to_their_clusters(check, serve_file),
        a_workstation_discovers(list, serve_host)
    );
}

async fn a_name_and_a_path_lead_to_their_clusters(check: Block, serve: Block) {
    let (blue, green) = tokio::join!(virtual_cluster(), host_cluster());
    let terminal = administrator(blue, "default").await;
    let [file] = examples(PAGE);
    fs::write(terminal.home.join("clusters.yaml"), file).unwrap();
    for (name, source) in [
        ("blue/config", &blue.admin.kubeconfig()),
        ("blue/server-ca.crt", &blue.cluster.ca.cert),
        ("blue/server-ca.key", &blue.cluster.ca.key),
        ("blue/client-ca.crt", &blue.cluster.ca.cert),
        ("green/config", &green.admin.kubeconfig()),
    ] {
        let target = terminal.home.join(name);
        fs::create_dir_all(target.parent().unwrap()).unwrap();
        fs::copy(source, target).unwrap();
    }
    terminal.run("export VESTIBULE_CERT_DIR=shared").await;

    check.run(&terminal).await;
    let proxy = serve.replace("--listen :8443", "--listen $VESTIBULE_LISTEN").serve(&terminal).await;

    let by_name = blue.admin.with_port(proxy.port.number()).with_server_name("blue.example.com");
    let by_path = Client::new(proxy.port.number(), terminal.home.join("shared/ca.crt"))
        .with_server_name("proxy.example.com")
        .with_token(green.token_for_role("cluster-admin").await);
    for (client, prefix, api) in [(by_name, "", blue), (by_path, "/clusters/green", green)] {
        let only_there = api.namespace().await;
        until_served(&client, &format!("{prefix}/api/v1/namespaces/{only_there}")).await;
    }
}

async fn a_workstation_discovers(list: Block, serve: Block) {
    let (host, api) = tokio::join!(host_cluster(), virtual_cluster());
    let namespace = host.namespace().await;
    let _service = Vcluster::new(&namespace, "dev", &api.cluster, api.port()).install(&host.admin).await;
    let (terminal, unused) = (administrator(host, "default").await, Port::reserve());
    // `clusters` would ask whatever proxy this machine runs at the default address.
    terminal.run(&format!("export VESTIBULE_ADMIN_LISTEN=127.0.0.1:{unused}")).await;

    let table = list.replace("team-a", &namespace).run(&terminal).await;
    let is_served = |row: &str| row.starts_with(&format!("{namespace}/dev ")) && row.contains("Ready");
    assert!(table.lines().any(is_served), "{table}");

    let gateway = serve.replace("team-a", &namespace).serve(&terminal).await;
    let name = format!("dev.{namespace}.k8s.example.com");
    let admin = api.admin.with_port(gateway.port.number()).with_server_name(&name);
    until_served(&admin, &format!("/api/v1/namespaces/{}", api.namespace().await)).await;
}

/// A proxy becomes ready without a cluster that is slow to answer.
async fn until_served(client: &Client, path: &str) {
    wait_until(path, || async { client.get(path).try_send().await.is_ok_and(|reply| reply.status == 200) }).await;
}
