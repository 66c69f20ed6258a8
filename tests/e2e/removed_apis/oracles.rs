//! The same requests to a real old apiserver and, through the proxy, to today's. Both have to answer alike.

use std::collections::BTreeSet;

use futures_util::{StreamExt, stream};
use http::Method;
use lab::{Client, Cluster, Http, Release, Reply, Request};
use serde_json::{Value, json};

use super::samples::{Chooser, Sample, samples};
use super::{Envelope, JSON, ON, PROTOBUF, field, modern, openapi_oracle, warnings};
use crate::support;

/// What differs between any two writes of an object.
const UNSTEADY: [&str; 5] = ["uid", "resourceVersion", "creationTimestamp", "deletionTimestamp", "managedFields"];

/// Where two apiservers differ whatever the version, by kind.
const NOT_COMPARED: [(&str, &str); 16] = [
    // Defaults and fields that were added since.
    ("CSIDriver", "spec/seLinuxMount"),
    ("CertificateSigningRequest", "spec/extra"),
    ("DaemonSet", "rollingUpdate/maxSurge"),
    ("PriorityLevelConfiguration", "limited/lendablePercent"),
    ("SelfSubjectReview", "userInfo/extra"),
    ("StatefulSet", "spec/persistentVolumeClaimRetentionPolicy"),
    ("StatefulSet", "status/availableReplicas"),
    ("VolumeAttributesClass", "metadata/deletionGracePeriodSeconds"),
    ("VolumeAttributesClass", "metadata/finalizers"),
    // The built-in roles, in any order.
    ("SelfSubjectRulesReview", "status/nonResourceRules"),
    ("SelfSubjectRulesReview", "status/resourceRules"),
    // 1.17 counts every write as a change.
    ("NetworkPolicy", "metadata/generation"),
    // Controllers in the apiserver write these in their own time.
    ("APIService", "status/conditions"),
    ("CustomResourceDefinition", "status/acceptedNames"),
    ("CustomResourceDefinition", "status/conditions"),
    ("FlowSchema", "status/conditions"),
];

#[tokio::test]
async fn removed_in_1_16() {
    let extensions = ["daemonsets", "deployments", "networkpolicies", "replicasets"];
    let served = extensions.map(|plural| format!("extensions/v1beta1/{plural}=true")).join(",");
    let flags = ["--insecure-port=0".into(), format!("--runtime-config=apps/v1beta1=true,apps/v1beta2=true,{served}")];
    compare(17, Release::V1_17, &flags).await;
}

#[tokio::test]
async fn removed_in_1_22() {
    compare(21, Release::V1_21, &["--feature-gates=RemoveSelfLink=false,IngressClassNamespacedParams=true".into()])
        .await;
}

#[tokio::test]
async fn removed_in_1_25_to_1_29() {
    compare(23, Release::V1_23, &["--feature-gates=RemoveSelfLink=false".into()]).await;
}

#[tokio::test]
async fn removed_later() {
    let gates = "--feature-gates=MultiCIDRServiceAllocator=true,VolumeAttributesClass=true";
    compare(31, Release::V1_31, &["--runtime-config=api/beta=true".into(), gates.into()]).await;
}

#[tokio::test]
async fn every_resource_that_is_served_has_samples() {
    let client = &modern().await.client;
    let mut served = BTreeSet::new();
    for group in client.get("/apis").await.json()["groups"].as_array().unwrap() {
        let is_beta = |entry: &&Value| entry["version"].as_str().unwrap().contains("beta");
        for entry in group["versions"].as_array().unwrap().iter().filter(is_beta) {
            let version = entry["groupVersion"].as_str().unwrap();
            let list = client.get(&format!("/apis/{version}")).await.expect(200).json();
            let names = list["resources"].as_array().unwrap().iter().map(|entry| entry["name"].as_str().unwrap());
            served.extend(names.filter(|name| !name.contains('/')).map(|name| format!("{version}/{name}")));
        }
    }
    let names = |sample: Sample| sample.versions.into_iter().map(move |version| format!("{version}/{}", sample.plural));
    assert_eq!(served, samples().into_iter().flat_map(names).collect());
}

