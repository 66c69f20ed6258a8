//! A list in a removed API version, beside the same list in its successor with selfLink alone.

use futures_util::{StreamExt, stream};
use lab::Http;
use serde_json::{Value, json};

use super::Bench;
use crate::capture::{Recording, record};
use crate::expected::Format;
use crate::load::{Call, Load};
use crate::report::{Figure, Row, Target, Unit};
use crate::workload::NAMESPACE;

const LIST_BYTES: usize = 1_000_000;
const SAMPLE: usize = 20;

struct Case {
    how: &'static str,
    versions: [&'static str; 2],
    resource: &'static str,
    spec: Value,
    most: f64,
}

pub async fn run(bench: &Bench) -> Vec<Row> {
    let pod: Value = serde_json::from_str(include_str!("../pod.json")).expect("a pod's manifest");
    let job = json!({"template": {"spec": {"containers": pod["spec"]["containers"], "volumes": pod["spec"]["volumes"], "restartPolicy": "Never"}}});
    let path = |name: &str| json!({"path": format!("/{name}"), "pathType": "Prefix", "backend": {"service": {"name": name, "port": {"number": 80}}}});
    let rules = json!([{"host": "shop.example", "http": {"paths": [path("cart"), path("checkout"), path("search")]}}]);
    let cases = [
        Case {
            how: "renamed",
            versions: ["batch/v1beta1", "batch/v1"],
            resource: "cronjobs",
            spec: json!({"schedule": "@daily", "jobTemplate": {"spec": job}}),
            most: 1.2,
        },
        Case {
            how: "reshaped",
            versions: ["extensions/v1beta1", "networking.k8s.io/v1"],
            resource: "ingresses",
            spec: json!({"rules": rules}),
            most: 3.0,
        },
    ];
    let mut rows = Vec::new();
    for case in cases {
        rows.push(compare(bench, case).await.into());
    }
    rows
}

/// The real apiserver makes the list, and the replay serves it.
async fn compare(bench: &Bench, case: Case) -> Figure {
    let paths = case.versions.map(|version| format!("/apis/{version}/namespaces/{NAMESPACE}/{}", case.resource));
    let admin = bench.apiserver().admin.with_http(Http::V2).pinned().await;
    let create = async |number| {
        drop(admin.create(&paths[1], &json!({"metadata": {"name": format!("shop-{number}")}, "spec": case.spec})).await)
    };
    stream::iter(0..SAMPLE).for_each_concurrent(4, create).await;
    let sample = record(&admin, &paths[1], Format::Json.accept()).await;
    let body = Format::Json.multiply(&sample.body, LIST_BYTES / sample.body.len());
    let mut list = Recording { body, ..sample };
    bench.replay.serve(&list);
    // As the proxy asks for a list that it reshapes.
    list.path.push_str("?pretty=false");
    bench.replay.serve(&list);
    for discovery in ["/apis".to_owned(), format!("/apis/{}", case.versions[1])] {
        bench.replay.serve(&record(&admin, &discovery, Format::Json.accept()).await);
    }

    let replay = bench.replay.upstream();
    let vestibule = bench.launcher.start_with(&replay, &["--removed-apis=always"]).await;
    let mut loads = Vec::new();
    for (path, version) in paths.iter().zip(case.versions) {
        let call = Call { tokens: [replay.token.clone()].into(), ..bench.call(path, Format::Json) };
        let reply = vestibule.endpoint(Http::V2).fetch(&call).await;
        let list: Value = serde_json::from_slice(&reply).expect("a list");
        assert!(list["apiVersion"] == version && list["metadata"]["selfLink"] == *path, "a wrong reply to {path}");
        loads.push(Load::open(&vestibule.endpoint(Http::V2), &call, (4, 1), reply.len()..=reply.len()).await);
    }
    let label = format!("1 MB JSON list of {}, {}: CPU per request", case.resource, case.how);
    let mut cpu = Figure::new(&label, Unit::Seconds, Target::Ratio(case.most)).against("selfLink alone");
    for turn in bench.turns(2) {
        let usage = bench.saturate(&vestibule, &mut loads[turn]).await;
        [&mut cpu.measured, &mut cpu.reference][turn].push(usage.cpu_each());
    }
    cpu
}
