//! The ClusterRoleBindings that a gateway keeps in a vcluster.

use futures_util::future::join_all;
use lab::{ApiServer, wait_until};
use serde_json::json;

use super::fleet::{RBAC, Team, fill_roles};

const PODS: &str = "/api/v1/pods";

/// One test, since each step changes what the whole apiserver has.
#[tokio::test]
async fn a_binding_is_made_when_needed_put_right_and_missed_with_the_reason() {
    let api = ApiServer::start("bindings").await;
    fill_roles(&api).await;
    let path = format!("{RBAC}/clusterrolebindings/system:vestibule:view");

    api.service_account("default", "exported").await;
    api.bind("view", "system:serviceaccount:default:exported").await;
    let token = api.token("default", "exported").await;
    let weak = Team::with(&api, |vcluster| vcluster.kubeconfig["users"][0]["user"] = json!({"token": token})).await;
    weak.grant("oidc:ann", "view").await;
    weak.grant("oidc:bob", "access").await;
    let gateway = weak.gateway().flag("--authenticators=oidc").start().await;
    let refused = weak.person(&gateway, "ann").get(&weak.at(PODS)).await;
    let told = refused.expect_status_object(503);
    assert!(told.contains("vestibule:view") && told.contains("forbids the proxy to get clusterrolebindings"), "{told}");
    assert_eq!(refused.header("retry-after"), None);
    weak.person(&gateway, "bob").get(&weak.at("/api")).await.expect(200);
    drop(gateway);

    // As a tenant would name one for the chart's ClusterRole, if it runs a gateway of its own.
    let role = json!({"kind": "ClusterRole", "name": "vestibule:view"});
    let namesake = json!({"metadata": {"name": "vestibule:view"}, "roleRef": role});
    let namesake = api.admin.create(&format!("{RBAC}/clusterrolebindings"), &namesake).await;

    let team = Team::with(&api, |_| {}).await;
    team.grant("oidc:ann", "view").await;
    let replicas = join_all([(); 3].map(|()| team.gateway().start())).await;
    api.admin.get(&path).await.expect(404);
    for reply in join_all(replicas.iter().map(|replica| team.person(replica, "ann").get(&team.at(PODS)).send())).await {
        reply.expect(200);
    }
    api.admin.get(&format!("{RBAC}/clusterrolebindings/system:vestibule:admin")).await.expect(404);
    let right = api.admin.get(&path).await.expect(200).json();
    assert_eq!(right["subjects"][0]["name"], "system:vestibule:view");

    assert_eq!(api.admin.get(&format!("{RBAC}/clusterrolebindings/vestibule:view")).await.json(), namesake);

    let person = team.person(&replicas[0], "ann");
    let until_right = || {
        wait_until("the right binding", || async {
            let found = api.admin.get(&path).await.json();
            (&found["roleRef"], &found["subjects"]) == (&right["roleRef"], &right["subjects"])
        })
    };
    api.admin.patch(&path, &json!({"subjects": [{"kind": "User", "name": "other"}]})).await.expect(200);
    until_right().await;
    api.admin.delete(&path).await.expect(200);
    until_right().await;

    let mut wrong = right.clone();
    wrong["roleRef"]["name"] = json!("cluster-admin");
    wrong["metadata"] = json!({"name": "system:vestibule:view", "finalizers": ["example.com/stay"]});
    wait_until("the tenant's own binding", || async {
        api.admin.delete(&path).await;
        api.admin.post(&format!("{RBAC}/clusterrolebindings"), &wrong).await.status == 201
    })
    .await;
    team.until_status(&person, PODS, 503).await;
    api.admin.patch(&path, &json!({"metadata": {"finalizers": null}})).await.expect(200);
    until_right().await;
    team.until_status(&person, PODS, 200).await;
}
