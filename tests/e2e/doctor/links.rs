//! Each link, whole and broken.

use http_body_util::BodyExt;
use lab::{Algorithm, Ca, Client, Cluster, Port, SigningKey, StandIn, host_cluster, standin, virtual_cluster};
use rcgen::CertificateParams;
use serde_json::json;
use time::{Duration, OffsetDateTime};

use super::{Doctor, old_cluster};

#[tokio::test]
async fn a_sound_setup_passes_in_every_mode_also_without_self_subject_review() {
    let (current, old, host) = tokio::join!(virtual_cluster(), old_cluster(), host_cluster());
    for api in [current, old] {
        let doctor = || Doctor::of(&api.admin).file("--client-ca-file", &api.cluster.ca.cert).host(&host.admin);
        for (doctor, identity) in
            [(doctor(), "impersonate"), (doctor().front_proxy(&api.cluster.front_proxy), "front proxy")]
        {
            let report = doctor.flag("--ignore=priority-class").ends_with(0).await;
            report.has("identity", "ok", identity).has("keys", "ok", lab::ISSUER).has("host-rbac", "ok", "");
            report.has("upstream", "ok", "Kubernetes v1.").has("upstream-tls", "ok", "its certificate is valid until");
            assert!(report.problems().is_empty(), "{:#}", report.0);
        }
        Doctor::of(&api.client()).flag("--identity=passthrough").ends_with(0).await.has("upstream", "ok", "");
    }
}

#[tokio::test]
async fn an_apiserver_that_cant_be_reached_or_trusted_gets_its_own_exit_code() {
    let (api, nowhere) = (virtual_cluster().await, Port::reserve());
    let down = api.admin.with_port(nowhere.number());
    Doctor::of(&down).ends_with(3).await.has("upstream", "failure", "refused");
    Doctor::of(&api.admin).host(&down).ends_with(3).await.has("host", "failure", "refused").has("keys", "ok", "");
    let misnamed = Doctor::of(&api.admin).flag("--upstream-server-name=vc.test").ends_with(3).await;
    misnamed.has("upstream", "failure", "localhost").has("upstream", "failure", "--upstream-server-name");
    let distrustful = Doctor::of(&Client::new(api.port(), Ca::new("other").cert)).ends_with(3).await;
    distrustful.has("upstream", "failure", "certificate-authority");
}

#[tokio::test]
async fn the_proxys_own_credential_must_be_accepted() {
    let api = virtual_cluster().await;
    Doctor::of(&api.client()).ends_with(1).await.has("credential", "failure", "system:anonymous");
    let stale = Doctor::of(&api.client().with_token("stale-s3cr3t")).ends_with(1).await;
    assert!(!stale.has("credential", "failure", "does not accept").0.to_string().contains("s3cr3t"));
}

