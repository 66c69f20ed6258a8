//! The rarer work, against a real apiserver. What the training never runs, the compiler takes for cold.

use std::path::Path;

use lab::{ApiServer, Http, Provider, Proxy, authentication_config, wait_until};
use serde_json::json;

use super::Target;
use super::callers::Callers;
use super::objects::{self, DEPLOYMENTS, FIRST, SERVICES};
use crate::load::Call;

const OLD_DEPLOYMENTS: &str = "/apis/apps/v1beta2/namespaces/billing/deployments";
const OLD_INGRESSES: &str = "/apis/networking.k8s.io/v1beta1/namespaces/billing/ingresses";

pub async fn run(binary: &Path, api: &ApiServer, callers: &Callers) {
    let provider = Provider::start().await;
    let mappings = json!({"username": {"claim": "sub", "prefix": "staff:"}});
    let logins = authentication_config(json!([{"issuer": provider.issuer("billing"), "claimMappings": mappings}]));
    let builder = Proxy::builder(binary, api)
        .flags(["--removed-apis=always", "--emulated-version=1.18"])
        .file("--authentication-config", logins)
        .file("--audit-log-path", lab::scratch_dir("audit").join("log"));
    let target = Target::start(builder, &api.cluster).await;

    for path in [OLD_DEPLOYMENTS, OLD_INGRESSES, DEPLOYMENTS, SERVICES] {
        target.send(Http::V2, &callers.old_client(path), (2, 2), 100).await;
    }
    writes_and_refusals(&target.proxy, callers).await;

    api.bind("cluster-admin", "staff:kim").await;
    let token = provider.token(json!({"sub": "kim", "aud": "billing"}));
    let (person, path) = (target.proxy.client().with_token(&token), format!("{SERVICES}/{FIRST}"));
    wait_until("accepted token of the provider", || async { person.get(&path).await.status == 200 }).await;
    target.send(Http::V2, &Call { tokens: [token].into(), ..callers.old_client(&path) }, (2, 4), 2_000).await;
    target.stop().await;
}

async fn writes_and_refusals(proxy: &Proxy, callers: &Callers) {
    let anonymous = proxy.client().pinned().await;
    let operator = anonymous.with_token(&callers.account);
    for number in 0..60 {
        let name = format!("batch-{number}");
        let path = format!("{OLD_DEPLOYMENTS}/{name}");
        operator.create(OLD_DEPLOYMENTS, &objects::deployment(&name)).await;
        operator.patch(&path, &json!({"spec": {"replicas": 3}})).await.expect(200);
        operator.delete(&format!("{path}?propagationPolicy=Background")).await.expect(200);
        operator.get(&path).await.expect(404);
        anonymous.get(&path).await.expect(401);
    }
}
