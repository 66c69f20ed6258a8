//! No token reaches the log, the metrics or a refusal, at the most verbose level and whoever repeats it.

use std::fs;
use std::path::{Path, PathBuf};

use http::Request;
use http_body_util::BodyExt;
use hyper::body::Incoming;
use lab::standin::{full, json_response, response};
use lab::{
    Algorithm, Client, Cluster, Http, Identity, Port, Proxy, ProxyBuilder, SigningKey, StandIn, base64url, claims_of,
    host_cluster, scratch_file, unique, virtual_cluster, wait_until,
};
use serde_json::{Value, json};

use crate::support::{VESTIBULE, kubeconfig, proxy};

#[tokio::test]
async fn no_token_is_told_however_it_is_judged() {
    let (api, host) = (virtual_cluster().await, host_cluster().await);
    let (own, at_host) = (api.token_for_role("cluster-admin").await, host.token_for_role("cluster-admin").await);
    let valid = api.token_for_role("cluster-admin").await;
    let with_claim = |claim: &str, value: Value| {
        let mut claims = claims_of(&valid);
        claims[claim] = value;
        api.cluster.signing_key.sign(&claims)
    };
    let tokens = [
        with_claim("exp", json!(1)),
        with_claim("nbf", json!(u32::MAX)),
        with_claim("iss", json!("elsewhere")),
        with_claim("iss", json!("kubernetes/serviceaccount")),
        with_claim("aud", json!(["others"])),
        with_claim("kubernetes.io", json!({"namespace": "default", "serviceaccount": {"name": "gone", "uid": "1"}})),
        with_claim("kubernetes.io", json!(7)),
        SigningKey::new(Algorithm::Es256).sign(&claims_of(&valid)),
        host.token_for_role("cluster-admin").await,
        valid[..valid.len() - 3].to_owned(),
        format!("{}é", secret()),
        secret().repeat(2000),
        secret(),
        valid.clone(),
    ];
    for (identity, format) in Identity::ALL.into_iter().zip(["text", "json", "text"]) {
        let mut builder = verbose(proxy(api)).identity(identity).flag(format!("--log-format={format}"));
        if identity != Identity::Passthrough {
            builder = builder.host_kubeconfig(host.client().with_token(&at_host).kubeconfig());
        }
        let proxy = builder.file("--kubeconfig", api.client().with_token(&own).kubeconfig()).start().await;
        let mut told = String::new();
        for token in &tokens {
            told += &present_every_way(&proxy.client(), token).await;
        }
        proxy.log_line("system:serviceaccount:default:account-").await;
        assert_untold(&proxy, told, tokens.iter().chain([&own, &at_host])).await;
    }
}

#[tokio::test]
async fn no_token_is_told_when_a_server_repeats_it() {
    let (api, cluster) = (virtual_cluster().await, Cluster::signing_with("echo", Algorithm::Es256));
    for manner in ["status", "forbidden", "text", "denial", "nonsense"] {
        let echo = StandIn::builder(&cluster.serving).serve(move |request| repeat(manner, request)).await;
        let (own, caller) = (secret(), secret());
        let config = cluster.client(echo.port()).with_token(&own).kubeconfig();
        let as_host = verbose(proxy(api)).host_kubeconfig(&config).start().await;
        let as_upstream = verbose(Proxy::builder_at(VESTIBULE, &cluster, echo.port()))
            .file("--kubeconfig", &config)
            .file("--service-account-key-file", &cluster.signing_key.public)
            .flag("--service-account-issuer=echo")
            .spawn();
        as_upstream.log_line("validating service account tokens locally").await;
        as_upstream.log_line("the revocation watch is down").await;
        for proxy in [as_host, as_upstream] {
            let reply = proxy.client().with_token(&caller).get("/api").await;
            assert_eq!(reply.status, if manner == "denial" { 401 } else { 503 }, "{manner}: {reply:?}");
            if manner != "nonsense" {
                proxy.log_line("you sent").await;
            }
            assert_eq!(proxy.log().contains("you sent"), manner != "nonsense", "{manner}: {}", proxy.log());
            assert_untold(&proxy, reply.text(), [&own, &caller]).await;
        }
    }
}

#[tokio::test]
async fn no_token_is_told_by_a_credential_plugin_that_works_and_then_fails() {
    let api = virtual_cluster().await;
    let own = api.token_for_role("cluster-admin").await;
    // Expired already, so that it is renewed for each call.
    let status = json!({"token": own, "expirationTimestamp": "2020-01-01T00:00:00Z"});
    let credential =
        json!({"apiVersion": "client.authentication.k8s.io/v1", "kind": "ExecCredential", "status": status});
    let script = scratch_file("plugin", format!("echo 'debug: {own}' >&2; echo '{credential}'"));
    let proxy = verbose(proxy(api)).file("--kubeconfig", with_plugin(&api.client(), &script)).start().await;

    let mut told = String::new();
    for failure in failing_plugins(&own) {
        fs::write(&script, failure).unwrap();
        told += &proxy.client().with_token(secret()).get("/api").await.expect_status_object(503);
    }
    proxy.log_line("credential plugin").await;
    assert_untold(&proxy, told, [&own]).await;
}

