//! The vclusters of older charts and other distributions, and those behind another vestibule.

use std::fs;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use lab::{Ca, Cluster, Identity, Proxy, Vcluster};
use serde_json::{Value, json};

use super::commands::in_pod;
use super::{Tenant, until_refused, until_status, whoami};
use crate::cli::{read, succeeds, text};
use crate::support::{self, output};

/// The user that a certificate of `ca` makes its holder, or the refusal's code.
async fn by_certificate(gateway: &Proxy, vcluster: &Vcluster, ca: &Ca) -> Result<Value, u16> {
    let path = format!("/clusters/{}/apis/authentication.k8s.io/v1/selfsubjectreviews", vcluster.id());
    let client = gateway.client().with_certificate(&ca.client("ann", &["team"]));
    client.post(&path, &json!({})).await.user_info().map(|user| json!([user["username"], user["groups"]]))
}

fn ann() -> Result<Value, u16> {
    Ok(json!(["ann", ["team", "system:authenticated"]]))
}

/// As `exportKubeConfig.serviceAccount` does. Returns the token.
async fn export_reader(tenant: &Tenant, vcluster: &mut Vcluster) -> String {
    let token = tenant.api.token_for_role("system:heapster").await;
    vcluster.kubeconfig["users"][0]["user"] = json!({"token": token});
    token
}

/// Gives the vcluster the certificates that k3s leaves to etcd, and returns their CA.
fn use_k3s(vcluster: &mut Vcluster) -> Ca {
    let etcd = Cluster::new("etcd");
    let unused = Vcluster::new(&vcluster.namespace, &vcluster.name, &etcd, 0);
    vcluster.certificates = unused.certificates;
    vcluster.certificates["stringData"]["admin.conf"] = json!(unused.kubeconfig.to_string());
    etcd.ca
}

#[tokio::test]
async fn of_an_old_charts_services_only_that_of_the_api_is_a_vcluster() {
    let tenant = Tenant::new().await;
    let host = &tenant.host.admin;
    let mut relays = Vec::new();
    for (name, labels, annotations) in [
        ("old", json!({"app": "vcluster", "release": "old"}), json!({})),
        ("old-headless", json!({"app": "vcluster", "release": "old"}), json!({})),
        ("etcd", json!({"app": "vcluster-etcd", "release": "etcd"}), json!({})),
        ("synced", json!({"app": "vcluster", "release": "synced", "vcluster.loft.sh/managed-by": "old"}), json!({})),
        ("mapped", json!({"app": "vcluster", "release": "mapped"}), json!({"vcluster.loft.sh/object-name": "mapped"})),
        ("relabelled", json!({"app": "mine", "vcluster.loft.sh/service": "true"}), json!({})),
    ] {
        let mut vcluster = tenant.vcluster(name);
        vcluster.service["metadata"] = json!({"name": name, "labels": labels, "annotations": annotations});
        relays.push(vcluster.install(host).await);
    }
    let gateway = tenant.gateway().start().await;
    for (name, code) in
        [("old", 201), ("old-headless", 404), ("etcd", 404), ("synced", 404), ("mapped", 404), ("relabelled", 201)]
    {
        whoami(&gateway, &tenant.vcluster(name), &tenant.token).await.expect(code);
    }

    // Each moves to the other watch. The deletions behind them show when both watches have caught up.
    let [old, relabelled, usual, mut odd] = ["old", "relabelled", "usual", "odd"].map(|name| tenant.vcluster(name));
    odd.service["metadata"]["labels"]["app"] = json!("mine");
    for marker in [&usual, &odd] {
        relays.push(marker.install(host).await);
        until_status(&gateway, marker, &tenant.token, 201).await;
    }
    for (vcluster, app) in [(&old, "mine"), (&relabelled, "vcluster")] {
        let patch = json!({"metadata": {"labels": {"app": app, "vcluster.loft.sh/service": "true"}}});
        host.patch(&vcluster.path(&format!("services/{}", vcluster.name)), &patch).await.expect(200);
    }
    for marker in [&usual, &odd] {
        host.delete(&marker.path(&format!("services/{}", marker.name))).await.expect(200);
        until_status(&gateway, marker, &tenant.token, 404).await;
    }
    until_status(&gateway, &old, &tenant.token, 201).await;
    until_status(&gateway, &relabelled, &tenant.token, 201).await;
}

