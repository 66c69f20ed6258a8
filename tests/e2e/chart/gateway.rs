//! The Gateway API's routes. The cluster suite sends requests through them.

use lab::{Ca, virtual_cluster};
use serde_json::json;

use super::rig::{Install, assert_refused, define, of_kind, read, render};

const GROUP: &str = "gateway.networking.k8s.io";
const ROUTE: &str = "gateway.enabled=true,gateway.host=api.example.com,gateway.parentRefs[0].name=edge";
const TERMINATE: &str = "gateway.mode=terminate";

#[tokio::test]
async fn each_kind_gets_the_newest_version_that_is_served() {
    let terminate = "gateway.mode=terminate,gateway.backendCA.configMapName=ca";
    for (mode, kind, served, expected) in [
        ("gateway.mode=passthrough", "TLSRoute", &[][..], "v1"),
        ("gateway.mode=passthrough", "TLSRoute", &["v1alpha2"], "v1alpha2"),
        ("gateway.mode=passthrough", "TLSRoute", &["v1alpha2", "v1alpha3"], "v1alpha3"),
        ("gateway.mode=passthrough", "TLSRoute", &["v1alpha2", "v1alpha3", "v1"], "v1"),
        (terminate, "HTTPRoute", &["v1beta1"], "v1beta1"),
        (terminate, "HTTPRoute", &["v1beta1", "v1"], "v1"),
        (terminate, "BackendTLSPolicy", &[], "v1"),
        (terminate, "BackendTLSPolicy", &["v1alpha3"], "v1alpha3"),
    ] {
        let served = served.iter().map(|version| format!(",{GROUP}/{version}/{kind}")).collect::<String>();
        let served = format!("--api-versions={GROUP}/v1/Gateway{served}");
        let objects = render(&["--set", ROUTE, "--set", mode, &served]).await;
        assert_eq!(of_kind(&objects, kind)["apiVersion"], format!("{GROUP}/{expected}"), "{served}");
    }
}

#[tokio::test]
async fn a_terminating_gateway_gets_the_ca_of_the_serving_certificate_and_no_key() {
    define(GROUP, "v1", "HTTPRoute", "httproutes").await;
    define(GROUP, "v1", "BackendTLSPolicy", "backendtlspolicies").await;
    let (vclusters, other) = (&virtual_cluster().await.cluster.ca, Ca::new("cert-manager"));
    for (stem, values, ca) in [
        ("server-ca", "tls.secretName=", &vclusters.cert),
        ("ca", "tls.secretName=", &vclusters.cert),
        ("server-ca", "tls.secretName=serving", &other.cert),
    ] {
        let install = Install::beside_vcluster(stem, "client-ca").await;
        install.secret("serving", [("ca.crt", read(&other.cert))]).await;
        let notes = install.helm(&[ROUTE, TERMINATE, values]).await;
        assert!(notes.contains("The route terminates TLS") && notes.contains("--service-account"), "{notes}");

        let api = format!("/apis/{GROUP}/v1");
        assert_eq!(install.object(&api, "httproutes/vestibule").await["spec"]["rules"][0]["timeouts"]["request"], "0s");
        let references = json!([{"group": "", "kind": "ConfigMap", "name": "vestibule-ca"}]);
        let validation = json!({"hostname": "api.example.com", "caCertificateRefs": references});
        assert_eq!(install.object(&api, "backendtlspolicies/vestibule").await["spec"]["validation"], validation);
        assert_eq!(install.object("/api/v1", "configmaps/vestibule-ca").await["data"], json!({"ca.crt": read(ca)}));
    }
}

#[tokio::test]
async fn a_public_certificate_needs_no_config_map() {
    let public = "tls.secretName=serving,gateway.backendCA.system=true";
    let objects = render(&["--set", ROUTE, "--set", TERMINATE, "--set", public]).await;
    let validation = json!({"hostname": "api.example.com", "wellKnownCACertificates": "System"});
    assert_eq!(of_kind(&objects, "BackendTLSPolicy")["spec"]["validation"], validation);
    assert!(objects.iter().all(|object| object["kind"] != "ConfigMap"));
}

#[tokio::test]
async fn a_gateway_that_could_not_verify_the_proxy_is_refused() {
    for (values, cause) in [
        (TERMINATE, "--set gateway.backendCA.configMapName=NAME"),
        ("gateway.backendCA.configMapName=ca", "--set gateway.mode=terminate"),
        ("gateway.mode=terminate,gateway.backendCA.system=true", "tls.secretName"),
        ("gateway.mode=terminate,gateway.backendCA.system=true,gateway.backendCA.configMapName=ca", "keep one of them"),
    ] {
        assert_refused(&["--set", ROUTE, "--set", values], cause).await;
    }
}
