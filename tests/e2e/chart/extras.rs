//! Volumes and variables of the user's own.

use std::fs;

use lab::{virtual_cluster, wait_until};
use serde_json::json;

use super::rig::{Install, assert_refused, pod_spec};

#[tokio::test]
async fn the_proxy_writes_to_an_extra_volume_beside_its_own() {
    let install = Install::beside_vcluster("server-ca", "client-ca").await;
    let volume = "extraVolumes[0].name=audit,extraVolumes[0].emptyDir.sizeLimit=1Gi";
    let mount = "extraVolumeMounts[0].name=audit,extraVolumeMounts[0].mountPath=/var/run/audit";
    let running = install.run(&[volume, mount, "env.VESTIBULE_AUDIT_LOG_PATH=/var/run/audit/events"]).await;
    let admin = running.client.with_certificate(&virtual_cluster().await.cluster.admin);
    admin.get("/api/v1/namespaces/default").await.expect(200);
    let file = running.pod.volume("audit").join("events");
    let has_event = || async { fs::read_to_string(&file).is_ok_and(|events| events.contains("namespaces/default")) };
    wait_until("an audit event", has_event).await;
}

#[tokio::test]
async fn they_reach_the_pod_as_written() {
    let sources =
        json!([{"secretRef": {"name": "123", "optional": true}}, {"prefix": "NO", "configMapRef": {"name": "on"}}]);
    let volume =
        json!({"name": "oidc", "csi": {"driver": "a", "volumeAttributes": {"a": "{{ .Values }}\n---\nb: c\n"}}});
    let flags = [format!("--set-json=envFrom={sources}"), format!("--set-json=extraVolumes=[{volume}]")];
    let pod = pod_spec(&[&flags[0], &flags[1]]).await;
    assert_eq!(pod["containers"][0]["envFrom"], sources);
    assert_eq!(pod["volumes"][1], volume);
}

#[tokio::test]
async fn clashes_and_incomplete_entries_are_refused() {
    for (values, cause) in [
        ("extraVolumes[0].name=vcluster", "Fix: choose another name"),
        ("extraVolumes[0].name=a,extraVolumes[1].name=a", "Fix: choose another name"),
        ("extraVolumeMounts[0].name=a,extraVolumeMounts[0].mountPath=/var/run/vestibule/vcluster/", "another path"),
        ("extraVolumeMounts[0].name=a", "mountPath"),
        ("envFrom[0].secret.name=a", "/envFrom/0"),
        ("envFrom[0].secretRef.name=a,envFrom[0].configMapRef.name=a", "/envFrom/0"),
    ] {
        assert_refused(&["--set", values], cause).await;
    }
}
