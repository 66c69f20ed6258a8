//! What a chart drops from an object that it moves to another group is removed, and what others have set stays.

use std::path::PathBuf;

use http::Method;
use lab::{Output, Tool};
use serde_json::{Value, json};

use super::helm::{chart, helm_of};
use super::{modern, path};

const OLD: &str = "
apiVersion: extensions/v1beta1
kind: Deployment
metadata: {name: web, labels: {old: a, app.kubernetes.io/managed-by: Helm}}
spec:
  selector: {matchLabels: {app: web}}
  template:
    metadata: {labels: {app: web, old: a}}
    spec:
      containers:
      - {name: first, image: one, env: [{name: OLD, value: a}], resources: {limits: {cpu: 0.5}}}
      - {name: main, image: one, livenessProbe: {tcpSocket: {port: 80}}}
      - {name: sidecar, image: one}
---
apiVersion: extensions/v1beta1
kind: Ingress
metadata: {name: web, annotations: {kubernetes.io/ingress.class: nginx}}
spec: {backend: {serviceName: web, servicePort: 80}, rules: [{host: a.example}]}";

/// Its Ingress only drops fields, so Helm 4 sends no patch for that.
const NEW: &str = "
apiVersion: apps/v1
kind: Deployment
metadata: {name: web, labels: {new: a}}
spec:
  selector: {matchLabels: {app: web}}
  template:
    metadata: {labels: {app: web}}
    spec:
      containers:
      - {name: first, image: one}
      - {name: main, image: two, env: [{name: NEW, value: a}]}
---
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata: {name: web}
spec: {rules: [{host: a.example}]}";

const OBJECTS: [(&str, &str); 2] = [("apps/v1", "deployments/web"), ("networking.k8s.io/v1", "ingresses/web")];

fn chart_of(manifest: &str) -> PathBuf {
    chart("1.0.0", &[manifest.into()])
}

/// A namespace with a release that Helm 3.9 has installed, before objects had managers.
struct Installed(String);

impl Installed {
    async fn new(manifest: &str) -> Self {
        let api = &modern().await.api;
        let release = Self(api.namespace().await);
        release.succeed(Tool::Helm3_9, &["install", "web"], Some(manifest)).await;
        for (version, object) in OBJECTS {
            let patch = json!({"metadata": {"managedFields": [{}], "annotations": {"injected": "a"}}});
            api.admin.patch(&path(version, &release.0, object), &patch).await.expect(200);
        }
        release
    }

    async fn helm(&self, tool: Tool, args: &[&str], manifest: Option<&str>) -> Output {
        helm_of(tool, &modern().await.client, &self.0, args, manifest.map(chart_of).as_deref()).await
    }

    async fn succeed(&self, tool: Tool, args: &[&str], manifest: Option<&str>) -> [Value; 2] {
        let output = self.helm(tool, args, manifest).await;
        assert_eq!(output.code, Some(0), "{args:?}: {}", output.stderr);
        [self.stored(OBJECTS[0]).await, self.stored(OBJECTS[1]).await]
    }

    /// What is the same in every namespace.
    async fn stored(&self, (version, object): (&str, &str)) -> Value {
        let object = modern().await.api.admin.get(&path(version, &self.0, object)).await.json();
        let Value::Object(metadata) = &object["metadata"] else { panic!("{object}") };
        let mut annotations = metadata["annotations"].clone();
        assert_eq!(annotations["meta.helm.sh/release-namespace"].take(), self.0);
        let (labels, generation) = (&metadata["labels"], &metadata["generation"]);
        json!({"labels": labels, "annotations": annotations, "generation": generation, "spec": object["spec"]})
    }

    /// Writes as an autoscaler and an injector do.
    async fn scale_and_inject(&self) {
        let containers = json!([{"name": "first", "env": [{"name": "INJECTED", "value": "a"}]}]);
        self.patch(json!({"spec": {"replicas": 5, "template": {"spec": {"containers": containers}}}})).await;
    }

    async fn patch(&self, patch: Value) {
        let request = modern().await.api.admin.request(Method::PATCH, &path("apps/v1", &self.0, "deployments/web"));
        request.bytes("application/strategic-merge-patch+json", patch.to_string()).await.expect(200);
    }
}

