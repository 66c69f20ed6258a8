//! Gateway mode, installed: the pod does all its work with the rights that the chart gives it, and has no others.

use lab::{Client, Vcluster, host_cluster, scratch_file, unique, virtual_cluster, wait_until};
use serde_json::{Value, json};

use super::rig::{GATEWAY, Install, Running, VCLUSTER};
use crate::node::{get, items, text};

/// A vcluster in a namespace of its own, which a gateway finds by the label `group`.
async fn tenant(group: &str) -> Vcluster {
    let api = virtual_cluster().await;
    let mut vcluster = Vcluster::new(&Install::empty().await.namespace, VCLUSTER, &api.cluster, api.port());
    vcluster.service["metadata"]["labels"]["group"] = json!(group);
    vcluster
}

async fn install_paused(vcluster: &Vcluster) {
    let (host, labels) = (&host_cluster().await.admin, json!({"app": "vcluster", "release": VCLUSTER}));
    let template = json!({"metadata": {"labels": labels}, "spec": lab::pod(VCLUSTER, json!({}))["spec"]});
    let workload = json!({
        "metadata": {"name": VCLUSTER, "labels": labels, "annotations": {"loft.sh/paused": "true"}},
        "spec": {"replicas": 0, "selector": {"matchLabels": labels}, "template": template},
    });
    host.create(&format!("/apis/apps/v1/namespaces/{}/statefulsets", vcluster.namespace), &workload).await;
    drop(vcluster.install(host).await);
}

async fn await_state(gateway: &Running, vcluster: &Vcluster, state: &str) {
    let name = format!("{} ", vcluster.id());
    wait_until(&format!("{name}to be {state}"), || async {
        let listed = gateway.pod.run("vestibule", &["vestibule", "clusters"]).await;
        listed.lines().any(|line| line.starts_with(&name) && line.contains(state))
    })
    .await;
}

/// What the gateway's account may do in this namespace and the default account may not, as `verb resource`.
async fn rights(gateway: &Install, namespace: &str) -> Vec<String> {
    let host = host_cluster().await;
    let of = async |account| {
        let client = host.client().with_token(host.token(&gateway.namespace, account).await);
        let review = json!({"spec": {"namespace": namespace}});
        let review = client.create("/apis/authorization.k8s.io/v1/selfsubjectrulesreviews", &review).await;
        let mut rights = Vec::new();
        for rule in items(&review["status"]["resourceRules"]) {
            for resource in items(&rule["resources"]) {
                rights.extend(items(&rule["verbs"]).map(|verb| format!("{} {}", text(verb), text(resource))));
            }
        }
        rights.sort();
        rights
    };
    let everyones = of("default").await;
    of("vestibule").await.into_iter().filter(|right| !everyones.contains(right)).collect()
}

const EVERYWHERE: &str = "create tokenreviews";
const WATCHED: &str = "create events, create tokenreviews, get deployments, get secrets, get statefulsets, \
                       list secrets, list services, watch secrets, watch services";

fn only_in(namespaces: &[&str]) -> String {
    format!("discovery.allNamespaces=false,discovery.namespaces={{{}}}", namespaces.join(","))
}

async fn paths_ca(gateway: &Install) -> Value {
    gateway.object("/api/v1", "configmaps/vestibule-ca").await["data"]["ca.crt"].clone()
}

#[tokio::test]
async fn the_rights_are_enough_to_serve_to_tell_a_pause_and_to_report_it() {
    let (api, host) = (virtual_cluster().await, host_cluster().await);
    for is_listed in [true, false] {
        let group = unique("group");
        let (up, down) = (tenant(&group).await, tenant(&group).await);
        let _relay = up.install(&host.admin).await;
        install_paused(&down).await;
        let install = Install::empty().await;
        let listed = only_in(&[&up.namespace, &down.namespace]);
        let found = format!("discovery.domain=k8s.test,discovery.selector=group={group},discovery.maxClusters=5");
        let values = [GATEWAY, &found, &listed];
        let gateway = install.start(&values[..if is_listed { 3 } else { 2 }]).await;
        await_state(&gateway, &up, "Ready").await;
        await_state(&gateway, &down, "Paused").await;

        let by_name = gateway.client.with_server_name(&format!("{VCLUSTER}.{}.k8s.test", up.namespace));
        assert_eq!(by_name.with_certificate(&api.cluster.admin).whoami().await.unwrap()["username"], "admin");
        let neighbour = by_name.with_token(host.token(&up.namespace, "default").await).whoami().await.unwrap();
        assert_eq!(neighbour["username"], format!("host:system:serviceaccount:{}:default", up.namespace));
        assert_eq!(by_name.with_token(host.token(&install.namespace, "default").await).whoami().await, Err(403));

        // The command of the notes behind a route that terminates TLS.
        let inside = api.namespace().await;
        api.service_account(&inside, "reader").await;
        let (cluster, account) = (format!("--cluster={}", up.id()), format!("--service-account={inside}/reader"));
        let command = ["vestibule", "kubeconfig", &cluster, "--server=https://vestibule", &account];
        let config = gateway.pod.run("vestibule", &command).await;
        let config: Value = serde_saphyr::from_str(&config).unwrap();
        let path = text(&config["clusters"][0]["cluster"]["server"]).strip_prefix("https://vestibule").unwrap();
        let by_path = Client::new(gateway.client.port, scratch_file("ca.crt", text(&paths_ca(&install).await)));
        let by_path = by_path.with_server_name("vestibule").with_token(text(&config["users"][0]["user"]["token"]));
        by_path.get(&format!("{path}/api")).await.expect(200);

        let events = down.path("events");
        wait_until("an Event", || async { items(&get(&host.admin, &events).await["items"]).len() > 0 }).await;
        assert_eq!(rights(&install, &up.namespace).await.join(", "), WATCHED);
        assert_eq!(rights(&install, &install.namespace).await.join(", "), if is_listed { EVERYWHERE } else { WATCHED });
    }
}

#[tokio::test]
async fn an_upgrade_keeps_the_ca_for_paths_and_takes_back_the_rights_in_a_dropped_namespace() {
    let (install, kept, dropped) = (Install::empty().await, Install::empty().await, Install::empty().await);
    install.helm(&[GATEWAY, &only_in(&[&kept.namespace, &dropped.namespace])]).await;
    let ca = paths_ca(&install).await;
    assert!(text(&ca).starts_with("-----BEGIN CERTIFICATE-----"));

    install.upgrade(&[GATEWAY, &only_in(&[&kept.namespace])]).await;
    assert_eq!(paths_ca(&install).await, ca);
    assert_eq!(rights(&install, &kept.namespace).await.join(", "), WATCHED);
    wait_until("the end of its rights", || async { rights(&install, &dropped.namespace).await == [EVERYWHERE] }).await;
}