#[tokio::test]
async fn k3s_and_k0s_are_served_under_the_cas_that_they_use() {
    let tenant = Tenant::new().await;
    let pem = |file| fs::read_to_string(file).unwrap();
    let host = &tenant.host.admin;
    let [mut k3s, k0s, mut insecure] = ["k3s", "k0s", "insecure"].map(|name| tenant.vcluster(name));
    let etcd_ca = use_k3s(&mut k3s);
    use_k3s(&mut insecure);
    insecure.kubeconfig["clusters"][0]["cluster"] = json!({"insecure-skip-tls-verify": true});
    let _relays = (k3s.install(host).await, k0s.install(host).await, insecure.install(host).await);
    host.delete(&k0s.path("secrets/k0s-certs")).await.expect(200);

    // As in k3s, the server's CA signs no clients here, and theirs follows the exported certificate.
    let server_ca = Ca::new("k3s-server-ca");
    let (serving, ca) = (server_ca.serving(&["localhost", "127.0.0.1"]), &tenant.api.cluster.ca);
    let server = support::proxy(tenant.api).file("--tls-cert-file", &serving.cert);
    let server = server.file("--tls-private-key-file", &serving.key).start().await;
    let mut split = Vcluster::new(&tenant.namespace, "split", &tenant.api.cluster, server.port());
    use_k3s(&mut split);
    let chain = pem(&tenant.api.cluster.admin.cert) + &pem(&ca.cert);
    split.kubeconfig["users"][0]["user"]["client-certificate-data"] = json!(STANDARD.encode(chain));
    split.kubeconfig["clusters"][0]["cluster"]["certificate-authority-data"] =
        json!(STANDARD.encode(pem(&server_ca.cert)));
    let _relay = split.install(host).await;

    let gateway = tenant.gateway().start().await;
    for vcluster in [&k3s, &k0s, &split] {
        whoami(&gateway, vcluster, &tenant.token).await.expect(201);
        assert_eq!(by_certificate(&gateway, vcluster, ca).await, ann());
    }
    assert_eq!(by_certificate(&gateway, &k3s, &etcd_ca).await, Err(401));
    assert_eq!(by_certificate(&gateway, &split, &server_ca).await, Err(401));
    until_refused(&gateway, &insecure, "exportKubeConfig.insecure").await;
}

#[tokio::test]
async fn an_exported_user_with_few_rights_gives_way_to_the_administrator_or_is_named_as_the_cause() {
    let tenant = Tenant::new().await;
    let [mut k8s, mut k3s] = ["k8s", "k3s"].map(|name| tenant.vcluster(name));
    k8s.certificates["stringData"]["admin.conf"] = json!(k8s.kubeconfig.to_string());
    let exported = export_reader(&tenant, &mut k8s).await;
    use_k3s(&mut k3s);
    export_reader(&tenant, &mut k3s).await;
    let _relays = (k8s.install(&tenant.host.admin).await, k3s.install(&tenant.host.admin).await);
    let gateway = tenant.gateway().start().await;
    whoami(&gateway, &k8s, &tenant.token).await.expect(201);

    let reason = "forbids the gateway to create tokenreviews, get serviceaccounts, impersonate users";
    until_refused(&gateway, &k3s, reason).await;
    assert!(tenant.event(&k3s, "Broken").await.contains(reason));
    let admin = format!("--admin-listen=127.0.0.1:{}", gateway.admin_port());
    for args in [["clusters", &admin], ["doctor", &format!("--cluster={}", k3s.id())]] {
        let said = output(in_pod(&tenant, &args), b"").await.stdout;
        assert!(said.split_whitespace().collect::<Vec<_>>().join(" ").contains(reason), "{said}");
    }

    // A tenant's kubeconfig still has the user that was exported for it.
    let file = lab::scratch_dir("exported").join("config");
    succeeds(in_pod(&tenant, &["kubeconfig", "--cluster", &k8s.id(), "-o", text(&file)])).await;
    assert!(read(&file).contains(&exported) && !read(&file).contains("client-key-data"));
}

