//! Values that would trust more than anyone asked for.

use lab::{host_cluster, scratch_file};
use serde_json::json;

use super::rig::{GATEWAY, Install, VCLUSTER, allow_lists, assert_refused, variable};

const LOGIN: &str = "--set=oidc.authenticationConfig=kind: AuthenticationConfiguration";

#[tokio::test]
async fn a_gateway_reads_no_secrets_until_it_is_told_where() {
    for (values, cause) in [
        ("discovery.allNamespaces=false", "Fix: add --set 'discovery.namespaces="),
        ("discovery.allNamespaces=null,discovery.namespaces=null", "--set discovery.allNamespaces=true"),
        ("discovery.namespaces={a}", "keep one of them"),
    ] {
        assert_refused(&["--set", GATEWAY, "--set", values], cause).await;
    }
}

#[tokio::test]
async fn a_gateway_needs_a_rule_for_people_who_log_in() {
    assert_refused(&["--set", GATEWAY, LOGIN], "For everyone, add --set oidc.allowExpression=true").await;
    let by_variable = "oidc.allowGroups={a},env.VESTIBULE_OIDC_ALLOW_GROUPS=b";
    for (values, lists) in [
        ("oidc.allowExpression=true", json!({"oidcAllowExpression": "true"})),
        ("oidc.allowGroups={a,b}", json!({"oidcAllowGroups": ["a", "b"]})),
        (by_variable, json!({})),
    ] {
        assert_eq!(allow_lists(&["--set", GATEWAY, LOGIN, "--set", values]).await, lists);
    }
    let groups = variable(&["--set", GATEWAY, LOGIN, "--set", by_variable], "VESTIBULE_OIDC_ALLOW_GROUPS").await;
    assert_eq!(groups.unwrap(), "b");
}

#[tokio::test]
async fn the_host_fallback_never_lacks_a_list() {
    assert_refused(&["--set=env.VESTIBULE_HOST_IN_CLUSTER=true"], "hostFallback.allowGroups={system:authenticated}")
        .await;
    let emptied = "--set=hostFallback.enabled=true,env.VESTIBULE_HOST_ALLOW_GROUPS=";
    assert_refused(&[emptied], "VESTIBULE_HOST_ALLOW_GROUPS blank. Fix:").await;
}

#[tokio::test]
async fn a_blank_key_is_refused_where_it_would_lift_a_restriction() {
    for (section, key) in [
        ("discovery", "selector"),
        ("hostFallback", "allowUsers"),
        ("hostFallback", "allowGroups"),
        ("hostFallback", "audiences"),
        ("networkPolicy", "enabled"),
        ("networkPolicy", "apiFrom"),
        ("networkPolicy", "dnsTo"),
        ("oidc", "allowGroups"),
        ("oidc", "allowExpression"),
    ] {
        let values = scratch_file("values.yaml", format!("{section}:\n  {key}:\n"));
        assert_refused(&["--values", values.to_str().unwrap()], &format!("{section}.{key} is blank")).await;
    }
    let harmless = scratch_file("values.yaml", "oidc:\nenv:\nremovedAPIs:\ntrustedProxies:\n");
    assert_eq!(variable(&["--values", harmless.to_str().unwrap()], "VESTIBULE_LISTEN").await.unwrap(), ":8443");
}

#[tokio::test]
async fn only_a_custom_cluster_domain_adds_an_audience() {
    for (domain, added) in [("", None), ("cluster.local", None), ("k8s.example", Some("k8s.example"))] {
        let flag = format!("--set=vcluster.clusterDomain={domain}");
        assert_eq!(variable(&[&flag], "VESTIBULE_CLUSTER_DOMAIN").await.as_deref(), added);
    }
}

#[tokio::test]
async fn a_credential_that_would_not_verify_the_vcluster_is_refused() {
    let install = Install::beside_vcluster("server-ca", "client-ca").await;
    let secret = format!("/api/v1/namespaces/{}/secrets/vc-config-{VCLUSTER}", install.namespace);
    let config = json!({"stringData": {"config.yaml": "exportKubeConfig: {insecure: true}"}});
    host_cluster().await.admin.patch(&secret, &config).await.expect(200);
    let refusal = install.attempt("install", &[]).await;
    assert!(refusal.code == Some(1) && refusal.stderr.contains("would not verify the vcluster"), "{}", refusal.stderr);
    install.helm(&["vcluster.kubeconfigSecret=own"]).await;
}
