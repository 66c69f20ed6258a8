//! Which host discovery uses when no flag names one.

use std::fs;

use lab::{Port, ProxyBuilder, scratch_dir};

use super::{Tenant, until_status};
use crate::cli::{fails, succeeds, vestibule};
use crate::support::{output, proxy};

#[tokio::test]
async fn outside_a_pod_the_host_of_discovery_and_of_its_users_is_that_of_kubeconfig() {
    let tenant = Tenant::new().await;
    let vcluster = tenant.vcluster("vc");
    let _relay = vcluster.install(&tenant.host.admin).await;
    let scope = ["--discover-vclusters".into(), format!("--discovery-namespaces={}", tenant.namespace)];
    let of_one_cluster =
        ["--identity", "--kubeconfig", "--client-ca-file", "--proxy-client-cert-file", "--proxy-client-key-file"];
    let gateway = of_one_cluster.into_iter().fold(proxy(tenant.host), ProxyBuilder::without).flags(scope.clone());
    let gateway = gateway.env("KUBECONFIG", tenant.host.admin.kubeconfig()).start().await;
    assert!(gateway.log_line("discovering vclusters").await.contains(&tenant.host.admin.url()));
    tenant.host.service_account(&tenant.namespace, "ci").await;
    until_status(&gateway, &vcluster, &tenant.host.token(&tenant.namespace, "ci").await, 201).await;

    let (home, admin) = (scratch_dir("home"), Port::reserve());
    fs::create_dir(home.join(".kube")).unwrap();
    fs::copy(tenant.host.admin.kubeconfig(), home.join(".kube/config")).unwrap();
    for args in [["clusters", &format!("--admin-listen=127.0.0.1:{admin}")], ["doctor", "--ignore=removed-apis"]] {
        let mut command = vestibule(&args);
        command.args(&scope).env("HOME", &home);
        let printed = output(command, b"").await;
        let said = printed.stdout + &printed.stderr;
        assert!(said.contains(&vcluster.id()) && said.contains(&tenant.host.admin.url()), "{said}");
    }
}

#[tokio::test]
async fn in_a_pod_only_the_flag_names_another_host() {
    let (tenant, admin, own_cluster) = (Tenant::new().await, Port::reserve(), Port::reserve());
    let kubeconfig = tenant.host.admin.kubeconfig();
    let clusters = || {
        let mut clusters = vestibule(&["clusters", "--discover-vclusters"]);
        clusters.arg(format!("--admin-listen=127.0.0.1:{admin}"));
        clusters.arg(format!("--discovery-namespaces={}", tenant.namespace));
        clusters
    };
    let in_pod = || {
        let mut clusters = clusters();
        clusters.env("KUBERNETES_SERVICE_HOST", "127.0.0.1").env("KUBERNETES_SERVICE_PORT", own_cluster.to_string());
        clusters.env("KUBECONFIG", &kubeconfig);
        clusters
    };
    // Nothing answers for the pod's own cluster, while the host in KUBECONFIG would.
    assert!(!fails(in_pod(), &[]).await.contains(&tenant.host.admin.url()));
    let mut directed = in_pod();
    directed.arg("--discovery-kubeconfig").arg(&kubeconfig);
    assert!(succeeds(directed).await.stderr.contains(&tenant.host.admin.url()));

    fails(clusters(), &["discovery has no host", "--discovery-kubeconfig"]).await;
}
