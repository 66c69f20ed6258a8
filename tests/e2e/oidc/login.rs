//! Real kubectl logs in through the kubeconfigs of `--oidc` and `--exec`. A script stands in for the browser.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use lab::standin::json_response;
use lab::{Kubectl, Provider, Proxy, Release, StandIn, Tool, scratch_dir, virtual_cluster};
use serde_json::json;

use super::{file_for, start};
use crate::cli::{fails, read, succeeds, text, vestibule};
use crate::support::repository;

/// A plugin that prints `token`, and notes its arguments and `$TEAM` in the file `arguments` beside it.
pub fn plugin(name: &str, token: &str) -> PathBuf {
    let credential =
        json!({"apiVersion": "client.authentication.k8s.io/v1", "kind": "ExecCredential", "status": {"token": token}});
    let directory = scratch_dir("plugin");
    let script =
        format!("#!/bin/sh\nprintf '%s\\n' \"$@\" \"$TEAM\" > '{}/arguments'\necho '{credential}'\n", text(&directory));
    fs::write(directory.join(name), script).unwrap();
    fs::set_permissions(directory.join(name), fs::Permissions::from_mode(0o755)).unwrap();
    directory.join(name)
}

/// Returns who kubectl is, and what the plugin was given.
async fn log_in(proxy: &Proxy, plugin: &Path, flags: &[&str]) -> (String, Vec<String>) {
    let (file, ca) = (scratch_dir("login").join("config"), &virtual_cluster().await.cluster.ca.cert);
    let mut command = vestibule(&["kubeconfig", "--server", &proxy.client().url(), "-o", text(&file)]);
    command.args(["--certificate-authority", text(ca)]).args(flags);
    succeeds(command).await;
    assert!(!read(&file).contains("token:") && !read(&file).contains("key-data"), "{}", read(&file));
    let kubectl = Tool::Kubectl(Release::Current).path();
    let path = format!("{}:{}", text(plugin.parent().unwrap()), text(kubectl.parent().unwrap()));
    let whoami = ["auth", "whoami", "--output=jsonpath={.status.userInfo.username}"];
    let user = Kubectl::new(file).env("PATH", &path).run(&whoami).await;
    (user, read(plugin.with_file_name("arguments")).lines().map(String::from).collect())
}

#[tokio::test]
async fn kubectl_logs_in_through_oidc_login_with_what_the_file_says() {
    let provider = Provider::start().await;
    let (file, plugin) = (file_for(&provider), plugin("kubectl-oidc_login", &provider.token(json!({}))));
    let flags = ["--oidc", "--authentication-config", text(&file), "--oidc-extra-scope=email,groups"];
    let (user, arguments) = log_in(&start(&file).await, &plugin, &flags).await;
    assert_eq!(user, "oidc:7");
    let issuer = format!("--oidc-issuer-url={}", provider.url);
    let expected =
        ["get-token", &issuer, "--oidc-client-id=kubernetes", "--oidc-extra-scope=email", "--oidc-extra-scope=groups"];
    assert_eq!(arguments[..5], expected);
    assert!(arguments[5].starts_with("--certificate-authority-data=LS0t"), "{arguments:?}");
}

#[tokio::test]
async fn kubectl_logs_in_through_any_plugin_and_its_arguments_stay_text() {
    let provider = Provider::start().await;
    let plugin = plugin("my login", &provider.token(json!({})));
    let flags = ["--exec", text(&plugin), "--exec-arg", "--for=a: #b", "--exec-arg=no", "--exec-env=TEAM=1=2"];
    let (user, arguments) = log_in(&start(&file_for(&provider)).await, &plugin, &flags).await;
    assert_eq!((user.as_str(), arguments), ("oidc:7", ["--for=a: #b", "no", "1=2"].map(String::from).into()));
}

#[tokio::test]
async fn a_vclusters_kubeconfig_needs_no_right_on_the_host() {
    let provider = Provider::start().await;
    let file = file_for(&provider);
    fs::write(&file, read(&file).replace("kubernetes", "vc:{namespace}:{name}")).unwrap();
    let mut command = vestibule(&["kubeconfig", "--oidc", "--cluster=team/dev", "--server=https://k8s.example.test"]);
    command.env("VESTIBULE_AUTHENTICATION_CONFIG", file).env("KUBECONFIG", "/absent");
    let written = succeeds(command).await.stdout;
    assert!(written.contains("/clusters/team/dev") && written.contains("--oidc-client-id=vc:team:dev"), "{written}");
}

#[tokio::test]
async fn what_is_missing_is_named() {
    let file = format!("--authentication-config={}", text(&file_for(&Provider::start().await)));
    for (flags, cause) in [
        (&["--oidc"][..], "--oidc-issuer-url"),
        (&["--oidc", "--oidc-issuer-url=https://a.test"], "--oidc-client-id"),
        (&["--oidc", "--oidc-issuer-url=a.test", "--oidc-client-id=a"], "not an https URL"),
        (&["--oidc", "--oidc-issuer-url=https://a.test", &file], "to one of: https://127.0.0.1"),
        (&["--exec=aws eks get-token"], "--exec-arg"),
        (&["--oidc", "--exec=a"], "cannot be used with"),
        (&["--token-file=-", "--exec-arg=a"], "cannot be used with"),
    ] {
        fails(vestibule(&[&["kubeconfig", "--server=https://a.test"], flags].concat()), &[cause]).await;
    }
}

#[tokio::test]
async fn a_github_job_logs_in_with_no_stored_secret() {
    let (api, provider) = (virtual_cluster().await, Provider::start().await);
    let (proxy, token) = (start(&file_for(&provider)).await, provider.token(json!({})));
    let issue = move |_| std::future::ready(json_response(200, &json!({"count": 1, "value": token})));
    let github = StandIn::builder(&provider.ca.serving(&["127.0.0.1"])).serve(issue).await;

    let (file, script) = (scratch_dir("login").join("config"), read(repository("deploy/oidc/github-actions-token.sh")));
    let mut command = vestibule(&["kubeconfig", "--server", &proxy.client().url(), "-o", text(&file)]);
    command.args(["--certificate-authority", text(&api.cluster.ca.cert), "--exec-env=AUDIENCE=vcluster:a:b"]);
    command.args(["--exec", "sh", "--exec-arg=-c", "--exec-arg", &script]);
    succeeds(command).await;
    let job = Kubectl::new(file)
        .env("ACTIONS_ID_TOKEN_REQUEST_URL", &format!("https://127.0.0.1:{}/token?api-version=2.0", github.port()))
        .env("ACTIONS_ID_TOKEN_REQUEST_TOKEN", "of-the-job")
        .env("CURL_CA_BUNDLE", text(&provider.ca.cert))
        .env("NO_PROXY", "127.0.0.1");
    assert!(job.run(&["auth", "whoami"]).await.contains("oidc:7"));
    let asked = &github.requests()[0];
    assert_eq!(asked.uri.query().unwrap().to_lowercase(), "api-version=2.0&audience=vcluster%3aa%3ab");
    assert_eq!(asked.headers["authorization"], "Bearer of-the-job");
}