#[tokio::test]
async fn no_token_is_told_when_start_up_fails_over_it() {
    let (cluster, port, own) = (Cluster::signing_with("start-up", Algorithm::Es256), Port::reserve(), secret());
    let upstream = cluster.client(port.number());
    let plugins = failing_plugins(&own).map(|script| with_plugin(&upstream, &scratch_file("plugin", script)));
    let files = [
        kubeconfig(&upstream, json!({"token": format!("{own} {own}")})),
        kubeconfig(&upstream, json!({"tokenFile": scratch_file("token", format!("{own}\n{own}"))})),
        kubeconfig(&upstream, json!(own)),
        scratch_file("kubeconfig", &own),
    ];
    for config in plugins.into_iter().chain(files) {
        let proxy = verbose(Proxy::builder_at(VESTIBULE, &cluster, port.number())).file("--kubeconfig", config).spawn();
        assert_eq!(proxy.process.wait().await.code(), Some(2));
        assert!(proxy.log().contains("fix: ") && !proxy.log().contains(&own), "{}", proxy.log());
    }
}

fn verbose(proxy: ProxyBuilder) -> ProxyBuilder {
    proxy.flags(["--log-level=trace", "--access-log"]).env("RUST_LOG", "trace")
}

fn secret() -> String {
    unique("nobody-may-ever-read-this-token")
}

/// Returns all that the client was told.
async fn present_every_way(anonymous: &Client, token: &str) -> String {
    let (watch, mut told) = ("/api/v1/nodes?watch=1&fieldSelector=metadata.name=none", String::new());
    for client in Http::ALL.map(|http| anonymous.with_http(http)) {
        let bearing = |path: &str| client.get(path).header("authorization", format!("Bearer {token}"));
        for request in [
            bearing("/api"),
            bearing("/api/../api"),
            bearing("/apis/extensions/v1beta1/ingresses"),
            bearing("/api").header("impersonate-user", "someone"),
            client.get("/api").header("authorization", format!("Basic {token}")),
            client.get(&format!("/api?access_token={}", &token.replace('é', "")[..token.len().min(2000) - 2])),
        ] {
            told += &request.await.text();
        }
    }
    let offer = format!("Sec-WebSocket-Protocol: base64url.bearer.authorization.k8s.io.{}, v4", base64url(token));
    told += &format!("{:?}", anonymous.websocket(watch, &[&offer]).await.0);

    let mut broken = anonymous.raw().await;
    broken.send(format!("GET /api HTTP/1.1\r\nAuthorization Bearer {}\r\n\r\n", &token[..token.len().min(2000)])).await;
    told + &String::from_utf8_lossy(&broken.rest().await)
}

/// Looks for a token's start and for its end, which is a JWT's signature, plain and as a subprotocol would carry them.
async fn assert_untold(proxy: &Proxy, told: String, tokens: impl IntoIterator<Item = &String>) {
    wait_until("admin port", || async { proxy.try_admin("/metrics").await.is_ok() }).await;
    let all = [told, proxy.admin("/metrics").await.text(), proxy.log()].join("\n");
    for spelling in tokens.into_iter().flat_map(|token| [token.replace('é', ""), base64url(token)]) {
        for part in [&spelling[..24], &spelling[spelling.len() - 24..]] {
            assert_eq!(all.lines().find(|line| line.contains(part)), None, "{part} was told");
        }
    }
}

/// Answers with the request's credential and body, as a careless gateway or webhook does.
async fn repeat(manner: &str, request: Request<Incoming>) -> http::Response<lab::standin::Body> {
    let authorization = request.headers()["authorization"].to_str().unwrap().to_owned();
    let is_review = request.uri().path().ends_with("/tokenreviews");
    let body = String::from_utf8(request.into_body().collect().await.unwrap().to_bytes().into()).unwrap();
    let status =
        |code| json_response(code, &json!({"code": code, "message": format!("you sent {authorization} {body}")}));
    match manner {
        "forbidden" => status(403),
        "text" => response(502, "text/plain", full(format!("you sent {authorization} {body}"))),
        "denial" if is_review => {
            json_response(201, &json!({"spec": {}, "status": {"error": format!("you sent {body}")}}))
        }
        "nonsense" => json_response(200, &json!({"items": authorization, "status": {"authenticated": body}})),
        _ => status(500),
    }
}

fn with_plugin(server: &Client, script: &Path) -> PathBuf {
    let exec = json!({"apiVersion": "client.authentication.k8s.io/v1", "command": "/bin/sh", "args": [script]});
    kubeconfig(server, json!({"exec": exec}))
}

fn failing_plugins(token: &str) -> [String; 3] {
    [
        format!("echo {token}; echo {token} >&2; exit 1"),
        format!("echo {token}"),
        format!(r#"echo '{{"status": "{token}"}}'"#),
    ]
}
