//! A kubeconfig that works with kubectl works as the proxy's own, and names the same user. Each case asks kubectl first.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use lab::{
    ApiServer, Client, ForwardProxy, Identity, Kubectl, Pair, Port, Release, StandIn, Tool, scratch_dir, scratch_file,
    standin, virtual_cluster,
};
use rcgen::{BasicConstraints, CertificateParams, ExtendedKeyUsagePurpose, IsCa, KeyPair};
use serde_json::{Value, json};

use super::kubeconfig::WHOAMI;
use super::{read, succeeds, text, vestibule};
use crate::support::{kubeconfig, output, proxy};

const PLUGIN_VERSION: &str = "client.authentication.k8s.io/v1beta1";

#[tokio::test]
async fn the_files_of_a_list_are_merged_as_kubectl_merges_them() {
    let api = virtual_cluster().await;
    let whole = config(&api.admin).to_string();
    let mut other = config(&api.admin);
    other["users"][0]["user"] = json!({"token": "another"});
    let only_users = json!({"users": config(&api.admin)["users"]}).to_string();
    for first in ["apiVersion: v1\nkind: Config\ncurrent-context: \"\"\n", "kind: ''\nusers: null\n", "null", ""] {
        assert_same_user(&[first, &whole], &[]).await;
    }
    assert_same_user(&[&whole, &other.to_string()], &[]).await;
    assert_same_user(&[&only_users, &other.to_string()], &[]).await;
}

#[tokio::test]
async fn entries_that_the_context_does_not_use_may_be_odd() {
    let api = virtual_cluster().await;
    let mut odd = config(&api.admin);
    for (list, entry) in [
        ("contexts", json!({"name": "no-cluster", "context": {"namespace": "a"}})),
        ("contexts", json!(null)),
        ("clusters", json!({"name": null, "cluster": {"extensions": [{"name": "no-body"}]}})),
        ("clusters", json!({"name": "gone", "cluster": {"certificate-authority": "/absent", "proxy-url": "?"}})),
        ("users", json!({"user": {"auth-provider": {"name": "azure", "config": null}}})),
        ("users", json!({"name": "b", "user": {"exec": {"interactiveMode": "", "env": [{"value": null}]}}})),
    ] {
        odd[list].as_array_mut().unwrap().insert(0, entry);
    }
    let yaml = serde_saphyr::to_string(&odd).unwrap();
    let repeated_key = format!("current-context: gone\n{yaml}");
    for file in [&odd.to_string(), &repeated_key, &format!("{yaml}---\n- no kubeconfig\n")] {
        assert_same_user(&[file], &[]).await;
    }

    let from = scratch_file("config", repeated_key);
    let repointed = succeeds(vestibule(&["kubeconfig", "--server=https://a.test", "--from", text(&from)])).await;
    let kubectl = Kubectl::new(scratch_file("config", repointed.stdout));
    assert_eq!(kubectl.run(&["config", "view", "--minify", "-ojsonpath={..server}"]).await, "https://a.test");
}

#[tokio::test]
async fn a_user_has_the_credential_that_kubectl_would_send() {
    let api = virtual_cluster().await;
    let (token, admin) = (api.token_for_role("cluster-admin").await, &api.cluster.admin);
    let failing = json!({"apiVersion": PLUGIN_VERSION, "command": "false"});
    let mut lax = plugin(json!({"token": token}));
    lax["interactiveMode"] = json!("");
    lax["env"] = json!([{"name": "A", "value": null}]);
    for user in [
        json!({"token": token, "tokenFile": "", "client-certificate": "", "client-key": "", "as": "", "exec": null}),
        json!({"token": token, "tokenFile": "absent"}),
        json!({"token": "old", "tokenFile": scratch_file("token", &token)}),
        json!({"token": token, "client-key": "absent"}),
        json!({"client-certificate": admin.cert, "client-key": admin.key, "exec": failing}),
        json!({"username": "", "password": "", "token": "", "exec": lax}),
        json!({"exec": plugin(json!({"token": token, "clientCertificateData": "", "clientKeyData": ""}))}),
        json!({"exec": plugin(json!({"token": token, "expirationTimestamp": "9999-12-31T23:59:59Z"}))}),
        json!({"exec": plugin(json!({"token": "", "clientCertificateData": read(&admin.cert), "clientKeyData": read(&admin.key)}))}),
    ] {
        assert_same_user(&[&read(kubeconfig(&api.client(), user))], &[]).await;
    }
    assert_same_user(&[&config(&api.admin).to_string().replace("\"lab\"", "\"\"")], &[]).await;
}

