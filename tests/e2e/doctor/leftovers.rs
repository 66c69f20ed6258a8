//! What still names a removed version is found, and the printed commands cure it.

use std::fs;

use lab::{ApiServer, Client, Tool, command, scratch_dir, unique, virtual_cluster};
use serde_json::{Value, json};

use super::{Doctor, Report, old_cluster};
use crate::support::{VESTIBULE, output, proxy};

const CHECK: &str = "removed-apis";
const HOSTILE_NAME: &str = "it's $(exit 1). Fix: nothing";
const PASSWORD: &str = "hunter2-hunter2";

const STORED: &str = r#"
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: "it's $(exit 1). Fix: nothing"}
rules:
- {apiGroups: [extensions], resources: [deployments, ingresses], verbs: [get, patch], resourceNames: [web]}
- {apiGroups: [apps], resources: [deployments], verbs: [get]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: wildcard}
rules: [{apiGroups: [extensions], resources: ["*"], verbs: [list]}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: fine}
rules:
- {apiGroups: [extensions], resources: [deployments, deployments/rollback, podsecuritypolicies], verbs: [get]}
- {apiGroups: [apps], resources: ["*"], verbs: ["*"]}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata: {name: old}
webhooks:
- name: old.example.com
  clientConfig: {service: {namespace: default, name: none}}
  sideEffects: None
  failurePolicy: Ignore
  admissionReviewVersions: [v1]
  rules:
  - {apiGroups: [extensions, networking.k8s.io], apiVersions: [v1beta1], resources: [ingresses], operations: [CREATE]}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: old}
spec:
  validations: [{expression: "true"}]
  matchConstraints:
    resourceRules: [{apiGroups: [batch], apiVersions: [v1beta1], resources: [cronjobs], operations: ["*"]}]
---
apiVersion: v1
kind: ResourceQuota
metadata: {name: old}
spec: {hard: {count/daemonsets.extensions: "2", count/replicasets.extensions: "2", count/replicasets.apps: "1"}}
---
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata: {name: old}
spec: {maxReplicas: 2, scaleTargetRef: {apiVersion: extensions/v1beta1, kind: Deployment, name: web}}
---
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata: {name: fine}
spec: {maxReplicas: 2, scaleTargetRef: {apiVersion: apps/v1beta2, kind: Deployment, name: web}}
---
apiVersion: v1
kind: Secret
metadata:
  name: owned
  ownerReferences:
  - {apiVersion: v1, kind: Pod, name: a, uid: a}
  - {apiVersion: apps/v1beta2, kind: Deployment, name: b, uid: b}
stringData: {password: hunter2-hunter2}
"#;

fn messages(report: &Report, outcome: &str) -> Vec<String> {
    let own = report.findings().iter().filter(|finding| finding["check"] == CHECK && finding["outcome"] == outcome);
    own.map(|finding| finding["message"].as_str().unwrap().to_owned()).collect()
}

/// Runs `script` with the real kubectl and Helm, and with a chart in each of the folders `old` and `CHART`.
async fn shell(client: &Client, script: &str) {
    let home = scratch_dir("home");
    let secret = format!("{{apiVersion: v1, kind: Secret, metadata: {{name: shop}}, stringData: {{a: {PASSWORD}}}}}");
    for (chart, version) in [("old", "v1beta1"), ("CHART", "v1")] {
        let role = format!("apiVersion: rbac.authorization.k8s.io/{version}\nkind: Role\nmetadata: {{name: shop}}");
        fs::create_dir_all(home.join(chart).join("templates")).unwrap();
        fs::write(home.join(chart).join("Chart.yaml"), "apiVersion: v2\nname: shop\nversion: 1.0.0\n").unwrap();
        fs::write(home.join(chart).join("templates/role.yaml"), role).unwrap();
        fs::write(home.join(chart).join("templates/secret.yaml"), format!("# A Secret\n{secret}")).unwrap();
    }
    let programs = [Tool::Kubectl(lab::Release::Current).path(), Tool::Helm.path(), VESTIBULE.into()];
    let path = std::env::join_paths(programs.iter().map(|program| program.parent().unwrap())).unwrap();
    let mut shell = command("/bin/sh");
    shell.args(["-ec", script]).current_dir(&home).env("HOME", &home).env("PATH", path);
    shell.env("KUBECONFIG", client.kubeconfig());
    let done = output(shell, b"").await;
    assert_eq!(done.code, Some(0), "{script}: {}", done.stderr);
}

