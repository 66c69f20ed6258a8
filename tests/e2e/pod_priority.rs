//! `--repair-pod-priority`, between a syncer and a real host.

use http::Method;
use http_body_util::BodyExt;
use lab::standin::json_response;
use lab::{Client, Cluster, Identity, Proxy, Reply, StandIn, host_cluster, pod, unique, wait_until};
use serde_json::{Value, json};

use crate::support;

const REPAIR: &str = "--repair-pod-priority";
const PROTOBUF: &str = "application/vnd.kubernetes.protobuf";

/// A host with a class that never preempts, and a proxy before it.
struct Host {
    proxy: Proxy,
    syncer: Client,
    direct: Client,
    pods: String,
    class: String,
}

impl Host {
    async fn start(identity: Identity, flags: &[&str]) -> Host {
        let (api, class) = (host_cluster().await, unique("calm"));
        let calm = json!({"metadata": {"name": class}, "value": 7, "preemptionPolicy": "Never"});
        api.admin.create("/apis/scheduling.k8s.io/v1/priorityclasses", &calm).await;
        let pods = format!("/api/v1/namespaces/{}/pods", api.namespace().await);
        let (probe, dry_run) = (pod("probe", json!({"priorityClassName": class})), format!("{pods}?dryRun=All"));
        wait_until("priority class", || async { api.admin.post(&dry_run, &probe).await.status == 201 }).await;

        let proxy = support::proxy(api).identity(identity).flags(flags.iter().copied()).start().await;
        Host { syncer: support::root_client(&proxy, api).await, direct: api.admin.clone(), proxy, pods, class }
    }

    fn conflicting_pod(&self, name: &str) -> Value {
        pod(name, json!({"priorityClassName": self.class, "preemptionPolicy": "PreemptLowerPriority"}))
    }

    async fn stored(&self, name: &str) -> Value {
        self.direct.get(&format!("{}/{name}", self.pods)).await.expect(200).json()
    }

    async fn assert_repaired(&self, name: &str, reply: Reply) {
        let reply = reply.expect(201);
        let warning = reply.header("warning").expect("a warning");
        assert!(warning.starts_with("299 ") && warning.contains("priority") && warning.contains("preemptionPolicy"));
        let spec = &self.stored(name).await["spec"];
        assert_eq!((&spec["priority"], &spec["preemptionPolicy"]), (&json!(7), &json!("Never")));
    }
}

#[tokio::test]
async fn a_refused_pod_is_created_with_the_hosts_values_in_every_identity_mode() {
    for identity in Identity::ALL {
        let host = Host::start(identity, &[REPAIR]).await;
        let mut pod = host.conflicting_pod("synced");
        pod["metadata"]["annotations"] = json!({"priority": "kept"});
        let refusal = host.direct.post(&host.pods, &pod).await.expect_status_object(403);
        assert!(refusal.contains("PreemptionPolicy (PreemptLowerPriority) must not be provided"), "{refusal}");

        host.assert_repaired("synced", host.syncer.post(&host.pods, &pod).await).await;
        assert_eq!(host.stored("synced").await["metadata"]["annotations"]["priority"], "kept");
        host.proxy.log_line("preemptionPolicy").await;
        assert_eq!(host.proxy.metric("vestibule_pod_priority_repairs_total", &[]).await, 1.0);
    }
}

