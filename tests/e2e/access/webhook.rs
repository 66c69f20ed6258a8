//! A host that asks a webhook where its RBAC has no opinion.

use std::future::ready;
use std::sync::atomic::{AtomicBool, Ordering};

use lab::standin::json_response;
use lab::{ApiServer, Cluster, StandIn, virtual_cluster, wait_until};
use serde_json::json;
use tokio::sync::OnceCell;

use super::fleet::Team;

#[tokio::test]
async fn a_webhook_that_fails_has_denied_nothing() {
    static IS_DOWN: AtomicBool = AtomicBool::new(false);
    static HOST: OnceCell<ApiServer> = OnceCell::const_new();
    let cluster = Cluster::new("webhook");
    let review =
        json!({"apiVersion": "authorization.k8s.io/v1", "kind": "SubjectAccessReview", "status": {"allowed": true}});
    let answer = move |_| match IS_DOWN.load(Ordering::Relaxed) {
        true => ready(json_response(404, &json!({}))),
        false => ready(json_response(200, &review)),
    };
    let webhook = StandIn::builder(&cluster.serving).serve(answer).await;
    let kubeconfig = cluster.client(webhook.port()).with_token("any").kubeconfig();
    let host = cluster
        .apiserver()
        .flag("--service-cluster-ip-range=127.97.0.0/16")
        .flag("--authorization-mode=Webhook")
        .flag("--authorization-webhook-version=v1")
        .flag("--authorization-webhook-cache-authorized-ttl=1ms")
        .flag(format!("--authorization-webhook-config-file={}", kubeconfig.display()));
    let (host, api) = tokio::join!(HOST.get_or_init(|| host.start()), virtual_cluster());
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
