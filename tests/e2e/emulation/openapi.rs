//! OpenAPI describes the removed versions. `removed_apis::openapi_oracle` compares its fields with old apiservers'.

use std::collections::BTreeSet;
use std::io::Read;

use bytes::Bytes;
use lab::standin::{self, json_response};
use lab::{Client, Kubectl, Proxy, Release, StandIn};
use serde_json::{Value, json};

use crate::support;

const ON: &str = "--removed-apis=always";
const DISCARD: &str = "--discard-pod-security-policies";
const KIND: &str = "x-kubernetes-group-version-kind";
const PROTOBUF: [&str; 2] = [
    "application/com.github.proto-openapi.spec.v2@v1.0+protobuf",
    "application/com.github.proto-openapi.spec.v2.v1.0+protobuf",
];

async fn start(flags: &[&str]) -> (Proxy, Client) {
    let api = lab::virtual_cluster().await;
    let proxy = support::proxy(api).flags(flags.iter().copied()).start().await;
    let client = proxy.client().with_certificate(&api.cluster.admin);
    (proxy, client)
}

/// An old and the current kubectl, each in a namespace of its own.
async fn kubectls(client: &Client) -> [Kubectl; 2] {
    let api = lab::virtual_cluster().await;
    let kubectl = async |release| client.kubectl().release(release).namespace(&api.namespace().await);
    [kubectl(Release::V1_17).await, kubectl(Release::Current).await]
}

/// Without a selector, which only old versions allow.
fn deployment(containers: Value) -> Value {
    let template = json!({"metadata": {"labels": {"app": "web"}}, "spec": {"containers": containers}});
    json!({"apiVersion": "extensions/v1beta1", "kind": "Deployment", "metadata": {"name": "web"}, "spec": {"template": template}})
}

async fn with_manifest(kubectl: &Kubectl, verb: &str, manifest: &Value) -> (Option<i32>, String, String) {
    let output = kubectl.output(&[verb, "--filename=-"], manifest.to_string().as_bytes()).await;
    (output.code, output.stdout, output.stderr)
}

fn references<'a>(value: &'a Value, found: &mut BTreeSet<&'a str>) {
    found.extend(value["$ref"].as_str());
    let children = value.as_object().into_iter().flat_map(|members| members.values());
    children.chain(value.as_array().into_iter().flatten()).for_each(|child| references(child, found));
}

#[track_caller]
fn assert_stands_alone(document: &Value) {
    let mut found = BTreeSet::new();
    references(document, &mut found);
    found.retain(|reference| document.pointer(&reference[1..]).is_none());
    assert_eq!(found, BTreeSet::new());
}

#[tokio::test]
async fn every_kind_in_discovery_is_described_once_and_nothing_else_changes() {
    let (_proxy, client) = start(&[ON, DISCARD]).await;
    let read = async |path: &str| client.get(path).await.expect(200).json();
    let (v2, index) = (read("/openapi/v2").await, read("/openapi/v3").await);
    assert_stands_alone(&v2);
    let direct = lab::virtual_cluster().await.admin.get("/openapi/v2").await.json();
    for (name, definition) in direct["definitions"].as_object().unwrap() {
        // Other tests come and go with custom resources, which the shared kinds of meta list.
        assert!(!name.starts_with("io.k8s.api.") || v2["definitions"][name] == *definition, "{name}");
    }

    let mut listed = BTreeSet::new();
    for group in read("/apis").await["groups"].as_array().unwrap() {
        let versions = group["versions"].as_array().unwrap().iter();
        for version in versions.filter(|version| version["version"].as_str().unwrap().contains("beta")) {
            let name = format!("apis/{}", version["groupVersion"].as_str().unwrap());
            let v3 = read(index["paths"][&name]["serverRelativeURL"].as_str().expect(&name)).await;
            assert_stands_alone(&v3);
            for resource in read(&format!("/{name}")).await["resources"].as_array().unwrap() {
                let kind = json!({"group": group["name"], "version": version["version"], "kind": resource["kind"]});
                for schemas in [&v2["definitions"], &v3["components"]["schemas"]] {
                    let described = schemas.as_object().unwrap().values().filter(|schema| schema[KIND][0] == kind);
                    assert_eq!(described.count(), 1, "{kind}");
                }
            }
            listed.insert(name);
        }
    }
    assert!(listed.contains("apis/extensions/v1beta1"));
    assert_eq!(
        listed,
        index["paths"].as_object().unwrap().keys().filter(|name| name.contains("beta")).cloned().collect()
    );
}