fn assert_upgraded([deployment, ingress]: &[Value; 2]) {
    assert_eq!(deployment["labels"], json!({"new": "a", "app.kubernetes.io/managed-by": "Helm"}));
    assert_eq!(deployment["spec"]["replicas"], 5);
    let template = &deployment["spec"]["template"];
    assert_eq!(template["metadata"]["labels"], json!({"app": "web"}));
    let [first, main] = &template["spec"]["containers"].as_array().unwrap()[..] else { panic!("{template}") };
    assert_eq!((&first["env"], &first["resources"]), (&json!([{"name": "INJECTED", "value": "a"}]), &json!({})));
    assert_eq!((&main["image"], &main["livenessProbe"]), (&json!("two"), &Value::Null));
    assert_eq!(ingress["spec"], json!({"rules": [{"host": "a.example"}]}));
    assert_eq!(ingress["annotations"]["kubernetes.io/ingress.class"], Value::Null);
    assert_eq!([&deployment["annotations"]["injected"], &ingress["annotations"]["injected"]], ["a", "a"]);
}

#[tokio::test]
async fn helm_4_leaves_what_helm_3_9_leaves_after_upgrades_and_rollbacks() {
    let job = async |tool| {
        let release = Installed::new(OLD).await;
        release.scale_and_inject().await;
        let upgraded = release.succeed(tool, &["upgrade", "web"], Some(NEW)).await;
        assert_upgraded(&upgraded);
        assert_eq!(upgraded[0]["generation"], 4, "one write, after two by others");
        assert_eq!(release.succeed(tool, &["upgrade", "web"], Some(NEW)).await, upgraded);

        let back = release.succeed(tool, &["rollback", "web", "1"], None).await;
        let containers = &back[0]["spec"]["template"]["spec"]["containers"];
        assert_eq!((&containers[1]["env"], &containers[2]["name"]), (&Value::Null, &json!("sidecar")));
        assert_eq!(back[0]["labels"]["new"], Value::Null);
        assert_eq!(back[1]["spec"]["defaultBackend"]["service"]["name"], "web");

        let forth = release.succeed(tool, &["rollback", "web", "2"], None).await;
        assert_upgraded(&forth);
        [upgraded, back, forth]
    };
    let (new, old) = tokio::join!(job(Tool::Helm), job(Tool::Helm3_9));
    assert_eq!(new, old);
}

#[tokio::test]
async fn a_first_server_side_apply_loses_what_was_dropped_and_keeps_an_autoscalers_replicas() {
    let release = Installed::new(&OLD.replacen("spec:\n", "spec:\n  replicas: 2\n", 1)).await;
    release.scale_and_inject().await;
    let upgrade = ["upgrade", "web", "--server-side=true", "--force-conflicts"];
    assert_upgraded(&release.succeed(Tool::Helm, &upgrade, Some(NEW)).await);
}

#[tokio::test]
async fn what_another_writer_has_put_into_an_empty_value_stays() {
    let old = OLD.replace("      containers:", "      tolerations: []\n      containers:");
    let release = Installed::new(&old.replace("{name: main,", "{name: main, resources: {},")).await;
    let (resources, tolerations) = (json!({"limits": {"cpu": "1"}}), json!([{"operator": "Exists"}]));
    let pod = json!({"tolerations": tolerations, "containers": [{"name": "main", "resources": resources}]});
    release.patch(json!({"spec": {"template": {"spec": pod}}})).await;

    let [deployment, _] = release.succeed(Tool::Helm, &["upgrade", "web"], Some(NEW)).await;
    let pod = &deployment["spec"]["template"]["spec"];
    assert_eq!((&pod["containers"][1]["resources"], &pod["tolerations"]), (&resources, &tolerations));
}

#[tokio::test]
async fn an_upgrade_that_drops_a_label_of_the_selector_fails() {
    let release = Installed::new(&OLD.replace("  selector: {matchLabels: {app: web}}\n", "")).await;
    // With the second chart Helm sends no patch, and so learns of the refusal from its delete.
    let only_dropped = NEW.replace(", labels: {new: a}", "").replace("two, env: [{name: NEW, value: a}]", "one");
    let before = release.stored(OBJECTS[0]).await;
    for manifest in [NEW, &only_dropped] {
        let output = release.helm(Tool::Helm, &["upgrade", "web"], Some(manifest)).await;
        assert_eq!(output.code, Some(1), "{}", output.stderr);
        assert!(output.stderr.contains("`selector` does not match template `labels`"), "{}", output.stderr);
        assert_eq!(release.stored(OBJECTS[0]).await, before);
    }
}
