//! Gets and lists, compared with the oracle byte for byte.

use lab::{Client, Cluster, virtual_cluster, wait_until};
use serde_json::{Value, json};

use super::fixtures::{CORE, DEPLOYMENT, MICE, RBAC, ZOO, awkward_paths, custom, definition};
use super::twins::twins;
use super::{JSON, PRETTY, PROTOBUF, YAML, converted, count_links};
use crate::support;

/// A custom resource has no protobuf form, so clients name a second choice.
const PROTOBUF_OR_JSON: &str = "application/vnd.kubernetes.protobuf, application/json";

#[tokio::test]
async fn only_the_oracle_sets_links_by_itself() {
    let twins = twins().await;
    assert_eq!(twins.oracle.admin.get(CORE).await.json()["metadata"]["selfLink"], CORE);
    assert_eq!(twins.upstream.admin.get(CORE).await.json()["metadata"]["selfLink"], Value::Null);
}

#[tokio::test]
async fn every_listable_resource_in_json_and_protobuf() {
    let twins = twins().await;
    let collections = listable(&twins.client).await;
    assert!(collections.len() > 60, "{collections:?}");
    for collection in collections {
        let list = twins.agree_on_get(&collection, JSON).await.json();
        let first = list["items"][0]["metadata"]["selfLink"].as_str();
        let first = first.unwrap_or_else(|| panic!("{collection} has no object with a link"));
        twins.agree_on_get(&collection, PROTOBUF_OR_JSON).await;
        // A space in a cluster-scoped name becomes a `+`, so such a link leads nowhere at the oracle either.
        if !first.contains('+') {
            twins.agree_on_get(first, JSON).await;
            twins.agree_on_get(first, PROTOBUF_OR_JSON).await;
        }
    }
}

/// The path of each resource in each version that discovery says can be listed.
async fn listable(client: &Client) -> Vec<String> {
    let each = |value: &Value| value.as_array().unwrap().clone();
    let versions =
        each(&client.get("/apis").await.json()["groups"]).into_iter().flat_map(|group| each(&group["versions"]));
    let prefixes = versions.map(|version| format!("/apis/{}", version["groupVersion"].as_str().unwrap()));
    let mut paths = Vec::new();
    for prefix in prefixes.chain(["/api/v1".to_owned()]) {
        for resource in each(&client.get(&prefix).await.expect(200).json()["resources"]) {
            // Listing component statuses makes the apiserver probe two fixed ports, which the test does not own.
            if each(&resource["verbs"]).contains(&json!("list")) && resource["name"] != "componentstatuses" {
                paths.push(format!("{prefix}/{}", resource["name"].as_str().unwrap()));
            }
        }
    }
    paths
}

#[tokio::test]
async fn objects_and_subresources_in_every_format() {
    let twins = twins().await;
    let core = ["", "/status", "/configmaps/decoy", "/configmaps/big", "/pods/sample/status"]
        .map(|rest| format!("{CORE}{rest}"));
    let custom =
        ["statuses/sample", "statuses/sample/scale", "wishlists/sample/status", "namespaces/default/tables/sample"];
    let others = [format!("{DEPLOYMENT}/scale"), format!("{MICE}/sample/scale"), format!("{MICE}/sample?watch=1")];
    for path in [&core[..], &custom.map(|rest| format!("{ZOO}/{rest}")), &others, &awkward_paths()].concat() {
        for accept in [JSON, PRETTY, YAML, PROTOBUF_OR_JSON] {
            twins.agree_on_get(&path, accept).await;
        }
    }
}

fn lists() -> [String; 6] {
    [
        format!("{CORE}/configmaps?"),
        format!("{CORE}/configmaps/?labelSelector=none%3Dnone"),
        format!("{CORE}/configmaps?fieldSelector=metadata.name%3Dsample"),
        format!("{RBAC}/roles?"),
        format!("{ZOO}/statuses?"),
        format!("{ZOO}/tables?"),
    ]
}

#[tokio::test]
async fn lists_in_every_format() {
    for path in lists() {
        for accept in [JSON, PRETTY, YAML, PROTOBUF_OR_JSON] {
            twins().await.agree_on_get(&path, accept).await;
        }
    }
}

#[tokio::test]
async fn a_list_page_by_page() {
    let twins = twins().await;
    let (mut token, mut pages) = (Some(String::new()), 0);
    while let Some(from) = token {
        let path = format!("{RBAC}/clusterroles?limit=25&continue={from}");
        twins.agree_on_get(&path, PROTOBUF).await;
        token = twins.agree_on_get(&path, JSON).await.json()["metadata"]["continue"].as_str().map(String::from);
        pages += 1;
    }
    assert!(pages > 2);
}

