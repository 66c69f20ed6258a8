//! The values in `deploy/vcluster`, placed where vcluster's chart would put them.

use std::fs;

use lab::{Port, Release, Tool, command, host_cluster, scratch_file, unique, virtual_cluster};
use serde_json::{Value, json};

use super::rig::{Install, VCLUSTER};
use crate::node::{self, LocalPod, items, text};
use crate::support::{VESTIBULE, output, repository};

#[tokio::test]
async fn the_values_for_vcluster_lead_to_the_proxy_and_the_proxy_past_itself() {
    let (host, install) = (host_cluster().await, Install::beside_vcluster("server-ca", "client-ca").await);
    install.helm(&[]).await;
    let proxy = install.pod().await.pod;
    let with_labels = async |labels: Value| {
        let template = json!({"metadata": {"labels": labels}, "spec": proxy["spec"]});
        LocalPod::admit(host, &install.namespace, &template).await.pod
    };
    let vcluster = with_labels(json!({"app": "vcluster", "release": VCLUSTER})).await;
    // A tenant's pod reaches the host with any label but this one.
    let mut copied = proxy["metadata"]["labels"].clone();
    copied.as_object_mut().unwrap().remove("release");
    with_labels(copied).await;

    let values = fs::read_to_string(repository("deploy/vcluster/pods-through-proxy.yaml")).unwrap();
    let values: Value = serde_saphyr::from_str(&values.replace("my-vcluster", VCLUSTER)).unwrap();
    for (service, only) in [
        (values["controlPlane"]["service"].clone(), &proxy),
        (install.object("/api/v1", "services/vestibule").await, &proxy),
        (install.object("/api/v1", "services/vestibule-upstream").await, &vcluster),
    ] {
        let labels = service["spec"]["selector"].as_object().unwrap().iter();
        let selector: Vec<_> = labels.map(|(key, value)| format!("{key}%3D{}", text(value))).collect();
        let pods = install.object("/api/v1", &format!("pods?labelSelector={}", selector.join(","))).await;
        let names: Vec<_> = items(&pods["items"]).map(|pod| &pod["metadata"]["name"]).collect();
        assert_eq!(names, [&only["metadata"]["name"]]);
    }
    let targets: Vec<_> =
        items(&values["controlPlane"]["service"]["spec"]["ports"]).map(|port| &port["targetPort"]).collect();
    assert_eq!(targets, [&proxy["spec"]["containers"][0]["ports"][0]["containerPort"]; 2]);
}

#[tokio::test]
async fn the_syncers_sidecar_is_the_one_that_inject_adds() {
    let spec = json!({"securityContext": {"runAsUser": 0}, "containers": [{"name": "syncer", "image": "none"}]});
    let bare = json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "syncer"}, "spec": spec});
    let mut inject = command(VESTIBULE);
    inject.args(["inject", "--", "--repair-pod-priority", "--self-link=never"]);
    let injected: Value = serde_json::from_str(&output(inject, bare.to_string().as_bytes()).await.stdout).unwrap();
    assert_eq!(injected["spec"]["initContainers"], syncer_pod(17443, 17090)["spec"]["initContainers"]);
}

#[tokio::test]
async fn the_syncer_uses_its_sidecar_and_a_copy_without_one_reaches_the_host() {
    let api = virtual_cluster().await;
    let (namespace, ports) = (node::namespace(api, "baseline").await, [Port::reserve(), Port::reserve()]);
    api.bind("cluster-admin", &format!("system:serviceaccount:{namespace}:default")).await;
    let template = syncer_pod(ports[0].number(), ports[1].number());
    let synced = lab::pod(&unique("coredns"), json!({"preemptionPolicy": "Never"}));
    let (kubectl, file) = (Tool::Kubectl(Release::Current).path(), scratch_file("pod.json", synced.to_string()));
    let create = [kubectl.to_str().unwrap(), "create", "-f", file.to_str().unwrap()];

    // The pod of `vcluster certs rotate` has neither the annotations nor the init containers.
    let mut rotation = json!({"spec": template["spec"]});
    rotation["spec"]["initContainers"].take();
    let refusal = LocalPod::admit(api, &namespace, &rotation).await.exec("syncer", &create).await.stderr;
    assert!(refusal.contains("PreemptionPolicy"), "{refusal}");

    // That of `vcluster restore` may have the init containers.
    let restore = LocalPod::admit(api, &namespace, &json!({"spec": template["spec"]})).await;
    let sidecar = restore.start("vestibule").await;
    let refusal = restore.exec("syncer", &create).await.stderr;
    assert!(refusal.contains("PreemptionPolicy"), "{refusal}");
    drop(sidecar);

    let syncer = LocalPod::admit(api, &namespace, &template).await;
    let _sidecar = syncer.start("vestibule").await;
    let created = syncer.run("syncer", &create).await;
    assert!(created.ends_with("created\n"), "{created}");
}

fn syncer_pod(port: u16, admin_port: u16) -> Value {
    let values = fs::read_to_string(repository("deploy/vcluster/syncer-sidecar.yaml")).unwrap();
    let values = values.replace("17443", &port.to_string()).replace("17090", &admin_port.to_string());
    let set = serde_saphyr::from_str::<Value>(&values).unwrap()["controlPlane"]["statefulSet"].take();
    let (mounts, volumes) = (&set["persistence"]["addVolumeMounts"], &set["persistence"]["addVolumes"]);
    let syncer = json!({"name": "syncer", "image": "none", "env": set["env"], "volumeMounts": mounts});
    let spec = json!({
        "serviceAccountName": "default",
        "initContainers": set["initContainers"],
        "containers": [syncer],
        "volumes": volumes,
    });
    json!({"metadata": set["pods"], "spec": spec})
}