#[tokio::test]
async fn callers_arrive_as_themselves_through_another_vestibule() {
    let tenant = Tenant::new().await;
    for identity in [Identity::FrontProxy, Identity::Impersonate] {
        let inner = support::proxy(tenant.api).identity(identity).start().await;
        let vcluster = Vcluster::new(&tenant.namespace, identity.name(), &tenant.api.cluster, inner.port());
        let _relay = vcluster.install(&tenant.host.admin).await;
        let gateway = tenant.gateway().start().await;
        assert_eq!(by_certificate(&gateway, &vcluster, &tenant.api.cluster.ca).await, ann());

        let reader = tenant.api.token_for_role("system:heapster").await;
        let direct = tenant.api.client().with_token(&reader).whoami().await;
        assert_eq!(whoami(&gateway, &vcluster, &reader).await.user_info(), direct);
        let pretender = whoami(&gateway, &vcluster, &reader).header("impersonate-user", "admin");
        pretender.await.expect(403);
        let doctor = output(in_pod(&tenant, &["doctor", "--cluster", &vcluster.id()]), b"").await;
        assert!(doctor.code == Some(0) && doctor.stdout.contains("impersonate its callers"), "{}", doctor.stdout);

        let strict = tenant.gateway().flag("--identity=front-proxy").start().await;
        until_refused(&strict, &vcluster, "without --identity=front-proxy").await;
    }
}

#[tokio::test]
async fn a_running_vcluster_moves_behind_another_vestibule_which_then_loses_its_upstream() {
    let tenant = Tenant::new().await;
    let (vcluster, link) = (tenant.vcluster("vc"), lab::Relay::to(tenant.api.port()).await);
    let inner = Proxy::builder_at(support::VESTIBULE, &tenant.api.cluster, link.port()).start().await;
    let relay = vcluster.install(&tenant.host.admin).await;
    let gateway = tenant.gateway().start().await;
    whoami(&gateway, &vcluster, &tenant.token).await.expect(201);

    relay.divert(inner.port());
    relay.cut();
    until_status(&gateway, &vcluster, &tenant.token, 201).await;
    assert_eq!(by_certificate(&gateway, &vcluster, &tenant.api.cluster.ca).await, ann());

    link.refuse();
    whoami(&gateway, &vcluster, &tenant.token).await.expect(503);
    assert!(tenant.event(&vcluster, "Unreachable").await.contains("503"));
}

#[tokio::test]
async fn a_vestibule_that_drops_certificates_is_named_as_the_cause() {
    let tenant = Tenant::new().await;
    let inner = support::proxy(tenant.api).identity(Identity::Passthrough).start().await;
    let vcluster = Vcluster::new(&tenant.namespace, "vc", &tenant.api.cluster, inner.port());
    let _relay = vcluster.install(&tenant.host.admin).await;
    until_refused(&tenant.gateway().start().await, &vcluster, "--identity=passthrough").await;
}

#[tokio::test]
async fn a_webhook_that_fails_every_review_keeps_no_administrator_from_deleting_it() {
    delete_webhook_at(lab::free_port()).await;
}

#[tokio::test]
async fn a_webhook_that_holds_every_review_keeps_no_administrator_from_deleting_it() {
    let silent = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    delete_webhook_at(silent.local_addr().unwrap().port()).await;
}

async fn delete_webhook_at(port: u16) {
    let (tenant, api) = tokio::join!(Tenant::new(), lab::ApiServer::start("hooked"));
    let groups = ["authentication.k8s.io", "authorization.k8s.io"];
    let hook = json!({
        "name": "down.example.test",
        "admissionReviewVersions": ["v1"],
        "sideEffects": "None",
        "clientConfig": {"url": format!("https://127.0.0.1:{port}")},
        "rules": [{"operations": ["*"], "apiGroups": groups, "apiVersions": ["*"], "resources": ["*"]}],
    });
    let hooks = "/apis/admissionregistration.k8s.io/v1/validatingwebhookconfigurations";
    api.admin.create(hooks, &json!({"metadata": {"name": "down"}, "webhooks": [hook]})).await;
    lab::wait_until("the webhook", || async { api.admin.whoami().await == Err(500) }).await;

    let vcluster = Vcluster::new(&tenant.namespace, "vc", &api.cluster, api.port());
    let _relay = vcluster.install(&tenant.host.admin).await;
    let gateway = tenant.gateway().start().await;
    let admin = super::admin_by_name(&gateway, &vcluster, &api);
    lab::wait_until("the vcluster", || async { admin.get("/api").await.status == 200 }).await;
    admin.delete(&format!("{hooks}/down")).await.expect(200);
}
