//! The Helm chart, installed on a real host under the restricted profile, with its pod run on this machine.

mod access;
mod alerts;
mod discovery;
mod discovery_rights;
mod extras;
mod gateway;
mod ingress;
mod labels;
mod load_balancer;
mod memory;
mod network_policy;
mod notes;
mod oidc;
mod removed_apis;
pub mod rig;
mod service_account;
mod shutdown;
mod trust;
mod upgrade;
mod values;
mod vcluster;

use lab::{Ca, Client, host_cluster, virtual_cluster};
use serde_json::json;

use self::rig::{DOMAIN, Install, VCLUSTER, read};
use crate::node::{self, text};

#[tokio::test]
async fn the_name_of_the_vcluster_is_enough() {
    let install = Install::beside_vcluster("server-ca", "client-ca").await;
    install.helm(&[]).await;
    let deployment = install.object("/apis/apps/v1", "deployments/vestibule").await;
    assert_eq!(deployment["spec"]["replicas"], 2);
    install.object("/apis/policy/v1", "poddisruptionbudgets/vestibule").await;
    assert_eq!(install.cluster_roles().await, json!([]));

    let pod = install.pod().await;
    let files = pod
        .run("vestibule", &["find", "-L", "/var/run/", "-name", "..*", "-prune", "-o", "-type", "f", "-printf", "%f\n"])
        .await;
    let mut files: Vec<_> = files.lines().collect();
    files.sort();
    let needed = "client-ca.crt front-proxy-client.crt front-proxy-client.key kubeconfig server-ca.crt server-ca.key";
    assert_eq!(files.join(" "), needed);
    let upstream = pod.run("vestibule", &["printenv", "VESTIBULE_UPSTREAM_URL"]).await;
    assert_eq!(upstream.trim(), format!("https://vestibule-upstream.{}.svc", install.namespace));
}

#[tokio::test]
async fn the_pod_serves_users_and_the_vclusters_own_pods() {
    let api = virtual_cluster().await;
    // vcluster's Secret has the first layout since 0.25.
    for (server_ca, client_ca) in [("server-ca", "client-ca"), ("ca", "ca")] {
        let install = Install::beside_vcluster(server_ca, client_ca).await;
        let running = install.run(&["ingress.enabled=true", "ingress.host=api.example.com"]).await;
        let admin = running.client.with_certificate(&api.cluster.admin);
        assert_eq!(admin.with_server_name("api.example.com").whoami().await.unwrap()["username"], "admin");

        let namespace = api.namespace().await;
        api.service_account(&namespace, "coredns").await;
        let audience = json!({"audiences": [format!("https://kubernetes.default.svc.{DOMAIN}")]});
        let coredns = running.client.with_token(api.token_with(&namespace, "coredns", audience).await);
        let service = install.object("/api/v1", &format!("services/{VCLUSTER}")).await;
        for name in [text(&service["spec"]["clusterIP"]), "kubernetes", &format!("kubernetes.default.svc.{DOMAIN}")] {
            let user = coredns.with_server_name(name).whoami().await.unwrap();
            assert_eq!(user["username"], format!("system:serviceaccount:{namespace}:coredns"));
        }
        let host_token = host_cluster().await.token(&install.namespace, "default").await;
        assert_eq!(running.client.with_token(host_token).whoami().await, Err(401));
    }
}

#[tokio::test]
async fn the_host_fallback_has_its_right_and_admits_only_this_namespace() {
    let (host, install) = (host_cluster().await, Install::beside_vcluster("server-ca", "client-ca").await);
    let running = install.run(&["hostFallback.enabled=true"]).await;
    let rules = json!([{"verbs": ["create"], "apiGroups": ["authentication.k8s.io"], "resources": ["tokenreviews"]}]);
    assert_eq!(install.cluster_roles().await[0]["rules"], rules);

    let neighbour = running.client.with_token(host.token(&install.namespace, "default").await);
    let name = format!("host:system:serviceaccount:{}:default", install.namespace);
    assert_eq!(neighbour.whoami().await.unwrap()["username"], name);
    let elsewhere = node::namespace(host, "restricted").await;
    assert_eq!(running.client.with_token(host.token(&elsewhere, "default").await).whoami().await, Err(403));
}

#[tokio::test]
async fn a_finished_certificate_is_served_without_the_key_of_the_ca() {
    let (install, ca) = (Install::beside_vcluster("server-ca", "client-ca").await, Ca::new("cert-manager"));
    let pair = ca.serving(&["127.0.0.1"]);
    install.secret("serving", [("tls.crt", read(&pair.cert)), ("tls.key", read(&pair.key))]).await;
    let running = install.run(&["tls.secretName=serving"]).await;
    let admin = Client::new(running.client.port, &ca.cert).with_certificate(&virtual_cluster().await.cluster.admin);
    assert_eq!(admin.whoami().await.unwrap()["username"], "admin");
    assert!(!running.pod.volume("vcluster").join("server-ca.key").exists());
}

#[tokio::test]
async fn impersonation_works_without_the_front_proxy_key() {
    let install = Install::beside_vcluster("server-ca", "client-ca").await;
    let running = install.run(&["identity=impersonate"]).await;
    let admin = running.client.with_certificate(&virtual_cluster().await.cluster.admin);
    assert_eq!(admin.whoami().await.unwrap()["username"], "admin");
    assert!(!running.pod.volume("vcluster").join("front-proxy-client.key").exists());
}
