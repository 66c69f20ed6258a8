//! The audiences that the proxy learns from its upstream.

use futures_util::future::join_all;
use lab::{Cluster, ISSUER, claims_of, virtual_cluster, wait_until};
use serde_json::json;

use super::{changed, pod_token, refused, reviews};
use crate::support::{VESTIBULE, output, proxy};

const MANAGED: &str = "https://kubernetes.default.svc";

#[tokio::test]
async fn each_list_costs_one_review_and_a_restart_with_other_audiences_is_followed() {
    let api = Cluster::new("managed").apiserver().flag(format!("--api-audiences={MANAGED}")).start().await;
    let proxy = proxy(&api).flag("--review-timeout=60s").start().await;
    let (claims, key) = (claims_of(&pod_token(&api).await.1), api.cluster.signing_key.clone());
    let client = |changes| proxy.client().with_token(key.sign(&changed(&claims, changes)));

    // A token that is bad for another reason must not spoil its audiences for the rest.
    let lost = changed(&claims["kubernetes.io"], json!({"pod": {"name": "lost", "uid": "1"}}));
    refused(&proxy, &client(json!({"kubernetes.io": lost})), "pod_gone").await;
    for (audiences, is_accepted, reviewed) in [
        (json!([MANAGED]), true, 1.0),
        (json!([ISSUER]), false, 2.0),
        (json!(["vault", MANAGED]), true, 3.0),
        (json!([MANAGED, "vault", "vault"]), true, 3.0),
        (json!(ISSUER), false, 3.0),
    ] {
        let clients: Vec<_> = (0..8).map(|id| client(json!({"aud": audiences, "jti": id.to_string()}))).collect();
        for answer in join_all(clients.iter().map(|client| client.whoami())).await {
            assert_eq!(answer.err(), (!is_accepted).then_some(401), "{audiences}");
        }
        assert_eq!(reviews(&proxy, "upstream").await, reviewed, "{audiences}");
    }

    let [managed, issuer] = [MANAGED, ISSUER].map(|audience| client(json!({"aud": [audience]})));
    assert!(managed.whoami().await.is_ok());
    let _api = api.restart_with(|api| api).await;
    wait_until("the new audience", async || issuer.whoami().await.is_ok()).await;
    assert_eq!(managed.whoami().await, Err(401));
}

#[tokio::test]
async fn doctor_says_that_the_upstreams_audiences_may_differ_from_its_issuer() {
    let api = Cluster::new("examined").apiserver().flag(format!("--api-audiences={MANAGED}")).start().await;
    let coredns = json!({"metadata": {"name": "coredns"}, "data": {"Corefile": "kubernetes k8s.example"}});
    api.admin.create("/api/v1/namespaces/kube-system/configmaps", &coredns).await;
    let report = async || {
        let mut doctor = lab::command(VESTIBULE);
        doctor.arg("doctor").arg("--kubeconfig").arg(api.admin.kubeconfig()).arg("-ojson");
        output(doctor, b"").await.stdout
    };
    let unsure = report().await;
    assert!(unsure.contains("unless the upstream's --api-audiences differ"), "{unsure}");
}

#[tokio::test]
async fn the_flag_spares_the_review() {
    let api = virtual_cluster().await;
    let proxy = proxy(api).flag(format!("--api-audiences={ISSUER}")).start().await;
    assert!(proxy.client().with_token(pod_token(api).await.1).whoami().await.is_ok());
    assert_eq!(reviews(&proxy, "upstream").await, 0.0);
}
