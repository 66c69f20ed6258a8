//! PROXY headers that are written by hand. Those of nginx and HAProxy are in `ingress`.

use std::fs;
use std::io;
use std::net::Ipv6Addr;
use std::time::Duration;

use lab::standin::json_response;
use lab::{Algorithm, Client, Cluster, Http, Proxy, StandIn, scratch_dir, soon, unique, virtual_cluster, wait_until};
use serde_json::{Value, json};
use tokio::io::{AsyncReadExt, AsyncWriteExt, copy_bidirectional};
use tokio::net::{TcpListener, TcpStream};

use crate::support::{expect_retry_after, proxy, proxy_to_stand_in, root_client};

const TRUSTED: &str = "--trusted-proxies=127.0.0.1,10.0.0.0/8";
const LOGGED: [&str; 3] = [TRUSTED, "--access-log", "--log-format=json"];
const LOCAL: u8 = 0x20;
const PROXY: u8 = 0x21;
const UNKNOWN: &[u8] = b"PROXY UNKNOWN\r\n";

#[tokio::test]
async fn each_form_of_header_names_the_client_however_it_arrives() {
    let api = virtual_cluster().await;
    let proxy = proxy(api).flags(LOGGED).start().await;
    let client = root_client(&proxy, api).await;
    // As from an AWS Network Load Balancer: the ID of a VPC endpoint, and padding.
    let extensions = [&b"\xea\x00\x07\x01vpce-1"[..], b"\x04\x00\x20", &[0; 32]].concat();
    for (header, expected) in [
        (v1("192.0.2.1"), "192.0.2.1"),
        (b"PROXY TCP6 2001:db8::1 ::1 50000 443\r\n".to_vec(), "2001:db8::1"),
        (b"PROXY TCP6 ::ffff:192.0.2.2 ::1 50000 443\r\n".to_vec(), "192.0.2.2"),
        (v2_ipv4(PROXY, &[]), "192.0.2.3"),
        (v2_ipv4(PROXY, &extensions), "192.0.2.3"),
        (v2_ipv6("2001:db8::2"), "2001:db8::2"),
        (v2_ipv6("::ffff:192.0.2.4"), "192.0.2.4"),
        (UNKNOWN.to_vec(), "127.0.0.1"),
        (v2(LOCAL, 0, &[]), "127.0.0.1"),
        (v2_ipv4(LOCAL, &[]), "127.0.0.1"),
        (v2(PROXY, 0x31, &[0; 216]), "127.0.0.1"),
        (Vec::new(), "127.0.0.1"),
    ] {
        for (http, trickled) in [(Http::V1, 0), (Http::V2, header.len())] {
            let client = behind_trickling(&client.with_http(http), header.clone(), trickled).await;
            assert_eq!(logged_client(&proxy, &client, None).await, expected, "{}", header.escape_ascii());
        }
    }
    let largest = v2_ipv4(PROXY, &[&b"\x04\xff\xf0"[..], &[0; 0xfff0]].concat());
    assert_eq!(logged_client(&proxy, &behind(&client, largest).await, None).await, "192.0.2.3");
}

#[tokio::test]
async fn a_client_may_name_another_only_if_it_is_trusted_itself() {
    let api = virtual_cluster().await;
    let proxy = proxy(api).flags(LOGGED).start().await;
    let client = root_client(&proxy, api).await;
    for (source, expected) in [("192.0.2.1", "192.0.2.1"), ("127.0.0.2", "127.0.0.2"), ("10.1.2.3", "198.51.100.1")] {
        assert_eq!(logged_client(&proxy, &behind(&client, v1(source)).await, Some("198.51.100.1")).await, expected);
    }
}