async fn compare(minor: u32, release: Release, flags: &[String]) {
    let old =
        flags.iter().fold(Cluster::new("oracle").apiserver().release(release), |builder, flag| builder.flag(flag));
    let (old, modern) = tokio::join!(old.start(), modern());
    let proxy = support::proxy(&modern.api)
        .flag(ON)
        .flag(format!("--self-link={}", if minor < 24 { "always" } else { "never" }));
    let proxy = proxy.start().await;
    let ours = proxy.client().with_certificate(&modern.api.cluster.admin).with_http(Http::V2).pinned().await;
    let theirs = old.admin.with_http(Http::V2).pinned().await;

    let samples: Vec<_> = samples().into_iter().filter(|sample| sample.oracle == minor).collect();
    let versions = samples.iter().flat_map(|sample| sample.versions.iter().map(move |version| (sample, version)));
    let runs = stream::iter(versions).map(async |(sample, version)| {
        let mut pair = Pair { ours: &ours, theirs: &theirs, sample, version, differences: Vec::new() };
        pair.run().await;
        pair.differences
    });
    let mut differences = runs.buffer_unordered(4).concat().await;
    differences.extend(openapi_oracle::compare(&ours, &theirs, &samples).await);
    assert!(differences.is_empty(), "{} differences:\n{}", differences.len(), differences.join("\n"));
}

struct Pair<'a> {
    ours: &'a Client,
    theirs: &'a Client,
    sample: &'a Sample,
    version: &'a str,
    differences: Vec<String>,
}