#[tokio::test]
async fn a_plugin_is_told_what_kubectl_tells_it_and_its_install_hint_is_shown() {
    let api = virtual_cluster().await;
    let (seen, token) = (scratch_file("seen", ""), api.token_for_role("cluster-admin").await);
    let credential = plugin(json!({"token": token}))["args"][0].take();
    let mut file = config(&api.client());
    file["clusters"][0]["cluster"]["extensions"] =
        json!([{"name": "client.authentication.k8s.io/exec", "extension": {"region": "a"}}]);
    file["users"][0]["user"]["exec"] = json!({
        "apiVersion": PLUGIN_VERSION,
        "command": "sh",
        "args": ["-c", r#"printf '%s\n' "$KUBERNETES_EXEC_INFO" >> "$SEEN"; cat "$0""#, credential],
        "env": [{"name": "SEEN", "value": seen}],
        "provideClusterInfo": true,
    });
    assert_same_user(&[&file.to_string()], &[]).await;
    let told: Vec<Value> = serde_json::Deserializer::from_str(&read(seen)).into_iter().map(Result::unwrap).collect();
    assert!(told.len() > 1 && told.iter().all(|info| *info == told[0]), "{told:#?}");

    file["users"][0]["user"]["exec"] = json!({"command": "absent-plugin", "installHint": "get it\n  from us"});
    assert!(failures(&file, &[]).await.contains("fix: get it from us"));
}

#[tokio::test]
async fn a_token_from_a_plugin_or_a_file_that_appears_later_is_taken_up() {
    let api = virtual_cluster().await;
    let token = api.token_for_role("cluster-admin").await;
    let exec = plugin(json!({"token": "refused", "expirationTimestamp": "2020-01-01T00:00:00Z"}));
    let (printed, late) = (PathBuf::from(exec["args"][0].as_str().unwrap()), scratch_dir("late").join("token"));
    let renewed = read(plugin(json!({"token": token}))["args"][0].as_str().unwrap());
    for (user, file, content) in
        [(json!({"exec": exec}), printed, &renewed), (json!({"token": "refused", "tokenFile": late}), late, &token)]
    {
        let proxy = proxy(api).identity(Identity::Impersonate).file("--kubeconfig", kubeconfig(&api.client(), user));
        let proxy = proxy.spawn();
        proxy.log_line("does not accept the proxy's own credential").await;
        fs::write(file, content).unwrap();
        proxy.ready().await;
        assert!(proxy.client().with_certificate(&api.cluster.admin).whoami().await.is_ok());
    }
}

#[tokio::test]
async fn the_authority_may_be_the_servers_own_certificate_or_hold_a_damaged_one() {
    let api = virtual_cluster().await;
    let damaged =
        format!("-----BEGIN CERTIFICATE-----\nAAAA\n-----END CERTIFICATE-----\n{}", read(&api.cluster.ca.cert));
    for authority in [api.cluster.serving.cert.clone(), scratch_file("ca.crt", damaged)] {
        assert_same_user(&[&with_cluster(api, json!({"certificate-authority": authority})).to_string()], &[]).await;
    }
    let sibling = api.cluster.ca.serving(&["127.0.0.1"]);
    let file = with_cluster(api, json!({"certificate-authority": sibling.cert}));
    assert!(failures(&file, &[]).await.contains("not signed by a trusted CA"));
}

#[tokio::test]
async fn a_certificate_that_is_its_own_authority_must_still_suit_the_server() {
    type Edit = fn(&mut CertificateParams);
    let cases: [(&str, Edit, bool); 5] = [
        ("127.0.0.1", |params| params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained), true),
        ("other.test", |_| {}, false),
        ("127.0.0.1", |params| params.not_after = rcgen::date_time_ymd(2020, 1, 1), false),
        ("127.0.0.1", |params| params.not_before = rcgen::date_time_ymd(3000, 1, 1), false),
        ("127.0.0.1", |params| params.extended_key_usages = vec![ExtendedKeyUsagePurpose::ClientAuth], false),
    ];
    for (name, edit, is_trusted) in cases {
        let (mut params, key) = (CertificateParams::new([name.to_owned()]).unwrap(), KeyPair::generate().unwrap());
        edit(&mut params);
        let cert = scratch_file("tls.crt", params.self_signed(&key).unwrap().pem());
        let pair = Pair { cert, key: scratch_file("tls.key", key.serialize_pem()) };
        let version = |_| async { standin::json_response(200, &json!({"gitVersion": "v1.34.0"})) };
        let server = StandIn::builder(&pair).serve(version).await;
        let client = Client::new(server.port(), &pair.cert).with_token("any");

        let oracle = client.kubectl().output(&["get", "--raw", "/version"], b"").await;
        assert_eq!(oracle.code == Some(0), is_trusted, "{}", oracle.stderr);
        let mut doctor = vestibule(&["doctor", "--identity=passthrough", "--kubeconfig"]);
        doctor.arg(client.kubeconfig());
        let report = output(doctor, b"").await;
        assert_eq!(report.code, Some(if is_trusted { 0 } else { 3 }), "{}", report.stdout);
    }
}

