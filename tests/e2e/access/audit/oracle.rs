//! The proxy's events against those that the apiserver behind it writes for the same requests.

use http::HeaderMap;
use k8s_openapi::jiff::Timestamp;
use lab::{Cluster, Kubelet, scratch_dir, scratch_file};
use serde_json::{Value, json};

use super::{Audited, event, events, events_of, stages};
use crate::support::proxy;

const MAPS: &str = "/api/v1/namespaces/default/configmaps";

#[tokio::test]
async fn the_events_say_what_the_apiservers_own_say_under_the_same_id() {
    let policy = scratch_file("policy.yaml", "apiVersion: audit.k8s.io/v1\nkind: Policy\nrules: [{level: Metadata}]");
    let theirs = scratch_dir("audit").join("log");
    let api = Cluster::new("oracle").apiserver().flag(format!("--audit-policy-file={}", policy.display()));
    let api = api.flag(format!("--audit-log-path={}", theirs.display())).start().await;
    let (namespace, kubelet) = (api.namespace().await, Kubelet::start(&api).await);
    let pod = kubelet.pod(&namespace, "shell").await;
    let rig = Audited::start(&api, proxy(&api).flag("--removed-apis=always")).await;
    let admin = rig.admin.with_user_agent("tool/1 \"é\\");

    let one = format!("{MAPS}/one");
    let mut replies = Vec::new();
    for request in [
        admin.post(MAPS, &json!({"metadata": {"name": "one"}})).header("audit-id", "mine"),
        admin.get(&one).header("audit-id", "mine").header("connection", "audit-id"),
        admin.get(&format!("{MAPS}?limit=1&fieldSelector=metadata.name%3Done")),
        admin.patch(&one, &json!({"data": {"a": "b"}})),
        admin.delete(&format!("{one}?dryRun=All")),
        admin.delete(&format!("{MAPS}?labelSelector=none")),
        admin.get(&format!("{MAPS}/a%22%0Ab")),
        admin.get("/apis/apps/v1/namespaces/default/deployments/web/scale"),
        admin.get("/api/v1/namespaces/default"),
        admin.get("/version"),
        admin.post("/api", &json!({})),
        admin.get(&one).header("impersonate-user", "system:serviceaccount:default:app"),
        admin
            .get(&one)
            .header("impersonate-user", "zoë")
            .header("impersonate-uid", "7")
            .header("impersonate-group", "b")
            .header("impersonate-group", "a")
            .header("impersonate-extra-example.com%2fscope", "x"),
    ] {
        replies.push(request.await.headers);
    }
    let watch = admin.get(&format!("{MAPS}?watch=true")).stream().await;
    let exec = format!("{}/exec?command=echo&command=hi&stdout=true", pod.path);
    let (exec, session) = admin.websocket(&exec, &["Sec-WebSocket-Protocol: v4.channel.k8s.io"]).await;
    let streams = [watch.headers.clone(), exec.headers];
    for reply in &streams {
        compare(&rig, &theirs, reply, "ResponseStarted").await;
    }
    assert_eq!(stages(&events_of(&rig.log, &streams[0])), ["ResponseStarted"]);
    drop((watch, session));
    for reply in replies.iter().chain(&streams) {
        compare(&rig, &theirs, reply, "ResponseComplete").await;
        assert_eq!(reply["audit-id"].len(), 36);
    }
    assert_eq!(stages(&events_of(&rig.log, &replies[0])), ["RequestReceived", "ResponseComplete"]);
    assert_eq!(stages(&events_of(&rig.log, &streams[1])), ["RequestReceived", "ResponseStarted", "ResponseComplete"]);

    // A patch in a removed version takes a read and a write.
    let ingress = json!({"metadata": {"name": "web"}, "spec": {"backend": {"serviceName": "a", "servicePort": 80}}});
    let (old, translated) =
        ("/apis/extensions/v1beta1/namespaces/default/ingresses", admin.with_user_agent("translated"));
    admin.create(old, &ingress).await;
    let patch = json!({"spec": {"backend": {"serviceName": "b"}}});
    let patched = translated.patch(&format!("{old}/web"), &patch).await.expect(200);
    let upstream: Vec<_> = events(&theirs).into_iter().filter(|event| event["userAgent"] == "translated").collect();
    assert!(upstream.iter().any(|event| event["verb"] == "get"), "{upstream:?}");
    assert!(upstream.iter().all(|event| event["auditID"] == patched.header("audit-id").unwrap()), "{upstream:?}");
    assert_eq!(rig.completed(&patched.headers).await["objectRef"]["apiGroup"], "extensions");
}

async fn compare(rig: &Audited, theirs: &std::path::Path, reply: &HeaderMap, stage: &str) {
    let (ours, theirs) = (event(&rig.log, reply, stage).await, event(theirs, reply, stage).await);
    let fields = "kind apiVersion level verb requestURI user impersonatedUser sourceIPs userAgent objectRef";
    for field in fields.split(' ') {
        assert_eq!(ours[field], theirs[field], "{field} of\n{ours}\n{theirs}");
    }
    assert_eq!(ours["responseStatus"]["code"], theirs["responseStatus"]["code"], "{ours}\n{theirs}");
    let time = |event: &Value, field: &str| {
        let text = event[field].as_str().unwrap();
        (text.len(), text.parse::<Timestamp>().unwrap())
    };
    let received = time(&theirs, "requestReceivedTimestamp");
    let (first, last) = (time(&ours, "requestReceivedTimestamp"), time(&ours, "stageTimestamp"));
    assert!(first <= received && received <= last, "{ours}\n{theirs}");
}
