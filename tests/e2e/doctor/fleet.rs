//! Several clusters: the text has each problem once, and the JSON has every finding.

use lab::{Port, Vcluster, host_cluster, scratch_dir, scratch_file, unique, virtual_cluster, wait_until};
use serde_json::json;

use super::Doctor;
use crate::cli::vestibule;
use crate::clusters::{clusters_file, entry};
use crate::support::output;

fn doctor() -> Doctor {
    let doctor = vestibule(&["doctor", "--ignore=removed-apis,priority-class", "--review-timeout=60s"]);
    Doctor(doctor).file("--cert-dir", scratch_dir("state"))
}

fn entries(text: &str) -> Vec<&str> {
    text.lines().filter(|line| !line.starts_with(' ')).collect()
}

#[tokio::test]
async fn clusters_that_are_down_at_different_addresses_are_one_entry() {
    let (api, nowhere) = (virtual_cluster().await, [(); 7].map(|()| Port::reserve()));
    let mut clusters = vec![entry("sound", api, json!({"pathPrefix": "/sound"}))];
    for (index, port) in nowhere.iter().enumerate() {
        let settings = json!({"pathPrefix": format!("/{index}"), "upstreamUrl": format!("https://127.0.0.1:{port}")});
        clusters.push(entry(&format!("down-{index}"), api, settings));
    }
    let file = scratch_file("clusters.yaml", clusters_file(&Vec::from_iter(&clusters)));
    let doctor = || Doctor(vestibule(&["doctor", "--ignore=removed-apis"])).file("--config", &file);

    let printed = output(doctor().0, b"").await;
    let [problem, summary] = entries(&printed.stdout)[..] else { panic!("{}", printed.stdout) };
    assert!(problem.starts_with("FAIL  upstream") && problem.contains(&nowhere[0].to_string()), "{problem}");
    assert!(summary.starts_with("8 clusters, 7 with problems: 7 failed, 0 warned"), "{summary}");
    let names = "7 clusters: down-0, down-1, down-2, down-3, down-4 and 2 more (shown for the first)";
    assert!(printed.code == Some(3) && printed.stdout.contains(names), "{}", printed.stdout);

    assert_eq!(doctor().ends_with(3).await.has("keys", "ok", "from the upstream").problems().len(), 7);
    assert!(output(doctor().flag("--cluster=sound").0, b"").await.stdout.contains("\nok    keys"));
}

#[tokio::test]
async fn a_clusters_name_counts_only_as_a_whole_word() {
    let folder = scratch_dir("absent");
    let problems = async |clusters: [(&str, &str); 2]| {
        let clusters = clusters.map(
            |(name, file)| json!({"name": name, "pathPrefix": format!("/{name}"), "kubeconfig": folder.join(file)}),
        );
        let file = scratch_file("clusters.yaml", clusters_file(&Vec::from_iter(&clusters)));
        let text = output(Doctor(vestibule(&["doctor"])).file("--config", file).0, b"").await.stdout;
        assert!(text.contains("2 clusters, 2 with problems"), "{text}");
        entries(&text).len() - 1
    };
    assert_eq!(problems([("dev", "devices/dev"), ("device", "devices/device")]).await, 1);
    assert_eq!(problems([("a", "bat"), ("i", "bit")]).await, 2);
}

#[tokio::test]
async fn vclusters_share_an_entry_only_if_they_have_the_same_problem() {
    let (host, api) = tokio::join!(host_cluster(), virtual_cluster());
    let namespace = host.namespace().await;
    let vcluster = |name| Vcluster::new(&namespace, name, &api.cluster, api.port());
    let _relay = vcluster("sound").install(&host.admin).await;
    for pending in ["a", "pending"].map(vcluster) {
        host.admin.create(&pending.path("services"), &pending.service).await;
    }
    for down in ["down", "gone"].map(vcluster) {
        // Nothing listens at the Service's address, since no relay is started.
        host.admin.create(&down.path("services"), &down.service).await;
        down.write_secrets(&host.admin).await;
    }

    let doctor = doctor().flag("--discover-vclusters").flag(&format!("--discovery-namespaces={namespace}"));
    let text = output(doctor.file("--discovery-kubeconfig", host.admin.kubeconfig()).0, b"").await.stdout;
    assert_eq!(entries(&text).len(), 3, "{text}");
    for words in [
        format!("2 clusters: {namespace}/a, {namespace}/pending"),
        format!("2 clusters: {namespace}/down, {namespace}/gone"),
        format!("5 clusters on {}", host.admin.url()),
    ] {
        assert!(text.contains(&words), "no {words:?} in: {text}");
    }
}

#[tokio::test]
async fn host_authorization_needs_the_right_to_follow_roles_and_bindings() {
    let (host, user) = (host_cluster().await, unique("gateway"));
    let rules = json!([
        {"apiGroups": [""], "resources": ["services", "secrets"], "verbs": ["get", "list", "watch"]},
        {"apiGroups": ["authorization.k8s.io"], "resources": ["subjectaccessreviews"], "verbs": ["create"]},
    ]);
    host.grant(&user, rules).await;
    let own = host.client().with_certificate(&host.cluster.ca.client(&user, &[])).kubeconfig();
    let namespaces = format!("--discovery-namespaces={},{}", host.namespace().await, host.namespace().await);
    let doctor = || {
        let doctor = doctor().flag("--discover-vclusters").flag("--host-authorization").flag(&namespaces);
        doctor.file("--discovery-kubeconfig", &own)
    };

    let report = doctor().ends_with(1).await;
    report.has("host-rbac", "failure", "watch clusterrolebindings, list roles, list rolebindings, watch roles");
    let manifest = report.findings().iter().find_map(|finding| finding["manifest"].as_str()).unwrap();
    let manifest = scratch_file("rbac.yaml", manifest);
    lab::Kubectl::new(host.admin.kubeconfig()).run(&["apply", "-f", crate::cli::text(&manifest)]).await;
    wait_until("the cure", || async { output(doctor().0, b"").await.code == Some(0) }).await;
}
