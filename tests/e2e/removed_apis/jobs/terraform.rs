//! Terraform, offline, with its providers for Kubernetes and for Helm.

use std::fs;
use std::os::unix::fs::symlink;
use std::path::PathBuf;

use lab::{Tool, command, scratch_dir};
use serde_json::{Value, json};

use super::{NEW, OLD, Site, Step};
use crate::removed_apis::workload;
use crate::support;

pub struct Terraform {
    program: Tool,
    pub dir: PathBuf,
}

impl Terraform {
    pub async fn init(program: Tool, provider: Tool, configuration: &Value) -> Self {
        let terraform = Self { program, dir: scratch_dir("terraform") };
        let plugin = terraform.dir.join("plugins").join(provider.plugin_path().unwrap());
        fs::create_dir_all(plugin.parent().unwrap()).unwrap();
        symlink(provider.path(), plugin).unwrap();
        terraform.configure(configuration);
        terraform.run(&["init", "-plugin-dir=plugins"]).await;
        terraform
    }

    fn configure(&self, configuration: &Value) {
        fs::write(self.dir.join("main.tf.json"), configuration.to_string()).unwrap();
    }

    /// Also expects a plan to find nothing afterwards.
    pub async fn apply(&self, configuration: &Value) {
        self.configure(configuration);
        self.run(&["apply", "-auto-approve"]).await;
        self.run(&["plan", "-detailed-exitcode"]).await;
    }

    pub async fn destroy(&self) {
        self.run(&["destroy", "-auto-approve"]).await;
    }

    async fn run(&self, args: &[&str]) {
        let mut terraform = command(self.program.path());
        terraform.current_dir(&self.dir).env("HOME", &self.dir).env("CHECKPOINT_DISABLE", "1");
        terraform.args(args).args(["-input=false", "-no-color"]);
        let output = support::output(terraform, b"").await;
        assert_eq!(output.code, Some(0), "terraform {args:?}: {}{}", output.stdout, output.stderr);
    }
}

fn kubernetes_configuration(site: &Site, step: Step) -> Value {
    let mut metadata = json!({"name": "web", "namespace": site.namespace});
    if step != Step::Create {
        // The provider then replaces all annotations.
        metadata["annotations"] = json!({"changed": "yes"});
    }
    let target = json!({"api_version": step.api_version(), "kind": "Deployment", "name": "web"});
    let autoscaler = json!({"max_replicas": step.number(), "scale_target_ref": target});
    let path = json!({"path": "/", "backend": {"service_name": "web", "service_port": step.number()}});
    json!({
        "provider": {"kubernetes": {"config_path": site.client.kubeconfig()}},
        "resource": {
            "kubernetes_horizontal_pod_autoscaler": {"web": {"metadata": metadata, "spec": autoscaler}},
            "kubernetes_ingress": {"web": {"metadata": metadata, "spec": {"rule": {"http": {"path": path}}}}},
        },
    })
}

/// What a client reads after each step.
async fn kubernetes_job(site: &Site, after_each_step: impl AsyncFn()) -> Vec<Value> {
    let configuration = |step| kubernetes_configuration(site, step);
    let terraform = Terraform::init(Tool::Terraform0_12, Tool::KubernetesProvider, &configuration(Step::Create)).await;
    let objects =
        async || [site.read("autoscaling/v1", "horizontalpodautoscalers").await, site.read(OLD, "ingresses").await];
    let (mut seen, mut created) = (Vec::new(), None);
    for step in Step::ALL {
        terraform.apply(&configuration(step)).await;
        after_each_step().await;
        let [autoscaler, ingress] = objects().await;
        let uids = json!([autoscaler["metadata"]["uid"], ingress["metadata"]["uid"]]);
        assert_eq!(uids, *created.get_or_insert(uids.clone()), "{step:?}");
        let backend = &ingress["spec"]["rules"][0]["http"]["paths"][0]["backend"];
        seen.push(json!([autoscaler["metadata"]["annotations"], autoscaler["spec"], backend]));
    }
    terraform.destroy().await;
    assert!(objects().await.iter().all(|status| status["code"] == 404));
    seen
}

