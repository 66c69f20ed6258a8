//! The command is the kubeconfig's user, and nobody else gets in.

use std::fs;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use http::Method;
use lab::standin::json_response;
use lab::{Client, Cluster, Port, StandIn, scratch_dir, scratch_file, virtual_cluster};
use serde_json::{Value, json};

use super::{Running, WHOAMI, edited, read_json, run, shell, succeeds};
use crate::support::{kubeconfig, output};

const PLUGIN_VERSION: &str = "client.authentication.k8s.io/v1";

fn plugin(script: &str) -> Value {
    json!({"exec": {"apiVersion": PLUGIN_VERSION, "command": "sh", "args": ["-c", script], "interactiveMode": "Never"}})
}

fn credential(status: Value) -> String {
    json!({"apiVersion": PLUGIN_VERSION, "kind": "ExecCredential", "status": status}).to_string()
}

/// A new account without any right: its user name and a token.
async fn nobody_special() -> (String, String) {
    let api = virtual_cluster().await;
    let namespace = api.namespace().await;
    api.service_account(&namespace, "plain").await;
    (format!("system:serviceaccount:{namespace}:plain"), api.token(&namespace, "plain").await)
}

#[tokio::test]
async fn every_kind_of_credential_works_without_any_right() {
    let (api, (name, token)) = (virtual_cluster().await, nobody_special().await);
    let (pair, printed) = (&api.cluster.admin, credential(json!({"token": token})));
    for user in [
        json!({"token": token}),
        json!({"tokenFile": scratch_file("token", &token)}),
        plugin(&format!("echo '{printed}'")),
        json!({"auth-provider": {"name": "oidc", "config": {"id-token": token}}}),
        json!({"client-certificate": pair.cert, "client-key": pair.key, "as": name}),
    ] {
        let output = succeeds(shell(kubeconfig(&api.admin, user), WHOAMI)).await;
        assert_eq!((output.stdout.trim(), output.stderr.as_str()), (name.as_str(), ""));
    }
}

#[tokio::test]
async fn the_commands_own_impersonation_is_as_it_is_directly() {
    let (api, (_, token)) = (virtual_cluster().await, nobody_special().await);
    let impersonating = edited(&api.admin, |config| {
        config["users"][0]["user"]["as"] = json!("ann");
        config["users"][0]["user"]["as-groups"] = json!(["team"]);
    });
    let whoami = ["kubectl", "auth", "whoami", "-ojsonpath={.status.userInfo}", "--as=bob"];
    for (kubeconfig, code) in [(impersonating, 0), (api.client().with_token(token).kubeconfig(), 1)] {
        let direct = lab::Kubectl::new(&kubeconfig).output(&whoami[1..], b"").await;
        let through = output(run(&kubeconfig, &[], &whoami), b"").await;
        assert_eq!((through.code, through.stdout, through.stderr), (Some(code), direct.stdout, direct.stderr));
    }
}

#[tokio::test]
async fn a_command_that_asks_to_be_someone_else_is_never_the_kubeconfigs_user() {
    let api = virtual_cluster().await;
    let in_group = edited(&api.admin, |config| config["users"][0]["user"]["as-groups"] = json!(["team"]));
    let ann = api.cluster.ca.client("ann", &[]);
    let as_ann = format!("{WHOAMI} --client-certificate={} --client-key={}", ann.cert.display(), ann.key.display());
    for (command, cause) in [
        (shell(in_group, WHOAMI), "without impersonating a user"),
        (shell(api.admin.kubeconfig(), &as_ann), "certificate"),
    ] {
        let output = output(command, b"").await;
        assert!(output.code == Some(1) && output.stdout.is_empty() && output.stderr.contains(cause), "{output:?}");
    }
}

