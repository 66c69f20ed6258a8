//! A delete in the version that an object has moved out of deletes nothing, and any other delete works.

use std::io::Write;

use base64::prelude::{BASE64_STANDARD, Engine};
use flate2::write::GzEncoder;
use futures_util::future::join_all;
use http::Method;
use lab::{ApiServer, Client};
use serde_json::{Value, json};

use super::{ON, PROTOBUF, modern, path, workload};
use crate::support::proxy;

const OLD: &str = "extensions/v1beta1";
const NEW: &str = "networking.k8s.io/v1";
const HELM: &str = "Helm/4.2.0";
const LAST_APPLIED: &str = "kubectl.kubernetes.io/last-applied-configuration";

fn policy(api_version: &str, name: &str) -> Value {
    json!({"apiVersion": api_version, "kind": "NetworkPolicy", "metadata": {"name": name}, "spec": {"podSelector": {}}})
}

/// A namespace of network policies.
struct Place<'a> {
    api: &'a ApiServer,
    namespace: String,
}

impl Place<'_> {
    async fn new() -> Self {
        let api = &modern().await.api;
        Self { api, namespace: api.namespace().await }
    }

    fn path(&self, api_version: &str, name: &str) -> String {
        path(api_version, &self.namespace, &format!("networkpolicies/{name}"))
    }

    /// The status of a delete, and whether the object is still there.
    async fn delete(&self, client: &Client, api_version: &str, name: &str) -> (u16, bool) {
        let status = client.delete(&self.path(api_version, name)).await.status.as_u16();
        (status, self.api.admin.get(&self.path(NEW, name)).await.status == 200)
    }

    async fn apply(&self, client: &Client, api_version: &str, name: &str, is_server_side: bool) {
        let (mut object, path) = (policy(api_version, name), self.path(api_version, name));
        if !is_server_side {
            object["metadata"]["annotations"] = json!({LAST_APPLIED: object.to_string()});
            if client.get(&path).await.status == 404 {
                client.create(path.rsplit_once('/').unwrap().0, &object).await;
                return;
            }
        }
        let media_type = if is_server_side { "apply-patch+yaml" } else { "strategic-merge-patch+json" };
        let request = client.request(Method::PATCH, &format!("{path}?fieldManager=syncer"));
        let reply = request.bytes(&format!("application/{media_type}"), object.to_string()).await;
        assert!(reply.status.is_success(), "{reply:?}");
    }

    /// An object of the release `shop`.
    async fn install(&self, name: &str) {
        let mut object = policy(NEW, name);
        object["metadata"]["annotations"] =
            json!({"meta.helm.sh/release-name": "shop", "meta.helm.sh/release-namespace": self.namespace});
        self.api.admin.create(&path(NEW, &self.namespace, "networkpolicies"), &object).await;
    }

    async fn record(&self, storage: &str, revision: u32, status: &str, manifest: &str) {
        let mut packed = GzEncoder::new(Vec::new(), flate2::Compression::fast());
        packed.write_all(json!({"manifest": manifest}).to_string().as_bytes()).unwrap();
        let labels = json!({"owner": "helm", "name": "shop", "status": status, "version": revision.to_string()});
        let mut record =
            json!({"metadata": {"name": format!("sh.helm.release.v1.shop.v{revision}"), "labels": labels}});
        record[if storage == "secrets" { "stringData" } else { "data" }] =
            json!({"release": BASE64_STANDARD.encode(packed.finish().unwrap())});
        self.api.admin.create(&path("v1", &self.namespace, storage), &record).await;
    }

    async fn user(&self, verbs: &[&str], resources: &[&str]) -> Client {
        let name = lab::unique("user");
        let rule = json!({"apiGroups": ["", "networking.k8s.io"], "resources": resources, "verbs": verbs});
        self.api.grant(&name, json!([rule])).await;
        modern().await.client.with_certificate(&self.api.cluster.ca.client(&name, &[]))
    }
}

