//! The values in `deploy/vcluster`, placed where vcluster's chart would put them.

use std::fs;

use lab::{Port, Release, Tool, command, host_cluster, scratch_dir, scratch_file, unique, virtual_cluster};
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
    inject.args(["inject", "--classic", "--", "--repair-pod-priority", "--self-link=never"]);
    let mut injected: Value = serde_json::from_str(&output(inject, bare.to_string().as_bytes()).await.stdout).unwrap();
    let sidecar = &mut injected["spec"]["containers"][0];
    // The values leave the service account's directory to admission.
    assert_eq!(sidecar["volumeMounts"].as_array_mut().unwrap().remove(0)["name"], "vestibule-token");
    assert_eq!(*sidecar, syncer_spec(&[])["containers"][1]);
}

#[tokio::test]
async fn the_syncer_waits_for_its_sidecar_and_a_copy_without_one_reaches_the_host() {
    let api = virtual_cluster().await;
    let (namespace, ports) = (node::namespace(api, "baseline").await, [Port::reserve(), Port::reserve()]);
    api.bind("cluster-admin", &format!("system:serviceaccount:{namespace}:default")).await;
    let synced = lab::pod(&unique("coredns"), json!({"preemptionPolicy": "Never"}));
    let (kubectl, file) = (Tool::Kubectl(Release::Current).path(), scratch_file("pod.json", synced.to_string()));
    let create = [kubectl.to_str().unwrap(), "create", "-f", file.to_str().unwrap()];
    let spec = syncer_spec(&[
        ("17443", &ports[0].to_string()),
        ("17090", &ports[1].to_string()),
        ("/tmp/", &format!("{}/", scratch_dir("syncer").display())),
        ("/vcluster start", create[0]),
    ]);
    let pod = LocalPod::admit(api, &namespace, &json!({"spec": spec})).await;

    // As in the pod of `vcluster certs rotate`: the same variables and mounts, and another command.
    let refusal = pod.exec("syncer", &create).await.stderr;
    assert!(refusal.contains("PreemptionPolicy"), "{refusal}");

    let syncer: Vec<_> =
        items(&spec["containers"][0]["command"]).map(text).chain(create[1..].iter().copied()).collect();
    let (created, _sidecar) = tokio::join!(pod.run("syncer", &syncer), pod.start("vestibule"));
    assert!(created.ends_with("created\n"), "{created}");
}

fn syncer_spec(replacements: &[(&str, &str)]) -> Value {
    let values = fs::read_to_string(repository("deploy/vcluster/syncer-sidecar.yaml")).unwrap();
    let values = replacements.iter().fold(values, |values, (old, new)| values.replace(old, new));
    let set = serde_saphyr::from_str::<Value>(&values).unwrap()["controlPlane"]["statefulSet"].take();
    let (mounts, volumes) = (&set["persistence"]["addVolumeMounts"], &set["persistence"]["addVolumes"]);
    let syncer = json!({"name": "syncer", "image": "none", "command": set["command"], "env": set["env"], "volumeMounts": mounts});
    json!({"serviceAccountName": "default", "containers": [syncer, set["sidecarContainers"][0]], "volumes": volumes})
}
