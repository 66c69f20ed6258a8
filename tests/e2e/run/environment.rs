//! The command's kubeconfig and variables, and what is left of them.

use std::fs;

use lab::{Port, Release, Tool, scratch_dir, scratch_file, virtual_cluster};
use serde_json::json;

use super::{Running, WHOAMI, edited, run, shell, succeeds};
use crate::support::output;

#[tokio::test]
async fn the_context_keeps_its_name_and_namespace_and_no_other_is_reached() {
    let first = virtual_cluster().await.admin.kubeconfig();
    let context = json!({"name": "shop: é", "context": {"cluster": "lab", "user": "lab", "namespace": "shop"}});
    let second = scratch_file("kubeconfig", json!({"contexts": [context]}).to_string());
    let list = format!("{}:{}", first.display(), second.display());
    let script = "kubectl --context 'shop: é' create configmap a --dry-run=client -ojsonpath={.metadata.name}
                  kubectl config view --minify -ojsonpath=' {..namespace} '
                  stat -c %a $KUBECONFIG ${KUBECONFIG%/*}
                  ! kubectl --context lab get namespaces";
    let output = succeeds(run(list, &["--context=shop: é"], &["sh", "-c", script])).await;
    assert_eq!(output.stdout, "a shop 600\n700\n");
    assert!(output.stderr.contains("lab"), "{output:?}");
}

#[tokio::test]
async fn a_change_of_the_current_context_leaves_the_command_in_its_own() {
    let api = virtual_cluster().await;
    let (rotated, other) = (api.token_for_role("cluster-admin").await, api.token_for_role("cluster-admin").await);
    let name = api.client().with_token(&rotated).whoami().await.unwrap()["username"].take();
    let before = api.client().with_token(api.token_for_role("cluster-admin").await).kubeconfig();
    let after = edited(&api.client().with_token(rotated), |config| {
        config["users"].as_array_mut().unwrap().push(json!({"name": "b", "user": {"token": other}}));
        let context = json!({"name": "b", "context": {"cluster": "lab", "user": "b"}});
        config["contexts"].as_array_mut().unwrap().push(context);
        config["current-context"] = json!("b");
    });
    let mut running = Running::start(shell(&before, &format!("while read _; do {}; done", WHOAMI)));
    running.press_enter().await;
    let first = running.line().await;
    fs::rename(after, before).unwrap();
    let changed = async {
        loop {
            running.press_enter().await;
            match running.line().await {
                same if same == first => tokio::time::sleep(std::time::Duration::from_millis(500)).await,
                new => return new,
            }
        }
    };
    assert_eq!(lab::soon("the reload", changed).await, name);
}

#[tokio::test]
async fn what_would_lead_elsewhere_is_refused_before_the_command_runs() {
    let api = virtual_cluster().await;
    let (kubeconfig, another) = (api.admin.kubeconfig(), api.client().kubeconfig());
    for (flags, argument, (variable, value), named) in [
        (&[][..], "--kubeconfig=a", ("A", ""), "--kubeconfig"),
        (&[], "--kube-apiserver", ("A", ""), "--kube-apiserver"),
        (&[], "", ("HELM_KUBEAPISERVER", "https://a.test"), "HELM_KUBEAPISERVER"),
        (&[], "", ("HELM_KUBECONTEXT", "other"), "HELM_KUBECONTEXT"),
        (&[], "", ("KUBE_CONFIG_PATH", another.to_str().unwrap()), "KUBE_CONFIG_PATH"),
        (&[], "", ("KUBE_CONFIG", another.to_str().unwrap()), "KUBE_CONFIG"),
        (&["--emulated-version=user:ann=1.20"], "", ("A", ""), "agent:"),
        (&["--listen=:1"], "", ("A", ""), "--listen"),
    ] {
        let mut command = run(&kubeconfig, flags, &["echo", argument]);
        command.env(variable, value);
        let output = output(command, b"").await;
        assert!(output.code == Some(2) && output.stdout.is_empty() && output.stderr.contains(named), "{output:?}");
    }

    let mut agreeing =
        run(&kubeconfig, &[], &["sh", "-c", "test $KUBE_CONFIG_PATH = $KUBECONFIG", "--", "--kubeconfig"]);
    agreeing.env("KUBE_CONFIG_PATH", &kubeconfig).env("HELM_KUBECONTEXT", "lab").env("HELM_KUBETOKEN", "");
    agreeing.env("KUBE_CONFIG", "a pipeline's own text");
    succeeds(agreeing).await;
}

#[tokio::test]
async fn a_forward_proxy_is_not_used_for_loopback() {
    let (api, closed) = (virtual_cluster().await, Port::reserve());
    let script = "echo $no_proxy; curl -sko /dev/null -w %{http_code} $(kubectl config view -ojsonpath={..server})";
    let mut command = shell(api.admin.kubeconfig(), script);
    command.env("HTTPS_PROXY", format!("http://127.0.0.1:{}", closed.number())).env("NO_PROXY", "a.test");
    assert_eq!(succeeds(command).await.stdout, "a.test,127.0.0.1\n401");
}

#[tokio::test]
async fn no_cache_or_other_file_stays() {
    let api = virtual_cluster().await;
    let manifest = "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: a}";
    for release in [Release::V1_17, Release::Current] {
        let (folder, kubectl) = (scratch_dir("home"), Tool::Kubectl(release).path());
        let namespace = api.namespace().await;
        let words = [kubectl.to_str().unwrap(), "create", "-f-", "-n", &namespace];
        let mut command = run(api.admin.kubeconfig(), &[], &words);
        command.env("HOME", &folder).env("TMPDIR", &folder);
        let output = output(command, manifest.as_bytes()).await;
        assert_eq!((output.code, output.stderr.as_str()), (Some(0), ""));
        let left: Vec<_> = fs::read_dir(&folder).unwrap().map(|entry| entry.unwrap().path()).collect();
        assert!(left.is_empty(), "{release:?}: {left:?}");
    }
}
