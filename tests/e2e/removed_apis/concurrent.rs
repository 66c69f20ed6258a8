//! Writes beside other writers. None is undone, and only a condition of the client's own is a conflict.

use futures_util::future::join_all;
use http::Method;
use lab::Http;
use serde_json::json;

use super::{modern, of_release, old_1_17, path, workload};

const STRATEGIC: &str = "application/strategic-merge-patch+json";

#[tokio::test]
async fn patches_without_a_resource_version_never_conflict() {
    let (modern, old) = (modern().await, old_1_17().await);
    for (api, client) in [(old, &old.admin), (&modern.api, &modern.client)] {
        let client = client.with_http(Http::V2).pinned().await;
        let ingresses = path("extensions/v1beta1", &api.namespace().await, "ingresses");
        let backend = json!({"serviceName": "s", "servicePort": 80});
        client.create(&ingresses, &json!({"metadata": {"name": "i"}, "spec": {"backend": backend}})).await;
        let ingress = format!("{ingresses}/i");
        let patch = |n| client.patch(&ingress, &json!({"metadata": {"annotations": {format!("k{n}"): "v"}}})).send();
        join_all((0..200).map(patch)).await.into_iter().for_each(|reply| drop(reply.expect(200)));
        assert_eq!(client.get(&ingress).await.json()["metadata"]["annotations"].as_object().unwrap().len(), 200);
    }
}

#[tokio::test]
async fn patches_of_references_never_conflict_in_any_version() {
    let modern = modern().await;
    let namespace = modern.api.namespace().await;
    for (version, name) in [("extensions/v1beta1", "a"), ("apps/v1", "b")] {
        let deployments = path(version, &namespace, "deployments");
        modern.client.create(&deployments, &workload(name)).await;
        let deployment = format!("{deployments}/{name}");
        let patch = |n| {
            let owner = json!({"apiVersion": "apps/v1beta1", "kind": "Deployment", "name": "o", "uid": format!("{n}")});
            let patch = json!({"metadata": {"ownerReferences": [owner]}}).to_string();
            modern.client.request(Method::PATCH, &deployment).bytes(STRATEGIC, patch).send()
        };
        join_all((0..30).map(patch)).await.into_iter().for_each(|reply| drop(reply.expect(200)));
        let stored = modern.client.get(&deployment).await.json();
        assert_eq!(stored["metadata"]["ownerReferences"].as_array().unwrap().len(), 30);
    }
}

#[tokio::test]
async fn an_update_undoes_no_change_of_a_field_that_it_does_not_know() {
    let modern = modern().await;
    let (client, namespace) = (of_release(&modern.client, 17), modern.api.namespace().await);
    for (version, name) in [("extensions/v1beta1", "a"), ("apps/v1", "b")] {
        client.create(&path(version, &namespace, "deployments"), &workload(name)).await;
        let [old, new] = [version, "apps/v1"].map(|version| path(version, &namespace, &format!("deployments/{name}")));
        for round in 0..30 {
            let gates = json!([{"name": format!("g{round}")}]);
            let patch = json!({"spec": {"template": {"spec": {"schedulingGates": gates}}}});
            let writes = [client.put(&old, &workload(name)).send(), modern.api.admin.patch(&new, &patch).send()];
            join_all(writes).await.into_iter().for_each(|reply| drop(reply.expect(200)));
            let stored = modern.api.admin.get(&new).await.json();
            assert_eq!(stored["spec"]["template"]["spec"]["schedulingGates"], gates, "{version}");
        }
    }
}

#[tokio::test]
async fn a_clients_own_condition_and_the_need_for_one_hold() {
    let (modern, old) = (modern().await, old_1_17().await);
    for (api, client) in [(old, &old.admin), (&modern.api, &modern.client)] {
        let namespace = api.namespace().await;
        let deployments = path("extensions/v1beta1", &namespace, "deployments");
        let first = client.create(&deployments, &workload("a")).await;
        let deployment = format!("{deployments}/a");
        client.patch(&deployment, &json!({"spec": {"replicas": 2}})).await.expect(200);
        client.put(&deployment, &first).await.expect(409);
        let mut another = workload("a");
        another["metadata"]["uid"] = "another".into();
        client.put(&deployment, &another).await.expect(409);

        let budgets = path("policy/v1beta1", &namespace, "poddisruptionbudgets");
        let budget = json!({"metadata": {"name": "b"}, "spec": {"minAvailable": 1}});
        client.create(&budgets, &budget).await;
        let refusal = client.put(&format!("{budgets}/b"), &budget).await;
        assert!(refusal.expect_status_object(422).contains("resourceVersion"));
    }
}

#[tokio::test]
async fn an_apply_conflicts_with_another_manager_and_with_nothing_else() {
    let modern = modern().await;
    let deployment = path("extensions/v1beta1", &modern.api.namespace().await, "deployments/a");
    let apply = |manager: u32, replicas: u32| {
        let mut manifest = workload("a");
        (manifest["apiVersion"], manifest["kind"]) = ("extensions/v1beta1".into(), "Deployment".into());
        manifest["spec"]["replicas"] = replicas.into();
        let request = modern.client.request(Method::PATCH, &format!("{deployment}?fieldManager=m{manager}"));
        request.bytes("application/apply-patch+yaml", manifest.to_string()).send()
    };
    apply(0, 1).await.expect(201);
    join_all((1..8).map(|manager| apply(manager, 1))).await.into_iter().for_each(|reply| drop(reply.expect(200)));
    assert!(apply(9, 2).await.expect_status_object(409).contains(".spec.replicas"));
}