#[tokio::test]
async fn a_pruner_keeps_what_it_has_moved_and_an_old_client_deletes_the_rest() {
    let (place, client) = (Place::new().await, &modern().await.client);
    for (index, (first, second)) in [(true, true), (false, false), (true, false), (false, true)].into_iter().enumerate()
    {
        let name = &format!("moved-{index}");
        place.apply(client, OLD, name, first).await;
        for _ in 0..2 {
            place.apply(client, NEW, name, second).await;
        }
        assert_eq!(place.delete(client, OLD, name).await, (404, true), "{name}");
        assert_eq!(place.delete(client, NEW, name).await, (200, false), "{name}");
    }
    for is_server_side in [true, false] {
        for versions in [&[OLD][..], &[NEW], &[OLD, NEW, OLD]] {
            for version in versions {
                place.apply(client, version, "plain", is_server_side).await;
            }
            assert_eq!(place.delete(client, OLD, "plain").await, (200, false), "{versions:?}");
        }
    }
}

#[tokio::test]
async fn a_pruner_needs_no_right_to_get() {
    let place = Place::new().await;
    let pruner = place.user(&["list", "create", "patch", "delete"], &["networkpolicies"]).await;
    for api_version in [OLD, NEW] {
        place.apply(&pruner, api_version, "web", true).await;
    }
    assert_eq!(place.delete(&pruner, OLD, "web").await, (404, true));
    assert_eq!(place.delete(&pruner, NEW, "web").await, (200, false));
}

#[tokio::test]
async fn a_write_between_two_applies_does_not_hide_the_move() {
    let (place, client) = (Place::new().await, &modern().await.client);
    let at = |api_version| path(api_version, &place.namespace, "deployments/web");
    let apply = async |api_version| {
        let mut object = workload("web");
        (object["apiVersion"], object["kind"]) = (json!(api_version), json!("Deployment"));
        let request = client.request(Method::PATCH, &format!("{}?fieldManager=syncer", at(api_version)));
        request.bytes("application/apply-patch+yaml", object.to_string()).await.json()
    };
    let annotate = json!([{"op": "add", "path": "/metadata/annotations", "value": {"a": "b"}}]);
    for write in ["update", "status", "merge patch", "JSON patch"] {
        let read = apply(OLD).await;
        assert_eq!(apply(OLD).await["metadata"]["resourceVersion"], read["metadata"]["resourceVersion"]);
        let request = match write {
            "update" => client.put(&at(OLD), &read),
            "status" => client.put(&format!("{}/status", at(OLD)), &read),
            "merge patch" => client.patch(&at(OLD), &json!({"metadata": {"labels": {"a": "b"}}})),
            _ => client.request(Method::PATCH, &at(OLD)).bytes("application/json-patch+json", annotate.to_string()),
        };
        request.await.expect(200);
        apply("apps/v1").await;
        assert_eq!(client.delete(&at(OLD)).await.status, 404, "{write}");
        client.delete(&at("apps/v1")).await.expect(200);
    }
}

#[tokio::test]
async fn the_mark_of_an_apply_shows_in_a_list_and_not_in_the_object() {
    let (place, client) = (Place::new().await, &modern().await.client);
    place.apply(client, OLD, "web", true).await;
    let at = place.path(OLD, "web");
    assert_eq!(client.get(&at).await.json()["metadata"].get("annotations"), None);
    let list = client.get(&path(OLD, &place.namespace, "networkpolicies")).await.json();
    assert_eq!(list["items"][0]["metadata"]["annotations"], json!({"vestibule/applied-in.extensions.v1beta1": ""}));

    let encoded = client.get(&at).header("accept", PROTOBUF).await.expect(200).body;
    // The one that is left is in `managedFields`.
    assert_eq!(String::from_utf8_lossy(&encoded).matches("vestibule/applied-in").count(), 1);
    client.request(Method::PUT, &at).bytes(PROTOBUF, encoded).await.expect(200);
    place.apply(client, NEW, "web", true).await;
    assert_eq!(place.delete(client, OLD, "web").await, (404, true));
}

#[tokio::test]
async fn a_patch_with_the_whole_object_is_no_move() {
    let (place, client) = (Place::new().await, &modern().await.client);
    place.apply(client, OLD, "web", false).await;
    let at = place.path(NEW, "web");
    client.patch(&at, &client.get(&at).await.json()).await.expect(200);
    assert_eq!(place.delete(client, OLD, "web").await, (200, false));
}