#[tokio::test]
async fn a_plugin_is_asked_again_when_its_token_has_expired_or_is_refused() {
    let (api, (name, token)) = (virtual_cluster().await, nobody_special().await);
    let expired = json!({"token": "old", "expirationTimestamp": "2020-01-01T00:00:00Z"});
    for (first, is_refused) in [(expired, false), (json!({"token": "revoked"}), true)] {
        let file = scratch_file("credential", credential(first));
        let next = credential(json!({"token": token}));
        let script = format!("echo logging in >&2; cat {0}; echo '{next}' > {0}", file.display());
        let twice = format!("kubectl get --raw /api >/dev/null; {WHOAMI}");
        let output = succeeds(shell(kubeconfig(&api.admin, plugin(&script)), &twice)).await;
        assert_eq!(output.stdout.trim(), name);
        assert_eq!(output.stderr.matches("logging in").count(), 2, "{output:?}");
        assert_eq!(output.stderr.contains("does not accept the kubeconfig's credential"), is_refused, "{output:?}");
    }
}

#[tokio::test]
async fn only_the_secret_gets_in_on_any_path() {
    let api = virtual_cluster().await;
    let mut running = Running::start(shell(api.admin.kubeconfig(), "echo $KUBECONFIG; cat"));
    let config = read_json(running.line().await);
    let cluster = &config["clusters"][0]["cluster"];
    let port = cluster["server"].as_str().unwrap().strip_prefix("https://127.0.0.1:").unwrap().parse().unwrap();
    let authority = STANDARD.decode(cluster["certificate-authority-data"].as_str().unwrap()).unwrap();
    let stranger = Client::new(port, scratch_file("ca.crt", authority));
    let secret = config["users"][0]["user"]["token"].as_str().unwrap();

    let token = api.token_for_role("cluster-admin").await;
    for client in [stranger.clone(), stranger.with_token(token), stranger.with_token(&secret[1..])] {
        for path in ["/", "/version", "/healthz", "/api/v1/secrets", "/api/v1/pods?watch=1"] {
            client.get(path).await.expect_status_object(401);
        }
        client.request(Method::OPTIONS, "/api").header("origin", "https://a.test").await.expect(401);
    }
    stranger.with_certificate(&api.cluster.admin).get("/api").await.expect(401);
    stranger.with_token(secret).get("/api/v1/secrets?limit=1").await.expect(200);
    assert_eq!(running.finish().await, Some(0));
}

#[tokio::test]
async fn the_server_gets_the_commands_request_at_its_own_name_and_path_and_nothing_else() {
    let (cluster, log) = (Cluster::new("prefixed"), scratch_dir("log").join("requests"));
    let file = log.clone();
    let server = StandIn::builder(&cluster.serving).serve(move |request| {
        let line = format!("{} {:?}\n", request.uri(), request.headers()["authorization"].to_str().unwrap());
        fs::write(&file, fs::read_to_string(&file).unwrap_or_default() + &line).unwrap();
        std::future::ready(json_response(200, &json!({})))
    });
    let server = server.await;
    let url = format!("https://127.0.0.1:{}/k8s/clusters/a", server.port());
    let client = cluster.client(server.port()).with_token("mine");
    let kubeconfig = edited(&client, |config| config["clusters"][0]["cluster"]["server"] = json!(url));
    succeeds(run(kubeconfig, &[], &["kubectl", "get", "--raw", "/healthz"])).await;
    assert_eq!(fs::read_to_string(log).unwrap(), format!("{url}/healthz \"Bearer mine\"\n"));
}

#[tokio::test]
async fn an_unreachable_server_is_named_once_the_command_has_ended() {
    let (api, closed) = (virtual_cluster().await, Port::reserve());
    let kubeconfig = api.admin.with_port(closed.number()).kubeconfig();
    let output = output(shell(kubeconfig, "kubectl get pods 2>/dev/null || { echo failed >&2; exit 3; }"), b"").await;
    let lines: Vec<_> = output.stderr.lines().collect();
    assert_eq!((output.code, lines.len(), lines[0]), (Some(3), 2, "failed"), "{output:?}");
    assert!(lines[1].contains(&closed.number().to_string()) && lines[1].contains("refused"), "{output:?}");
}
