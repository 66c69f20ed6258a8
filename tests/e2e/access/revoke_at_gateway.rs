//! At a gateway, a person's streams also end with their role from the host.

use std::time::Duration;

use lab::{ApiServer, Client, Proxy, Relay, Vcluster, host_cluster, scratch_file, wait_until};
use serde_json::json;

use super::revoke::{Company, all_end, logged, replace};
use crate::support::VESTIBULE;

pub(super) const DOMAIN: &str = "k8s.example.test";

/// Gives `name` this verb on the namespace's vclusters, in place of any other.
pub(super) async fn grant(host: &ApiServer, namespace: &str, name: &str, verb: &str) {
    let rbac = format!("/apis/rbac.authorization.k8s.io/v1/namespaces/{namespace}");
    let rules = json!([{"apiGroups": ["vestibule"], "resources": ["clusters"], "verbs": [verb]}]);
    let role = json!({"metadata": {"name": name}, "rules": rules});
    host.admin.put(&format!("{rbac}/roles/{name}"), &role).await;
    let subjects = json!([{"kind": "User", "name": format!("oidc:{name}")}]);
    let binding = json!({"metadata": {"name": name}, "roleRef": {"kind": "Role", "name": name}, "subjects": subjects});
    host.admin.put(&format!("{rbac}/rolebindings/{name}"), &binding).await;
}

/// Waits until the person gets in.
pub(super) async fn enter(company: &Company, gateway: &Proxy, vcluster: &Vcluster, name: &str) -> Client {
    let at_gateway = company.api.cluster.client(gateway.port()).with_token(company.token(name));
    let client = at_gateway.with_server_name(&format!("{}.{}.{DOMAIN}", vcluster.name, vcluster.namespace));
    wait_until("entry", || async { client.get("/api").try_send().await.is_ok_and(|reply| reply.status == 200) }).await;
    client
}

#[tokio::test]
async fn a_lost_or_lowered_role_ends_streams_and_a_raised_one_or_an_outage_does_not() {
    let (host, company) = tokio::join!(host_cluster(), Company::start());
    let (namespace, to_host) = (host.namespace().await, Relay::to(host.port()).await);
    let vcluster = Vcluster::new(&namespace, "dev", &company.api.cluster, company.api.port());
    let _relay = vcluster.install(&host.admin).await;
    let lists = scratch_file("lists.yaml", "{}");
    let gateway = Proxy::gateway(VESTIBULE, host)
        .without("--discovery-kubeconfig")
        .file("--discovery-kubeconfig", host.admin.with_port(to_host.port()).kubeconfig())
        .flags([format!("--discovery-namespaces={namespace}"), format!("--discovery-domain={DOMAIN}")])
        .flag("--host-authorization")
        .file("--authentication-config", company.file())
        .file("--allow-lists-file", &lists);
    let gateway = gateway.start().await;
    let hold = async |name, verb| {
        grant(host, &namespace, name, verb).await;
        company.workload.hold(&enter(&company, &gateway, &vcluster, name).await).await
    };
    let (mut leaver, mut lowered) = (hold("leaver", "edit").await, hold("lowered", "admin").await);
    let (mut raised, mut unlisted) = (hold("raised", "view").await, hold("unlisted", "access").await);
    grant(host, &namespace, "forwarder", "edit").await;
    let (client, pod) = (enter(&company, &gateway, &vcluster, "forwarder").await, &company.workload.pod.path);
    let protocol = ["X-Stream-Protocol-Version: portforward.k8s.io"];
    let (head, mut forward) = client.upgrade("POST", &format!("{pod}/portforward"), "SPDY/3.1", &protocol).await;
    assert_eq!(head.status, 101);

    to_host.refuse();
    gateway.log_line("the host's last answers on who may enter stand").await;
    leaver.assert_open().await;
    to_host.resume();

    grant(host, &namespace, "raised", "admin").await;
    grant(host, &namespace, "lowered", "view").await;
    for name in ["leaver", "forwarder"] {
        let binding = format!("/apis/rbac.authorization.k8s.io/v1/namespaces/{namespace}/rolebindings/{name}");
        host.admin.delete(&binding).await.expect(200);
    }
    all_end(&mut leaver).await;
    forward.rest().await;
    logged(&gateway, "oidc:forwarder", "streams=1").await;
    all_end(&mut lowered).await;
    logged(&gateway, "oidc:lowered", "no admin access").await;
    unlisted.assert_open().await;

    replace(&lists, "oidcAllowGroups: [oidc:raised]");
    all_end(&mut unlisted).await;
    logged(&gateway, "oidc:unlisted", "cluster_not_allowed").await;
    raised.assert_open().await;

    drop(raised);
    wait_until("the end of the checks", || async {
        let reviews = || gateway.metric("vestibule_reviews_total", &[("reviewer", "host_authorization")]);
        let before = reviews().await;
        // Longer than an open stream goes without a check.
        tokio::time::sleep(Duration::from_secs(10)).await;
        before > 0.0 && reviews().await == before
    })
    .await;
}
