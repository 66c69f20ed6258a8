//! Whole jobs of Helm, Terraform and kubectl.

use std::fs;
use std::net::Ipv4Addr;
use std::path::PathBuf;

use lab::{Kubelet, Port, Tool, scratch_dir, soon, virtual_cluster};
use rustix::process::{Signal, kill_process};
use serde_json::json;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

use super::{Running, run, succeeds};
use crate::removed_apis::jobs::terraform::Terraform;
use crate::support::output;

const OLD_OBJECTS: &str = "
apiVersion: extensions/v1beta1
kind: Deployment
metadata: {name: web}
spec: {template: {metadata: {labels: {app: web}}, spec: {containers: [{name: main, image: '{{ .Chart.Version }}'}]}}}
---
apiVersion: extensions/v1beta1
kind: Ingress
metadata: {name: web}
spec: {backend: {serviceName: web, servicePort: 80}}
---
apiVersion: policy/v1beta1
kind: PodSecurityPolicy
metadata: {name: web}
spec: {runAsUser: {rule: RunAsAny}, seLinux: {rule: RunAsAny}, fsGroup: {rule: RunAsAny}, supplementalGroups: {rule: RunAsAny}}
";

const SUMMARY: &str = "\
vestibule: translated deployments from extensions/v1beta1 to apps/v1
vestibule: translated ingresses from extensions/v1beta1 to networking.k8s.io/v1
vestibule: discarded podsecuritypolicies of policy/v1beta1
";

fn old_chart(version: &str) -> PathBuf {
    let chart = scratch_dir("chart");
    fs::create_dir(chart.join("templates")).unwrap();
    fs::write(chart.join("Chart.yaml"), format!("apiVersion: v2\nname: web\nversion: {version}\n")).unwrap();
    fs::write(chart.join("templates/all.yaml"), OLD_OBJECTS).unwrap();
    chart
}

#[tokio::test]
async fn helm_installs_upgrades_rolls_back_and_uninstalls_an_old_chart() {
    let api = virtual_cluster().await;
    let (first, second) = (old_chart("1.0.0"), old_chart("2.0.0"));
    for helm in [Tool::Helm3_9, Tool::Helm] {
        let (program, namespace) = (helm.path(), api.namespace().await);
        for (verb, argument, image) in [
            ("install", first.to_str(), Some("1.0.0")),
            ("upgrade", second.to_str(), Some("2.0.0")),
            ("rollback", Some("1"), Some("1.0.0")),
            ("uninstall", None, None),
        ] {
            let words = [program.to_str().unwrap(), verb, "web", "--kube-context=lab", "-n", &namespace];
            let mut command = run(api.admin.kubeconfig(), &["--discard-pod-security-policies"], &words);
            command.args(argument);
            let output = succeeds(command).await;
            assert!(output.stderr.contains(SUMMARY), "{helm} {verb}: {}", output.stderr);
            let stored = api.admin.get(&format!("/apis/apps/v1/namespaces/{namespace}/deployments/web")).await.json();
            assert_eq!(stored["spec"]["template"]["spec"]["containers"][0]["image"].as_str(), image, "{helm} {verb}");
        }
    }
}

#[tokio::test]
async fn terraforms_providers_find_the_proxy() {
    let api = virtual_cluster().await;
    let authority = fs::read_to_string(&api.cluster.ca.cert).unwrap();
    for (program, provider) in
        [(Tool::Terraform0_12, Tool::KubernetesProvider), (Tool::Terraform1_5, Tool::ManifestProvider)]
    {
        let metadata = json!({"name": "web", "namespace": api.namespace().await});
        let spec = json!({"backend": {"service_name": "web", "service_port": 80}});
        let configuration = json!({"resource": {"kubernetes_ingress": {"web": {"metadata": metadata, "spec": spec}}}});
        let (terraform, path) = (Terraform::init(program, provider, &configuration).await, program.path());
        let mut command = run(api.admin.kubeconfig(), &[], &[path.to_str().unwrap(), "apply", "-auto-approve"]);
        command.current_dir(&terraform.dir).env("CHECKPOINT_DISABLE", "1").env("KUBE_CLUSTER_CA_CERT_DATA", &authority);
        let output = succeeds(command).await;
        assert!(output.stderr.contains("translated ingresses"), "{program}: {output:?}");
    }
}

#[tokio::test]
async fn what_was_not_translated_is_not_called_so() {
    let kubeconfig = virtual_cluster().await.admin.kubeconfig();
    let words = ["kubectl", "get", "--raw", "/apis/extensions/v1beta1/deployments"];
    let output = output(run(kubeconfig, &["--removed-apis=never"], &words), b"").await;
    assert!(output.code == Some(1) && !output.stderr.contains("translated"), "{output:?}");
}

#[tokio::test]
async fn exec_port_forward_and_watches_stream() {
    let api = virtual_cluster().await;
    let (namespace, kubelet) = (api.namespace().await, Kubelet::start(api).await);
    let _pod = kubelet.pod(&namespace, "shell").await;
    let kubectl = |words: &[&str]| run(api.admin.kubeconfig(), &[], &[&["kubectl", "-n", &namespace], words].concat());

    let exec = output(kubectl(&["exec", "-i", "shell", "--", "sh", "-c", "tr a-z A-Z; exit 3"]), b"hello\n").await;
    assert_eq!((exec.code, exec.stdout.as_str()), (Some(3), "HELLO\n"), "{exec:?}");

    let port = Port::reserve();
    let mut forward = Running::start(kubectl(&["port-forward", "--address=127.0.0.1", "shell", &format!("{port}:80")]));
    assert!(forward.line().await.starts_with("Forwarding from"));
    let mut echo = TcpStream::connect((Ipv4Addr::LOCALHOST, port.number())).await.unwrap();
    echo.write_u8(7).await.unwrap();
    assert_eq!(soon("the echo", echo.read_u8()).await.unwrap(), 7);
    assert!(forward.line().await.starts_with("Handling connection"));
    kill_process(forward.pid(), Signal::TERM).unwrap();
    assert!(forward.finish().await.is_some());

    api.service_account(&namespace, "a").await;
    let mut watch = Running::start(kubectl(&["get", "serviceaccounts", "--watch", "-oname"]));
    assert_eq!(watch.line().await, "serviceaccount/a");
    api.service_account(&namespace, "later").await;
    while watch.line().await != "serviceaccount/later" {}
    kill_process(watch.pid(), Signal::TERM).unwrap();
    assert!(watch.finish().await.is_some());
}
