//! `vestibule report`

use lab::{Output, Proxy, Release, claims_of, command, virtual_cluster};
use serde_json::{Value, json};

use crate::support::{VESTIBULE, output, proxy, root_client};

async fn report(admin_port: u16, format: &str) -> Output {
    let mut report = command(VESTIBULE);
    report.args(["report", "-o", format]).env("VESTIBULE_ADMIN_LISTEN", format!("127.0.0.1:{admin_port}"));
    output(report, b"").await
}

async fn json_report(proxy: &Proxy) -> Value {
    serde_json::from_str(&report(proxy.admin_port(), "json").await.stdout).unwrap()
}

#[tokio::test]
async fn each_client_is_listed_with_what_it_needs_whether_or_not_it_is_served() {
    let api = virtual_cluster().await;
    for (mode, status) in [("never", 404), ("always", 200)] {
        let proxy = proxy(api).flags([format!("--removed-apis={mode}"), "--repair-pod-priority".into()]).start().await;
        assert!(report(proxy.admin_port(), "table").await.stderr.contains("No client has needed a repair"));
        let client = root_client(&proxy, api).await.with_user_agent("old/1 \u{9b}2J\u{202e}");
        let namespace = api.namespace().await;
        for _ in 0..3 {
            client.get(&format!("/apis/extensions/v1beta1/namespaces/{namespace}/deployments")).await.expect(status);
        }
        client.create(&format!("/api/v1/namespaces/{namespace}/pods"), &lab::pod("a", json!({"priority": 7}))).await;
        let mut claims = claims_of(client.token.as_ref().unwrap());
        claims["kubernetes.io"]["warnafter"] = json!(1);
        client.with_token(api.cluster.signing_key.sign(&claims)).get("/api").await.expect(200);
        client.with_user_agent("kubectl/v1.34.0").get("/api/v1/namespaces/default").await.expect(200);

        let listed = json_report(&proxy).await;
        let rows = listed["clients"].as_array().unwrap();
        let needs: Vec<_> = rows.iter().map(|row| row["need"].as_str().unwrap()).collect();
        assert_eq!(needs, ["removed-api", "stale-token", "pod-priority", "self-link"]);
        assert!(rows.iter().all(|row| row["user"] == claims["sub"] && row["agent"] == "old/1 \u{9b}2J\u{202e}"));
        let removed = ["apiVersion", "resource", "removedIn", "count", "moveTo"].map(|key| rows[0][key].clone());
        assert_eq!(json!(removed), json!(["extensions/v1beta1", "deployments", "1.16", 3, "apps/v1"]));

        let table = report(proxy.admin_port(), "table").await.stdout;
        assert!(table.starts_with("CLUSTER") && table.contains("extensions/v1beta1 deployments (removed in 1.16)"));
        for printed in [table, report(proxy.admin_port(), "json").await.stdout] {
            assert!(printed.contains(r"old/1 \u009b2J\u202e"), "{printed}");
        }
        assert!(!proxy.admin("/metrics").await.text().contains("old/1"));
        proxy.admin("/report").await.expect(404);
    }
}

#[tokio::test]
async fn a_client_that_changes_its_agent_crowds_out_nobody() {
    let api = virtual_cluster().await;
    let proxy = proxy(api).start().await;
    let (noisy, other) = (root_client(&proxy, api).await.pinned().await, root_client(&proxy, api).await);
    for (client, agents) in [(&noisy, 140), (&other, 1)] {
        for agent in 0..agents {
            client.with_user_agent(&format!("agent-{agent}")).get("/apis/batch/v1beta1/cronjobs").await.expect(404);
        }
    }
    let listed = json_report(&proxy).await;
    assert_eq!((listed["clients"].as_array().unwrap().len(), &listed["omitted"]), (129, &json!(12)));
}

#[tokio::test]
async fn without_a_proxy_it_says_where_to_run() {
    let failed = report(lab::Port::reserve().number(), "table").await;
    assert!(failed.code == Some(2) && failed.stderr.contains("kubectl exec"), "{}", failed.stderr);
}

#[tokio::test]
async fn a_current_client_is_told_of_its_manifest_and_not_to_upgrade() {
    let api = virtual_cluster().await;
    let proxy = proxy(api).flags(["--removed-apis=always", "--self-link=always"]).start().await;
    let client = root_client(&proxy, api).await;
    for agent in ["Helm/4.2.0", "kube-controller-manager/v1.34.3", "kubectl/v1.34.3", "unknown/1"] {
        client.with_user_agent(agent).get("/apis/batch/v1beta1/cronjobs").await.expect(200);
    }
    let listed = json_report(&proxy).await;
    let rows = listed["clients"].as_array().unwrap().iter().map(|row| [&row["agent"], &row["moveTo"]]);
    let expected = json!([
        ["Helm/4.2.0", "batch/v1, in its manifests"],
        ["kube-controller-manager/v1.34.3", "nothing, since it only follows discovery"],
        ["kubectl/v1.34.3", "batch/v1, in its manifests"],
        ["unknown/1", "batch/v1"],
        ["unknown/1", "nothing, if it also works when --self-link-never names it"],
    ]);
    assert_eq!(json!(Vec::from_iter(rows)), expected);
}

#[tokio::test]
async fn the_log_names_an_old_kubectl_once_that_discovery_turns_away() {
    let api = virtual_cluster().await;
    let proxy = proxy(api).flag("--emulated-version=agent:kubectl/v1.18*=1.18").start().await;
    let client = root_client(&proxy, api).await;
    client.with_user_agent("kubectl/v1.18.0").get("/apis").await.expect(200);
    let manifest = b"apiVersion: extensions/v1beta1\nkind: Ingress\nmetadata: {name: a}";
    for release in [Release::Current, Release::V1_17, Release::V1_17] {
        let refused = client.kubectl().release(release).output(&["apply", "-f-"], manifest).await;
        assert!(refused.stderr.contains("no matches for kind"), "{}", refused.stderr);
    }
    client.with_user_agent("kubectl/v1.34.3").get("/apis/batch/v1beta1/cronjobs").await.expect(404);
    assert!(proxy.log_line("a client calls").await.contains("change the manifest, or"));

    let log = proxy.log();
    let lines = Vec::from_iter(log.lines().filter(|line| line.contains("an old kubectl")));
    assert_eq!(lines.len(), 1, "{log}");
    for words in ["kubectl/v1.17", "extensions/v1beta1", "--emulated-version"] {
        assert!(lines[0].contains(words), "{log}");
    }
}
