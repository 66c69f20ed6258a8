//! The lab against the real programs, with no proxy: when one of these fails, the fault is not vestibule's.

use std::env;
use std::path::Path;

use serde_json::json;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

use crate::standin::{full, response};
use crate::*;

#[tokio::test]
async fn the_apiserver_accepts_the_labs_certificates_and_signatures() {
    let keys = Algorithm::ALL.map(SigningKey::new);
    let cluster = Cluster::signing_with("keys", Algorithm::Es512);
    let api = keys.iter().fold(cluster.apiserver(), |builder, key| builder.also_accept(key)).start().await;
    let token = api.token_for_role("cluster-admin").await;
    api.restart().await;

    for (key, http) in keys.iter().zip(Http::ALL.into_iter().cycle()) {
        let client = api.client().with_http(http).with_token(key.sign(&claims_of(&token)));
        client.get("/api/v1/secrets").await.expect(200);
    }
    let alice = api.client().with_certificate(&cluster.ca.client("alice", &["a", "b"])).whoami().await.unwrap();
    assert_eq!(alice["groups"], json!(["a", "b", "system:authenticated"]));

    let before = api.token_reviews().await;
    api.admin.create("/apis/authentication.k8s.io/v1/tokenreviews", &json!({"spec": {"token": token}})).await;
    wait_until("counted review", || async { api.token_reviews().await == before + 1 }).await;
}

#[tokio::test]
async fn kubectl_works_against_the_kubelet_stand_in() {
    let api = virtual_cluster().await;
    let (namespace, kubelet) = (api.namespace().await, Kubelet::start(api).await);
    let pod = kubelet.pod(&namespace, "shell").await;
    let websocket = api.admin.kubectl().namespace(&namespace);
    for kubectl in [websocket.clone(), websocket.clone().spdy()] {
        let output = kubectl.output(&["exec", "-i", "shell", "--", "sh", "-c", "cat; echo e >&2; exit 3"], b"in").await;
        assert_eq!((output.code, output.stdout.as_str()), (Some(3), "in"), "{output:?}");

        let port = Port::reserve();
        let mut forward = kubectl.spawn(&["port-forward", "--address=127.0.0.1", "shell", &format!("{port}:80")]);
        forward.line().await;
        let mut tcp = TcpStream::connect(port::loopback(port.number())).await.unwrap();
        tcp.write_u32(7).await.unwrap();
        assert_eq!(soon("echo", tcp.read_u32()).await.unwrap(), 7);
    }
    let mut logs = websocket.spawn(&["logs", "-f", "shell"]);
    pod.log("hello");
    assert_eq!(logs.line().await, "hello");
    pod.end_log();
    assert_eq!(logs.finish().await, Some(0));
}

#[tokio::test]
async fn a_relay_stalls_resumes_and_cuts() {
    let cluster = Cluster::signing_with("relay", Algorithm::Es256);
    let server = StandIn::builder(&cluster.serving).serve(|_| async { response(200, "text/plain", full("")) }).await;
    let relay = Relay::to(server.port()).await;
    let client = cluster.client(relay.port());
    let pinned = client.pinned().await;

    relay.stall_open();
    let stalled = tokio::spawn(pinned.get("/stalled").send());
    client.get("/new").await.expect(200);
    assert!(server.requests_to("/stalled").is_empty());
    relay.resume();
    stalled.await.unwrap().expect(200);

    relay.refuse();
    assert!(pinned.get("/").try_send().await.is_err() && client.get("/").try_send().await.is_err());
    relay.resume();
    client.get("/").await.expect(200);
}

/// Runs itself again as the process that is killed.
#[tokio::test]
async fn nothing_outlives_a_killed_parent() {
    if env::var_os("LAB_VICTIM").is_some() {
        let etcd = Etcd::start().await;
        etcd.process.signal(Signal::Stop);
        println!("\nstarted {} {}", etcd.url(), etcd.process.log_file().display());
        return std::future::pending().await;
    }
    Tool::Etcd.path();
    let mut test = janitor::tethered(env::current_exe().unwrap());
    test.args(["--exact", "tests::nothing_outlives_a_killed_parent", "--nocapture"]);
    test.env("LAB_VICTIM", "1").env_remove("VESTIBULE_LAB_KEEP");
    let victim = Process::spawn("victim", test);
    let line = victim.log_line("started http://").await;
    let (address, log) = line.strip_prefix("started http://").unwrap().split_once(' ').unwrap();
    let scratch_root = Path::new(log).ancestors().nth(2).unwrap();
    assert!(scratch_root.exists() && TcpStream::connect(address).await.is_ok());

    victim.kill();
    wait_until("end of etcd", || async { TcpStream::connect(address).await.is_err() }).await;
    wait_until("removal of the folder", || async { !scratch_root.exists() }).await;
}
