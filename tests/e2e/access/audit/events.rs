//! Who is audited, and what an event tells that the apiserver's does not.

use std::fs;

use lab::standin::json_response;
use lab::{Http, Identity, Kubelet, Proxy, Signal, StandIn, base64url, host_cluster, virtual_cluster, wait_for};
use serde_json::{Value, json};

use super::{Audited, events, events_of, stages};
use crate::support::{VESTIBULE, proxy, proxy_to_stand_in, root_client};

#[tokio::test]
async fn a_service_account_is_exempt_only_once_confirmed_and_as_itself() {
    let api = virtual_cluster().await;
    for identity in Identity::ALL {
        let rig = Audited::start(api, proxy(api).identity(identity)).await;
        let account = root_client(&rig.proxy, api).await;
        account.get("/api").await.expect(200);
        let exempt = account.get("/api").header("audit-id", "mine").await.expect(200);
        assert_ne!(exempt.header("audit-id"), Some("mine"));

        let token = account.token.as_ref().unwrap();
        let forged = format!("{}.AAAA", token.rsplit_once('.').unwrap().0);
        let refused = account.with_token(forged).get("/api").await.expect(401);
        let event = rig.completed(&refused.headers).await;
        assert_eq!((&event["user"], &event["responseStatus"]["code"]), (&json!({}), &json!(401)), "{identity:?}");

        let acting = account.get("/api").header("impersonate-user", "jo").await.expect(200);
        let event = rig.completed(&acting.headers).await;
        assert_eq!(event["user"]["username"], lab::claims_of(token)["sub"], "{identity:?}");
        assert_eq!(event["impersonatedUser"]["username"], "jo");
        assert_eq!(events_of(&rig.log, &exempt.headers), [] as [Value; 0], "{identity:?}");
    }
}

#[tokio::test]
async fn a_dry_run_is_marked_wherever_the_apiserver_takes_it_from() {
    let api = virtual_cluster().await;
    let (rig, namespace) = (Audited::start(api, proxy(api)).await, api.namespace().await);
    let kubectl = rig.admin.kubectl().namespace(&namespace);
    // kubectl creates in protobuf, and asks for a delete's dry run in the body.
    for args in [&["create", "configmap", "one"][..], &["delete", "configmap", "one", "--dry-run=server"]] {
        assert_eq!(kubectl.output(args, b"").await.code, Some(0));
    }
    let (path, options) = (format!("/api/v1/namespaces/{namespace}/configmaps/one"), b"k8s\0\x12\x05\x2a\x03All");
    rig.admin.delete(&path).bytes("application/vnd.kubernetes.protobuf", &options[..]).await.expect(200);
    rig.admin.delete(&format!("{path}?dryRun=All")).await.expect(200);
    let disguised = rig.admin.delete(&format!("{path}?dryRun=All")).json(&json!({})).await.expect(200);
    api.admin.get(&path).await.expect(404);

    rig.completed(&disguised.headers).await;
    let writes = events(&rig.log).into_iter().filter(|event| event["stage"] == "RequestReceived");
    let facts = |e: Value| json!([e["verb"], e["objectRef"]["name"], e["annotations"]["vestibule/dry-run"]]);
    let dry = json!(["delete", "one", "true"]);
    let expected = json!([["create", "one", null], dry, dry, dry, ["delete", "one", null]]);
    assert_eq!(writes.map(facts).collect::<Value>(), expected);
}

#[tokio::test]
async fn what_an_apiserver_does_in_spite_of_the_query_is_no_dry_run() {
    let api = virtual_cluster().await;
    let (rig, namespace) = (Audited::start(api, proxy(api)).await, api.namespace().await);
    let accounts = format!("/api/v1/namespaces/{namespace}/serviceaccounts");
    api.admin.create(&accounts, &json!({"metadata": {"name": "one"}})).await;
    let minted = rig.admin.post(&format!("{accounts}/one/token?dryRun=All"), &json!({})).await.expect(201);
    api.client().with_token(minted.json()["status"]["token"].as_str().unwrap()).get("/api").await.expect(200);
    let crowded = rig.admin.delete(&format!("{accounts}/one?dryRun=All{}", "&".repeat(10_000))).await.expect(200);
    for reply in [minted, crowded] {
        assert_eq!(rig.completed(&reply.headers).await["annotations"], json!({"vestibule/cluster": "default"}));
    }
}