impl Pair<'_> {
    async fn run(&mut self) {
        let (Sample { kind, plural, .. }, version) = (self.sample, self.version);
        let entries = self.discovery().await;
        let scope = if entries[0]["namespaced"] == true { "namespaces/default/" } else { "" };
        let collection = format!("/apis/{version}/{scope}{plural}");
        for (index, mut chooser) in Chooser::all(self.sample.seeds).enumerate() {
            let name = format!("{}-{index}", version.replace(['/', '.'], "-"));
            let text = chooser.expand(&self.sample.object).to_string().replace("NAME", &name);
            let mut object: Value = serde_json::from_str(&text).unwrap();
            (object["apiVersion"], object["kind"]) = (version.into(), kind.as_str().into());
            if kind.ends_with("Review") {
                self.review(&collection, &object).await;
                continue;
            }
            let name = object["metadata"]["name"].as_str().unwrap_or(&name).to_owned();
            object["metadata"]["name"] = name.as_str().into();
            let path = format!("{collection}/{name}");

            self.apply(&path, &object).await;
            let created = self.agree(|client| client.post(&collection, &object), &path).await;
            assert_eq!(created.status, 201, "{path}: {created:?}");
            assert!(warnings(&created).contains("vestibule translates it to"), "{created:?}");
            if let Some(status) = &self.sample.status {
                let patch = json!({"status": chooser.expand(status)});
                self.agree(|client| client.patch(&format!("{path}/status"), &patch), &format!("{path}/status"))
                    .await
                    .expect(200);
            }
            self.reads(&collection, &name, index == 0).await;
            self.updates(&path).await;
            self.patches(&path, &mut chooser).await;
            if entries.iter().any(|entry| entry["name"] == format!("{plural}/scale")) {
                self.scale(&format!("{path}/scale")).await;
            }
            self.agree(|client| client.post(&collection, &object), &format!("{path} again")).await.expect(409);
            self.agree(|client| client.delete(&path), &format!("delete {path}")).await;
        }
    }

    /// The oracle's entries for the resource and its subresources.
    async fn discovery(&mut self) -> Vec<Value> {
        let entries = async |client: &Client| {
            let list = client.get(&format!("/apis/{}", self.version)).await.expect(200).json();
            let is_own =
                |entry: &&Value| entry["name"].as_str().unwrap().split('/').next() == Some(&self.sample.plural);
            let mut entries: Vec<_> = list["resources"].as_array().unwrap().iter().filter(is_own).cloned().collect();
            entries.sort_by_key(|entry| entry["name"].to_string());
            for entry in &mut entries {
                entry["verbs"].as_array_mut().unwrap().sort_by_key(Value::to_string);
                entry.as_object_mut().unwrap().retain(|key, _| key != "singularName" && key != "storageVersionHash");
            }
            entries
        };
        let (ours, theirs) = (entries(self.ours).await, entries(self.theirs).await);
        self.note(
            &format!("discovery of {} {}", self.version, self.sample.plural),
            &ours.into(),
            &theirs.clone().into(),
        );
        theirs
    }

    async fn review(&mut self, collection: &str, review: &Value) {
        self.agree(|client| client.post(collection, review), collection).await.expect(201);
        for writer in [self.ours, self.theirs] {
            let encoded = writer.post(collection, review).header("accept", PROTOBUF).await.expect(201).body;
            let again = |client: &Client| client.request(Method::POST, collection).bytes(PROTOBUF, encoded.clone());
            self.agree(again, &format!("{collection} in protobuf")).await;
        }
    }

    async fn reads(&mut self, collection: &str, name: &str, with_watch: bool) {
        let (path, list) =
            (format!("{collection}/{name}"), format!("{collection}?fieldSelector=metadata.name%3D{name}"));
        for path in [&path, &list] {
            self.agree(|client| client.get(path), path).await.expect(200);
            self.agree(|client| client.get(path).header("accept", "application/yaml"), &format!("{path} in YAML"))
                .await;
        }
        let table = async |client: &Client| {
            let accept = format!("{JSON};as=Table;g=meta.k8s.io;v=v1beta1");
            let table = client.get(&format!("{list}&includeObject=Object")).header("accept", accept).await.expect(200);
            table.json()["rows"][0]["object"].take()
        };
        self.note(&format!("{list} as a Table"), &table(self.ours).await, &table(self.theirs).await);
        if with_watch {
            let first = async |client: &Client| client.get(&format!("{list}&watch=1")).stream().await.event().await;
            self.note(&format!("watch of {path}"), &first(self.ours).await, &first(self.theirs).await);
        }
    }

    /// Writes back what was read: in JSON and YAML to the same side, and in protobuf to the other.
    async fn updates(&mut self, path: &str) {
        let subresources = [""].into_iter().chain(self.sample.status.as_ref().map(|_| "/status"));
        for (reader, writer) in [(self.ours, self.theirs), (self.theirs, self.ours)] {
            for subresource in subresources.clone() {
                let target = format!("{path}{subresource}");
                let encoded = Envelope::of(&reader.get(path).header("accept", PROTOBUF).await.expect(200).body);
                let (mut stored, written) = write_back(writer, path, |stored| {
                    // A later field overrides an earlier one.
                    let own = |number, name: &str| field(number, stored["metadata"][name].as_str().unwrap().as_bytes());
                    let raw =
                        [encoded.raw.clone(), field(1, &[own(5, "uid"), own(6, "resourceVersion")].concat())].concat();
                    writer.request(Method::PUT, &target).bytes(PROTOBUF, Envelope { raw, ..encoded.clone() }.body())
                })
                .await;
                if let Some(Value::String(link)) = stored.pointer_mut("/metadata/selfLink") {
                    link.push_str(subresource);
                }
                self.note(&format!("{target} in protobuf, to port {}", writer.port), &written, &stored);
            }
        }
        let (stored, written) = write_back(self.ours, path, |stored| {
            self.ours.request(Method::PUT, path).bytes("application/yaml", serde_saphyr::to_string(stored).unwrap())
        })
        .await;
        self.note(&format!("{path} written back"), &written, &stored);
    }

    async fn patches(&mut self, path: &str, chooser: &mut Chooser) {
        let label = ("merge", json!({"metadata": {"labels": {"x": "y"}}}));
        let written = self.sample.patches.iter().flat_map(|(kind, all)| all.iter().map(move |patch| (&**kind, patch)));
        for (kind, patch) in written.map(|(kind, patch)| (kind, chooser.expand(patch))).chain([label]) {
            let media_type = format!("application/{kind}-patch+json");
            let request = |client: &Client| client.request(Method::PATCH, path).bytes(&media_type, patch.to_string());
            self.agree(request, &format!("{path} with {patch}")).await;
        }
    }

    /// Of an object that isn't there yet.
    async fn apply(&mut self, path: &str, object: &Value) {
        let target = format!("{path}?dryRun=All&fieldManager=test");
        let apply = |client: &Client| {
            client.request(Method::PATCH, &target).bytes("application/apply-patch+yaml", object.to_string())
        };
        self.agree(apply, &format!("apply {path}")).await;
    }

    async fn scale(&mut self, path: &str) {
        self.agree(|client| client.get(path), path).await.expect(200);
        self.agree(|client| client.patch(path, &json!({"spec": {"replicas": 4}})), path).await.expect(200);
        let encoded = self.ours.get(path).header("accept", PROTOBUF).await.expect(200).body;
        let written = self.ours.request(Method::PUT, path).bytes(PROTOBUF, encoded).await.json();
        self.note(&format!("{path} in protobuf"), &written, &self.theirs.get(path).await.json());
    }

    /// Returns the proxy's reply. The words of a refusal of a body have changed too often to be compared.
    async fn agree(&mut self, request: impl Fn(&Client) -> Request, what: &str) -> Reply {
        let (ours, theirs) = tokio::join!(request(self.ours).send(), request(self.theirs).send());
        let is_refused = |reply: &Reply| [400, 422, 500].contains(&reply.status.as_u16());
        if !(is_refused(&ours) && is_refused(&theirs)) {
            let parsed = |reply: &Reply| {
                let body: Value = serde_json::from_slice(&reply.body)
                    .unwrap_or_else(|_| serde_saphyr::from_slice(&reply.body).unwrap());
                json!({"code": reply.status.as_u16(), "type": reply.header("content-type"), "body": body})
            };
            self.note(what, &parsed(&ours), &parsed(&theirs));
        }
        ours
    }

    fn note(&mut self, what: &str, ours: &Value, theirs: &Value) {
        let mut found = Vec::new();
        differences("", ours, theirs, &mut found);
        let is_expected = |place: &str| {
            let mut changed = NOT_COMPARED.iter().filter(|(kind, _)| *kind == self.sample.kind);
            changed.any(|(_, path)| format!("{place}/").contains(&format!("/{path}/")))
        };
        let found = found.into_iter().filter(|(place, _)| !is_expected(place)).take(3);
        self.differences.extend(found.map(|(place, values)| format!("{} {what}: {place}: {values}", self.sample.kind)));
    }
}

