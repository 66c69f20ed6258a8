//! Gateway mode, as rendered: its settings, its routes, its policy and what it refuses.

use serde_json::{Value, json};

use super::rig::{GATEWAY, allow_lists, assert_refused, helm, of_kind, render, variable};
use crate::node::{items, text};

const DOMAIN: &str = "--set=discovery.domain=k8s.test";
const LISTED: &str = "--set=discovery.allNamespaces=false,discovery.namespaces={a,b}";
const ROUTE: &str = "--set=gateway.enabled=true,gateway.parentRefs[0].name=edge";
const INGRESS: &str = "--set=ingress.enabled=true";
const TRAEFIK: &str = "--set=discovery.traefikRoute.enabled=true";

async fn gateway(flags: &[&str]) -> Vec<Value> {
    render(&[&["--set", GATEWAY], flags].concat()).await
}

async fn setting(flags: &[&str], name: &str) -> Option<String> {
    variable(&[&["--set", GATEWAY], flags].concat(), &format!("VESTIBULE_{name}")).await
}

#[tokio::test]
async fn the_pod_mounts_only_the_certificate_for_paths() {
    for (values, secret) in [("tls.secretName=", "vestibule-ca"), ("tls.secretName=own", "own")] {
        let objects = gateway(&["--set", values]).await;
        let volumes = &of_kind(&objects, "Deployment")["spec"]["template"]["spec"]["volumes"];
        let secrets: Vec<_> = items(volumes).filter(|volume| volume["name"] != "allow-lists").collect();
        assert_eq!(secrets, [&json!({"name": "serving", "secret": {"secretName": secret, "defaultMode": 0o440}})]);
        assert_eq!(objects.iter().any(|object| object["kind"] == "Secret"), secret == "vestibule-ca");
    }
}

#[tokio::test]
async fn the_host_fallback_is_on_unless_it_is_turned_off() {
    assert_eq!(setting(&[], "DISCOVERY_HOST_FALLBACK").await, None);
    assert_eq!(allow_lists(&["--set", GATEWAY]).await, json!({}), "the gateway's namespace is no vcluster's");
    assert_eq!(setting(&["--set=hostFallback.enabled=false"], "DISCOVERY_HOST_FALLBACK").await.unwrap(), "false");
    let groups = r#"--set-json=hostFallback.allowGroups=["{namespace}-admins"]"#;
    assert_eq!(allow_lists(&["--set", GATEWAY, groups]).await, json!({"hostAllowGroups": ["{namespace}-admins"]}));
}

#[tokio::test]
async fn the_values_for_one_vcluster_become_the_defaults_for_all() {
    let values = "removedAPIs.mode=always,removedAPIs.clients={user:a},removedAPIs.discardPodSecurityPolicies=true";
    for (name, value) in [
        ("REMOVED_APIS", "always"),
        ("REMOVED_APIS_FOR", "user:a"),
        ("DISCARD_POD_SECURITY_POLICIES", "true"),
        ("IDENTITY", "impersonate"),
    ] {
        assert_eq!(setting(&["--set", values, "--set=identity=impersonate"], name).await.as_deref(), Some(value));
    }
}

#[tokio::test]
async fn passthrough_gets_the_wildcards_that_its_kind_can_match() {
    let hosts = |objects: &[Value]| -> Value {
        items(&of_kind(objects, "Ingress")["spec"]["rules"]).map(|rule| rule["host"].clone()).collect()
    };
    let named = "--set=ingress.host=paths.test";
    let ingress = gateway(&[DOMAIN, LISTED, INGRESS, named]).await;
    assert_eq!(hosts(&ingress), json!(["paths.test", "*.a.k8s.test", "*.b.k8s.test"]));
    let terminated = gateway(&[DOMAIN, INGRESS, named, "--set=ingress.mode=terminate"]).await;
    assert_eq!(hosts(&terminated), json!(["paths.test"]));

    assert_eq!(of_kind(&gateway(&[DOMAIN, ROUTE]).await, "TLSRoute")["spec"]["hostnames"], json!(["*.k8s.test"]));
    for (flag, rule) in [
        (LISTED, r"HostSNIRegexp(`^[^.]+\.(a|b)\.k8s\.test$`)"),
        ("--set=discovery.traefikRoute.host=p", r"HostSNI(`p`) || HostSNIRegexp(`^[^.]+\.([^.]+)\.k8s\.test$`)"),
    ] {
        let objects = gateway(&[DOMAIN, TRAEFIK, flag]).await;
        assert_eq!(of_kind(&objects, "IngressRouteTCP")["spec"]["routes"][0]["match"], rule);
    }
}

