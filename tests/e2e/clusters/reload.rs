//! Editing the clusters file under a running proxy.

use lab::{host_cluster, virtual_cluster, wait_until};
use serde_json::json;

use super::{ClustersFile, clusters_file, entry, serve_file, served};

#[tokio::test]
async fn adding_changing_and_removing_a_cluster_leaves_anothers_watch_alone() {
    let (blue, green) = tokio::join!(virtual_cluster(), host_cluster());
    let steady = entry("blue", blue, json!({"pathPrefix": "/blue"}));
    let file = ClustersFile::new(&[&steady]);
    let proxy = serve_file(&blue.cluster, &file.0).start().await;
    let [at_blue, at_green] = [blue, green].map(|api| proxy.client().with_certificate(&api.cluster.admin));
    let maps = format!("/blue/api/v1/namespaces/{}/configmaps", blue.namespace().await);
    let mut watch = at_blue.get(&format!("{maps}?watch=true")).stream().await;
    let mut still_watches = async |name: &str| {
        at_blue.create(&maps, &json!({"metadata": {"name": name}})).await;
        assert_eq!(watch.event().await["object"]["metadata"]["name"], name);
    };

    file.replace(&clusters_file(&[&entry("green", green, json!({"pathPrefix": "/green"})), &steady]));
    served(&at_green, "/green").await;
    still_watches("added").await;

    let quiet = format!("/api/v1/namespaces/{}/configmaps?watch=true", green.namespace().await);
    let mut moved = at_green.get(&format!("/green{quiet}")).stream().await;
    file.replace(&clusters_file(&[&steady, &entry("green", green, json!({"pathPrefix": "/moved"}))]));
    served(&at_green, "/moved").await;
    assert_eq!((moved.status.as_u16(), moved.line().await), (200, None));
    at_green.get("/green/api").await.expect_status_object(404);
    still_watches("changed").await;

    let mut removed = at_green.get(&format!("/moved{quiet}")).stream().await;
    file.replace(&clusters_file(&[&steady]));
    assert_eq!((removed.status.as_u16(), removed.line().await), (200, None));
    wait_until("404", || async { at_green.get("/moved/api").await.status == 404 }).await;
    still_watches("removed").await;
}

#[tokio::test]
async fn a_bad_edit_keeps_the_last_good_file_and_a_good_one_then_counts() {
    let blue = virtual_cluster().await;
    let good = entry("blue", blue, json!({"pathPrefix": "/blue"}));
    let file = ClustersFile::new(&[&good]);
    let proxy = serve_file(&blue.cluster, &file.0).start().await;
    let admin = proxy.client().with_certificate(&blue.cluster.admin);
    let maps = format!("/blue/api/v1/namespaces/{}/configmaps", blue.namespace().await);
    let mut watch = admin.get(&format!("{maps}?watch=true")).stream().await;

    let moved = entry("blue", blue, json!({"pathPrefix": "/moved"}));
    for (edit, logged) in [
        (clusters_file(&[&moved]).replace("pathPrefix", "pathPrefx"), "unknown key"),
        (clusters_file(&[&moved]).replace("vestibule/v1", "vestibule/v9"), "is not known to this release"),
        ("clusters: [".into(), "correct the YAML there"),
    ] {
        file.replace(&edit);
        assert!(proxy.log_line(logged).await.contains("the last good one stays in use"));
        admin.get("/moved/api").await.expect_status_object(404);
        let created = admin.create(&maps, &json!({"metadata": {"generateName": "a"}})).await;
        assert_eq!(watch.event().await["object"]["metadata"]["name"], created["metadata"]["name"]);
    }
    file.replace(&clusters_file(&[&moved]));
    served(&admin, "/moved").await;
}

#[tokio::test]
async fn with_no_clusters_it_is_ready_answers_404_and_waits_for_one() {
    let (blue, file) = (virtual_cluster().await, ClustersFile::new(&[]));
    let proxy = serve_file(&blue.cluster, &file.0).start().await;
    let admin = proxy.client().with_certificate(&blue.cluster.admin);
    assert!(admin.get("/api").await.expect_status_object(404).contains("no cluster"));
    let mut doctor = crate::cli::vestibule(&["doctor", "--config"]);
    doctor.arg(&file.0);
    let report = crate::support::output(doctor, b"").await;
    assert!(report.code == Some(0) && report.stdout.contains("lists no cluster"), "{}", report.stdout);

    file.replace(&clusters_file(&[&entry("blue", blue, json!({}))]));
    served(&admin, "").await;
    file.replace(&clusters_file(&[]));
    wait_until("removal", || async { admin.get("/api").await.status == 404 }).await;
    assert!(proxy.is_ready().await);
}

