//! The real kubectl, with and without `--as`, in each `--identity` mode. The apiserver's direct answer is the oracle.

use lab::{Client, Identity, virtual_cluster};
use serde_json::{Value, json};

use crate::support::proxy;

#[tokio::test]
async fn kubectl_as_gives_what_the_apiserver_itself_gives() {
    let api = virtual_cluster().await;
    let namespace = api.namespace().await;
    api.service_account(&namespace, "deputy").await;
    let deputy = format!("system:serviceaccount:{namespace}:deputy");
    let rule = |resource, name| json!({"apiGroups": [""], "verbs": ["impersonate"], "resources": [resource], "resourceNames": [name]});
    api.grant(&deputy, json!([rule("users", "alice"), rule("groups", "team")])).await;
    let token = api.token(&namespace, "deputy").await;

    let cases: [(&[&str], Option<&str>); 5] = [
        (&[], Some(&deputy)),
        (&["--as=alice"], Some("alice")),
        (&["--as=alice", "--as-group=team"], Some("alice")),
        (&["--as=bob"], None),
        (&["--as=alice", "--as-group=system:masters"], None),
    ];
    let mut proxies = Vec::new();
    for identity in Identity::ALL {
        proxies.push((identity, proxy(api).identity(identity).start().await));
    }
    for (flags, user) in cases {
        let direct = whoami(&api.client().with_token(&token), flags).await;
        assert_eq!(direct.as_ref().map(|(name, _)| name.as_str().unwrap()), user, "{flags:?}");
        for (identity, proxy) in &proxies {
            assert_eq!(whoami(&proxy.client().with_token(&token), flags).await, direct, "{identity:?} {flags:?}");
        }
    }
}

#[tokio::test]
async fn a_caller_has_its_own_rights_and_not_the_proxys() {
    let api = virtual_cluster().await;
    let namespace = api.namespace().await;
    api.service_account(&namespace, "reader").await;
    let rules = json!([{"apiGroups": [""], "verbs": ["list"], "resources": ["namespaces"]}]);
    api.grant(&format!("system:serviceaccount:{namespace}:reader"), rules).await;
    let token = api.token(&namespace, "reader").await;

    for identity in Identity::ALL {
        let proxy = proxy(api).identity(identity).start().await;
        let kubectl = proxy.client().with_token(&token).kubectl();
        let listed = kubectl.run(&["get", "namespaces", "-o", "name"]).await;
        assert!(listed.lines().any(|line| line == format!("namespace/{namespace}")), "{identity:?}: {listed}");
        let refused = kubectl.output(&["get", "secrets"], b"").await;
        assert!(refused.stderr.contains(r#":reader" cannot list resource "secrets""#), "{identity:?}: {refused:?}");
    }
}

/// The user's name and groups, or `None` if the request is forbidden.
async fn whoami(client: &Client, flags: &[&str]) -> Option<(Value, Value)> {
    let args = [&["create", "--raw=/apis/authentication.k8s.io/v1/selfsubjectreviews", "-f", "-"], flags].concat();
    let output = client.kubectl().output(&args, b"{}").await;
    if output.code != Some(0) {
        assert!(output.stderr.contains("(Forbidden)") && output.stderr.contains("impersonate"), "{output:?}");
        return None;
    }
    let mut user = serde_json::from_str::<Value>(&output.stdout).unwrap()["status"]["userInfo"].take();
    Some((user["username"].take(), user["groups"].take()))
}
