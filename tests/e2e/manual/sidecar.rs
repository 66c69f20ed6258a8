//! The sidecar's guide, up to the workloads that the API server stores. `inject` and `post_renderer` run such pods.

use std::fs;
use std::os::unix::fs::symlink;

use lab::{Tool, virtual_cluster};
use serde_json::Value;

use super::page::blocks;
use super::terminal::Terminal;
use super::{CONTROLLER, administrator};
use crate::removed_apis::helm::chart;

const IMAGE: &str = "registry.example.com/vestibule:0.2.0";
const FLAG: &str = "--emulated-version=1.17";

#[tokio::test]
async fn the_guide_adds_upgrades_and_removes_the_sidecar() {
    let [add, doctor, upgrade, remove, with_helm_4, with_helm_3] = blocks("docs/sidecar.md");
    let api = virtual_cluster().await;
    let terminal = administrator(api, &api.namespace().await).await;
    fs::write(terminal.home.join("deployment.yaml"), CONTROLLER).unwrap();

    add.run(&terminal).await;
    let added = sidecar(&terminal).await;
    assert!(added["image"] == IMAGE && added.to_string().contains(FLAG), "{added}");
    doctor.leave_out("kubectl exec", "it needs a kubelet, and the cluster suite runs it on one");

    terminal.run("kubectl set image deployment/old vestibule=earlier").await;
    upgrade.run(&terminal).await;
    assert_eq!(sidecar(&terminal).await, added);

    remove.run(&terminal).await;
    let left = terminal.run("kubectl get deployment old -o jsonpath='{.spec}'").await;
    assert!(!left.contains("vestibule") && !left.contains("KUBERNETES_SERVICE"), "{left}");

    for (block, helm) in [(with_helm_4, Tool::Helm), (with_helm_3, Tool::Helm3_9)] {
        let terminal = administrator(api, &api.namespace().await).await;
        terminal.install("helm", &helm.path());
        symlink(chart("1.0.0", &[CONTROLLER.into()]), terminal.home.join("chart")).unwrap();
        block.run(&terminal).await;
        let added = sidecar(&terminal).await;
        assert_eq!(added["image"], IMAGE);
        assert_eq!(added.to_string().contains(FLAG), block.commands.contains(FLAG), "{added}");
    }
}

async fn sidecar(terminal: &Terminal) -> Value {
    terminal.run("kubectl get deployment old -o jsonpath='{..initContainers[0]}'").await.parse().unwrap()
}