#[tokio::test]
async fn either_field_is_repaired_whatever_the_formats() {
    let host = Host::start(Identity::Passthrough, &[REPAIR]).await;
    let field = |number: u32, value: &[u8]| {
        let mut out = Vec::new();
        prost::encoding::bytes::encode(number, &value.to_vec(), &mut out);
        out
    };
    let protobuf_pod = |name: &str, conflict: &[u8]| {
        let container = field(2, &[field(1, b"main"), field(2, b"none")].concat());
        let spec = [&container[..], &field(24, host.class.as_bytes()), conflict].concat();
        let raw = [field(1, &field(1, name.as_bytes())), field(2, &spec)].concat();
        [b"k8s\0".to_vec(), field(1, &[field(1, b"v1"), field(2, b"Pod")].concat()), field(2, &raw)].concat()
    };
    let zero_priority = json!({"priorityClassName": host.class, "priority": 0});

    for accept in ["application/json", "application/yaml", PROTOBUF] {
        let names = ["policy", "priority", "policy", "priority"].map(unique);
        let bodies = [
            ("application/json", host.conflicting_pod(&names[0]).to_string().into_bytes()),
            ("application/json", pod(&names[1], zero_priority.clone()).to_string().into_bytes()),
            (PROTOBUF, protobuf_pod(&names[2], &field(31, b"PreemptLowerPriority"))),
            (PROTOBUF, protobuf_pod(&names[3], b"\xc8\x01\x00")),
        ];
        for (name, (content_type, body)) in names.iter().zip(bodies) {
            let request = host.syncer.request(Method::POST, &host.pods).bytes(content_type, body);
            host.assert_repaired(name, request.header("accept", accept).header("accept-encoding", "gzip").await).await;
        }
    }
}

#[tokio::test]
async fn every_other_outcome_passes_unchanged() {
    let host = Host::start(Identity::Passthrough, &[REPAIR]).await;
    let agreeing = pod("fine", json!({"priorityClassName": host.class, "priority": 7, "preemptionPolicy": "Never"}));
    assert_eq!(host.syncer.post(&host.pods, &agreeing).await.expect(201).header("warning"), None);

    let unknown_class = pod("lost", json!({"priorityClassName": "unknown", "priority": 1}));
    for (pod, status) in [(unknown_class, 403), (agreeing, 409), (json!({"spec": {"priority": "high"}}), 400)] {
        let (ours, direct) = (host.syncer.post(&host.pods, &pod).await, host.direct.post(&host.pods, &pod).await);
        assert_eq!((ours.status.as_u16(), ours.header("warning"), &ours.body), (status, None, &direct.body));
    }
    assert_eq!(host.proxy.metric("vestibule_pod_priority_repairs_total", &[]).await, 0.0);
}

#[tokio::test]
async fn the_repair_is_off_by_default() {
    let host = Host::start(Identity::Passthrough, &[]).await;
    host.syncer.post(&host.pods, &host.conflicting_pod("off")).await.expect_status_object(403);
}

/// The stand-in refuses every pod, with the message in its annotation.
#[tokio::test]
async fn only_the_plugins_refusal_is_retried_and_only_once() {
    let cluster = Cluster::new("refusing");
    let upstream = StandIn::builder(&cluster.serving).serve(async |request| {
        let body = request.into_body().collect().await.unwrap().to_bytes();
        let pod: Value = serde_json::from_slice(&body).unwrap_or_default();
        json_response(
            403,
            &json!({"kind": "Status", "code": 403, "message": pod["metadata"]["annotations"]["refusal"]}),
        )
    });
    let upstream = upstream.await;
    let proxy = support::proxy_to_stand_in(&cluster, &upstream).flag(REPAIR).start().await;

    let plugin = "pods \"a\" is forbidden: the integer value of priority (0) must not be provided in pod spec; \
        priority admission controller computed 7 from the given PriorityClass name";
    let webhook = format!("admission webhook \"w\" denied the request: {plugin}");
    for (path, refusal, attempts) in [
        ("/api/v1/namespaces/a/pods", plugin, 2),
        ("/api/v1/namespaces/b/pods", &webhook, 1),
        ("/api/v1/namespaces/a/pods/a/eviction", plugin, 1),
    ] {
        let pod = json!({"metadata": {"annotations": {"refusal": refusal}}, "spec": {"priority": 0}});
        let reply = proxy.client().with_token("anything").post(path, &pod).await.expect(403);
        assert_eq!((reply.json()["message"].as_str(), upstream.requests_to(path).len()), (Some(refusal), attempts));
    }
}