#[tokio::test]
async fn a_revision_has_not_moved_with_its_workload() {
    let (place, client) = (Place::new().await, &modern().await.client);
    // As the workloads' controllers make them.
    let mut copied = workload("web");
    copied["metadata"]["annotations"] = json!({
        "vestibule/moved-from.extensions.v1beta1": "",
        "vestibule/moved-from.apps.v1beta1": "",
        "meta.helm.sh/release-name": "shop",
        "meta.helm.sh/release-namespace": place.namespace,
    });
    let mut replica_set = copied.clone();
    replica_set["metadata"]["annotations"]["deployment.kubernetes.io/revision"] = json!("1");
    let revision = |label: &str| {
        let mut metadata = copied["metadata"].clone();
        metadata["labels"] = json!({label: "1"});
        json!({"metadata": metadata, "revision": 1, "data": {}})
    };
    for (api_version, plural, object, expected) in [
        ("apps/v1beta1", "controllerrevisions", revision("controller-revision-hash"), 200),
        ("apps/v1beta1", "controllerrevisions", revision("controller.kubernetes.io/hash"), 200),
        (OLD, "replicasets", replica_set, 200),
        (OLD, "replicasets", copied.clone(), 404),
    ] {
        place.api.admin.create(&path("apps/v1", &place.namespace, plural), &object).await;
        let at = path(api_version, &place.namespace, plural) + "/web?propagationPolicy=Background";
        assert_eq!(client.delete(&at).await.status, expected, "{object}");
    }
}

#[tokio::test]
async fn a_delete_during_an_upgrade_is_spared_only_if_helm_may_have_sent_it() {
    let client = &modern().await.client;
    let [old, new] = [OLD, NEW].map(|version| policy(version, "web").to_string());
    let both = format!("{old}\n---\n{new}");
    for (earlier, expected) in [
        (vec![(2, "deployed", &old)], (200, false)),
        (vec![(1, "superseded", &new), (2, "deployed", &old)], (200, false)),
        (vec![(2, "deployed", &new)], (404, true)),
        (vec![(2, "deployed", &both)], (404, true)),
        (vec![(1, "deployed", &new), (2, "failed", &old)], (404, true)),
        (vec![(1, "deployed", &old), (2, "failed", &new)], (404, true)),
        (vec![(1, "deployed", &old)], (404, true)),
    ] {
        let place = Place::new().await;
        place.install("web").await;
        for (revision, status, manifest) in &earlier {
            place.record("secrets", *revision, status, manifest).await;
        }
        place.record("secrets", 3, "pending-upgrade", &old).await;
        assert_eq!(place.delete(client, NEW, "web").await, expected, "{earlier:?}");
    }
}