#[tokio::test]
async fn a_header_that_is_no_text_hides_no_impersonated_group() {
    let api = virtual_cluster().await;
    let rig = Audited::start(api, proxy(api)).await;
    let acting = rig.admin.get("/api").header("impersonate-user", "jo").header("impersonate-group", "system:masters");
    let reply = acting.header("impersonate-extra-note", b"\xff").await;
    assert_eq!(rig.completed(&reply.headers).await["impersonatedUser"]["groups"][0], "system:masters");
}

#[tokio::test]
async fn a_body_does_not_decide_how_long_an_event_is() {
    let api = virtual_cluster().await;
    let rig = Audited::start(api, proxy(api)).await;
    let nobody = rig.proxy.client().with_certificate(&api.cluster.ca.client("nobody", &[]));
    let object = json!({"metadata": {"name": "\x7f".repeat(60_000)}});
    let refused = nobody.post("/api/v1/namespaces", &object).await.expect(403);
    rig.completed(&refused.headers).await;
    assert!(fs::metadata(&rig.log).unwrap().len() < 10_000);
}

#[tokio::test]
async fn a_passed_through_token_names_its_user_before_a_write_and_never_if_forged() {
    let api = virtual_cluster().await;
    let rig = Audited::start(api, proxy(api).identity(Identity::Passthrough)).await;
    let token = api.token_for_role("system:discovery").await;
    let forger = rig.proxy.client().with_token(format!("{}.AAAA", token.rsplit_once('.').unwrap().0));
    let early = forger.get("/api?timeout=never").await.expect(400);
    assert_eq!(rig.completed(&early.headers).await["user"], json!({}));

    let write = rig.proxy.client().with_token(&token).delete("/api/v1/nodes/none").await.expect(403);
    assert_eq!(events_of(&rig.log, &write.headers)[0]["user"]["username"], lab::claims_of(&token)["sub"]);
}

#[tokio::test]
async fn the_proxys_own_refusals_have_an_event_with_their_cause() {
    let api = virtual_cluster().await;
    let rig = Audited::start(api, proxy(api).identity(Identity::Impersonate).flag("--max-streams=1")).await;
    let (watch, nobody) = ("/api/v1/namespaces?watch=true", rig.proxy.client());
    let account = nobody.with_token(api.token_for_role("system:discovery").await);
    let _open = rig.admin.get(watch).stream().await;
    for (request, code, uri) in [
        (nobody.get("/api").header("x-forwarded-for", "192.0.2.1"), 401, "/api"),
        (account.get("/api").header("impersonate-user", "jo"), 403, "/api"),
        (rig.admin.get(watch), 429, "/api/v1/namespaces?watch=true"),
    ] {
        let reply = request.await;
        let event = rig.completed(&reply.headers).await;
        assert_eq!(event["responseStatus"]["message"], reply.expect_status_object(code));
        assert_eq!(event["responseStatus"]["reason"], reply.json()["reason"]);
        assert_eq!((&event["requestURI"], &event["sourceIPs"]), (&json!(uri), &json!(["127.0.0.1"])));
        assert_eq!(event["annotations"]["vestibule/cluster"], "default");
    }
}

#[tokio::test]
async fn a_hosts_service_account_is_audited() {
    let (api, host) = (virtual_cluster().await, host_cluster().await);
    let rig = Audited::start(api, proxy(api).host(host)).await;
    let token = host.token_for_role("system:discovery").await;
    let reply = rig.proxy.client().with_token(&token).get("/api").await.expect(200);
    let name = format!("host:{}", lab::claims_of(&token)["sub"].as_str().unwrap());
    assert_eq!(rig.completed(&reply.headers).await["user"]["username"], name);
}

#[tokio::test]
async fn a_gateway_audits_what_reaches_no_cluster() {
    let host = host_cluster().await;
    let searched = format!("--discovery-namespaces={}", host.namespace().await);
    let rig = Audited::start(host, Proxy::gateway(VESTIBULE, host).flag(searched)).await;
    for path in ["/clusters/none/such/api?limit=1", "/clusters", "/kubeconfig"] {
        let reply = rig.proxy.client().get(path).await;
        let event = rig.completed(&reply.headers).await;
        assert_eq!((&event["requestURI"], &event["annotations"]), (&json!(path), &Value::Null));
        assert_eq!(event["responseStatus"]["code"], reply.status.as_u16());
    }
}

