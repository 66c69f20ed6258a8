//! kubectl through real nginx and HAProxy, configured by the files in `deploy/ingress`.

use std::fs;

use lab::{Ca, Client, DebianProgram, Kubelet, Port, Process, Proxy, command, scratch_dir, unique, virtual_cluster};
use lab::{Provider, scratch_file, wait_until};
use serde_json::json;
use tokio::io::{AsyncWriteExt, copy_bidirectional};
use tokio::net::{TcpListener, TcpSocket, TcpStream};

use crate::oidc::{file_for, many_groups};
use crate::proxy_protocol::logged_client;
use crate::support::{proxy, repository};

#[tokio::test]
async fn kubectl_works_through_nginx() {
    through(nginx).await;
}

#[tokio::test]
async fn kubectl_works_through_haproxy() {
    through(haproxy).await;
}

#[tokio::test]
async fn a_reply_with_many_warnings_passes_a_terminating_ingress() {
    let api = virtual_cluster().await;
    let (proxy, token) = (proxy(api).start().await, api.token_for_role("cluster-admin").await);
    let path = format!("/api/v1/namespaces/{}/configmaps", api.namespace().await);
    let mut misspelt = json!({"metadata": {"generateName": "warned-"}});
    for index in 0..90 {
        misspelt[format!("{index:030}")] = json!("");
    }
    for program in [nginx as Program, haproxy] {
        let ingress = Ingress::start(program, &proxy).await;
        let reply = ingress.terminating.with_token(&token).post(&path, &misspelt).await.expect(201);
        let warnings: usize = reply.headers.get_all("warning").iter().map(|warning| warning.len()).sum();
        assert!(warnings > 4096, "{warnings} bytes would fit nginx's default buffer");
    }
}

async fn through(program: Program) {
    let api = virtual_cluster().await;
    let (provider, subject) = (Provider::start().await, unique("person"));
    let proxy = proxy(api)
        .file("--authentication-config", file_for(&provider))
        .flag("--trusted-proxies=127.0.0.1")
        .start()
        .await;
    let ingress = Ingress::start(program, &proxy).await;
    api.bind("cluster-admin", &format!("oidc:{subject}")).await;
    let large_token = provider.token(json!({"sub": subject, "groups": many_groups()}));
    assert!(large_token.len() > 16 << 10, "it would fit HAProxy's default buffer");
    ingress.passthrough.with_token(&large_token).get("/api").await.expect(200);
    get_watch_and_exec(&ingress.passthrough.with_certificate(&api.cluster.admin)).await;
    get_watch_and_exec(&ingress.terminating.with_token(large_token)).await;

    assert_eq!(ingress.terminating.with_certificate(&api.cluster.admin).whoami().await, Err(401));
    proxy.log_line("terminates TLS").await;
}

async fn get_watch_and_exec(client: &Client) {
    let api = virtual_cluster().await;
    let (namespace, kubelet) = (api.namespace().await, Kubelet::start(api).await);
    let kubectl = client.kubectl().namespace(&namespace);
    kubelet.pod(&namespace, "first").await;
    assert_eq!(kubectl.run(&["get", "pods", "--output=name"]).await, "pod/first\n");

    let mut watch = kubectl.spawn(&["get", "pods", "--watch", "--output=name"]);
    assert_eq!(watch.line().await, "pod/first");
    kubelet.pod(&namespace, "second").await;
    assert_eq!(watch.line().await, "pod/second");

    // At this level kubectl says if it falls back from WebSocket to SPDY.
    for kubectl in [kubectl.clone(), kubectl.spdy()] {
        let mut shell = kubectl.spawn(&["exec", "-i", "first", "-v=4", "--", "cat"]);
        shell.send("hello\n").await;
        assert_eq!(shell.line().await, "hello");
        assert_eq!(shell.finish().await, Some(0));
        assert!(!shell.stderr().contains("fallback"), "{}", shell.stderr());
    }

    // As large as a Helm release can be: 1 MB of data, and more than that in base64.
    let release = json!({"metadata": {"name": "release"}, "data": {"release": "AAAA".repeat(340_000)}});
    client.create(&format!("/api/v1/namespaces/{namespace}/secrets"), &release).await;
}

#[tokio::test]
#[cfg(target_os = "linux")] // Where all of 127.0.0.0/8 is loopback.
async fn a_forwarded_address_counts_only_from_a_trusted_ingress() {
    let api = virtual_cluster().await;
    let token = api.token_for_role("cluster-admin").await;
    for program in [nginx as Program, haproxy] {
        for (trusted, expected) in [("127.0.0.1/32", "127.0.0.7"), ("10.0.0.0/8", "127.0.0.1")] {
            let flags = ["--access-log", "--log-format=json", &format!("--trusted-proxies={trusted}")];
            let proxy = proxy(api).flags(flags).start().await;
            let ingress = Ingress::start(program, &proxy).await;
            let client = from_127_0_0_7(&ingress.terminating).await.with_token(&token);
            assert_eq!(logged_client(&proxy, &client, Some("192.0.2.1")).await, expected);
        }
    }
}