#[tokio::test]
async fn only_a_real_delete_by_a_helm_that_may_patch_removes_what_a_release_has_dropped() {
    let (place, client) = (Place::new().await, &modern().await.client.with_user_agent("helm-controller/v0.0.0"));
    let (labels, at) = (json!({"dropped": "a"}), place.path(OLD, "web"));
    let mut former = policy(OLD, "web");
    former["metadata"]["labels"] = labels.clone();
    place.install("web").await;
    client.patch(&at, &former).await.expect(200);
    place.record("secrets", 1, "deployed", &former.to_string()).await;
    place.record("secrets", 2, "pending-upgrade", &policy(NEW, "web").to_string()).await;
    let stored_labels = async || client.get(&at).await.json()["metadata"]["labels"].take();

    client.delete(&format!("{at}?dryRun=All")).await.expect(404);
    client.request(Method::DELETE, &at).bytes("application/json", r#"{"dryRun": ["All"]}"#).await.expect(404);
    super::of_release(client, 34).delete(&at).await.expect(404);
    client.with_user_agent("OpenAPI-Generator/12.0.1/python").delete(&at).await.expect(404);
    for verb in ["delete", "patch"] {
        let user = place.user(&["get", "list", verb], &["networkpolicies", "secrets"]).await.with_user_agent(HELM);
        assert_eq!(place.delete(&user, OLD, "web").await, (403, true), "{verb}");
    }
    assert_eq!(stored_labels().await, labels);

    assert_eq!(place.delete(client, OLD, "web").await, (404, true));
    assert_eq!(stored_labels().await, Value::Null);
}

#[tokio::test]
async fn an_unknown_former_manifest_leaves_helms_patch_alone_and_is_reported_at_its_delete() {
    let client = &modern().await.client.with_user_agent(HELM);
    let unreadable = format!("# It was in {OLD}.\n{}: [", policy(NEW, "web"));
    for (former, expected) in [(Some(&unreadable), 409), (None, 404)] {
        let place = Place::new().await;
        place.install("web").await;
        if let Some(former) = former {
            place.record("secrets", 1, "deployed", former).await;
        }
        place.record("secrets", 2, "pending-upgrade", &policy(NEW, "web").to_string()).await;
        for label in [json!("a"), Value::Null] {
            let patch = json!({"metadata": {"labels": {"tier": label}}}).to_string();
            let request = client.request(Method::PATCH, &place.path(NEW, "web"));
            let reply = request.bytes("application/strategic-merge-patch+json", patch).await;
            assert_eq!((reply.status.as_u16(), &reply.json()["metadata"]["labels"]["tier"]), (200, &label));
        }

        let reply = client.delete(&place.path(OLD, "web")).await;
        assert_eq!(reply.status, expected);
        let warnings = format!("{:?}", reply.headers.get_all("warning").iter().collect::<Vec<_>>());
        assert!(warnings.contains("is not removed from NetworkPolicy web"), "{warnings}");
    }
}

#[tokio::test]
async fn a_release_that_is_being_applied_decides_whatever_the_user_agent() {
    let (place, client) = (Place::new().await, modern().await.client.with_user_agent("Go-http-client/2.0"));
    for name in ["moved", "dropped", "broken", "unrecorded"] {
        place.install(name).await;
    }
    assert_eq!(place.delete(&client, OLD, "unrecorded").await, (409, true));
    let janitor = place.user(&["get", "delete"], &["networkpolicies"]).await;
    assert_eq!(place.delete(&janitor, OLD, "unrecorded").await, (200, false));

    let manifest = format!("---\n{}\n---\n{}: [", policy(NEW, "moved"), policy(NEW, "broken"));
    place.record("secrets", 2, "pending-upgrade", &manifest).await;
    let reader = place.user(&["get", "list"], &["networkpolicies", "secrets"]).await;
    assert_eq!(place.delete(&reader, OLD, "moved").await, (403, true));
    assert_eq!(place.delete(&client, OLD, "moved").await, (404, true));
    assert_eq!(place.delete(&client, OLD, "broken").await, (409, true));
    assert_eq!(place.delete(&client, OLD, "dropped").await, (200, false));

    // An upgrade that was killed leaves its record pending for good.
    place.record("secrets", 3, "deployed", "").await;
    assert_eq!(place.delete(&client, OLD, "moved").await, (200, false));
}

#[tokio::test]
async fn a_forged_record_does_not_silently_stop_an_uninstall() {
    let client = &modern().await.client;
    for (real, forged, expected) in [("secrets", "configmaps", (200, false)), ("configmaps", "secrets", (409, true))] {
        let place = Place::new().await;
        place.install("guard").await;
        place.record(real, 1, "uninstalling", "").await;
        place.record(forged, 9, "pending-upgrade", &policy(OLD, "guard").to_string()).await;
        assert_eq!(place.delete(client, NEW, "guard").await, expected, "{real}");
    }
}

#[tokio::test]
async fn an_uninstall_reads_its_release_once_and_the_next_installation_is_safe() {
    // Of its own, since the test counts requests.
    let api = &ApiServer::start("uninstalled").await;
    let place = Place { api, namespace: "default".into() };
    let proxy = proxy(api).flag(ON).start().await;
    let client = proxy.client().with_certificate(&api.cluster.admin).with_http(lab::Http::V2).pinned().await;
    let names: Vec<_> = (0..40).map(|number| format!("part-{number}")).collect();
    join_all(names.iter().map(|name| place.install(name))).await;
    place.record("secrets", 1, "uninstalling", "").await;

    let reads = async || api.requests(&[("resource", "secrets"), ("scope", "namespace"), ("verb", "LIST")]).await;
    let before = reads().await;
    let outcomes = join_all(names.iter().map(|name| place.delete(&client, OLD, name))).await;
    assert_eq!((outcomes, reads().await - before), (vec![(200, false); 40], 1));

    place.install("next").await;
    place.record("secrets", 2, "pending-upgrade", &policy(NEW, "next").to_string()).await;
    assert_eq!(place.delete(&client, OLD, "next").await, (404, true));
}
