//! A rolling update behind a real HAProxy that retries nothing.

use std::cell::Cell;
use std::fs;

use futures_util::future::join_all;
use lab::{
    Client, Cluster, DebianProgram, Http, Port, Process, Proxy, Signal, command, scratch_file, unique, virtual_cluster,
    wait_until,
};
use serde_json::json;

use crate::support::{heavy, proxy};

#[tokio::test]
async fn rolling_two_replicas_under_load_loses_no_request() {
    let _heavy = heavy().await;
    let api = virtual_cluster().await;
    let replica = || proxy(api).flag("--shutdown-delay-duration=2s").start();
    let (replicas, ports) = ([replica().await, replica().await], [(); 3].map(|()| Port::reserve()));
    let _haproxy = haproxy(&api.cluster, &replicas, &ports);
    let token = api.token_for_role("cluster-admin").await;
    let mut clients = Vec::new();
    for (index, port) in ports.iter().enumerate() {
        let client = api.cluster.client(port.number()).with_token(&token);
        wait_until("HAProxy", || async { client.get("/api").try_send().await.is_ok_and(|r| r.status == 200) }).await;
        for client in Http::ALL.map(|http| client.with_http(http)) {
            // Through TLS passthrough a kept connection would meet the GOAWAY, and the lab's client does not redial.
            clients.push(if index == 0 { client } else { client.pinned().await });
        }
    }

    let (maps, rolled) = (format!("/api/v1/namespaces/{}/configmaps", api.namespace().await), Cell::new(false));
    let write = async |client: &Client| {
        let mut written = 0;
        while !rolled.get() {
            client.create(&maps, &json!({"metadata": {"name": unique("map")}})).await;
            written += 1;
        }
        written
    };
    let roll = async {
        for replica in &replicas {
            takes_traffic(replica).await;
            replica.process.signal(Signal::Term);
            assert_eq!(replica.process.wait().await.code(), Some(0));
            replica.process.respawn();
            replica.ready().await;
            takes_traffic(replica).await;
        }
        rolled.set(true);
    };
    let written: usize = tokio::join!(join_all(clients.iter().map(write)), roll).0.into_iter().sum();
    assert_eq!(api.admin.get(&maps).await.json()["items"].as_array().unwrap().len(), written);
    println!("{written} writes, none lost");
}

async fn takes_traffic(replica: &Proxy) {
    let writes = || replica.metric("vestibule_requests_total", &[("verb", "create")]);
    wait_until("writes at a replica", || async { writes().await >= 20.0 }).await;
}

/// The first port passes TLS through. The others terminate it, and keep HTTP/1.1 and HTTP/2 connections to the replicas.
fn haproxy(cluster: &Cluster, replicas: &[Proxy], ports: &[Port; 3]) -> Process {
    let pair = [&cluster.serving.cert, &cluster.serving.key].map(|file| fs::read(file).unwrap()).concat();
    let (pair, ca) = (scratch_file("pair.pem", pair), cluster.ca.cert.display());
    let servers = |options: &dyn Fn(usize, &Proxy) -> String| -> String {
        let line =
            |(n, replica): (_, &Proxy)| format!("  server r{n} 127.0.0.1:{} {}\n", replica.port(), options(n, replica));
        replicas.iter().enumerate().map(line).collect()
    };
    let mut config = format!(
        "global\n  nbthread 1\n  maxconn 200\n\
         defaults\n  retries 0\n  timeout connect 90s\n  timeout client 90s\n  timeout server 90s\n  timeout check 90s\n\
         listen passthrough\n  mode tcp\n  bind 127.0.0.1:{}\n  option httpchk GET /readyz\n{}",
        ports[0],
        servers(&|_, replica| format!("check port {} inter 250ms fall 1 rise 1", replica.admin_port())),
    );
    for (port, protocol) in ports[1..].iter().zip(["http/1.1", "h2"]) {
        config += &format!(
            "listen terminating-{port}\n  mode http\n  http-reuse always\n\
             bind 127.0.0.1:{port} ssl crt {} alpn h2,http/1.1\n{}",
            pair.display(),
            servers(&|n, _| format!("track passthrough/r{n} ssl ca-file {ca} alpn {protocol}")),
        );
    }
    let mut haproxy = command(DebianProgram::HaProxy.path());
    haproxy.args(["-db", "-f"]).arg(scratch_file("haproxy.cfg", config));
    Process::spawn("haproxy", haproxy)
}
