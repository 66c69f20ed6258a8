//! How an Ingress that terminates TLS verifies the proxy. The cluster suite sends requests through it.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use lab::{Ca, scratch_file, virtual_cluster};
use serde_json::{Value, json};

use super::rig::{GATEWAY, Install, assert_refused, config_map, read, render};
use crate::node::text;

const TERMINATE: &str = "ingress.enabled=true,ingress.host=api.example.com,ingress.mode=terminate";

/// The data of a Secret that has this CA for each controller, and nothing else.
fn only(ca: &str) -> Value {
    json!({"ca.crt": STANDARD.encode(ca), "tls.crt": STANDARD.encode(ca)})
}

fn ca_secret(objects: &[Value]) -> &Value {
    objects.iter().find(|object| object["metadata"]["name"] == "vestibule-ingress-ca").unwrap()
}

#[tokio::test]
async fn each_controller_gets_the_ca_of_the_serving_certificate_and_no_key() {
    let (vclusters, other) = (&virtual_cluster().await.cluster.ca, Ca::new("cert-manager"));
    for (values, ca) in [("tls.secretName=", &vclusters.cert), ("tls.secretName=serving", &other.cert)] {
        let install = Install::beside_vcluster("server-ca", "client-ca").await;
        install.secret("serving", [("ca.crt", read(&other.cert)), ("tls.key", read(&other.key))]).await;
        install.helm(&[TERMINATE, values]).await;
        assert_eq!(install.object("/api/v1", "secrets/vestibule-ingress-ca").await["data"], only(&read(ca)));

        let ingress = install.object("/apis/networking.k8s.io/v1", "ingresses/vestibule").await;
        let secret = format!("{}/vestibule-ingress-ca", install.namespace);
        for (annotation, value) in [
            ("nginx.ingress.kubernetes.io/proxy-ssl-verify", "on"),
            ("nginx.ingress.kubernetes.io/proxy-ssl-name", "api.example.com"),
            ("nginx.ingress.kubernetes.io/proxy-ssl-secret", &secret),
            ("haproxy.org/server-ca", &secret),
        ] {
            assert_eq!(ingress["metadata"]["annotations"][annotation], value);
        }
    }
}

#[tokio::test]
async fn a_gateways_new_ca_is_the_one_that_its_ingress_gets() {
    let objects = render(&["--set", GATEWAY, "--set", TERMINATE]).await;
    assert_eq!(ca_secret(&objects)["data"], only(text(&config_map(&objects, "vestibule-ca")["data"]["ca.crt"])));
}

#[tokio::test]
async fn without_a_cluster_the_ca_must_be_given_and_hold_no_key() {
    let ca = Ca::new("given");
    let bundle = format!("--set-file=ingress.caBundle={}", ca.cert.display());
    assert_eq!(ca_secret(&render(&["--set", TERMINATE, &bundle]).await)["data"], only(&read(&ca.cert)));

    let pair = scratch_file("pair.pem", read(&ca.cert) + &read(&ca.key));
    for (flag, cause) in [
        ("--set=ingress.caBundle=", "Fix: add --set-file ingress.caBundle=FILE"),
        ("--set=ingress.caBundle=ca.crt", "and not its name"),
        (&format!("--set-file=ingress.caBundle={}", pair.display()), "without a key"),
        ("--set=ingress.caBundle=a,ingress.mode=passthrough", "ingress.caBundle is not used with passthrough"),
    ] {
        assert_refused(&["--set", TERMINATE, flag], cause).await;
    }
}
