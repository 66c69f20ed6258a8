//! Who sees the removed versions, and that they displace nothing.

use lab::standin::json_response;
use lab::{Algorithm, Cluster, StandIn};
use serde_json::{Value, json};

use super::{Envelope, ON, PROTOBUF, modern, path, warnings};
use crate::support;

const AGGREGATED: &str = "application/json;g=apidiscovery.k8s.io;v=v2;as=APIGroupDiscoveryList";

#[tokio::test]
async fn only_the_named_clients_are_served() {
    let modern = modern().await;
    let proxy = support::proxy(&modern.api).flag("--removed-apis-for=agent:old/*,user:veteran").start().await;
    let (admin, ca) = (modern.client.with_port(proxy.port()), &modern.api.cluster.ca);
    let veteran = admin.with_certificate(&ca.client("veteran", &["system:masters"]));
    for (client, is_served) in [(admin.with_user_agent("old/1"), true), (veteran, true), (admin, false)] {
        for path in ["/apis/extensions", "/apis/batch/v1beta1", &path("batch/v1beta1", "default", "cronjobs")] {
            assert_eq!(client.get(path).await.status, if is_served { 200 } else { 404 }, "{path}");
        }
        for accept in ["application/json", AGGREGATED, PROTOBUF] {
            let groups = client.get("/apis").header("accept", accept).await.expect(200);
            assert_eq!(String::from_utf8_lossy(&groups.body).contains("v2beta2"), is_served, "{accept}");
        }
    }
}

#[tokio::test]
async fn no_preference_changes_and_both_forms_agree() {
    let modern = modern().await;
    let groups = async |client: &lab::Client| client.get("/apis").await.json()["groups"].as_array().unwrap().clone();
    let (direct, proxied) = (groups(&modern.api.admin).await, groups(&modern.client).await);
    let is_builtin =
        |group: &&Value| !group["name"].as_str().unwrap().ends_with("example") && group["name"] != "old.k8s.io";
    let preferred = |groups: &[Value]| {
        Vec::from_iter(groups.iter().filter(is_builtin).map(|group| group["preferredVersion"]["groupVersion"].clone()))
    };
    assert_eq!(preferred(&proxied), [preferred(&direct), vec![json!("extensions/v1beta1")]].concat());

    let tag = modern.api.admin.get("/apis").header("accept", AGGREGATED).await.header("etag").unwrap().to_owned();
    let aggregated =
        modern.client.get("/apis").header("accept", AGGREGATED).header("if-none-match", tag).await.expect(200);
    assert_eq!((aggregated.header("content-type"), aggregated.header("etag")), (Some(AGGREGATED), None));
    let items = aggregated.json()["items"].take();
    for group in proxied.iter().filter(is_builtin) {
        let item = items.as_array().unwrap().iter().find(|item| item["metadata"]["name"] == group["name"]).unwrap();
        let own = modern.client.get(&format!("/apis/{}", group["name"].as_str().unwrap())).await.json();
        assert_eq!(own["versions"], group["versions"]);
        for (index, version) in group["versions"].as_array().unwrap().iter().enumerate() {
            assert_eq!(item["versions"][index]["version"], version["version"]);
            let list = modern.client.get(&format!("/apis/{}", version["groupVersion"].as_str().unwrap())).await.json();
            let mut listed: Vec<_> = list["resources"]
                .as_array()
                .unwrap()
                .iter()
                .map(|entry| entry["name"].as_str().unwrap().to_owned())
                .collect();
            let mut names = Vec::new();
            for entry in item["versions"][index]["resources"].as_array().unwrap() {
                let (name, subresources) =
                    (entry["resource"].as_str().unwrap(), entry["subresources"].as_array().into_iter().flatten());
                names.extend(
                    subresources
                        .map(|sub| format!("{name}/{}", sub["subresource"].as_str().unwrap()))
                        .chain([name.into()]),
                );
            }
            listed.sort();
            names.sort();
            assert_eq!(names, listed, "{version}");
        }
    }
    let encoded = modern.client.get("/apis/apps/v1beta1").header("accept", PROTOBUF).await;
    assert_eq!(Envelope::of(&encoded.body).type_meta, Envelope::new("v1", "APIResourceList", vec![]).type_meta);
}

/// As in 1.33, where `networking.k8s.io/v1beta1` has come back for other resources.
#[tokio::test]
async fn each_resource_is_decided_by_the_upstreams_discovery() {
    let cluster = Cluster::signing_with("stand-in", Algorithm::Es256);
    let resources = |names: &[&str]| json!({"kind": "APIResourceList", "resources": Vec::from_iter(names.iter().map(|name| json!({"name": name})))});
    let upstream = StandIn::builder(&cluster.serving).serve(move |request| async move {
        match request.uri().path() {
            "/apis/networking.k8s.io/v1beta1" => json_response(200, &resources(&["ipaddresses"])),
            "/apis/networking.k8s.io/v1" => json_response(200, &resources(&["ingressclasses", "ipaddresses"])),
            "/apis/batch/v1beta1" => json_response(500, &json!({})),
            path => json_response(200, &json!({"kind": "List", "apiVersion": "", "asked": path})),
        }
    });
    let upstream = upstream.await;
    let proxy = support::proxy_to_stand_in(&cluster, &upstream).flag(ON).start().await;
    let client = proxy.client().with_token("anything");
    for (plural, version) in [("ipaddresses", "v1beta1"), ("ingressclasses", "v1"), ("servicecidrs", "v1beta1")] {
        let reply = client.get(&format!("/apis/networking.k8s.io/v1beta1/{plural}")).await;
        assert_eq!(reply.json()["asked"], format!("/apis/networking.k8s.io/{version}/{plural}"));
        assert_eq!(warnings(&reply).is_empty(), version == "v1beta1");
    }
    assert_eq!(upstream.requests_to("/apis/networking.k8s.io/v1").len(), 1);
    let listed = client.get("/apis/networking.k8s.io/v1beta1").await.json();
    assert_eq!(listed["resources"], resources(&["ipaddresses", "ingressclasses"])["resources"]);
    // A 404 would tell the client that its objects are gone.
    support::expect_retry_after(&client.get("/apis/batch/v1beta1/cronjobs").await, 503);
}

#[tokio::test]
async fn discarding_policies_for_nobody_is_a_mistake() {
    let mut serve = lab::command(support::VESTIBULE);
    serve.args(["serve", "--discard-pod-security-policies"]);
    let refused = support::output(serve, b"").await;
    assert_eq!(refused.code, Some(2));
    assert!(
        refused.stderr.contains("add --removed-apis=always, --removed-apis-for or --emulated-version"),
        "{}",
        refused.stderr
    );
}
