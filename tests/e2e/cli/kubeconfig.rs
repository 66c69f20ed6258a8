//! `vestibule kubeconfig` for a service account or a token.

use std::fs;
use std::process::Command;

use lab::{Kubectl, Port, claims_of, host_cluster, scratch_dir, scratch_file, virtual_cluster};
use serde_json::{Value, json};

use super::{fails, mode, read, succeeds, text, vestibule};
use crate::clusters::{clusters_file, entry};
use crate::support::{output, proxy};

pub const WHOAMI: &[&str] = &["auth", "whoami", "-o", "jsonpath={.status.userInfo.username}"];

#[tokio::test]
async fn an_account_of_the_virtual_cluster_or_the_host_gets_a_working_kubeconfig() {
    let (api, host) = tokio::join!(virtual_cluster(), host_cluster());
    let proxy = proxy(api).host(host).flag("--review-timeout=60s").start().await;
    for (issuer, prefix) in [(api, ""), (host, "host:")] {
        let (namespace, file) = (issuer.namespace().await, scratch_dir("out").join("config"));
        issuer.service_account(&namespace, "ci").await;
        let mut command = vestibule(&["kubeconfig", "--server", &proxy.client().url(), "-o", text(&file)]);
        command.arg("--certificate-authority").arg(&api.cluster.ca.cert);
        command.args(["--service-account", &format!("{namespace}/ci"), "--kubeconfig"]).arg(issuer.admin.kubeconfig());
        // It describes the proxy's upstream, and must not redirect another kubeconfig.
        command.env("VESTIBULE_UPSTREAM_URL", api.admin.url());
        let printed = succeeds(command).await;

        assert_eq!((mode(&file), printed.stdout.as_str()), (0o600, ""));
        assert!(!printed.stderr.contains(&token_in(&read(&file))));
        let user = Kubectl::new(file).run(WHOAMI).await;
        assert_eq!(user, format!("{prefix}system:serviceaccount:{namespace}:ci"));
    }
}

#[tokio::test]
async fn in_the_proxys_pod_its_variables_say_where_to_mint_and_the_extras_take_effect() {
    let (api, nowhere) = (virtual_cluster().await, Port::reserve());
    let namespace = api.namespace().await;
    api.service_account(&namespace, "ci").await;
    let mut command = new(&["--service-account", &format!("{namespace}/ci"), "--duration=2h", "--audience=a,b"]);
    command.args(["--tls-server-name=inner.test", "--name=no", "-n", "1234"]);
    command.env("VESTIBULE_KUBECONFIG", api.admin.with_port(nowhere.number()).kubeconfig());
    command.env("VESTIBULE_UPSTREAM_URL", api.admin.url());
    let printed = succeeds(command).await.stdout;

    assert!(printed.contains(&format!(" token: {}\n", token_in(&printed))));
    let claims = claims_of(&token_in(&printed));
    assert_eq!(claims["aud"], json!(["a", "b"]));
    assert_eq!(claims["exp"].as_i64().unwrap() - claims["iat"].as_i64().unwrap(), 7200);
    let view = Kubectl::new(scratch_file("config", printed)).run(&["config", "view", "-o", "json"]).await;
    let view: Value = serde_json::from_str(&view).unwrap();
    assert_eq!(view["clusters"][0]["cluster"], json!({"server": SERVER, "tls-server-name": "inner.test"}));
    assert_eq!(view["contexts"][0]["context"], json!({"cluster": "no", "user": "no", "namespace": "1234"}));
}

