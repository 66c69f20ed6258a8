//! `vestibule inject` as the real Helm's post-renderer, as `docs/sidecar.md` has it.

use std::fs;
use std::path::Path;

use lab::{Port, Release, Tool, command, scratch_dir, virtual_cluster};

use crate::node::{self, LocalPod};
use crate::support::{VESTIBULE, output, repository};

const TEMPLATES: &str = r#"
apiVersion: extensions/v1beta1
kind: Deployment
metadata: {name: old}
spec:
  template:
    metadata: {labels: {app: old}}
    spec: {serviceAccountName: default, containers: [{name: old, image: none}]}
---
apiVersion: v1
kind: ConfigMap
metadata: {name: plain}
data: {release: "1.20"} # as written
---
apiVersion: batch/v1
kind: Job
metadata: {name: hook, annotations: {helm.sh/hook: pre-delete}}
spec: {template: {spec: {restartPolicy: Never, containers: [{name: hook, image: none}]}}}
"#;

#[tokio::test]
async fn the_pods_of_an_old_chart_go_through_the_sidecar() {
    let api = virtual_cluster().await;
    for helm in [Tool::Helm3_9, Tool::Helm] {
        let (home, namespace) = (scratch_dir("helm"), node::namespace(api, "baseline").await);
        api.bind("cluster-admin", &format!("system:serviceaccount:{namespace}:default")).await;
        fs::create_dir_all(home.join("chart/templates")).unwrap();
        fs::write(home.join("chart/Chart.yaml"), "apiVersion: v2\nname: old\nversion: 1.0.0\n").unwrap();
        fs::write(home.join("chart/templates/all.yaml"), TEMPLATES).unwrap();
        let run = async |args: &[&str]| {
            let mut run = command(VESTIBULE);
            run.args(["run", "--"]).arg(helm.path()).args(args).args(["--namespace", &namespace]).current_dir(&home);
            run.env("HOME", &home).env("PATH", Path::new(VESTIBULE).parent().unwrap());
            run.env("KUBECONFIG", api.admin.kubeconfig());
            let done = output(run, b"").await;
            assert_eq!(done.code, Some(0), "{helm:?} {args:?}: {}", done.stderr);
            done.stdout
        };

        let ports = [Port::reserve(), Port::reserve()];
        let mut arguments = vec![format!("--port={}", ports[0]), format!("--admin-port={}", ports[1])];
        arguments.extend(["--".into(), "--emulated-version=1.20".into()]);
        if helm == Tool::Helm {
            run(&["plugin", "install", repository("deploy/helm-plugin").to_str().unwrap()]).await;
        } else {
            arguments.insert(0, "inject".into());
        }
        let flags = Vec::from_iter(arguments.iter().map(|argument| format!("--post-renderer-args={argument}")));
        for verb in ["install", "upgrade"] {
            let start = [verb, "old", "./chart", "--post-renderer=vestibule"];
            run(&Vec::from_iter(start.into_iter().chain(flags.iter().map(String::as_str)))).await;
        }
        assert!(run(&["get", "manifest", "old"]).await.contains(r#"data: {release: "1.20"} # as written"#));
        assert_eq!(run(&["get", "hooks", "old"]).await.contains("sidecar-hook"), helm == Tool::Helm);

        let stored = api.admin.get(&format!("/apis/apps/v1/namespaces/{namespace}/deployments/old")).await.json();
        let template = &stored["spec"]["template"];
        assert_eq!(template["spec"]["initContainers"][0]["restartPolicy"], "Always");
        let pod = LocalPod::admit(api, &namespace, template).await;
        let _sidecar = pod.start("vestibule").await;
        let kubectl = Tool::Kubectl(Release::V1_17).path();
        let path = format!("/apis/extensions/v1beta1/namespaces/{namespace}/deployments/old");
        let seen = pod.run("old", &[kubectl.to_str().unwrap(), "get", "--raw", &path]).await;
        assert!(seen.contains(r#""apiVersion":"extensions/v1beta1""#), "{seen}");
    }
}
