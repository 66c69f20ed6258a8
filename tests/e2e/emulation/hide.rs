//! No reply has a field that is newer than its client.

use std::collections::BTreeSet;
use std::io::Read;

use flate2::read::GzDecoder;
use lab::{Client, wait_until};
use serde_json::{Value, json};

use super::twins::twins;
use crate::support;

/// A client that is served as 1.17.
pub async fn python() -> Client {
    twins().await.client.with_user_agent("OpenAPI-Generator/11.0.0/python")
}

/// A new namespace with a Service `s`, whose defaults are newer than 1.17. Gives the namespace and the collection.
async fn service() -> (String, String) {
    let upstream = &twins().await.upstream;
    let namespace = upstream.namespace().await;
    let services = format!("/api/v1/namespaces/{namespace}/services");
    let spec = json!({"ports": [{"port": 80}], "selector": {"clusterIPs": "a"}, "trafficDistribution": "PreferClose"});
    upstream.admin.create(&services, &json!({"metadata": {"name": "s"}, "spec": spec})).await;
    (namespace, services)
}

#[track_caller]
fn assert_is_of_1_17(service: &Value) {
    let names: Vec<_> = service["spec"].as_object().expect("a Service").keys().collect();
    assert_eq!(BTreeSet::from_iter(names.iter().map(|name| name.as_str())), OF_1_17.into(), "{service}");
    assert_eq!(service["spec"]["selector"], json!({"clusterIPs": "a"}));
}

const OF_1_17: [&str; 5] = ["clusterIP", "ports", "selector", "sessionAffinity", "type"];

fn paths(value: &Value, prefix: &str) -> BTreeSet<String> {
    match value {
        Value::Array(elements) => elements.iter().flat_map(|element| paths(element, prefix)).collect(),
        Value::Object(members) => {
            let within = |(name, member)| paths(member, &format!("{prefix}.{name}"));
            members.iter().flat_map(within).collect()
        }
        _ => [prefix.to_owned()].into(),
    }
}

#[tokio::test]
async fn the_version_and_discovery_have_the_fields_of_the_real_release() {
    let (twins, client) = (twins().await, python().await);
    for path in ["/version", "/api", "/api/v1", "/apis", "/apis/apps", "/apis/apps/v1"] {
        let (old, ours) = (twins.old.admin.get(path).await.json(), client.get(path).await.json());
        assert_eq!(paths(&ours, ""), paths(&old, ""), "{path}");
    }
}

#[tokio::test]
async fn every_kind_of_reply_is_filtered() {
    let (client, (_, services)) = (python().await, service().await);
    let service = format!("{services}/s");
    assert_is_of_1_17(&client.get(&service).await.json());
    assert_is_of_1_17(&client.get(&format!("{services}?pretty=true")).await.json()["items"][0]);
    assert_is_of_1_17(&client.patch(&service, &json!({"metadata": {"labels": {"a": "b"}}})).await.json());

    let table = client.get(&format!("{services}?includeObject=Object"));
    let table = table.header("accept", "application/json;as=Table;g=meta.k8s.io;v=v1").await.json();
    assert_is_of_1_17(&table["rows"][0]["object"]);
    assert_eq!((&table["rows"][0]["cells"][0], &table["columnDefinitions"][0]["name"]), (&json!("s"), &json!("Name")));

    let watch = format!("{services}?watch=1");
    assert_is_of_1_17(&client.get(&watch).stream().await.event().await["object"]);
    let (_, mut socket) = client.websocket(&watch, &[]).await;
    assert_is_of_1_17(&serde_json::from_slice::<Value>(&socket.websocket_frame().await.1).unwrap()["object"]);

    let yaml = async |path: &str| -> Value {
        let reply = client.get(path).header("accept", "application/yaml").await;
        assert_eq!(reply.header("content-type"), Some("application/yaml"));
        serde_saphyr::from_str(&reply.text()).unwrap()
    };
    assert_eq!(yaml(&service).await, client.get(&service).await.json());
    assert_is_of_1_17(&yaml(&services).await["items"][0]);
    assert_eq!(yaml(&format!("{services}/none")).await["code"], 404);
    assert_is_of_1_17(&client.delete(&service).await.json());
}

#[tokio::test]
async fn a_large_reply_is_filtered_and_compressed_without_self_link_too() {
    let (upstream, (_, services)) = (&twins().await.upstream, service().await);
    let padding = json!({"metadata": {"annotations": {"padding": "a".repeat(200_000)}}});
    upstream.admin.patch(&format!("{services}/s"), &padding).await.expect(200);
    let proxy = support::proxy(upstream).flags(["--emulated-version=1.17", "--self-link=never"]).start().await;
    let reply =
        proxy.client().with_certificate(&upstream.cluster.admin).get(&services).header("accept-encoding", "gzip").await;
    let mut list = String::new();
    GzDecoder::new(&reply.body[..]).read_to_string(&mut list).unwrap();
    assert_is_of_1_17(&serde_json::from_str::<Value>(&list).unwrap()["items"][0]);
}