#[tokio::test]
async fn with_a_clusters_file_the_token_is_minted_in_the_named_cluster_and_in_no_other() {
    let (blue, green) = tokio::join!(virtual_cluster(), host_cluster());
    let name = lab::unique("ci");
    for api in [blue, green] {
        api.service_account("default", &name).await;
    }
    // The address needs a flag of the proxy's, which this command does not have.
    let entries = [entry("blue", blue, json!({"serverNames": ["192.0.2.1"]})), entry("green", green, json!({}))];
    let both = scratch_file("clusters.yaml", clusters_file(&[&entries[0], &entries[1]]));
    let one = scratch_file("clusters.yaml", clusters_file(&[&entries[1]]));
    let mint = |file, args: &[&str]| {
        let mut command = new(&[&["--service-account", &format!("default/{name}")], args].concat());
        command.env("VESTIBULE_CONFIG", file).env("KUBECONFIG", blue.admin.kubeconfig());
        command
    };

    fails(mint(&both, &[]), &["several clusters", "--cluster to one of: blue, green"]).await;
    fails(mint(&both, &["--cluster=red"]), &[r#"no cluster "red""#, "blue, green"]).await;
    fails(new(&["--service-account=a/b", "--cluster=blue"]), &["--config"]).await;
    fails(new(&["--token-file=-", "--cluster=blue"]), &["cannot be used with"]).await;
    for (command, issuer, other) in [
        (mint(&both, &["--cluster=green"]), green, blue),
        (mint(&one, &[]), green, blue),
        (mint(&one, &["--config", text(&both), "--cluster=blue"]), blue, green),
        (mint(&one, &["--kubeconfig", text(&blue.admin.kubeconfig())]), blue, green),
    ] {
        let token = token_in(&succeeds(command).await.stdout);
        assert!(issuer.client().with_token(&token).whoami().await.is_ok());
        assert_eq!(other.client().with_token(&token).whoami().await, Err(401));
    }
}

#[tokio::test]
async fn a_token_that_cant_be_minted_is_explained_and_leaves_no_file() {
    let (api, nowhere) = (virtual_cluster().await, Port::reserve());
    let (namespace, directory) = (api.namespace().await, scratch_dir("out"));
    api.service_account(&namespace, "ci").await;
    let powerless = api.client().with_token(api.token(&namespace, "ci").await);
    for (issuer, account, duration, cure) in [
        (&api.admin, "absent", "1h", "create serviceaccount absent"),
        (&api.admin, "ci", "1m", "--duration"),
        (&api.admin, "ci", "30d", "write 720h"),
        (&powerless, "ci", "1h", "may create serviceaccounts/token"),
        (&api.admin.with_port(nowhere.number()), "ci", "1h", "no connection to"),
    ] {
        let mut command = new(&["--service-account", &format!("{namespace}/{account}"), "--duration", duration]);
        command.arg("--kubeconfig").arg(issuer.kubeconfig()).arg("-o").arg(directory.join("config"));
        fails(command, &[cure]).await;
    }
    assert_eq!(fs::read_dir(directory).unwrap().count(), 0);
}

#[tokio::test]
async fn a_token_comes_from_standard_input_and_only_certificates_from_the_authoritys_file() {
    let ca = lab::Ca::new("ca");
    let both = scratch_file("both.pem", read(&ca.key) + &read(&ca.cert));
    let printed = output(new(&["--token-file=-", "--certificate-authority", text(&both)]), b"abc.def\n").await;
    assert_eq!(token_in(&printed.stdout), "abc.def", "{}", printed.stderr);
    let written: Value = serde_saphyr::from_str(&printed.stdout).unwrap();
    let encoded = base64::Engine::encode(&base64::engine::general_purpose::STANDARD, read(&ca.cert));
    assert_eq!(written["clusters"][0]["cluster"]["certificate-authority-data"], encoded);
}

#[tokio::test]
async fn a_file_is_replaced_only_with_force_and_then_is_private() {
    let (token, file) = (scratch_file("token", "abc"), scratch_file("config", "precious"));
    let link = file.with_file_name("link");
    std::os::unix::fs::symlink(&file, &link).unwrap();
    let write = |to, more: &[&str]| new(&[&["--token-file", text(&token), "-o", text(to)], more].concat());

    fails(write(&file, &[]), &[text(&file), "--force"]).await;
    fails(write(file.parent().unwrap(), &["--force"]), &["not a regular file"]).await;
    assert_eq!(read(&file), "precious");
    succeeds(write(&link, &["--force"])).await;
    assert_eq!((token_in(&read(&file)).as_str(), mode(&file), link.is_symlink()), ("abc", 0o600, true));
}

#[tokio::test]
async fn mistakes_are_named_and_no_token_is_repeated() {
    const TOKEN: &str = "eyJhbGciOi.s3cr3t.c2lnbmF0dXJl";
    let (good, two) = (scratch_file("token", TOKEN), scratch_file("token", format!("{TOKEN}\n{TOKEN}\n")));
    let broken = scratch_file("config", format!("users:\n- user: {{token: {TOKEN}\nclusters: 7\n"));
    let cases: [(&[&str], &str); 9] = [
        (&[], "--service-account"),
        (&["--token", TOKEN], "--token-file"),
        (&["--token-file", TOKEN], "never the token itself"),
        (&["--token-file", text(&two)], "exactly one token"),
        (&["--token-file", text(&good), "--duration=1h"], "cannot be used with"),
        (&["--token-file", text(&good), "--certificate-authority", text(&good)], "holds no certificate"),
        (&["--service-account", "ci"], "NAMESPACE/NAME"),
        (&["--from", text(&broken)], "not a valid kubeconfig at line"),
        (&["--from", text(&good)], "not a valid kubeconfig"),
    ];
    for (args, word) in cases {
        assert!(!fails(new(args), &[word]).await.contains("s3cr3t"), "{args:?}");
    }
    for server in ["proxy.test:8443", "http://proxy.test", "https://proxy.test/?a"] {
        fails(vestibule(&["kubeconfig", "--token-file", text(&good), "--server", server]), &["https://HOST"]).await;
    }
}

/// Nothing connects to it.
const SERVER: &str = "https://proxy.test/blue";

fn new(args: &[&str]) -> Command {
    vestibule(&[&["kubeconfig", "--server", SERVER], args].concat())
}

fn token_in(kubeconfig: &str) -> String {
    let kubeconfig: Value = serde_saphyr::from_str(kubeconfig).unwrap();
    kubeconfig["users"][0]["user"]["token"].as_str().expect("a token").to_owned()
}