#[tokio::test]
async fn tables_with_each_kind_of_row() {
    let objects = [format!("{CORE}/configmaps/decoy?"), format!("{ZOO}/namespaces/default/tables/sample?")];
    for path in lists().iter().chain(&objects) {
        for rows in ["None", "Metadata", "Object"] {
            for format in [JSON, PRETTY, YAML] {
                twins().await.agree_on_get(&format!("{path}&includeObject={rows}"), &converted(format, "Table")).await;
            }
        }
    }
}

#[tokio::test]
async fn partial_metadata() {
    let twins = twins().await;
    for format in [JSON, YAML, PROTOBUF] {
        for path in lists() {
            twins.agree_on_get(&path, &converted(format, "PartialObjectMetadataList")).await;
        }
        for path in [DEPLOYMENT, &format!("{ZOO}/statuses/sample")] {
            twins.agree_on_get(path, &converted(format, "PartialObjectMetadata")).await;
        }
    }
}

#[tokio::test]
async fn errors_and_discovery_are_untouched() {
    for path in [&format!("{CORE}/configmaps/missing"), "/api/v1", "/apis/apps", "/apis/apps/v1", "/version"] {
        for accept in [JSON, PROTOBUF_OR_JSON] {
            twins().await.agree(path, |client| client.get(path).header("accept", accept)).await;
        }
    }
}

#[tokio::test]
async fn a_link_that_is_already_there_is_not_doubled() {
    let twins = twins().await;
    let proxy = support::proxy(&twins.oracle).start().await;
    let client = twins.client.with_port(proxy.port());
    for path in [DEPLOYMENT, &format!("{RBAC}/roles")] {
        for accept in [JSON, PRETTY, YAML, PROTOBUF] {
            twins.agree_through(&client, path, |client| client.get(path).header("accept", accept)).await.expect(200);
        }
    }
}

/// The apiserver stores such an object and then fails to send it, as it takes it for a list. Only listing it works.
#[tokio::test]
async fn a_custom_resources_own_items_are_untouched() {
    let api = virtual_cluster().await;
    let definition = definition("hoards", "HoardList", "Namespaced");
    api.admin.create("/apis/apiextensions.k8s.io/v1/customresourcedefinitions", &definition).await;
    let hoards = format!("{ZOO}/namespaces/{}/hoards", api.namespace().await);
    wait_until("custom resource", || async { api.admin.get(&hoards).await.status == 200 }).await;
    let mut hoard = custom("HoardList", "mine");
    hoard["items"] = json!([{"metadata": {"name": "cheese"}}]);
    api.admin.post(&hoards, &hoard).await;

    let proxy = support::proxy(api).start().await;
    let client = proxy.client().with_certificate(&api.cluster.admin);
    for accept in [JSON, YAML] {
        let reply = client.get(&hoards).header("accept", accept).await.expect(200);
        assert_eq!((count_links(&reply.body, ZOO), count_links(&reply.body, &format!("{hoards}/mine"))), (2, 1));
        assert!(reply.text().contains("cheese"));
    }
}

/// A current apiserver aggregates the twins' custom group, and the proxy fronts that.
#[tokio::test]
async fn an_aggregated_api() {
    let twins = twins().await;
    let trusted = &twins.upstream.cluster.front_proxy;
    let aggregator = Cluster::new("aggregator")
        .apiserver()
        .flag(format!("--proxy-client-cert-file={}", trusted.cert.display()))
        .flag(format!("--proxy-client-key-file={}", trusted.key.display()));
    let aggregator = aggregator.start().await;
    let service = json!({"metadata": {"name": "zoo"}, "spec": {"type": "ExternalName", "externalName": "localhost"}});
    aggregator.admin.create(&format!("{CORE}/services"), &service).await;
    let registration = json!({"metadata": {"name": "v1.zoo.example"}, "spec": {
        "group": "zoo.example", "version": "v1", "groupPriorityMinimum": 100, "versionPriority": 1,
        "service": {"namespace": "default", "name": "zoo", "port": twins.upstream.port()}, "insecureSkipTLSVerify": true,
    }});
    aggregator.admin.create("/apis/apiregistration.k8s.io/v1/apiservices", &registration).await;
    wait_until("aggregated API", || async { aggregator.admin.get(MICE).await.status == 200 }).await;

    let proxy = support::proxy(&aggregator).start().await;
    let client = proxy.client().with_certificate(&aggregator.cluster.admin);
    for path in [MICE, &format!("{MICE}/sample/scale"), &format!("{MICE}?watch=1&timeoutSeconds=1")] {
        let reply = twins.agree_through(&client, path, |client| client.get(path)).await.expect(200);
        assert_eq!(count_links(&reply.body, &format!("{MICE}/sample")), 1);
    }
}