/// The object, and the reply to a write that is made from it. A controller in the apiserver may get in between.
async fn write_back(client: &Client, path: &str, write: impl Fn(&Value) -> Request) -> (Value, Value) {
    for _ in 0..10 {
        let stored = client.get(path).await.expect(200).json();
        let reply = write(&stored).await;
        if reply.status != 409 {
            return (stored, reply.json());
        }
    }
    panic!("{path} keeps changing");
}

fn differences(place: &str, ours: &Value, theirs: &Value, found: &mut Vec<(String, String)>) {
    match (ours, theirs) {
        (Value::Object(a), Value::Object(b)) if a.get("kind") == b.get("kind") => {
            let keys: BTreeSet<_> = a.keys().chain(b.keys()).filter(|key| !UNSTEADY.contains(&key.as_str())).collect();
            for key in keys {
                let absent = json!("(absent)");
                differences(
                    &format!("{place}/{key}"),
                    a.get(key).unwrap_or(&absent),
                    b.get(key).unwrap_or(&absent),
                    found,
                );
            }
        }
        (Value::Array(a), Value::Array(b)) if a.len() == b.len() => {
            a.iter().zip(b).for_each(|(a, b)| differences(&format!("{place}/*"), a, b, found));
        }
        _ if ours == theirs => {}
        _ => found.push((
            place.into(),
            format!("{:.400} through the proxy, {:.400} expected", ours.to_string(), theirs.to_string()),
        )),
    }
}