#[tokio::test]
async fn a_front_proxy_certificate_that_the_upstream_does_not_take_as_one_is_noticed() {
    let (current, old) = tokio::join!(virtual_cluster(), old_cluster());
    for api in [current, old] {
        let cluster = &api.cluster;
        for (pair, problem) in [
            (cluster.ca.client("front-proxy-client", &[]), r#"ordinary user "front-proxy-client""#),
            (cluster.admin.clone(), "ordinary user"),
            (Ca::new("other").client("front-proxy-client", &[]), "refuses the front-proxy certificate"),
            (cluster.front_proxy_ca.client("unlisted", &[]), "--requestheader-allowed-names"),
        ] {
            Doctor::of(&api.admin).front_proxy(&pair).ends_with(1).await.has("identity", "failure", problem);
        }
    }
}

#[tokio::test]
async fn an_upstream_that_ignores_the_certificate_or_the_headers_is_noticed() {
    // A gateway that ends TLS, and passes on a request's token and nothing else about its sender.
    let api = virtual_cluster().await;
    let gateway = StandIn::builder(&api.cluster.serving).serve(move |request| async move {
        let (head, body) = request.into_parts();
        let body = body.collect().await.unwrap().to_bytes();
        let mut onward = api.client().request(head.method, head.uri.path()).bytes("application/json", body);
        if let Some(token) = head.headers.get("authorization") {
            onward = onward.header("authorization", token);
        }
        let reply = onward.await;
        standin::response(reply.status.as_u16(), "application/json", standin::full(reply.body))
    });
    let gateway = gateway.await;
    let own = api.client().with_port(gateway.port()).with_token(api.token_for_role("cluster-admin").await);
    let ignored = Doctor::of(&own).front_proxy(&api.cluster.front_proxy).ends_with(1).await;
    ignored.has("identity", "failure", "ignores the front-proxy certificate");
    Doctor::of(&own).ends_with(1).await.has("identity", "failure", "does not act on Impersonate-User");

    let writes = gateway.requests().into_iter().filter(|request| request.method != "GET");
    assert_eq!(writes.filter(|request| !request.uri.path().ends_with("reviews")).count(), 0, "it changes nothing");
}

#[tokio::test]
async fn expiry_and_missing_names_are_found() {
    let api = virtual_cluster().await;
    let (ca, now) = (&api.cluster.ca, OffsetDateTime::now_utc());
    let ending = |days| move |params: &mut CertificateParams| params.not_after = now + Duration::days(days);
    let serving = |days| {
        let mut params = CertificateParams::new(["a.test".to_owned()]).unwrap();
        ending(days)(&mut params);
        let pair = ca.issue(params);
        Doctor::of(&api.admin).file("--tls-cert-file", pair.cert).file("--tls-private-key-file", pair.key)
    };
    serving(-1).ends_with(1).await.has("serving-certificate", "failure", "expired at");
    serving(5).flag("--server-name=a.test").ends_with(0).await.has("serving-certificate", "warning", "expires at");
    serving(99).flag("--server-name=b.test").ends_with(1).await.has("serving-certificate", "failure", "for b.test");
    let issued = Doctor::of(&api.admin).flag("--tls-san=a.test").flag("--server-name=a.test,b.test").ends_with(1).await;
    assert_eq!(issued.has("serving-certificate", "failure", "--tls-san").problems().len(), 1);

    let own = api.client().with_certificate(&ca.client_with("admin", &["system:masters"], ending(5)));
    let front_proxy = api.cluster.front_proxy_ca.client_with("front-proxy-client", &[], ending(-1));
    let report = Doctor::of(&own).front_proxy(&front_proxy).ends_with(1).await;
    report.has("credential", "warning", "expires at").has("identity", "failure", "expired at");
}

#[tokio::test]
async fn keys_and_issuers_are_held_to_what_the_upstream_publishes() {
    let api = virtual_cluster().await;
    let with_key = |key: &SigningKey| Doctor::of(&api.admin).file("--service-account-key-file", &key.public);
    with_key(&api.cluster.signing_key).ends_with(0).await.has("keys", "ok", "--service-account-key-file");
    with_key(&SigningKey::new(Algorithm::Es256)).ends_with(1).await.has("keys", "failure", "none of the upstream's");
    let issuer = Doctor::of(&api.admin).flag("--service-account-issuer=https://other.test").ends_with(1).await;
    issuer.has("keys", "failure", lab::ISSUER);
}

#[tokio::test]
async fn a_custom_domain_and_a_hosts_default_priority_class_are_found() {
    let mut cluster = Cluster::signing_with("custom", Algorithm::Es256);
    cluster.serving = cluster.ca.serving(&["127.0.0.1", "kubernetes.default.svc.certified.test"]);
    let (api, shared) = tokio::join!(cluster.apiserver().start(), virtual_cluster());
    let corefile = ".:1053 {\n  kubernetes cluster.local served.test in-addr.arpa {\n  }\n}\n";
    let coredns = json!({"metadata": {"name": "coredns"}, "data": {"Corefile": corefile}});
    api.admin.create("/api/v1/namespaces/kube-system/configmaps", &coredns).await;

    let report = Doctor::of(&api.admin).ends_with(1).await;
    report.has("audience", "failure", "--cluster-domain=certified.test");
    report.has("audience", "failure", "--cluster-domain=served.test");
    let cured = || Doctor::of(&api.admin).flag("--cluster-domain=certified.test,served.test");
    cured().host(&api.admin).ends_with(0).await.has("audience", "ok", "served.test").has("priority-class", "ok", "");

    let class = json!({"metadata": {"name": "meek"}, "value": 0, "globalDefault": true, "preemptionPolicy": "Never"});
    api.admin.create("/apis/scheduling.k8s.io/v1/priorityclasses", &class).await;
    let synced = lab::pod("synced", json!({"preemptionPolicy": "PreemptLowerPriority"}));
    let create = || api.admin.post("/api/v1/namespaces/default/pods?dryRun=All", &synced);
    lab::wait_until("refusal of a synced pod", || async { create().await.status == 403 }).await;

    let fronting = || Doctor::of(&shared.admin).host(&api.admin);
    fronting().ends_with(1).await.has("priority-class", "failure", r#""meek""#);
    fronting().flag("--ignore=priority-class").ends_with(0).await.has("priority-class", "skipped", "ignored");
    cured().host(&shared.admin).ends_with(0).await.has("priority-class", "warning", r#""meek""#);
    let sidecar = || Doctor::of(&api.admin).flag("--identity=passthrough");
    sidecar().ends_with(0).await.has("priority-class", "warning", "--repair-pod-priority");
    sidecar().flag("--repair-pod-priority").ends_with(0).await.has("priority-class", "ok", "");
}

#[tokio::test]
async fn a_read_upstream_that_does_not_answer_is_a_warning() {
    let api = virtual_cluster().await;
    for (port, outcome, words) in [(api.port(), "ok", "answers"), (lab::free_port(), "warning", "--read-upstream-url")]
    {
        let doctor = Doctor::of(&api.admin).flag(&format!("--read-upstream-url=https://127.0.0.1:{port}"));
        doctor.ends_with(0).await.has("read-upstream", outcome, words);
    }
}
