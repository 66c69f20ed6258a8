//! A host that asks a webhook where its RBAC has no opinion.

use std::future::ready;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use http_body_util::BodyExt;
use lab::standin::json_response;
use lab::{ApiServer, Cluster, Proxy, StandIn, Streaming, virtual_cluster, wait_until};
use serde_json::{Value, json};
use tokio::sync::OnceCell;

use super::fleet::{RBAC, Team, fill_roles};
use super::revoke::logged;

fn review(is_allowed: bool) -> Value {
    json!({"apiVersion": "authorization.k8s.io/v1", "kind": "SubjectAccessReview", "status": {"allowed": is_allowed}})
}

async fn start_host(cluster: &Cluster, webhook: &StandIn) -> ApiServer {
    let kubeconfig = cluster.client(webhook.port()).with_token("any").kubeconfig();
    let host = cluster
        .apiserver()
        .flag("--service-cluster-ip-range=127.97.0.0/16")
        .flag("--authorization-mode=Webhook")
        .flag("--authorization-webhook-version=v1")
        .flag("--authorization-webhook-cache-authorized-ttl=1ms")
        .flag("--authorization-webhook-cache-unauthorized-ttl=1ms")
        .flag(format!("--authorization-webhook-config-file={}", kubeconfig.display()));
    host.start().await
}

#[tokio::test]
async fn a_webhook_that_fails_has_denied_nothing() {
    static IS_DOWN: AtomicBool = AtomicBool::new(false);
    static HOST: OnceCell<ApiServer> = OnceCell::const_new();
    let cluster = Cluster::new("webhook");
    let answer = move |_| match IS_DOWN.load(Ordering::Relaxed) {
        true => ready(json_response(404, &json!({}))),
        false => ready(json_response(200, &review(true))),
    };
    let webhook = StandIn::builder(&cluster.serving).serve(answer).await;
    let (host, api) = tokio::join!(HOST.get_or_init(|| start_host(&cluster, &webhook)), virtual_cluster());
    let team = Team::on(host, api, |_| {}).await;
    let gateway = team.gateway().start().await;
    let [known, stranger, bound] = ["known", "stranger", "bound"].map(|name| team.person(&gateway, name));
    known.get(&team.at("/api")).await.expect(200);

    IS_DOWN.store(true, Ordering::Relaxed);
    let failed = [("reviewer", "host_authorization"), ("result", "failed")];
    wait_until("two failed checks", || async {
        known.get(&team.at("/api")).await.expect(200);
        gateway.metric("vestibule_reviews_total", &failed).await >= 2.0
    })
    .await;
    stranger.get(&team.at("/api")).await.expect_status_object(503);
    stranger.get("/clusters").await.expect_status_object(503);
    team.grant("oidc:bound", "access").await;
    bound.get(&team.at("/api")).await.expect(200);
}

#[derive(Clone, Copy)]
enum Webhook {
    Allows(&'static str),
    DeniesAdminThenFails,
    SlowlyAllowsView,
}

#[tokio::test]
async fn streams_outlast_a_failed_review_but_not_the_gateways_own_limits() {
    static HOST: OnceCell<ApiServer> = OnceCell::const_new();
    let (cluster, mode) = (Cluster::new("webhook"), Arc::new(Mutex::new(Webhook::Allows("view"))));
    let current = mode.clone();
    let answer = move |request| {
        let mode = *current.lock().unwrap();
        async move {
            let verb = verb_of(request).await;
            match mode {
                Webhook::Allows(allowed) => json_response(200, &review(verb == allowed)),
                Webhook::DeniesAdminThenFails if verb == "admin" => json_response(200, &review(false)),
                Webhook::DeniesAdminThenFails => json_response(404, &json!({})),
                Webhook::SlowlyAllowsView => {
                    tokio::time::sleep(Duration::from_millis(200)).await;
                    json_response(200, &review(verb == "view"))
                }
            }
        }
    };
    let webhook = StandIn::builder(&cluster.serving).serve(answer).await;
    let (host, api) = tokio::join!(HOST.get_or_init(|| start_host(&cluster, &webhook)), virtual_cluster());
    fill_roles(api).await;
    let team = Team::on(host, api, |_| {}).await;
    let gateway = team.gateway().flag("--max-reviews-in-flight=1").start().await;
    let switch = |to| *mode.lock().unwrap() = to;

    let (ann, roles) = (team.person(&gateway, "ann"), format!("{RBAC}/clusterroles/view"));
    let _as_viewer = watch(&team, &gateway, "ann").await;
    switch(Webhook::Allows("admin"));
    team.until_status(&ann, &roles, 200).await;
    let _as_admin = watch(&team, &gateway, "ann").await;
    switch(Webhook::DeniesAdminThenFails);
    logged(&gateway, "oidc:ann", "no admin access").await;
    ann.get(&team.at("/api")).await.expect_status_object(503);
    switch(Webhook::Allows("view"));
    team.until_status(&ann, "/api", 200).await;
    assert_eq!(gateway.metric("vestibule_open_streams", &[]).await, 1.0);

    let mut crowd = Vec::new();
    for index in 0..40 {
        crowd.push(watch(&team, &gateway, &format!("crowd-{index}")).await);
    }
    switch(Webhook::SlowlyAllowsView);
    logged(&gateway, "oidc:crowd-", "unconfirmed for too long").await;
}

#[tokio::test]
async fn a_role_that_is_raised_between_two_reviews_is_not_lost() {
    static HOST: OnceCell<ApiServer> = OnceCell::const_new();
    static RAISE_SOON: AtomicBool = AtomicBool::new(false);
    static IS_RAISED: AtomicBool = AtomicBool::new(false);
    let cluster = Cluster::new("webhook");
    let answer = |request| async {
        let verb = verb_of(request).await;
        let allowed = if IS_RAISED.load(Ordering::Relaxed) { "admin" } else { "view" };
        if verb == "admin" && RAISE_SOON.load(Ordering::Relaxed) {
            IS_RAISED.store(true, Ordering::Relaxed);
        }
        json_response(200, &review(verb == allowed))
    };
    let webhook = StandIn::builder(&cluster.serving).serve(answer).await;
    let (host, api) = tokio::join!(HOST.get_or_init(|| start_host(&cluster, &webhook)), virtual_cluster());
    fill_roles(api).await;
    let team = Team::on(host, api, |_| {}).await;
    let gateway = team.gateway().start().await;
    let (ann, roles) = (team.person(&gateway, "ann"), team.at(&format!("{RBAC}/clusterroles/view")));
    let _as_viewer = watch(&team, &gateway, "ann").await;

    RAISE_SOON.store(true, Ordering::Relaxed);
    wait_until("the higher role", || async {
        ann.get(&team.at("/api")).await.expect(200);
        ann.get(&roles).await.status == 200
    })
    .await;
    assert_eq!(gateway.metric("vestibule_open_streams", &[]).await, 1.0);
}

async fn verb_of(request: http::Request<hyper::body::Incoming>) -> Value {
    let body = request.into_body().collect().await.map(|body| body.to_bytes()).unwrap_or_default();
    let asked: Value = serde_json::from_slice(&body).unwrap_or_default();
    asked["spec"]["resourceAttributes"]["verb"].clone()
}

async fn watch(team: &Team, gateway: &Proxy, name: &str) -> Streaming {
    let path = team.at("/api/v1/namespaces/default/configmaps?watch=1&labelSelector=none");
    let watch = team.person(gateway, name).get(&path).stream().await;
    assert_eq!(watch.status, 200);
    watch
}