#[tokio::test]
async fn kubectl_validates_diffs_and_merges_an_old_manifest() {
    let (_proxy, client) = start(&[ON]).await;
    for kubectl in kubectls(&client).await {
        let mut manifest = deployment(json!([{"name": "main", "image": "one"}]));
        let mut mistyped = manifest.clone();
        // The conversion would drop this one, so the upstream could not refuse it.
        mistyped["spec"]["rollbackTo"] = json!({"revison": 1});
        let (code, _, errors) = with_manifest(&kubectl, "create", &mistyped).await;
        assert!(code == Some(1) && errors.contains(r#"unknown field "revison""#), "{errors}");
        assert_eq!(with_manifest(&kubectl, "apply", &manifest).await.0, Some(0));

        let sidecar = deployment(json!([{"name": "sidecar", "image": "other"}]))["spec"].take();
        kubectl.run(&["patch", "deployment.v1.apps", "web", "--patch", &json!({"spec": sidecar}).to_string()]).await;
        manifest["spec"]["template"]["spec"]["containers"][0]["image"] = json!("two");
        manifest["spec"]["strategy"] = json!({"type": "Recreate"});
        let path = std::env::var("PATH").unwrap();
        let (_, difference, errors) = with_manifest(&kubectl.clone().env("PATH", &path), "diff", &manifest).await;
        assert!(difference.lines().any(|line| line.starts_with('+') && line.ends_with("image: two")), "{errors}");

        // The defaults of a rolling update go only if the patch has `$retainKeys`.
        let (code, _, errors) = with_manifest(&kubectl, "apply", &manifest).await;
        assert!(code == Some(0) && !errors.contains("openapi"), "{errors}");
        let stored = kubectl.run(&["get", "deployment.v1.apps", "web", "--output=jsonpath={.spec..image}"]).await;
        assert_eq!(BTreeSet::from_iter(stored.split(' ')), ["other", "two"].into());
    }
}

#[tokio::test]
async fn what_old_manifests_and_newer_replies_have_still_validates() {
    let (_proxy, client) = start(&[ON, DISCARD]).await;
    let mut exported = deployment(json!([{"name": "main", "image": "one"}]));
    exported["metadata"]["clusterName"] = json!("");
    exported["spec"]["template"]["metadata"]["clusterName"] = json!("");
    let target = json!({"apiVersion": "apps/v1", "kind": "Deployment", "name": "web"});
    let spec = json!({"maxReplicas": 2, "scaleTargetRef": target, "behavior": {"scaleUp": {"tolerance": "50m"}}});
    let object = |api_version, kind, spec| json!({"apiVersion": api_version, "kind": kind, "metadata": {"name": "web"}, "spec": spec});
    let policy = object("policy/v1beta1", "PodSecurityPolicy", json!({"volumes": ["*"]}));
    let items = [exported, object("autoscaling/v2beta2", "HorizontalPodAutoscaler", spec), policy];
    let [old, _] = kubectls(&client).await;
    let (code, _, errors) =
        with_manifest(&old, "apply", &json!({"apiVersion": "v1", "kind": "List", "items": items})).await;
    assert_eq!(code, Some(0), "{errors}");
}

#[tokio::test]
async fn kubectl_patches_an_old_definitions_schema_without_a_warning() {
    let (_proxy, client) = start(&[ON]).await;
    let kubectl = client.kubectl();
    for (maximum, outcome) in [(1, " created\n"), (2, " configured\n")] {
        let schema = json!({"properties": {"size": {"type": "integer", "maximum": maximum}}});
        let names = json!({"plural": "sizes", "kind": "Size"});
        let definition = json!({
            "apiVersion": "apiextensions.k8s.io/v1beta1",
            "kind": "CustomResourceDefinition",
            "metadata": {"name": "sizes.openapi.example"},
            "spec": {"group": "openapi.example", "version": "v1", "names": names, "validation": {"openAPIV3Schema": schema}},
        });
        let (_, printed, errors) = with_manifest(&kubectl, "apply", &definition).await;
        assert!(printed.ends_with(outcome) && !errors.contains("calculating patch"), "{errors}");
    }
}

#[tokio::test]
async fn kubectl_explains_an_old_version() {
    let (_proxy, client) = start(&[ON]).await;
    for kubectl in kubectls(&client).await {
        let explain = async |field| kubectl.run(&["explain", field, "--api-version=extensions/v1beta1"]).await;
        let backend = explain("ingress.spec.backend").await;
        assert!(backend.contains("servicePort") && !backend.contains("service\t"), "{backend}");
        let limit = explain("deployment.spec.revisionHistoryLimit").await;
        assert!(limit.contains("old ReplicaSets") && limit.contains("2147483647"), "{limit}");
    }
}

#[tokio::test]
async fn v2_comes_in_every_encoding() {
    let (_proxy, client) = start(&[ON]).await;
    for accept in ["application/json", PROTOBUF[0], PROTOBUF[1]] {
        let get = || client.get("/openapi/v2").header("accept", accept);
        let plain = get().header("range", "bytes=0-99").await.expect(200);
        let compressed = get().header("accept-encoding", "gzip").await.expect(200);
        assert_eq!((plain.header("content-encoding"), compressed.header("content-encoding")), (None, Some("gzip")));
        let mut inflated = Vec::new();
        flate2::read::GzDecoder::new(&compressed.body[..]).read_to_end(&mut inflated).unwrap();
        for body in [&plain.body[..], &inflated] {
            assert_eq!(body.starts_with(b"{"), accept == "application/json");
            assert!(String::from_utf8_lossy(body).contains("io.k8s.api.extensions.v1beta1.IngressBackend"), "{accept}");
        }
    }
    let in_protobuf = "application/com.github.proto-openapi.spec.v3@v1.0+protobuf";
    let refused = client.get("/openapi/v3/apis/apps/v1beta1").header("accept", in_protobuf).await;
    assert!(refused.expect_status_object(406).contains("accept application/json"));
    client.get("/openapi/v3/apis/apps/v1").header("accept", in_protobuf).await.expect(200);
}

/// On an apiserver of its own, whose documents no other test changes. It still serves a part of one removed version.
#[tokio::test]
async fn only_a_client_that_has_the_document_gets_a_304() {
    let api =
        lab::Cluster::new("tags").apiserver().flag("--runtime-config=networking.k8s.io/v1beta1=true").start().await;
    let proxy = support::proxy(&api).flag("--removed-apis-for=agent:old/*").start().await;
    let discarding = support::proxy(&api).flags([ON, DISCARD]).start().await;
    let other = proxy.client().with_certificate(&api.cluster.admin);
    let served = other.with_user_agent("old/1");
    let partial = "/openapi/v3/apis/networking.k8s.io/v1beta1";
    for path in ["/openapi/v2", partial] {
        let (direct, ours) = (other.get(path).await.expect(200), served.get(path).await.expect(200));
        assert_eq!(direct.body, api.admin.get(path).await.body);
        assert_stands_alone(&ours.json());
        for plural in ["ipaddresses", "ingresses"] {
            assert!(ours.json()["paths"][format!("/apis/networking.k8s.io/v1beta1/{plural}")].is_object(), "{path}");
        }
        let tag = ours.header("etag").unwrap();
        let confirmed = served.get(path).header("if-none-match", format!("\"other\", {tag}")).await.expect(304);
        assert_eq!(confirmed.header("etag"), Some(tag));
        served.get(path).header("if-none-match", direct.header("etag").unwrap()).await.expect(200);
        served.get(path).header("if-modified-since", direct.header("last-modified").unwrap()).await.expect(200);
        other.get(path).header("if-none-match", tag).await.expect(200);
        served.with_port(discarding.port()).get(path).header("if-none-match", tag).await.expect(200);
    }
    let in_json = served.get("/openapi/v2").await;
    let get = served.get("/openapi/v2").header("if-none-match", in_json.header("etag").unwrap());
    get.header("accept", PROTOBUF[0]).await.expect(200);

    let index = served.get("/openapi/v3").await.json();
    let url = index["paths"]["apis/networking.k8s.io/v1beta1"]["serverRelativeURL"].as_str().unwrap();
    for (url, is_immutable) in [(url, true), (partial, false), (&format!("{partial}?hash=stale"), false)] {
        let reply = served.get(url).await.expect(200);
        assert_eq!(reply.header("cache-control").unwrap().contains("immutable"), is_immutable, "{url}");
    }
    for path in ["/openapi/v2", "/openapi/v3", partial] {
        let reply = proxy.client().with_user_agent("old/1").get(path).await;
        assert!(matches!(reply.status.as_u16(), 401 | 403), "{path}");
    }
}

#[tokio::test]
async fn a_document_of_any_size_passes_unless_its_built_in_types_are_huge() {
    let cluster = lab::Cluster::new("stand-in");
    let upstream = StandIn::builder(&cluster.serving).serve(|request| async move {
        let package = match request.uri().to_string() {
            uri if uri.ends_with("v2?custom") => "example.v1",
            uri if uri.ends_with("v2?built-in") => "io.k8s.api.apps.v1",
            _ => return json_response(404, &json!({})),
        };
        let schema = json!({"description": "x".repeat(100_000)});
        let definitions = (0..400).map(move |number| Bytes::from(format!(r#""{package}.T{number}":{schema},"#)));
        let start = Bytes::from(r#"{"paths":{},"definitions":{"#);
        // A field from after the type table.
        let spec = json!({"properties": {"future": {"type": "boolean"}}});
        let end = format!(r#""io.k8s.api.batch.v1.CronJob":{{}},"io.k8s.api.batch.v1.CronJobSpec":{spec}}}}}"#);
        standin::response(
            200,
            "text/plain",
            standin::chunks([start].into_iter().chain(definitions).chain([end.into()])),
        )
    });
    let upstream = upstream.await;
    let proxy = support::proxy_to_stand_in(&cluster, &upstream).flags([ON, "--memory-budget=16Mi"]).start().await;
    let client = proxy.client().with_token("anything");

    let document = client.get("/openapi/v2?custom").await.expect(200).json();
    assert_stands_alone(&document);
    let fields = &document["definitions"]["io.k8s.api.batch.v1beta1.CronJobSpec"]["properties"];
    assert_eq!((&fields["future"]["type"], &fields["schedule"]["type"]), (&json!("boolean"), &json!("string")));
    assert!(client.get("/openapi/v2?built-in").try_send().await.is_err());
    client.get("/openapi/v3").await.expect(404);
}
