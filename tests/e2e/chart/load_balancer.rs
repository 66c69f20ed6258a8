//! The Service as a load balancer or a node port.

use serde_json::json;

use super::rig::{GATEWAY, Install, assert_refused};

#[tokio::test]
async fn its_settings_reach_the_service_and_an_upgrade_takes_them_away() {
    let install = Install::beside_vcluster("server-ca", "client-ca").await;
    let values = [
        "service.type=LoadBalancer,service.loadBalancerClass=example.com/lb,service.externalTrafficPolicy=Local",
        "service.loadBalancerSourceRanges={192.0.2.0/24,2001:db8::/32}",
    ];
    install.helm(&values).await;
    let spec = install.object("/api/v1", "services/vestibule").await["spec"].take();
    assert_eq!(spec["loadBalancerSourceRanges"], json!(["192.0.2.0/24", "2001:db8::/32"]));
    assert_eq!([&spec["loadBalancerClass"], &spec["externalTrafficPolicy"]], ["example.com/lb", "Local"]);

    install.upgrade(&["service.type=ClusterIP"]).await;
    let spec = install.object("/api/v1", "services/vestibule").await["spec"].take();
    for key in ["loadBalancerSourceRanges", "loadBalancerClass", "externalTrafficPolicy"] {
        assert_eq!(spec.get(key), None);
    }
}

#[tokio::test]
async fn a_setting_that_would_be_ignored_is_refused() {
    for (values, cause) in [
        ("service.loadBalancerSourceRanges={192.0.2.0/24}", "Fix: add --set service.type=LoadBalancer"),
        ("service.type=NodePort,service.loadBalancerSourceRanges={192.0.2.0/24}", "of the type NodePort"),
        ("service.type=NodePort,service.loadBalancerClass=a", "service.loadBalancerClass has no effect"),
        ("service.externalTrafficPolicy=Local", "Fix: set service.type to LoadBalancer or NodePort"),
        ("service.type=LoadBalancer,service.externalTrafficPolicy=local", "/service/externalTrafficPolicy"),
        ("service.type=LoadBalancer,service.loadBalancerSourceRanges={192.0.2.1}", "loadBalancerSourceRanges/0"),
        ("service.type=LoadBalancer,service.loadBalancerSourceRanges=null", "is blank, which would restrict nothing"),
    ] {
        assert_refused(&["--set", values], cause).await;
    }
}

#[tokio::test]
async fn a_network_policy_that_would_miss_its_clients_is_pointed_out() {
    let install = Install::empty().await;
    let (addresses, pods) =
        ("networkPolicy.apiFrom[0].ipBlock.cidr=192.0.2.0/24", "networkPolicy.apiFrom[0].podSelector.matchLabels.a=b");
    let local = "service.type=NodePort,service.externalTrafficPolicy=Local";
    assert!(!install.helm(&[GATEWAY, pods]).await.contains("Warning"));
    assert!(!install.upgrade(&[GATEWAY, local, addresses]).await.contains("Warning"));
    assert!(install.upgrade(&[GATEWAY, local, pods]).await.contains("Warning: networkPolicy.apiFrom names only pods"));
    let notes = install.upgrade(&[GATEWAY, "service.type=LoadBalancer", addresses]).await;
    assert!(notes.contains("Warning: networkPolicy.apiFrom may see a node's address"), "{notes}");
}