#[tokio::test]
async fn the_proxy_variables_count_as_they_do_for_kubectl() {
    let (api, nowhere) = (virtual_cluster().await, Port::reserve());
    let tunnel =
        ForwardProxy::start(move |head| head.contains(&STANDARD.encode("me:s3cr3t")).then(|| api.port())).await;
    let (url, dead) =
        (format!("http://me:s3cr3t@127.0.0.1:{}", tunnel.port()), format!("me:s3cr3t@127.0.0.1:{nowhere}"));
    // Go exempts `localhost` only in lower case, so this needs no name beyond this machine.
    let at = |port: u16| with_cluster(api, json!({"server": format!("https://LocalHost:{port}")}));
    let (behind, direct) = (at(nowhere.number()), at(api.port()));
    let mut own = behind.clone();
    own["clusters"][0]["cluster"]["proxy-url"] = json!(url);

    assert_same_user(&[&behind.to_string()], &[("HTTPS_PROXY", &url)]).await;
    assert_same_user(&[&behind.to_string()], &[("HTTPS_PROXY", ""), ("https_proxy", &url[7..])]).await;
    assert_same_user(&[&own.to_string()], &[("HTTPS_PROXY", &dead), ("NO_PROXY", "*")]).await;
    assert_same_user(&[&direct.to_string()], &[("HTTPS_PROXY", &dead), ("no_proxy", "a.test, localhost")]).await;
    assert_same_user(&[&direct.to_string()], &[("HTTP_PROXY", &dead), ("ALL_PROXY", &dead)]).await;
    assert_same_user(&[&config(&api.admin).to_string()], &[("HTTPS_PROXY", &dead)]).await;

    let before = tunnel.connections();
    own["clusters"][0]["cluster"]["proxy-url"] = json!(url.replace("http", "https"));
    let replaced = format!("https://LocalHost:{nowhere}");
    for (file, variables, words) in [
        (&direct, &[("HTTPS_PROXY", dead.as_str())][..], "which HTTPS_PROXY names and NO_PROXY does not rule out"),
        (&behind, &[("HTTPS_PROXY", &format!("https://{dead}"))], "without HTTPS_PROXY, which is an https URL"),
        (&direct, &[("HTTPS_PROXY", &url), ("VESTIBULE_UPSTREAM_URL", &replaced)], "without HTTPS_PROXY"),
        (&own, &[], "its proxy-url is an https URL"),
    ] {
        let failures = failures(file, variables).await;
        assert!(failures.contains(words) && !failures.contains("s3cr3t"), "{failures}");
    }
    assert_eq!(tunnel.connections(), before);
}

#[tokio::test]
async fn white_space_that_yaml_does_not_take_is_named() {
    for (yaml, cure) in [
        ("kind: Config\nusers:\u{a0}[]\nclusters: []\n", "the no-break space on line 2"),
        ("users:\n- name: a\n\tuser: {}\n", "indent line 3 with spaces"),
    ] {
        let report = output(doctor(&scratch_file("config", yaml), &[]), b"").await;
        assert!(report.code == Some(2) && report.stdout.contains(cure), "{}", report.stdout);
    }
}

fn config(client: &Client) -> Value {
    serde_json::from_str(&read(client.kubeconfig())).unwrap()
}

/// The administrator's kubeconfig, with these keys in its cluster.
fn with_cluster(api: &ApiServer, keys: Value) -> Value {
    let mut file = config(&api.admin);
    file["clusters"][0]["cluster"].as_object_mut().unwrap().extend(keys.as_object().unwrap().clone());
    file
}

/// An `exec` entry that prints this status.
fn plugin(status: Value) -> Value {
    let credential = json!({"apiVersion": PLUGIN_VERSION, "kind": "ExecCredential", "status": status});
    json!({"apiVersion": PLUGIN_VERSION, "command": "cat", "args": [scratch_file("credential", credential.to_string())]})
}

/// `doctor` starts the upstream with `serve`'s own code.
fn doctor(list: &Path, variables: &[(&str, &str)]) -> Command {
    let mut doctor = vestibule(&["doctor", "--review-timeout=60s"]);
    doctor.env("KUBECONFIG", list).envs(variables.iter().copied());
    doctor
}

async fn assert_same_user(files: &[&str], variables: &[(&str, &str)]) {
    let list = PathBuf::from(env::join_paths(files.iter().map(|file| scratch_file("config", file))).unwrap());
    let kubectl = variables.iter().fold(Kubectl::new(&list), |kubectl, (name, value)| kubectl.env(name, value));
    let user = kubectl.run(WHOAMI).await;
    let report = output(doctor(&list, variables), b"").await;
    let is_known = report.stdout.contains(&format!("knows the proxy as {user:?}"));
    assert!(report.code == Some(0) && is_known, "{files:?} with {variables:?}:\n{}", report.stdout);

    let mut run = vestibule(&["run", "--", text(&Tool::Kubectl(Release::Current).path())]);
    run.args(WHOAMI).env("KUBECONFIG", &list).env("HOME", scratch_dir("home")).envs(variables.iter().copied());
    let through = output(run, b"").await;
    assert_eq!(through.stdout.trim(), user.trim(), "{files:?} with {variables:?}:\n{}", through.stderr);
}

async fn failures(file: &Value, variables: &[(&str, &str)]) -> String {
    let report = output(doctor(&scratch_file("config", file.to_string()), variables), b"").await;
    assert!(matches!(report.code, Some(2 | 3)), "{}", report.stdout);
    report.stdout
}
