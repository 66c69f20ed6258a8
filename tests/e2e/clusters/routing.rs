//! Which cluster answers, with which certificate, and what a prefix does to links and redirects.

use lab::{Client, Http, Kubectl, scratch_file};
use serde_json::json;

use super::Fleet;
use crate::cli::read;

const DEFAULT: &str = "/api/v1/namespaces/default";

#[tokio::test]
async fn a_server_name_or_a_prefix_chooses_the_cluster() {
    let Fleet { blue, green, client, proxy } = &Fleet::start().await;
    for (name, api, other) in [("blue", blue, green), ("green", green, blue)] {
        let uid = api.admin.get(DEFAULT).await.json()["metadata"]["uid"].take();
        for http in Http::ALL {
            let admin = client.with_http(http).with_certificate(&api.cluster.admin);
            for request in [
                admin.with_server_name(&format!("{name}.test")).get(DEFAULT),
                admin.get(&format!("/clusters/{name}{DEFAULT}")),
                // As after an ingress that terminates TLS.
                admin.get(DEFAULT).header("host", format!("{}.test:443", name.to_uppercase())),
            ] {
                assert_eq!(request.await.expect(200).json()["metadata"]["uid"], uid);
            }
        }
        let trusting = |ca| Client::new(proxy.port(), ca).with_server_name(&format!("{name}.test"));
        trusting(&api.cluster.ca.cert).try_tls().await.unwrap();
        trusting(&other.cluster.ca.cert).try_tls().await.unwrap_err();
    }
    for path in ["/api", "/clusters", "/clusters/bluer/api", "/clusters/Blue/api", "/clusters/%62lue/api"] {
        let message = client.with_certificate(&blue.cluster.admin).get(path).await.expect_status_object(404);
        assert!(message.contains("no cluster has this server name or path prefix"), "{path}: {message}");
    }
}

#[tokio::test]
async fn links_lack_the_prefix_and_redirects_have_it() {
    let fleet = Fleet::start().await;
    let admin = fleet.client.with_certificate(&fleet.green.cluster.admin);
    let maps = format!("/api/v1/namespaces/{}/configmaps", fleet.green.namespace().await);
    let (prefixed, link) = (format!("/clusters/green{maps}"), format!("{maps}/a"));

    let mut watch = admin.get(&format!("{prefixed}?watch=true")).stream().await;
    assert_eq!(admin.create(&prefixed, &json!({"metadata": {"name": "a"}})).await["metadata"]["selfLink"], link);
    assert_eq!(watch.event().await["object"]["metadata"]["selfLink"], link);
    let list = admin.get(&prefixed).await.expect(200).json();
    assert_eq!([&list["metadata"]["selfLink"], &list["items"][0]["metadata"]["selfLink"]], [&maps, &link]);

    assert_eq!(fleet.green.admin.get("/debug/pprof").await.header("location"), Some("/debug/pprof/"));
    assert_eq!(admin.get("/clusters/green/debug/pprof").await.header("location"), Some("/clusters/green/debug/pprof/"));
}

#[tokio::test]
async fn kubectl_works_through_a_prefix() {
    let fleet = Fleet::start().await;
    let namespace = fleet.green.namespace().await;
    let client = fleet.client.with_token(fleet.green.token_for_role("cluster-admin").await);
    let kubeconfig = read(client.kubeconfig()).replace(&client.url(), &format!("{}/clusters/green", client.url()));
    let kubectl = Kubectl::new(scratch_file("kubeconfig", kubeconfig)).namespace(&namespace);

    let mut watch = kubectl.spawn(&["get", "configmaps", "--watch", "-o", "name"]);
    // Validation fetches OpenAPI documents by URLs that the server names.
    let applied =
        kubectl.output(&["apply", "-f", "-"], b"{apiVersion: v1, kind: ConfigMap, metadata: {name: a}}").await;
    assert_eq!((applied.stdout.as_str(), applied.stderr.as_str()), ("configmap/a created\n", ""));
    assert_eq!(watch.line().await, "configmap/a");
    fleet.green.admin.get(&format!("/api/v1/namespaces/{namespace}/configmaps/a")).await.expect(200);
}