#[tokio::test]
async fn an_abandoned_request_has_an_event() {
    let api = virtual_cluster().await;
    let silent = StandIn::builder(&api.cluster.serving).serve(|request| async move {
        if request.method() == "DELETE" {
            std::future::pending::<()>().await;
        }
        json_response(200, &json!({}))
    });
    let silent = silent.await;
    let rig = Audited::start(api, proxy_to_stand_in(&api.cluster, &silent)).await;
    let client = rig.proxy.client().with_token("anything").with_http(Http::V1);
    let arrived = wait_for("the request", || async { silent.requests_to("/api/v1/pods").pop() });
    let seen = tokio::select! {
        reply = client.delete("/api/v1/pods").send() => panic!("{reply:?}"),
        seen = arrived => seen,
    };
    assert_eq!(rig.completed(&seen.headers).await["responseStatus"]["code"], 499);
}

#[tokio::test]
async fn the_streams_that_a_shutdown_cuts_have_their_end() {
    let api = virtual_cluster().await;
    let (namespace, kubelet) = (api.namespace().await, Kubelet::start(api).await);
    let pod = kubelet.pod(&namespace, "shell").await;
    let rig = Audited::start(api, proxy(api).flag("--shutdown-timeout=0s")).await;

    let attach = format!("{}/attach?stdin=true&stdout=true", pod.path);
    let (attach, _session) = rig.admin.websocket(&attach, &["Sec-WebSocket-Protocol: v4.channel.k8s.io"]).await;
    assert_eq!(attach.status, 101);
    let watch = rig.admin.get("/api/v1/namespaces?watch=true").stream().await;
    rig.proxy.process.signal(Signal::Int);
    assert!(rig.proxy.process.wait().await.success());
    assert_eq!(stages(&events_of(&rig.log, &watch.headers)), ["ResponseStarted", "ResponseComplete"]);
    assert_eq!(stages(&events_of(&rig.log, &attach.headers))[1..], ["ResponseStarted", "ResponseComplete"]);
}

#[tokio::test]
async fn no_token_is_written_and_a_clients_text_stays_text() {
    let api = virtual_cluster().await;
    let rig = Audited::start(api, proxy(api)).await;
    let (jwt, opaque) = (api.token_for_role("cluster-admin").await, "an-opaque-credential");
    let protocol = format!("base64url.bearer.authorization.k8s.io.{}", base64url(opaque.as_bytes()));
    let offer = format!("Sec-WebSocket-Protocol: {protocol}, v4.channel.k8s.io");
    rig.proxy.client().websocket("/api/v1/pods?watch=true", &[&offer]).await;
    rig.proxy.client().with_token(opaque).with_user_agent(opaque).get(&format!("/api?q={opaque}")).await.expect(401);

    // Beside a certificate, a token must not serve to blank out a command.
    let query =
        format!("Access_Token={opaque}&command=Bearer%20{jwt}&p={protocol}&command=shutdown&continue=eyJ2IjoxfQ");
    let request = rig.admin.with_token("shutdown").get(&format!("/api/v1/pods/%1b%e2%80%ae%22?{query}")).await;
    let event = rig.completed(&request.headers).await;
    let kept = "Access_Token=[token]&command=Bearer%20[token]&p=[token]&command=shutdown&continue=eyJ2IjoxfQ";
    assert_eq!(event["requestURI"].as_str().unwrap().split_once('?').unwrap().1, kept);
    assert_eq!(event["objectRef"]["name"], "\x1b\u{202e}\"");
    assert_eq!(events(&rig.log).len(), 3);
    let text = fs::read_to_string(&rig.log).unwrap();
    for unwanted in [opaque, &jwt, &base64url(opaque.as_bytes()), "\x1b", "\u{202e}"] {
        assert!(!text.contains(unwanted), "{unwanted} is in {text}");
    }
}

#[tokio::test]
async fn a_flood_without_a_credential_writes_little_and_keeps_nobody_out() {
    let api = virtual_cluster().await;
    let rig = Audited::start(api, proxy(api)).await;
    let stranger = rig.proxy.client().pinned().await;
    // Ordinary refusals, as of pods whose tokens have expired, stay within the allowance.
    for _ in 0..500 {
        stranger.get("/api").await.expect(401);
    }
    let (long, mut refused) = (format!("/api?{}", "x".repeat(10_000)), 500);
    while stranger.get(&long).await.status == 401 {
        refused += 1;
        assert!(refused < 5000, "the flood is never stopped");
    }
    assert_eq!(rig.proxy.metric("vestibule_dropped_audit_events_total", &[]).await, 1.0);
    let honest = rig.admin.get(&long).await.expect(200);
    assert_eq!(rig.completed(&honest.headers).await["requestURI"], long);
    assert_eq!(events(&rig.log).len(), refused + 1);
    assert!(fs::metadata(&rig.log).unwrap().len() < 1200 * refused as u64);
}