#[tokio::test]
async fn at_the_start_an_unknown_key_gets_its_line_and_the_nearest_name() {
    let file = ClustersFile::new(&[]);
    file.replace("# ours\napiVersion: vestibule/v1\nclusters:\n- name: a\n  kubeconfig: a\n  clusterDomian: x\n");
    let proxy = serve_file(&lab::Cluster::signing_with("unused", lab::Algorithm::Es256), &file.0).spawn();
    assert_eq!(proxy.process.wait().await.code(), Some(2));
    let expected = r#"line 6: unknown key "clusterDomian"
  fix: the nearest known key is "clusterDomain""#;
    assert_eq!(proxy.log(), format!("error: {}: {expected}\n", file.0.display()));
}

#[tokio::test]
async fn emptying_an_allow_list_locks_its_last_member_out() {
    let (blue, host) = tokio::join!(virtual_cluster(), host_cluster());
    let namespace = host.namespace().await;
    host.service_account(&namespace, "ci").await;
    let allowing =
        |users| entry("blue", blue, json!({"hostKubeconfig": host.admin.kubeconfig(), "hostAllowUsers": users}));
    let member = allowing(json!(format!("system:serviceaccount:{namespace}:ci")));
    let file = ClustersFile::new(&[&member]);
    let proxy = serve_file(&blue.cluster, &file.0).start().await;
    let ci = proxy.client().with_token(host.token(&namespace, "ci").await);
    for nobody in [json!([]), json!(null)] {
        file.replace(&clusters_file(&[&member]));
        wait_until("admission", || async { ci.whoami().await.is_ok() }).await;
        file.replace(&clusters_file(&[&allowing(nobody)]));
        wait_until("refusal", || async { ci.whoami().await == Err(403) }).await;
    }
}

#[tokio::test]
async fn a_removed_clusters_requests_reach_no_other_until_one_is_given_its_route() {
    let api = virtual_cluster().await;
    let named = |cluster, name| entry(cluster, api, json!({"serverNames": name}));
    let at_a_path = entry("red", api, json!({"pathPrefix": "/red"}));
    let file = ClustersFile::new(&[&named("green", "green.test"), &at_a_path]);
    let proxy = serve_file(&api.cluster, &file.0).start().await;
    let admin = proxy.client().with_certificate(&api.cluster.admin).with_server_name("localhost");
    let for_green = || admin.get("/api").header("host", "green.test");
    wait_until("green", || async { for_green().await.status == 200 }).await;

    // blue would get them as the sole cluster, and then by the handshake's name.
    for (blue, other_host) in [(entry("blue", api, json!({})), "any.test"), (named("other", "localhost"), "localhost")]
    {
        file.replace(&clusters_file(&[&blue]));
        let ready = format!("/readyz/{}", blue["name"].as_str().unwrap());
        wait_until("the new cluster", || async { proxy.admin(&ready).await.status == 200 }).await;
        admin.get("/api").header("host", other_host).await.expect(200);
        assert!(for_green().await.expect_status_object(404).contains("no cluster"));
        admin.get("/red/api").header("host", other_host).await.expect(404);
    }
    file.replace(&clusters_file(&[&named("heir", "green.test")]));
    wait_until("the heir", || async { for_green().await.status == 200 }).await;
}

#[tokio::test]
async fn a_file_does_not_grow_to_two_clusters_while_a_login_has_no_rule() {
    let (api, provider) = tokio::join!(virtual_cluster(), lab::Provider::start());
    let [blue, green] = ["blue", "green"].map(|name| entry(name, api, json!({"pathPrefix": format!("/{name}")})));
    let file = ClustersFile::new(&[&blue]);
    let proxy = serve_file(&api.cluster, &file.0).file("--authentication-config", crate::oidc::file_for(&provider));
    let proxy = proxy.start().await;
    file.replace(&clusters_file(&[&blue, &green]));
    assert!(proxy.log_line("no rule says who may enter").await.contains("the last good one stays in use"));
    proxy.client().with_token(provider.token(json!({}))).get("/green/api").await.expect_status_object(404);
}
