//! The replies to writes. A write can't be made twice, so the oracle is asked for the result, or for a dry run.

use http::Method;
use lab::unique;
use serde_json::json;

use super::fixtures::{CORE, DEPLOYMENT, MICE, ZOO, custom};
use super::twins::{assert_same, twins};
use super::{JSON, PRETTY, PROTOBUF, YAML, converted, count_links};

#[tokio::test]
async fn create_update_patch_and_apply() {
    let twins = twins().await;
    let namespace = twins.upstream.namespace().await;
    let config_map = json!({"apiVersion": "v1", "kind": "ConfigMap"});
    let resources = [
        (format!("/api/v1/namespaces/{namespace}/configmaps"), config_map, &[JSON, PRETTY, YAML, PROTOBUF][..]),
        (format!("{ZOO}/namespaces/{namespace}/mice"), custom("Mouse", ""), &[JSON, YAML]),
    ];
    for (collection, mut object, formats) in resources {
        for &accept in formats {
            let name = unique("written");
            let path = format!("{collection}/{name}");
            let check = async |verb: &str, request: lab::Request| {
                let ours = request.header("accept", accept).await;
                let theirs = twins.oracle.admin.get(&path).header("accept", accept).await.expect(200);
                assert_same(&format!("{verb} {path} as {accept}"), &ours.body, &theirs.body);
            };
            object["metadata"] = json!({"name": name});
            check("create", twins.client.post(&collection, &object)).await;

            // A legacy client sends the link back with the rest.
            let mut read = twins.client.get(&path).await.json();
            read["metadata"]["labels"] = json!({"step": "update"});
            check("update", twins.client.put(&format!("{path}?fieldValidation=Strict"), &read)).await;
            check("patch", twins.client.patch(&path, &json!({"metadata": {"labels": {"step": "patch"}}}))).await;

            object["metadata"]["annotations"] = json!({"step": "apply"});
            let apply = twins.client.request(Method::PATCH, &format!("{path}?fieldManager=test"));
            check("apply", apply.bytes("application/apply-patch+yaml", object.to_string())).await;
        }
    }
}

#[tokio::test]
async fn a_generated_name_is_in_the_link_of_the_object_and_of_its_table() {
    let twins = twins().await;
    let accounts = format!("/api/v1/namespaces/{}/serviceaccounts", twins.upstream.namespace().await);
    let account = json!({"metadata": {"generateName": "made-"}});
    let table =
        twins.client.post(&accounts, &account).header("accept", converted(JSON, "Table")).await.expect(201).json();
    let metadata = &table["rows"][0]["object"]["metadata"];
    let link = format!("{accounts}/{}", metadata["name"].as_str().unwrap());
    assert_eq!([&metadata["selfLink"], &table["metadata"]["selfLink"]], [&link, &link]);
}

#[tokio::test]
async fn deletes_that_return_an_object_a_status_or_a_list() {
    let twins = twins().await;
    let built_in =
        ["serviceaccounts/sample", "configmaps/sample", "configmaps", "secrets"].map(|rest| format!("{CORE}/{rest}"));
    let custom = [format!("{MICE}/sample"), format!("{ZOO}/statuses/sample"), format!("{ZOO}/statuses")];
    for (paths, formats) in [(&built_in[..], &[JSON, YAML, PROTOBUF][..]), (&custom, &[JSON, YAML])] {
        for (path, accept) in paths.iter().flat_map(|path| formats.iter().map(move |accept| (path, accept))) {
            let path = format!("{path}?dryRun=All");
            twins.agree(&path, |client| client.delete(&path).header("accept", accept)).await.expect(200);
        }
    }
}

#[tokio::test]
async fn writes_to_subresources_and_nameless_reviews() {
    let twins = twins().await;
    let named = json!({"name": "sample", "namespace": "default"});
    let eviction = json!({"apiVersion": "policy/v1", "kind": "Eviction", "metadata": named});
    let review = json!({"spec": {"resourceAttributes": {"verb": "get"}}});
    let reviews = "/apis/authorization.k8s.io/v1/selfsubjectaccessreviews";
    for (method, path, body) in [
        (Method::PUT, format!("{DEPLOYMENT}/scale"), json!({"metadata": named, "spec": {"replicas": 3}})),
        (Method::POST, format!("{CORE}/pods/sample/eviction"), eviction),
        (Method::POST, format!("{CORE}/pods/sample/binding"), json!({"metadata": named, "target": {"name": "sample"}})),
        (Method::POST, reviews.to_owned(), review),
    ] {
        for accept in [JSON, YAML, PROTOBUF] {
            let path = format!("{path}?dryRun=All");
            let request =
                |client: &lab::Client| client.request(method.clone(), &path).json(&body).header("accept", accept);
            let reply = twins.agree(&path, request).await;
            assert!(reply.status.is_success(), "{path}: {reply:?}");
        }
    }
}

#[tokio::test]
async fn a_token_request_has_the_link_of_its_path() {
    let twins = twins().await;
    let path = format!("{CORE}/serviceaccounts/sample/token");
    for client in [&twins.client, &twins.oracle.admin] {
        for accept in [JSON, YAML, PROTOBUF] {
            let reply = client.post(&path, &json!({})).header("accept", accept).await.expect(201);
            assert_eq!(count_links(&reply.body, &path), 1);
        }
    }
}
