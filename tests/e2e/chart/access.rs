//! The values with which the host's RBAC lets people in.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use lab::{Client, Provider, Vcluster, host_cluster, scratch_file, unique, virtual_cluster, wait_until};
use serde_json::json;

use super::rig::{GATEWAY, Install, VCLUSTER, assert_refused, read, variable};
use crate::oidc::file_for;

#[tokio::test]
async fn one_role_binding_lets_a_team_in() {
    let (api, host, provider) = tokio::join!(virtual_cluster(), host_cluster(), Provider::start());
    let (namespace, prefix) = (Install::empty().await.namespace, unique("roles"));
    let vcluster = Vcluster::new(&namespace, VCLUSTER, &api.cluster, api.port());
    let _relay = vcluster.install(&host.admin).await;
    let file = read(&file_for(&provider)).replace('\\', "\\\\").replace(',', "\\,");
    let values = [
        GATEWAY,
        &format!("discovery.allNamespaces=false,discovery.namespaces={{{namespace}}},discovery.domain=k8s.test"),
        &format!(
            "hostAuthorization.enabled=true,hostAuthorization.clusterRolePrefix={prefix}:,authenticators={{oidc}}"
        ),
        &format!("oidc.authenticationConfig= {file}"),
        &format!("discovery.rootCA={}", read(&provider.ca.cert)),
    ];
    let install = Install::empty().await;
    let gateway = install.start(&values).await;
    let by_name =
        api.client().with_port(gateway.client.port).with_server_name(&format!("{VCLUSTER}.{namespace}.k8s.test"));
    for verb in ["access", "view", "edit", "admin"] {
        let role = json!({"kind": "ClusterRole", "name": format!("{prefix}:{verb}")});
        let subjects = json!([{"kind": "Group", "name": format!("oidc:{verb}")}]);
        let path = format!("/apis/rbac.authorization.k8s.io/v1/namespaces/{namespace}/rolebindings");
        host.admin.create(&path, &json!({"metadata": {"name": verb}, "roleRef": role, "subjects": subjects})).await;
        // A binding that took effect between two of the gateway's reviews would give a lower role for a while.
        let wanted = json!({"verb": verb, "group": "vestibule", "resource": "clusters", "namespace": namespace});
        let review = json!({"spec": {"groups": [format!("oidc:{verb}")], "resourceAttributes": wanted}});
        wait_until("effect of the binding", || async {
            let answer = host.admin.create("/apis/authorization.k8s.io/v1/subjectaccessreviews", &review).await;
            answer["status"]["allowed"] == true
        })
        .await;
        let member = by_name.with_token(provider.token(json!({"groups": [verb]})));
        wait_until(verb, || async { member.self_review().try_send().await.is_ok_and(|reply| reply.status == 201) })
            .await;
        let groups = member.whoami().await.unwrap()["groups"].to_string();
        assert_eq!(groups.contains(&format!("system:vestibule:{verb}")), verb != "access", "{groups}");
    }
    assert_eq!(by_name.with_token(provider.token(json!({}))).whoami().await, Err(403));
    assert_eq!(by_name.with_certificate(&api.cluster.admin).whoami().await, Err(401));

    let own_ca = install.object("/api/v1", "configmaps/vestibule-ca").await["data"]["ca.crt"].take();
    let by_path = Client::new(gateway.client.port, scratch_file("ca.crt", own_ca.as_str().unwrap()));
    let kubeconfig = by_path.with_token(provider.token(json!({"groups": ["view"]}))).get("/kubeconfig").await;
    let (kubeconfig, root_ca) = (kubeconfig.expect(200).text(), STANDARD.encode(read(&provider.ca.cert)));
    assert!(kubeconfig.contains(&vcluster.id()) && kubeconfig.contains(&format!("data: {root_ca}")), "{kubeconfig}");
    let account = host.client().with_token(host.token(&install.namespace, "vestibule").await);
    let inside = |resource| format!("namespaces/{namespace}/{resource}");
    for resource in [inside("roles"), inside("rolebindings"), "clusterroles".into(), "clusterrolebindings".into()] {
        account.get(&format!("/apis/rbac.authorization.k8s.io/v1/{resource}")).await.expect(200);
    }
    let report = gateway.pod.exec("vestibule", &["vestibule", "doctor", "--ignore=removed-apis"]).await;
    assert!(report.stdout.contains("grants the proxy what --host-authorization needs"), "{}", report.stdout);
}

/// The lists may be widened in the same upgrade, while the old pods still run.
#[tokio::test]
async fn a_pod_that_does_not_ask_the_host_reads_no_lists_of_one_that_does() {
    let file = async |is_enabled: bool| {
        let values = format!("--set={GATEWAY},hostAuthorization.enabled={is_enabled}");
        variable(&[&values], "VESTIBULE_ALLOW_LISTS_FILE").await.unwrap()
    };
    assert_ne!(file(false).await, file(true).await);
}

#[tokio::test]
async fn bad_values_are_refused_with_their_cause() {
    for (values, cause) in [
        ("--set=hostAuthorization.enabled=true", "add --set discovery.enabled=true"),
        ("--set=hostAuthorization.enabled=null", "hostAuthorization.enabled is blank"),
        ("--set=discovery.rootCA=ca.crt", "discovery.rootCA is not"),
        ("--set=authenticators=null", "authenticators is blank"),
        ("--set-json=authenticators=[]", "/authenticators"),
        ("--set=authenticators={webhook}", "/authenticators"),
        ("--set=authenticators={oidc}", "names oidc, which is not configured"),
        ("--set=authenticators={host}", "names host, which is not configured"),
    ] {
        assert_refused(&[values], cause).await;
    }
}
