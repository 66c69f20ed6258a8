//! `clusters`, `doctor` and `kubeconfig` for discovered vclusters.

use std::process::Command;

use lab::{Kubectl, scratch_dir};
use serde_json::{Value, json};

use super::{DOMAIN, Tenant, until_refused};
use crate::cli::{fails, read, succeeds, text, vestibule};
use crate::support::output;

/// A command with the gateway's settings, as it finds them in the gateway's pod.
pub(super) fn in_pod(tenant: &Tenant, args: &[&str]) -> Command {
    let mut command = vestibule(args);
    command.env("VESTIBULE_DISCOVER_VCLUSTERS", "true").env("VESTIBULE_DISCOVERY_DOMAIN", DOMAIN);
    command.env("VESTIBULE_DISCOVERY_KUBECONFIG", tenant.host.admin.kubeconfig());
    command.env("VESTIBULE_DISCOVERY_NAMESPACES", &tenant.namespace).env("VESTIBULE_CERT_DIR", scratch_dir("state"));
    command
}

#[tokio::test]
async fn clusters_and_doctor_give_each_vclusters_state() {
    let tenant = Tenant::new().await;
    let [sound, mut broken] = ["sound", "broken"].map(|name| tenant.vcluster(name));
    broken.service["spec"]["ports"][0]["name"] = json!("api");
    let _relays = (sound.install(&tenant.host.admin).await, broken.install(&tenant.host.admin).await);
    let gateway = tenant.gateway().start().await;
    until_refused(&gateway, &broken, "no port named https").await;

    let [running, none] =
        [gateway.admin_port(), lab::free_port()].map(|port| format!("--admin-listen=127.0.0.1:{port}"));
    let asked = succeeds(vestibule(&["clusters", &running])).await.stdout;
    assert_eq!(asked, succeeds(in_pod(&tenant, &["clusters", &none])).await.stdout);
    let rows: Vec<Vec<_>> = asked.lines().map(|line| line.split_whitespace().collect()).collect();
    assert_eq!(rows[2], [&sound.id(), &format!("https://sound.{}.{DOMAIN}", tenant.namespace), "Ready"]);
    let listed: Value =
        serde_json::from_str(&succeeds(vestibule(&["clusters", &running, "-o", "json"])).await.stdout).unwrap();
    assert_eq!(listed["clusters"][0]["state"], "Broken");
    assert!(listed["clusters"][0]["reason"].as_str().unwrap().contains("no port named https"));

    for (name, is_healthy, words) in [
        (sound.id(), true, "is Kubernetes v1."),
        (broken.id(), false, "no port named https"),
        (format!("{}/absent", tenant.namespace), false, "the gateway has no cluster"),
        ("sound".into(), false, "write NAMESPACE/NAME"),
    ] {
        let doctor = output(in_pod(&tenant, &["doctor", "--cluster", &name]), b"").await;
        assert!((doctor.code == Some(0)) == is_healthy && doctor.stdout.contains(words), "{}", doctor.stdout);
    }
}

#[tokio::test]
async fn a_tenant_who_can_read_the_secret_gets_a_working_kubeconfig() {
    let tenant = Tenant::new().await;
    let mut vcluster = tenant.vcluster("own");
    vcluster.kubeconfig["users"][0]["user"]["exec"] = json!({"command": "false"});
    let _relay = vcluster.install(&tenant.host.admin).await;
    let gateway = tenant.gateway().start().await;
    let rules = json!([{"apiGroups": [""], "resources": ["secrets"], "resourceNames": ["vc-own"], "verbs": ["get"]}]);
    tenant.host.grant(&tenant.namespace, rules).await;
    let own =
        tenant.host.client().with_certificate(&tenant.host.cluster.ca.client(&tenant.namespace, &[])).kubeconfig();
    let (id, file) = (vcluster.id(), scratch_dir("tenant").join("config"));
    let as_tenant = |args: &[&str]| {
        let mut command = vestibule(&["kubeconfig", "--force", "-o", text(&file)]);
        command.args(args).env("KUBECONFIG", &own);
        command
    };
    let whoami = async |more: &[&str]| Kubectl::new(&file).run(&[&["auth", "whoami"], more].concat()).await;
    let (url, name) = (gateway.client().url(), format!("own.{}.{DOMAIN}", tenant.namespace));

    succeeds(as_tenant(&["--cluster", &id, "--discovery-domain", DOMAIN])).await;
    assert!(read(&file).contains(&format!("server: https://{name}\n")) && !read(&file).contains("exec:"));
    assert!(whoami(&["--server", &url, "--tls-server-name", &name]).await.contains("system:masters"));

    let by_path = ["--cluster", &id, "--server", &url, "--certificate-authority", text(&tenant.host.cluster.ca.cert)];
    succeeds(as_tenant(&by_path)).await;
    assert!(whoami(&[]).await.contains("system:masters"));
    fails(as_tenant(&["--cluster", &id]), &["--discovery-domain"]).await;
    fails(as_tenant(&["--cluster", "other/vc", "--server", &url]), &["may get secrets in other"]).await;

    let namespace = tenant.api.namespace().await;
    tenant.api.service_account(&namespace, "ci").await;
    let mut mint = in_pod(&tenant, &["kubeconfig", "--force", "-o", text(&file)]);
    mint.args(by_path).arg(format!("--service-account={namespace}/ci"));
    succeeds(mint).await;
    assert!(whoami(&[]).await.contains(&format!("system:serviceaccount:{namespace}:ci")));
}
