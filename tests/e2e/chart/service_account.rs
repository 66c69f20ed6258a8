//! The account that the proxy runs as on the host.

use lab::host_cluster;
use serde_json::json;

use super::rig::{GATEWAY, Install, assert_refused, of_kind, pod_spec, render};

const OWN_TOKEN: &str =
    "extraVolumeMounts[0].name=token,extraVolumeMounts[0].mountPath=/var/run/secrets/kubernetes.io/serviceaccount";

#[tokio::test]
async fn an_account_that_exists_gets_the_proxys_rights() {
    let (host, install) = (host_cluster().await, Install::beside_vcluster("server-ca", "client-ca").await);
    host.service_account(&install.namespace, "ours").await;
    let running =
        install.run(&["hostFallback.enabled=true,serviceAccount.create=false,serviceAccount.name=ours"]).await;
    assert_eq!(running.pod.pod["spec"]["serviceAccountName"], "ours");
    let neighbour = running.client.with_token(host.token(&install.namespace, "default").await);
    let name = format!("host:system:serviceaccount:{}:default", install.namespace);
    assert_eq!(neighbour.whoami().await.unwrap()["username"], name);
    host.admin.get(&format!("/api/v1/namespaces/{}/serviceaccounts/vestibule", install.namespace)).await.expect(404);
}

#[tokio::test]
async fn the_pod_and_every_binding_follow_the_name() {
    let listed = "--set=discovery.allNamespaces=false,discovery.namespaces={a,b}";
    let named = "--set-string=serviceAccount.name=123,serviceAccount.annotations.role=no";
    let objects = render(&["--set", GATEWAY, listed, named, "--namespace=edge"]).await;
    let account = &of_kind(&objects, "ServiceAccount")["metadata"];
    assert_eq!([&account["name"], &account["annotations"]["role"]], ["123", "no"]);
    assert_eq!(of_kind(&objects, "Deployment")["spec"]["template"]["spec"]["serviceAccountName"], "123");
    let subject = json!([{"kind": "ServiceAccount", "name": "123", "namespace": "edge"}]);
    assert_eq!(objects.iter().filter_map(|object| object.get("subjects")).collect::<Vec<_>>(), [&subject; 3]);
    assert_eq!(pod_spec(&["--set=serviceAccount.create=false"]).await["serviceAccountName"], "default");
}

#[tokio::test]
async fn the_token_is_mounted_where_it_is_needed_or_asked_for() {
    for (values, is_mounted) in [
        (&["replicas=2"][..], false),
        (&["serviceAccount.automount=true"], true),
        (&["hostFallback.enabled=true"], true),
        (&[GATEWAY], true),
        (&[GATEWAY, OWN_TOKEN, "serviceAccount.automount=false"], false),
    ] {
        let pod = pod_spec(&["--set", &values.join(",")]).await;
        assert_eq!(pod["automountServiceAccountToken"], is_mounted, "{values:?}");
    }
}

#[tokio::test]
async fn values_that_cannot_work_or_would_spread_the_rights_are_refused() {
    for (values, cause) in [
        ("serviceAccount.create=false", "Fix: add --set serviceAccount.name=NAME"),
        ("serviceAccount.automount=false", "needs the token"),
        ("serviceAccount.create=false,serviceAccount.name=a,serviceAccount.annotations.a=b", "annotate that account"),
        ("serviceAccount.name=a:b", "/serviceAccount/name"),
    ] {
        assert_refused(&["--set", GATEWAY, "--set", values], cause).await;
    }
}