#[tokio::test]
async fn each_kind_is_found_and_its_command_cures_it() {
    let api = ApiServer::start("leftovers").await;
    let search = || Doctor::searching(&api.admin);
    search().ends_with(0).await.has(CHECK, "ok", "no stored object");

    let applied = api.admin.kubectl().output(&["apply", "-f-"], STORED.as_bytes()).await;
    assert_eq!(applied.code, Some(0), "{}", applied.stderr);
    let proxy = proxy(&api).flag("--removed-apis=always").start().await;
    let through = proxy.client().with_certificate(&api.cluster.admin);
    shell(&through, "helm install shop ./old").await;

    let report = search().ends_with(0).await;
    let expected = [
        r#"clusterroles.rbac.authorization.k8s.io "wildcard" grants rights on daemonsets.extensions, deployments"#,
        &format!(r#""default/{HOSTILE_NAME}" grants rights on deployments.extensions, ingresses.extensions"#),
        "has a rule for extensions/v1beta1 Ingress, networking.k8s.io/v1beta1 Ingress that",
        "has a rule for batch/v1beta1 CronJob that",
        r#"resourcequotas "default/old" limits daemonsets.extensions, of which"#,
        r#"horizontalpodautoscalers.autoscaling "default/old" refers to extensions/v1beta1 Deployment"#,
        r#"secrets "default/owned" is owned by apps/v1beta2 Deployment"#,
        r#"the Helm release "default/shop" has rbac.authorization.k8s.io/v1beta1 Role"#,
    ];
    for words in expected {
        report.has(CHECK, "warning", words);
    }
    assert_eq!(report.problems().len(), expected.len(), "{:#}", report.0);
    assert!(!report.0.to_string().contains(PASSWORD));

    for finding in report.problems() {
        let fix = finding["fix"].as_str().unwrap();
        let start = fix.find("kubectl patch").or(fix.find("vestibule run")).unwrap();
        shell(&api.admin, &fix[start..]).await;
    }
    search().ends_with(0).await.has(CHECK, "ok", "no stored object");
    let roles = api.admin.get("/apis/rbac.authorization.k8s.io/v1/namespaces/default/roles").await.json();
    let cured = roles["items"].as_array().unwrap().iter().find(|role| role["metadata"]["name"] == HOSTILE_NAME);
    let added = json!({"apiGroups": ["apps"], "resources": ["deployments"], "verbs": ["get", "patch"], "resourceNames": ["web"]});
    assert_eq!(cured.unwrap()["rules"][2], added);

    more_than_a_page_is_summed_up_in_text_and_listed_in_json(&api).await;
}

async fn more_than_a_page_is_summed_up_in_text_and_listed_in_json(api: &ApiServer) {
    let rules = json!([{"apiGroups": ["extensions"], "resources": ["ingresses"], "verbs": ["get"]}]);
    let client = api.admin.pinned().await;
    for index in 0..520 {
        let role = json!({"metadata": {"name": format!("\u{1b}[2J\n{index}")}, "rules": rules});
        client.create("/apis/rbac.authorization.k8s.io/v1/namespaces/default/roles", &role).await;
    }
    assert_eq!(Doctor::searching(&api.admin).ends_with(0).await.problems().len(), 520);
    let mut coloured = Doctor::searching(&api.admin).0;
    coloured.env("CLICOLOR_FORCE", "1");
    let text = output(coloured, b"").await.stdout;
    assert!(text.contains("510 more roles") && text.lines().count() < 50 && !text.contains("\u{1b}[2J"), "{text}");
}

#[tokio::test]
async fn a_version_that_the_upstream_still_serves_is_no_finding() {
    let api = old_cluster().await;
    let namespace = api.namespace().await;
    for (name, version, kind) in [("served", "batch/v1beta1", "CronJob"), ("lost", "extensions/v1beta1", "Ingress")] {
        let owners: Value = json!([{"apiVersion": version, "kind": kind, "name": "a", "uid": "a"}]);
        let owned = json!({"metadata": {"name": name, "ownerReferences": owners}});
        api.admin.create(&format!("/api/v1/namespaces/{namespace}/configmaps"), &owned).await;
    }
    let found = messages(&Doctor::searching(&api.admin).ends_with(0).await, "warning");
    assert!(matches!(found.as_slice(), [only] if only.contains("/lost")), "{found:?}");
}

#[tokio::test]
async fn what_may_not_be_listed_is_not_called_clean() {
    let api = virtual_cluster().await;
    let nobody = api.client().with_certificate(&api.cluster.ca.client(&unique("nobody"), &[]));
    let report = Doctor::searching(&nobody).flag("--identity=passthrough").ends_with(0).await;
    for words in ["not checked", "clusterroles.rbac", "Helm releases in secrets", "an administrator's kubeconfig"] {
        report.has(CHECK, "skipped", words);
    }
    assert_eq!(messages(&report, "ok"), [""; 0]);
}
