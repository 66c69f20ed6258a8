//! What the operator sets, and what the gateway finds out for each vcluster.

use std::fs;

use lab::Ca;
use serde_json::json;

use super::{Tenant, admin_by_name, until_status, whoami};
use crate::cli::{fails, vestibule};
use crate::clusters::clusters_file;
use crate::oidc::file_for;

#[tokio::test]
async fn a_selector_and_namespaces_narrow_the_search_with_the_least_rights() {
    let (tenant, other) = tokio::join!(Tenant::new(), Tenant::new());
    let [mut gold, plain, mut outside] = [tenant.vcluster("gold"), tenant.vcluster("plain"), other.vcluster("gold")];
    gold.service["metadata"]["labels"]["tier"] = json!("gold");
    outside.service["metadata"]["labels"]["tier"] = json!("gold");
    let (host, namespace) = (&tenant.host.admin, &tenant.namespace);
    let _relays = (gold.install(host).await, plain.install(host).await, outside.install(host).await);

    let rules = json!([
        {"apiGroups": [""], "resources": ["services"], "verbs": ["list", "watch"]},
        {"apiGroups": [""], "resources": ["secrets"], "verbs": ["get", "list", "watch"]},
    ]);
    let rbac = format!("/apis/rbac.authorization.k8s.io/v1/namespaces/{namespace}");
    host.create(&format!("{rbac}/roles"), &json!({"metadata": {"name": "gateway"}, "rules": rules})).await;
    let subjects = json!([{"kind": "ServiceAccount", "name": "gateway", "namespace": namespace}]);
    let binding =
        json!({"metadata": {"name": "gateway"}, "roleRef": {"kind": "Role", "name": "gateway"}, "subjects": subjects});
    host.create(&format!("{rbac}/rolebindings"), &binding).await;
    tenant.host.service_account(namespace, "gateway").await;
    let own = tenant.host.client().with_token(tenant.host.token(namespace, "gateway").await);

    let gateway = tenant.gateway().flags(["--discovery-namespaces=deleted", "--discovery-selector=tier in (gold)"]);
    let gateway = gateway.file("--discovery-kubeconfig", own.kubeconfig()).start().await;
    assert!(gateway.log_line("discovery is down").await.contains("forbids the proxy to list secrets"));
    until_status(&gateway, &gold, &tenant.token, 201).await;
    for unseen in [&plain, &outside] {
        whoami(&gateway, unseen, &tenant.token).await.expect(404);
    }
    host.patch(&gold.path("services/gold"), &json!({"metadata": {"labels": {"tier": null}}})).await.expect(200);
    until_status(&gateway, &gold, &tenant.token, 404).await;
}

#[tokio::test]
async fn the_layout_of_the_cas_and_the_cluster_domain_are_found() {
    let tenant = Tenant::new().await;
    let (cluster, read) = (&tenant.api.cluster, |file: &std::path::Path| fs::read_to_string(file).unwrap());
    let [mut single, mut split] = ["single", "split"].map(|name| tenant.vcluster(name));
    let apiserver = cluster.ca.serving(&["kubernetes.default.svc", "kubernetes.default.svc.k8s.blue"]);
    single.certificates["stringData"] = json!({"ca.crt": read(&cluster.ca.cert), "ca.key": read(&cluster.ca.key), "apiserver.crt": read(&apiserver.cert)});
    let clients = Ca::new("clients");
    split.certificates["stringData"]["client-ca.crt"] = json!(read(&clients.cert));
    split.certificates["stringData"]["ca.crt"] = json!(read(&cluster.ca.cert));
    let _relays = (single.install(&tenant.host.admin).await, split.install(&tenant.host.admin).await);
    let gateway = tenant.gateway().start().await;

    let [at_single, at_split] = [&single, &split].map(|vcluster| admin_by_name(&gateway, vcluster, tenant.api));
    assert_eq!(at_single.whoami().await.unwrap()["username"], "admin");
    assert_eq!(at_split.whoami().await, Err(401));
    assert_eq!(at_split.with_certificate(&clients.client("dev", &[])).whoami().await.unwrap()["username"], "dev");

    let namespace = tenant.api.namespace().await;
    tenant.api.service_account(&namespace, "dns").await;
    let audiences = json!({"audiences": ["https://kubernetes.default.svc.k8s.blue"]});
    let token = tenant.api.token_with(&namespace, "dns", audiences).await;
    whoami(&gateway, &single, &token).await.expect(201);
    whoami(&gateway, &split, &token).await.expect(401);
}

#[tokio::test]
async fn flags_that_would_have_no_effect_are_refused() {
    for (flags, words) in [
        (&["--discovery-domain=a.test"][..], "add --discover-vclusters"),
        (&["--discover-vclusters", "--kubeconfig=a"], "given as --discovery-kubeconfig"),
        (&["--discover-vclusters", "--client-ca-file=a"], "--client-ca-file describes one cluster"),
        (&["--discover-vclusters", "--discovery-domain=https://a.test"], "without scheme or port"),
        (&["--discover-vclusters", "--discovery-namespaces="], "write namespaces' names"),
        (&["--discover-vclusters", "--discovery-selector= "], "such as tier=gold"),
        (&["--discover-vclusters", "--discovery-host-fallback=false", "--host-allow-users=a"], "keep one of them"),
    ] {
        let mut serve = vestibule(&["serve"]);
        serve.args(flags).arg("--cert-dir").arg(lab::scratch_dir("state"));
        fails(serve, &[words]).await;
    }
}

#[tokio::test]
async fn a_gateway_takes_no_login_and_no_request_that_nothing_names() {
    let tenant = Tenant::new().await;
    let file = |entry| {
        let file = lab::scratch_file("clusters.yaml", clusters_file(&[&entry]));
        format!("--config={}", file.display())
    };
    let with_login = json!({"name": "a", "kubeconfig": "a", "pathPrefix": "/a", "authenticationConfig": "sso.yaml"});
    let sso = file_for(&lab::Provider::start().await);
    for (flag, words) in [
        (format!("--authentication-config={}", sso.display()), "--oidc-allow-expression=true"),
        (file(with_login), "oidcAllowExpression: true"),
        (file(json!({"name": "a", "kubeconfig": "a"})), "neither serverNames nor pathPrefix"),
    ] {
        let gateway = tenant.gateway().flag(flag).spawn();
        assert_eq!(gateway.process.wait().await.code(), Some(2));
        assert!(gateway.log().contains(words), "{}", gateway.log());
    }
}

#[tokio::test]
async fn an_issued_certificate_for_paths_has_the_domain() {
    let (tenant, ca) = (Tenant::new().await, Ca::new("paths"));
    let vcluster = tenant.vcluster("dev");
    let _relay = vcluster.install(&tenant.host.admin).await;
    let gateway = tenant.gateway().without("--tls-cert-file").without("--tls-private-key-file");
    let gateway = gateway.file("--tls-ca-cert-file", &ca.cert).file("--tls-ca-key-file", &ca.key).start().await;
    let client = lab::Client::new(gateway.port(), &ca.cert).with_server_name(super::DOMAIN).with_token(&tenant.token);
    client.get(&format!("/clusters/{}/api", vcluster.id())).await.expect(200);
}
