//! `?export`, against a real 1.17.

use lab::{Client, wait_until};
use serde::Deserialize;
use serde_json::{Value, json};

use super::twins::twins;

#[derive(Deserialize)]
struct Sample {
    path: String,
    object: Value,
    status: Option<Value>,
}

impl Sample {
    /// Returns the object's path.
    async fn create(&self, client: &Client) -> String {
        let mut object = self.object.clone();
        let name = object["metadata"]["name"].as_str().unwrap_or("exported").to_owned();
        object["metadata"]["name"] = name.as_str().into();
        wait_until(&self.path, || async { client.get(&self.path).await.status == 200 }).await;
        client.create(&self.path, &object).await;
        let path = format!("{}/{name}", self.path);
        if let Some(status) = &self.status {
            client.patch(&format!("{path}/status"), &json!({"status": status})).await.expect(200);
        }
        path
    }
}

/// The parts of an export that don't depend on a release's defaults, or the code of its refusal.
async fn exported(client: &Client, path: &str, query: &str) -> Value {
    let reply = client.get(&format!("{path}?{query}")).await;
    if reply.status != 200 {
        return json!([reply.status.as_u16(), reply.json()["reason"]]);
    }
    let (object, whole) = (reply.json(), client.get(path).await.json());
    let metadata = ["name", "namespace", "uid", "resourceVersion", "creationTimestamp", "selfLink", "annotations"];
    json!({
        "apiVersion": object["apiVersion"],
        "metadata": metadata.map(|name| object["metadata"].get(name).map(Value::to_string)),
        "status": object["status"],
        "addresses": [&object["spec"]["clusterIP"], &object["spec"]["ports"]],
        "keeps the rest": [object["spec"] == whole["spec"], object["data"] == whole["data"]],
    })
}

#[tokio::test]
async fn each_kind_loses_what_it_lost_on_1_17() {
    let twins = twins().await;
    let (old, client) = (&twins.old.admin, &twins.of_release(17));
    let samples: Vec<Sample> = serde_saphyr::from_str(include_str!("export.yaml")).unwrap();
    let mut differences = Vec::new();
    for sample in samples {
        let (path, _) = tokio::join!(sample.create(old), sample.create(client));
        for query in ["export=true", "export&exact=1"] {
            let (expected, got) = tokio::join!(exported(old, &path, query), exported(client, &path, query));
            if got != expected {
                differences.push(format!("{path}?{query}\n  1.17:  {expected}\n  proxy: {got}"));
            }
        }
    }
    assert!(differences.is_empty(), "{}", differences.join("\n"));
}

#[tokio::test]
async fn what_had_no_export_answers_as_on_1_17() {
    let twins = twins().await;
    for (path, code) in [
        ("/api/v1/namespaces/default/status?export=true", 400),
        ("/api/v1/componentstatuses/etcd-0?export=true", 400),
        ("/api/v1/namespaces/missing?export=true", 404),
        ("/api/v1/namespaces?export=true", 200),
        ("/api/v1/namespaces/default?export=false&export=true", 200),
    ] {
        for client in [&twins.old.admin, &twins.of_release(17)] {
            assert_eq!(client.get(path).await.expect(code).text().contains("\"uid\""), code == 200, "{path}");
        }
    }
}

#[tokio::test]
async fn only_a_release_that_had_it_can_export() {
    let (twins, path) = (twins().await, "/api/v1/namespaces/default?export=true");
    assert_eq!(twins.of_release(20).get(path).await.expect(200).json()["metadata"].get("uid"), None);
    for client in [&twins.of_release(21), &twins.client] {
        assert!(client.get(path).await.expect_status_object(400).contains("no longer supported"));
    }
}

#[tokio::test]
async fn an_export_comes_in_the_format_asked_for_and_with_a_first_generation() {
    let twins = twins().await;
    let (client, namespace) = (twins.of_release(17), twins.upstream.namespace().await);
    let ingresses = format!("/apis/extensions/v1beta1/namespaces/{namespace}/ingresses");
    let backend =
        |name| json!({"metadata": {"name": "web"}, "spec": {"backend": {"serviceName": name, "servicePort": 80}}});
    let created = client.create(&ingresses, &backend("blue")).await;
    let changed = client.patch(&format!("{ingresses}/web"), &backend("green")).await.expect(200).json();
    assert_eq!(changed["metadata"]["generation"], 2);

    let path = format!("{ingresses}/web?export=true");
    assert_eq!(client.get(&path).await.json()["metadata"]["generation"], 1);
    for format in ["application/yaml", "application/vnd.kubernetes.protobuf"] {
        let reply = client.get(&path).header("accept", format).await.expect(200);
        let body = String::from_utf8_lossy(&reply.body);
        assert_eq!(reply.header("content-type"), Some(format));
        assert!(body.contains("green") && !body.contains(created["metadata"]["uid"].as_str().unwrap()), "{body}");
    }
}