#[tokio::test]
#[cfg(target_os = "linux")]
async fn passthrough_names_the_client_in_a_proxy_header() {
    let api = virtual_cluster().await;
    let trusting = proxy(api).flags(["--access-log", "--log-format=json", "--trusted-proxies=127.0.0.1"]).start().await;
    let wary = proxy(api).start().await;
    let haproxy_v1: Program = |read| haproxy(&|file| read(file).replace("send-proxy-v2", "send-proxy"));
    for program in [nginx as Program, haproxy, haproxy_v1] {
        let ingress = Ingress::start(program, &trusting).await;
        let client = from_127_0_0_7(&ingress.passthrough).await.with_certificate(&api.cluster.admin);
        assert_eq!(logged_client(&trusting, &client, Some("192.0.2.1")).await, "127.0.0.7");

        let ingress = Ingress::start(program, &wary).await;
        assert!(ingress.passthrough.try_tls().await.is_err());
    }
    wary.log_line("not in --trusted-proxies").await;
}

/// A client whose next connection comes from another address than the ingress's.
async fn from_127_0_0_7(client: &Client) -> Client {
    let (listener, target) = (TcpListener::bind("127.0.0.1:0").await.unwrap(), client.port);
    let relayed = client.with_port(listener.local_addr().unwrap().port());
    tokio::spawn(async move {
        let (mut inbound, _) = listener.accept().await?;
        let socket = TcpSocket::new_v4()?;
        socket.bind(([127, 0, 0, 7], 0).into())?;
        copy_bidirectional(&mut inbound, &mut socket.connect(([127, 0, 0, 1], target).into()).await?).await?;
        inbound.shutdown().await
    });
    relayed
}

/// Starts a program, given a function that reads its file and puts this test's addresses and files in.
type Program = fn(&dyn Fn(&str) -> String) -> Process;

struct Ingress {
    passthrough: Client,
    terminating: Client,
    _process: Process,
    _ports: [Port; 2],
}

impl Ingress {
    async fn start(program: Program, proxy: &Proxy) -> Self {
        let (dir, ca, ports) = (scratch_dir("ingress"), Ca::new("ingress"), [Port::reserve(), Port::reserve()]);
        let pair = ca.serving(&["127.0.0.1"]);
        let [certificate, key] = [pair.cert, pair.key].map(|file| fs::read_to_string(file).unwrap());
        for (name, content) in [("tls.pem", format!("{certificate}{key}")), ("tls.crt", certificate), ("tls.key", key)]
        {
            fs::write(dir.join(name), content).unwrap();
        }
        fs::copy(proxy.client().ca, dir.join("vestibule-ca.crt")).unwrap();
        let process = program(&|file| {
            let mut config = fs::read_to_string(repository("deploy/ingress").join(file)).unwrap();
            for (documented, port) in [6443, 443].into_iter().zip(&ports) {
                config = config.replace(&format!("listen {documented}"), &format!("listen 127.0.0.1:{port}"));
                config = config.replace(&format!("bind :{documented}"), &format!("bind 127.0.0.1:{port}"));
            }
            config.replace(":8443", &format!(":{}", proxy.port())).replace("/etc/ingress", dir.to_str().unwrap())
        });
        for port in &ports {
            wait_until("listening ingress", || async {
                process.assert_running();
                TcpStream::connect(("127.0.0.1", port.number())).await.is_ok()
            })
            .await;
        }
        Self {
            passthrough: proxy.client().with_port(ports[0].number()),
            terminating: Client::new(ports[1].number(), &ca.cert),
            _process: process,
            _ports: ports,
        }
    }
}

fn nginx(read: &dyn Fn(&str) -> String) -> Process {
    let (program, dir) = (DebianProgram::NginxWithStream.path(), scratch_dir("nginx"));
    let root = program.ancestors().nth(2).map(|prefix| prefix.join("root")).unwrap();
    let scratch = ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"].map(|kind| format!("{kind}_temp_path {kind};"));
    let config = read("nginx.conf")
        .replace("load_module /", &format!("load_module {}/", root.display()))
        .replace("\nhttp {", &format!("\nhttp {{ {}", scratch.concat()));
    let mut nginx = command(&program);
    nginx.args(["-e", "stderr", "-g", "daemon off; master_process off; pid nginx.pid;", "-p"]).arg(&dir);
    nginx.arg("-c").arg(scratch_file("nginx.conf", config));
    Process::spawn("nginx", nginx)
}

fn haproxy(read: &dyn Fn(&str) -> String) -> Process {
    let mut haproxy = command(DebianProgram::HaProxy.path());
    haproxy.args(["-db", "-n", "100", "-f"]).arg(scratch_file("haproxy.cfg", read("haproxy.cfg")));
    Process::spawn("haproxy", haproxy)
}
