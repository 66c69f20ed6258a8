//! Upgrades and rollbacks of a release that the first chart installed.

use std::fs;

use lab::{Tool, command, host_cluster, scratch_dir, scratch_file};
use serde_json::Value;

use super::rig::{CHART, Install, read};
use crate::support::{output, repository};

const FIRST_VALUES: &str = "tests/e2e/released/chart/defaults.yaml";
const FIRST_OBJECTS: &str = "tests/e2e/released/chart/defaults.rendered.yaml";

/// Runs a verb of Helm on the release.
async fn helm(install: &Install, verb: &str, args: &[&str]) {
    let kubeconfig = scratch_file("kubeconfig", read(&host_cluster().await.admin.kubeconfig()));
    let mut helm = command(Tool::Helm.path());
    helm.args([verb, "vestibule", "--namespace", &install.namespace]).args(args).arg("--kubeconfig").arg(kubeconfig);
    let done = output(helm, b"").await;
    assert_eq!(done.code, Some(0), "{verb} {args:?}: {}", done.stderr);
}

/// Installs the objects that the first chart made, with its values as the user's own.
async fn first_release() -> Install {
    let (install, chart) = (Install::beside_vcluster("server-ca", "client-ca").await, scratch_dir("chart"));
    fs::write(chart.join("Chart.yaml"), "apiVersion: v2\nname: vestibule\nversion: 0.1.0\n").unwrap();
    fs::create_dir(chart.join("templates")).unwrap();
    let objects = read(&repository(FIRST_OBJECTS)).replace("tenants", &install.namespace);
    // The fixture leaves out what names a version.
    let objects = objects.replace("imagePullPolicy:", "image: vestibule:0.1.0\n        imagePullPolicy:");
    fs::write(chart.join("templates/objects.yaml"), objects).unwrap();
    helm(&install, "install", &[chart.to_str().unwrap(), "--values", repository(FIRST_VALUES).to_str().unwrap()]).await;
    install
}

async fn deployment(install: &Install) -> Value {
    install.object("/apis/apps/v1", "deployments/vestibule").await
}

#[tokio::test]
async fn it_takes_the_new_values_once_and_rolls_back() {
    let (install, chart) = (first_release().await, repository(CHART));
    let first = deployment(&install).await;
    let upgrade = [
        chart.to_str().unwrap(),
        "--reset-then-reuse-values",
        "--set=commonLabels.team=platform,serviceAccount.name=proxy,service.type=LoadBalancer",
        "--set=service.loadBalancerClass=example.com/lb,service.loadBalancerSourceRanges={192.0.2.0/24}",
    ];
    helm(&install, "upgrade", &upgrade).await;
    let upgraded = deployment(&install).await;
    assert_eq!(upgraded["metadata"]["uid"], first["metadata"]["uid"]);
    assert_eq!(upgraded["spec"]["template"]["metadata"]["labels"]["team"], "platform");
    assert_eq!(install.object("/api/v1", "serviceaccounts/proxy").await["metadata"]["labels"]["team"], "platform");

    helm(&install, "upgrade", &upgrade).await;
    assert_eq!(deployment(&install).await["metadata"]["generation"], upgraded["metadata"]["generation"]);

    helm(&install, "rollback", &["1"]).await;
    assert_eq!(deployment(&install).await["spec"], first["spec"]);
    assert_eq!(install.object("/api/v1", "services/vestibule").await["spec"]["type"], "ClusterIP");
}