#[tokio::test]
async fn nothing_is_hidden_from_a_client_that_ignores_it_or_is_newer_than_the_schema() {
    let (upstream, (_, services)) = (&twins().await.upstream, service().await);
    let flags =
        ["--emulated-version=1.17", "--emulated-version=agent:future=1.99", "--emulated-version=agent:recent=1.30"];
    let proxy = support::proxy(upstream).flags(flags).start().await;
    let spec = upstream.admin.get(&format!("{services}/s")).await.json()["spec"].take();
    for agent in ["Helm/3.9.0", "kubectl/v1.17.5 (linux/amd64) kubernetes/e0fccaf", "future", "recent"] {
        let client = proxy.client().with_certificate(&upstream.cluster.admin).with_user_agent(agent);
        assert_eq!(client.get(&format!("{services}/s")).await.json()["spec"], spec, "{agent}");
    }
}

#[tokio::test]
async fn a_removed_version_is_filtered_and_a_kind_that_the_release_lacked_is_not() {
    let (upstream, client) = (&twins().await.upstream, python().await);
    let namespace = upstream.namespace().await;
    let [old, new] = ["extensions/v1beta1", "networking.k8s.io/v1"]
        .map(|version| format!("/apis/{version}/namespaces/{namespace}/ingresses"));
    let spec = json!({"ingressClassName": "a", "defaultBackend": {"service": {"name": "s", "port": {"number": 80}}}});
    upstream.admin.create(&new, &json!({"metadata": {"name": "i"}, "spec": spec})).await;
    let backend = json!({"backend": {"serviceName": "s", "servicePort": 80}});
    assert_eq!(client.get(&old).await.json()["items"][0]["spec"], backend);
    assert_eq!(client.get(&new).await.json()["items"][0]["spec"], spec);
}

#[tokio::test]
async fn of_a_custom_resource_only_the_metadata_is_filtered_and_that_survives_an_update() {
    let (upstream, client) = (&twins().await.upstream, python().await);
    let schema = json!({"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}});
    let version =
        json!({"name": "v1", "served": true, "storage": true, "schema": schema, "subresources": {"status": {}}});
    let names = json!({"plural": "pods", "kind": "Pod"});
    let spec = json!({"group": "hide.example", "scope": "Cluster", "names": names, "versions": [version]});
    let definition = json!({"metadata": {"name": "pods.hide.example"}, "spec": spec});
    upstream.admin.create("/apis/apiextensions.k8s.io/v1/customresourcedefinitions", &definition).await;
    let (pods, pod) = ("/apis/hide.example/v1/pods", "/apis/hide.example/v1/pods/p");
    wait_until("the custom resource", async || upstream.admin.get(pods).await.status == 200).await;
    let body = json!({"hostUsers": false, "metadata": {"future": 1}});
    let object = json!({"apiVersion": "hide.example/v1", "kind": "Pod", "metadata": {"name": "p"}, "spec": body});
    upstream.admin.create(pods, &object).await;
    upstream.admin.patch(&format!("{pod}/status"), &json!({"status": {"a": 1}})).await.expect(200);

    let names_subresource = async |client: &Client, path, accept| {
        client.get(path).header("accept", accept).await.expect(200).text().contains(r#""subresource":"status""#)
    };
    for (path, accept) in [
        (pod, "application/json"),
        (pods, "application/json"),
        (pods, "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1"),
        (pods, "application/json;as=Table;g=meta.k8s.io;v=v1beta1"),
    ] {
        assert!(names_subresource(&upstream.admin, path, accept).await, "{path} as {accept}");
        assert!(!names_subresource(&client, path, accept).await, "{path} as {accept}");
    }
    let mut seen = client.get(pod).await.json();
    assert_eq!(seen["spec"], body);
    seen["more"] = true.into();
    client.put(pod, &seen).await.expect(200);
    assert!(names_subresource(&upstream.admin, pod, "application/json").await);
}

#[tokio::test]
#[ignore = "downloads 300 MB once, and needs pip and a JDK"]
async fn fabric8_fails_directly_and_works_through_the_proxy() {
    let (twins, (namespace, services)) = (twins().await, service().await);
    let token = twins.upstream.token_for_role("cluster-admin").await;
    let run = async |server: &Client| {
        let mut java = lab::command("java");
        java.arg("-cp").arg(lab::fabric8_class_path()).arg(support::repository("tests/e2e/emulation/Strict.java"));
        java.arg(&namespace).env("KUBECONFIG", support::kubeconfig(server, json!({"token": token})));
        support::output(java, b"").await
    };
    let direct = run(&twins.upstream.admin).await;
    assert!(direct.stderr.contains(r#"Unrecognized field "emulationMajor""#), "{}", direct.stderr);
    let proxied = run(&twins.client).await;
    assert_eq!((proxied.code, &*proxied.stdout), (Some(0), "1\n{}\n"), "{}", proxied.stderr);
    let spec = twins.upstream.admin.get(&format!("{services}/s")).await.json()["spec"].take();
    assert_eq!([&spec["sessionAffinity"], &spec["trafficDistribution"]], ["ClientIP", "PreferClose"]);
}