#[tokio::test]
async fn the_kubernetes_provider_does_what_it_did_on_1_17() {
    let (old, proxied) = tokio::join!(Site::old(), Site::proxied());
    let (expected, seen) = tokio::join!(
        kubernetes_job(&old, async || {}),
        kubernetes_job(&proxied, async || proxied.assert_autoscaler_works().await),
    );
    assert_eq!(seen, expected);
}

/// With a new chart for each step.
fn helm_configuration(site: &Site, step: Step) -> Value {
    let mut deployment = workload("web");
    (deployment["apiVersion"], deployment["kind"]) = (json!(step.api_version()), json!("Deployment"));
    let (api_version, spec) = match step {
        Step::Move => {
            ("networking.k8s.io/v1", json!({"defaultBackend": {"service": {"name": "web", "port": {"number": 81}}}}))
        }
        _ => (OLD, json!({"backend": {"serviceName": "web", "servicePort": 80}})),
    };
    let ingress = json!({"apiVersion": api_version, "kind": "Ingress", "metadata": {"name": "web"}, "spec": spec});
    let chart = scratch_dir("chart");
    fs::create_dir(chart.join("templates")).unwrap();
    fs::write(chart.join("Chart.yaml"), "apiVersion: v2\nname: web\nversion: 1.0.0\n").unwrap();
    fs::write(chart.join("templates/all.yaml"), format!("{deployment:#}\n---\n{ingress:#}\n")).unwrap();
    json!({
        "provider": {"helm": {"kubernetes": {"config_path": site.client.kubeconfig()}}},
        "resource": {"helm_release": {"web": {"name": "web", "namespace": site.namespace, "chart": chart, "wait": false}}},
    })
}

/// This has no counterpart on 1.17, which lacks the Ingress's successor.
#[tokio::test]
async fn the_helm_provider_moves_a_release_out_of_extensions_with_the_same_objects() {
    let site = Site::proxied().await;
    let configuration = |step| helm_configuration(&site, step);
    let terraform = Terraform::init(Tool::Terraform1_5, Tool::HelmProvider, &configuration(Step::Create)).await;
    let objects =
        async || [site.stored(NEW, "deployments").await, site.stored("networking.k8s.io/v1", "ingresses").await];
    let mut created = None;
    for (step, port) in [(Step::Create, 80), (Step::Move, 81), (Step::RollBack, 80)] {
        terraform.apply(&configuration(step)).await;
        let objects = objects().await;
        assert_eq!(objects[1]["spec"]["defaultBackend"]["service"]["port"]["number"], port, "{step:?}");
        let uids = objects.map(|object| object["metadata"]["uid"].as_str().expect("the object").to_owned());
        assert_eq!(uids, *created.get_or_insert(uids.clone()), "{step:?}");
    }
    terraform.destroy().await;
    assert!(objects().await.iter().all(|status| status["code"] == 404));
}

#[tokio::test]
async fn kubernetes_manifest_finds_the_types_of_removed_kinds() {
    let site = Site::proxied().await;
    let configuration = |step: Step| {
        let resource = |kind, spec| {
            let metadata = json!({"name": "web", "namespace": site.namespace});
            json!({"manifest": {"apiVersion": OLD, "kind": kind, "metadata": metadata, "spec": spec}})
        };
        let ingress = resource("Ingress", json!({"backend": {"serviceName": "web", "servicePort": step.number()}}));
        let template = &workload("web")["spec"]["template"];
        let deployment = resource("Deployment", json!({"replicas": step.number(), "template": template}));
        json!({
            "provider": {"kubernetes": {"config_path": site.client.kubeconfig()}},
            "resource": {"kubernetes_manifest": {"ingress": ingress, "deployment": deployment}},
        })
    };
    let terraform = Terraform::init(Tool::Terraform1_5, Tool::ManifestProvider, &configuration(Step::Create)).await;
    for step in [Step::Create, Step::Change] {
        terraform.apply(&configuration(step)).await;
        assert_eq!(site.stored(NEW, "deployments").await["spec"]["replicas"], step.number());
        let ingress = site.stored("networking.k8s.io/v1", "ingresses").await;
        assert_eq!(ingress["spec"]["defaultBackend"]["service"]["port"]["number"], step.number());
    }
}
