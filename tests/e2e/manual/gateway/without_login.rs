//! The sections after the steps, at a second gateway that has a domain and takes the vcluster's own credentials.

use lab::{ApiServer, Proxy, wait_until};
use serde_json::{Value, json};

use crate::manual::page::Block;
use crate::manual::{administrator, names};
use crate::support::VESTIBULE;

const NAME: &str = "dev.team-a.k8s.example.com";

pub async fn a_tenant_connects_and_has_chosen_repairs(connect: Block, values: &str, host: &ApiServer, api: &ApiServer) {
    let service = &serde_saphyr::from_str::<Value>(values).unwrap()["controlPlane"]["service"];
    let annotated = json!({"metadata": {"annotations": service["annotations"]}});
    host.admin.patch("/api/v1/namespaces/team-a/services/dev", &annotated).await.expect(200);
    let flags = ["--discovery-namespaces=team-a", "--discovery-domain=k8s.example.com"];
    let gateway = Proxy::gateway(VESTIBULE, host).flags(flags).start().await;
    let admin = api.admin.with_port(gateway.port()).with_server_name(NAME);
    wait_until("the vcluster", || async { gateway.admin("/readyz/team-a/dev").await.status == 200 }).await;

    let (dns, tenant) = tokio::join!(names([(NAME, gateway.port())]), administrator(host, "default"));
    tenant.run(&format!("export HTTPS_PROXY=http://127.0.0.1:{} NO_PROXY=127.0.0.1", dns.port())).await;
    let pods = connect.run(&tenant).await;
    assert!(pods.lines().any(|line| line.starts_with("web ")), "{pods}");

    admin.get("/apis/extensions/v1beta1/deployments").await.expect(200);
    let pod = "/api/v1/namespaces/default/pods/web";
    let as_provisioner = admin.with_user_agent("nfs-client-provisioner/v0.0.0").get(pod).await;
    assert_eq!(as_provisioner.json()["metadata"]["selfLink"], pod);
}
