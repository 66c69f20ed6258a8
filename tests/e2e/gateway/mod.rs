//! One proxy that discovers the vclusters on a host. Linux answers at every loopback address, so at every Service's.

mod commands;
mod host;
mod layouts;
mod lifecycle;
mod settings;
mod tenants;

use lab::{
    ApiServer, Client, Proxy, ProxyBuilder, Request, Vcluster, host_cluster, virtual_cluster, wait_for, wait_until,
};
use serde_json::{Value, json};

use crate::support::VESTIBULE;

const DOMAIN: &str = "k8s.example.test";

/// A namespace of the shared host, whose vclusters all lead to the shared virtual cluster.
struct Tenant {
    host: &'static ApiServer,
    api: &'static ApiServer,
    namespace: String,
    /// It may do anything in `api`.
    token: String,
}

impl Tenant {
    async fn new() -> Self {
        let (host, api) = tokio::join!(host_cluster(), virtual_cluster());
        Self { host, api, namespace: host.namespace().await, token: api.token_for_role("cluster-admin").await }
    }

    fn vcluster(&self, name: &str) -> Vcluster {
        Vcluster::new(&self.namespace, name, &self.api.cluster, self.api.port())
    }

    fn gateway(&self) -> ProxyBuilder {
        gateway(self.host).flag(format!("--discovery-namespaces={}", self.namespace))
    }

    /// Waits for an Event on the vcluster's Service, and returns its message.
    async fn event(&self, vcluster: &Vcluster, reason: &str) -> String {
        let selector = format!("involvedObject.kind=Service,involvedObject.name={},reason={reason}", vcluster.name);
        let path = vcluster.path(&format!("events?fieldSelector={selector}"));
        let message =
            || async { self.host.admin.get(&path).await.json()["items"][0]["message"].as_str().map(String::from) };
        wait_for(&format!("the Event {reason}"), message).await
    }
}

fn gateway(host: &ApiServer) -> ProxyBuilder {
    Proxy::gateway(VESTIBULE, host).flag(format!("--discovery-domain={DOMAIN}"))
}

/// Asks by the vcluster's path who the token's owner is.
fn whoami(gateway: &Proxy, vcluster: &Vcluster, token: &str) -> Request {
    let path = format!("/clusters/{}/apis/authentication.k8s.io/v1/selfsubjectreviews", vcluster.id());
    let review = json!({"apiVersion": "authentication.k8s.io/v1", "kind": "SelfSubjectReview"});
    gateway.client().with_token(token).post(&path, &review)
}

async fn until_status(gateway: &Proxy, vcluster: &Vcluster, token: &str, code: u16) -> Value {
    let answer = || async { Some(whoami(gateway, vcluster, token).await).filter(|reply| reply.status == code) };
    wait_for(&format!("a {code} from {}", vcluster.id()), answer).await.json()
}

/// Waits for a 503, and for `reason` in the log.
async fn until_refused(gateway: &Proxy, vcluster: &Vcluster, reason: &str) {
    wait_until(&format!("a 503 for {reason:?}"), || async {
        let is_logged = |line: &str| line.contains(&format!("{:?}", vcluster.id())) && line.contains(reason);
        whoami(gateway, vcluster, "any").await.status == 503 && gateway.log().lines().any(is_logged)
    })
    .await;
}

/// The admin of `api`, who trusts only its CA, at the vcluster's own name.
fn admin_by_name(gateway: &Proxy, vcluster: &Vcluster, api: &ApiServer) -> Client {
    api.admin.with_port(gateway.port()).with_server_name(&format!("{}.{}.{DOMAIN}", vcluster.name, vcluster.namespace))
}
