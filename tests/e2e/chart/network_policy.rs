//! The NetworkPolicy's rules. No test enforces them.

use serde_json::{Value, json};

use super::rig::{of_kind, render};
use crate::node::items;

async fn policy(flags: &[&str]) -> Value {
    of_kind(&render(&[&["--set=networkPolicy.enabled=true"], flags].concat()).await, "NetworkPolicy")["spec"].clone()
}

#[tokio::test]
async fn dns_is_allowed_on_openshifts_port_too_and_can_be_limited_to_a_namespace() {
    let ports = [(53, "UDP"), (53, "TCP"), (5353, "UDP"), (5353, "TCP")]
        .map(|(port, protocol)| json!({"port": port, "protocol": protocol}));
    assert_eq!(policy(&[]).await["egress"][1], json!({"ports": ports}));

    let peers = json!([{"namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": "openshift-dns"}}}]);
    let limited = policy(&[&format!("--set-json=networkPolicy.dnsTo={peers}")]).await;
    assert_eq!(limited["egress"][1], json!({"ports": ports, "to": peers}));
}

#[tokio::test]
async fn api_from_still_admits_the_vclusters_pods_in_the_namespaces_that_it_syncs() {
    let long = "n".repeat(60);
    // The second is the first 52 characters, and the first 10 of the SHA-256 of all 69.
    for (namespace, owner) in [("tenants", "tenants-x-team-a".into()), (&*long, format!("{}-804a2f158e", &long[..52]))]
    {
        let spec = policy(&["--set=networkPolicy.apiFrom[0].ipBlock.cidr=10.0.0.0/8", "--namespace", namespace]).await;
        let synced = json!({"namespaceSelector": {"matchLabels": {"vcluster.loft.sh/managed-by": owner}}});
        assert!(items(&spec["ingress"][0]["from"]).any(|peer| *peer == synced), "{spec}");
    }
}