#[tokio::test]
async fn the_audit_log_and_the_upstream_see_the_client() {
    let (cluster, log) = (Cluster::signing_with("stand-in", Algorithm::Es256), scratch_dir("audit").join("audit.log"));
    let upstream = StandIn::builder(&cluster.serving).serve(|_| async { json_response(200, &json!({})) }).await;
    let proxy = proxy_to_stand_in(&cluster, &upstream).flag(TRUSTED).file("--audit-log-path", &log).start().await;
    let client = behind(&proxy.client().with_token("anything"), v1("192.0.2.1")).await;
    client.get("/api/v1/pods").header("x-forwarded-for", "198.51.100.1").await.expect(200);

    assert_eq!(upstream.requests_to("/api/v1/pods")[0].headers["x-forwarded-for"], "198.51.100.1, 192.0.2.1");
    let is_audited = || fs::read_to_string(&log).unwrap_or_default().contains(r#""sourceIPs":["192.0.2.1"]"#);
    wait_until("audit event", || async { is_audited() }).await;
}

#[tokio::test]
async fn one_client_without_a_credential_leaves_connections_for_others_behind_the_same_balancer() {
    let api = virtual_cluster().await;
    let proxy = proxy(api).flags([TRUSTED, "--max-connections=20", "--header-timeout=2m"]).start().await;
    let mut crowd = Vec::new();
    for _ in 0..10 {
        crowd.push(behind(&proxy.client(), v1("192.0.2.1")).await.try_tls().await.unwrap());
    }
    let client = root_client(&proxy, api).await;
    let refusal = behind(&client, v1("192.0.2.1")).await.get("/api").await;
    assert!(expect_retry_after(&refusal, 429).contains("--max-connections"));
    assert!(proxy.log_line("turned a connection away").await.contains("192.0.2.1"));

    behind(&client, v1("192.0.2.2")).await.get("/api").await.expect(200);
    assert_eq!(failures(&proxy, "max_connections").await, 1.0);
}

#[tokio::test]
async fn one_clients_failures_leave_reviews_for_others_behind_the_same_balancer() {
    let flags = [TRUSTED, "--max-client-failures=2", "--max-review-rate=4"];
    let proxy = proxy(virtual_cluster().await).flags(flags).start().await;
    let guess = async |client: &Client| client.with_token(unique("opaque")).get("/api").await;
    let guesser = behind(&proxy.client(), v1("192.0.2.1")).await.pinned().await;
    soon("throttled guess", async { while guess(&guesser).await.status != 429 {} }).await;
    assert!(proxy.log_line("--max-client-failures").await.contains("192.0.2.1"));
    let other = behind(&proxy.client(), v1("192.0.2.2")).await;
    assert!(guess(&other).await.expect_status_object(401).contains("reviewed"));
}

#[tokio::test]
async fn health_checks_are_no_failures() {
    let proxy = proxy(virtual_cluster().await).flag(TRUSTED).start().await;
    for check in [&b""[..], UNKNOWN, &v2(LOCAL, 0, &[]), &v1("127.0.0.1"), b"PROXY TC"] {
        let mut socket = send(&proxy, check).await;
        socket.shutdown().await.unwrap();
        expect_end(socket).await;
    }
    wait_until("end of all", || async { proxy.metric("vestibule_open_connections", &[]).await == 0.0 }).await;
    assert_eq!([failures(&proxy, "handshake").await, failures(&proxy, "proxy_protocol").await], [0.0, 0.0]);
}

#[tokio::test]
async fn a_header_from_a_peer_that_is_not_trusted_is_refused() {
    let proxy = proxy(virtual_cluster().await).flag("--trusted-proxies=10.0.0.0/8").start().await;
    for header in [v1("10.1.2.3"), v2_ipv4(PROXY, &[]), v2(LOCAL, 0, &[])] {
        assert!(behind(&proxy.client(), header).await.try_tls().await.is_err());
    }
    let line = proxy.log_line("refused a PROXY header").await;
    assert!(line.contains("not in --trusted-proxies") && line.contains("client=127.0.0.1"), "{line}");

    expect_end(send(&proxy, b"POST / HTTP/1.1\r\n\r\n").await).await;
    proxy.log_line("does the client use https").await;
    wait_until("count of the headers", || async { failures(&proxy, "proxy_protocol").await == 3.0 }).await;
}

#[tokio::test]
async fn a_second_or_malformed_header_is_refused() {
    let proxy = proxy(virtual_cluster().await).flag(TRUSTED).start().await;
    assert!(behind(&proxy.client(), [v1("10.1.2.3"), v1("192.0.2.1")].concat()).await.try_tls().await.is_err());
    assert!(proxy.log_line("it follows another").await.contains("client=10.1.2.3"));

    let too_long = format!("PROXY UNKNOWN {}\r\n", "x".repeat(92)).into_bytes();
    for header in [v1("192.0.2"), v1("2001:db8::1"), too_long, v2(0x31, 0, &[]), v2(PROXY, 0x11, &[0; 11])] {
        assert!(behind(&proxy.client(), header.clone()).await.try_tls().await.is_err(), "{}", header.escape_ascii());
    }
    proxy.log_line("it is malformed").await;
    wait_until("count of all", || async { failures(&proxy, "proxy_protocol").await == 6.0 }).await;
}

#[tokio::test]
async fn a_stalled_header_ends_with_the_handshakes_time() {
    let proxy = proxy(virtual_cluster().await).flags([TRUSTED, "--handshake-timeout=1s"]).start().await;
    let stalled = [send(&proxy, b"PROXY TCP4 192").await, send(&proxy, &v2_ipv4(PROXY, &[])[..20]).await];
    for socket in stalled {
        expect_end(socket).await;
    }
    wait_until("count of both", || async { failures(&proxy, "handshake").await == 2.0 }).await;
}

fn v1(source: &str) -> Vec<u8> {
    format!("PROXY TCP4 {source} 127.0.0.1 50000 443\r\n").into_bytes()
}

fn v2(command: u8, family: u8, body: &[u8]) -> Vec<u8> {
    let len = u16::try_from(body.len()).unwrap().to_be_bytes();
    [&b"\r\n\r\n\0\r\nQUIT\n"[..], &[command, family], &len, body].concat()
}

/// From 192.0.2.3.
fn v2_ipv4(command: u8, extensions: &[u8]) -> Vec<u8> {
    v2(command, 0x11, &[&[192, 0, 2, 3, 127, 0, 0, 1, 200, 0, 1, 187], extensions].concat())
}

fn v2_ipv6(source: &str) -> Vec<u8> {
    let source: Ipv6Addr = source.parse().unwrap();
    v2(PROXY, 0x21, &[&source.octets()[..], &Ipv6Addr::LOCALHOST.octets(), &[200, 0, 1, 187]].concat())
}

/// A client whose next connection crosses a load balancer, which sends `header` in one write with the ClientHello.
async fn behind(client: &Client, header: Vec<u8>) -> Client {
    behind_trickling(client, header, 0).await
}

/// Like [`behind`], but the first `trickled` bytes go one by one.
async fn behind_trickling(client: &Client, mut header: Vec<u8>, trickled: usize) -> Client {
    let (listener, target) = (TcpListener::bind("127.0.0.1:0").await.unwrap(), client.port);
    let relayed = client.with_port(listener.local_addr().unwrap().port());
    tokio::spawn(async move {
        let (mut inbound, _) = listener.accept().await?;
        let mut outbound = TcpStream::connect(("127.0.0.1", target)).await?;
        outbound.set_nodelay(true)?;
        let mut rest = header.split_off(trickled);
        for byte in header {
            outbound.write_u8(byte).await?;
            tokio::time::sleep(Duration::from_millis(1)).await;
        }
        rest.reserve(4096);
        inbound.read_buf(&mut rest).await?;
        outbound.write_all(&rest).await?;
        copy_bidirectional(&mut inbound, &mut outbound).await?;
        io::Result::Ok(())
    });
    relayed
}

async fn send(proxy: &Proxy, bytes: &[u8]) -> TcpStream {
    let mut socket = TcpStream::connect(("127.0.0.1", proxy.port())).await.unwrap();
    socket.write_all(bytes).await.unwrap();
    socket
}

async fn expect_end(mut socket: TcpStream) {
    // A reset is an end too.
    let _ = soon("end of the connection", socket.read_to_end(&mut Vec::new())).await;
}

async fn failures(proxy: &Proxy, reason: &str) -> f64 {
    proxy.metric("vestibule_failures_total", &[("reason", reason)]).await
}

/// The address that a proxy with `--access-log` and `--log-format=json` logs for a request.
pub async fn logged_client(proxy: &Proxy, client: &Client, forwarded_for: Option<&str>) -> Value {
    let audit_id = unique("audit");
    let mut request = client.get("/api").header("audit-id", &audit_id);
    if let Some(address) = forwarded_for {
        request = request.header("x-forwarded-for", address);
    }
    request.await.expect(200);
    let line: Value = serde_json::from_str(&proxy.log_line(&format!("{audit_id}\"")).await).unwrap();
    line["client"].clone()
}