#[tokio::test]
async fn more_names_than_one_tls_route_takes_are_spread_over_several() {
    let namespaces: Vec<_> = (0..17).map(|n| format!("n{n}")).collect();
    let listed = format!("--set=discovery.allNamespaces=false,discovery.namespaces={{{}}}", namespaces.join(","));
    let objects = gateway(&[DOMAIN, ROUTE, &listed]).await;
    let routes = objects.iter().filter(|object| object["kind"] == "TLSRoute");
    let sizes: Vec<_> =
        routes.map(|route| (text(&route["metadata"]["name"]), items(&route["spec"]["hostnames"]).len())).collect();
    assert_eq!(sizes, [("vestibule", 16), ("vestibule-2", 1)]);
}

#[tokio::test]
async fn the_policy_leads_to_the_vclusters_and_the_host() {
    let policy = "--set=networkPolicy.enabled=true,networkPolicy.apiFrom[0].ipBlock.cidr=10.0.0.0/8";
    let listed = json!({"matchExpressions": [
        {"key": "kubernetes.io/metadata.name", "operator": "In", "values": ["a", "b"]},
    ]});
    for (flag, namespaces) in [("--set=hostFallback.enabled=false", json!({})), (LISTED, listed)] {
        let objects = gateway(&[policy, flag]).await;
        let spec = &of_kind(&objects, "NetworkPolicy")["spec"];
        let vclusters = json!({"podSelector": {"matchLabels": {"app": "vcluster"}}, "namespaceSelector": namespaces});
        let proxies = json!({"matchLabels": {"app.kubernetes.io/name": "vestibule"}});
        let proxies = json!({"podSelector": proxies, "namespaceSelector": namespaces});
        assert_eq!(spec["egress"][0], json!({"to": [vclusters, proxies], "ports": [{"port": 8443}, {"port": 18443}]}));
        assert_eq!(spec["egress"][2], json!({"ports": [{"port": 443}, {"port": 6443}]}));
        assert_eq!(spec["ingress"][0]["from"], json!([{"ipBlock": {"cidr": "10.0.0.0/8"}}]));
    }
}

#[tokio::test]
async fn the_notes_name_the_server_of_the_route_and_warn_of_names_that_it_misses() {
    let (by_name, no_passthrough) = ("https://NAME.NAMESPACE.k8s.test)", "no route of this release passes TLS through");
    let terminate = "--set=ingress.host=paths.test,ingress.mode=terminate";
    for (flags, server, warning) in [
        (&[][..], "https://localhost:8443 --certificate-authority", None),
        (&[DOMAIN], "https://localhost:8443 --certificate-authority", Some(no_passthrough)),
        (&[DOMAIN, TRAEFIK], by_name, None),
        (&[DOMAIN, ROUTE], by_name, Some("Traefik's matches only one")),
        (&[DOMAIN, ROUTE, LISTED], by_name, None),
        (&[DOMAIN, "--set=service.type=LoadBalancer,service.port=6443"], "https://NAME.NAMESPACE.k8s.test:6443)", None),
        (&[INGRESS, "--set=ingress.host=paths.test"], "https://paths.test --certificate-authority", None),
        (&[DOMAIN, INGRESS, terminate], "https://paths.test --service-account", Some(no_passthrough)),
    ] {
        let printed = helm(&[&["install", "--dry-run=client", "--set", GATEWAY], flags].concat()).await;
        let (_, notes) = printed.stdout.split_once("NOTES:").unwrap_or_else(|| panic!("{}", printed.stderr));
        assert!(notes.contains(&format!("--server {server}")), "{flags:?}: {notes}");
        assert!(warning.map_or(!notes.contains("Warning"), |warning| notes.contains(warning)), "{flags:?}: {notes}");
    }
}

#[tokio::test]
async fn values_that_make_no_sense_in_the_mode_are_refused_with_their_cause() {
    for (values, cause) in [
        ("vcluster.name=a", "vcluster.name describes one vcluster"),
        ("vcluster.clusterDomain=a", "vcluster.clusterDomain describes one vcluster"),
        ("env.VESTIBULE_UPSTREAM_URL=https://a", "env.VESTIBULE_UPSTREAM_URL can't apply"),
        ("env.VESTIBULE_DISCOVERY_NAMESPACES=a", "set discovery.namespaces instead"),
        ("discovery.domain=a,ingress.enabled=true", "an Ingress's wildcard matches one label"),
        ("ingress.enabled=true", "or --set discovery.domain=DOMAIN"),
        ("discovery.domain=a,ingress.enabled=true,ingress.mode=terminate", "ingress.host is empty"),
        ("discovery.traefikRoute.enabled=true", "has no name to match"),
        ("discovery.domain=*.a", "/discovery/domain"),
        ("discovery.namespaces={a,a}", "/discovery/namespaces"),
        ("discovery.maxClusters=0", "/discovery/maxClusters"),
        ("discovery.enabled=false", "--set discovery.enabled=true"),
        ("discovery.enabled=false,vcluster.name=a", "discovery.allNamespaces is not used"),
        ("discovery.enabled=false,discovery.allNamespaces=false,discovery.domain=a", "discovery.domain is not used"),
    ] {
        assert_refused(&["--set", GATEWAY, "--set", values], cause).await;
    }
}
