//! What a host's controllers and kubelet do with the chart's Deployment.

use std::cell::Cell;

use lab::{Kubelet, Port, Process, RunningPod, host_cluster};
use serde_json::json;

use crate::cli::read;
use crate::node::{LocalPod, get};

const NAMESPACE: &str = "/api/v1/namespaces/vestibule";
const DEPLOYMENT: &str = "/apis/apps/v1/namespaces/vestibule/deployments/vestibule";

/// One replica, whose log kubectl can read.
pub struct Rollout {
    process: Process,
    local: LocalPod,
    pod: RunningPod,
    shown_lines: Cell<usize>,
    _kubelet: Kubelet,
    _admin_port: Port,
}

impl Rollout {
    /// The replica listens at `port`. `surroundings` are the variables that stand for DNS and the public CAs.
    pub async fn start(port: &Port, surroundings: &[(&str, &str)]) -> Self {
        let (host, admin_port) = (host_cluster().await, Port::reserve());
        let root_ca =
            json!({"metadata": {"name": "kube-root-ca.crt"}, "data": {"ca.crt": read(&host.cluster.ca.cert)}});
        host.admin.create(&format!("{NAMESPACE}/configmaps"), &root_ca).await;

        let deployment = get(&host.admin, DEPLOYMENT).await;
        let mut template = deployment["spec"]["template"].clone();
        let container = &mut template["spec"]["containers"][0];
        container["readinessProbe"]["httpGet"]["port"] = json!(admin_port.number());
        container["livenessProbe"]["httpGet"]["port"] = json!(admin_port.number());
        let (listen, admin_listen) = (format!("127.0.0.1:{port}"), format!("127.0.0.1:{admin_port}"));
        let addresses = [("VESTIBULE_LISTEN", &*listen), ("VESTIBULE_ADMIN_LISTEN", &admin_listen)];
        let variables = addresses.iter().chain(surroundings).map(|(name, value)| json!({"name": name, "value": value}));
        container["env"].as_array_mut().unwrap().extend(variables);
        // The kubelet's stand-in serves logs only for pods of its own, so one of those gets the labels.
        let labels = template["metadata"]["labels"].take();
        let local = LocalPod::admit(host, "vestibule", &template).await;
        let process = local.start("vestibule").await;
        let kubelet = Kubelet::start(host).await;
        let pod = kubelet.pod("vestibule", "replica").await;
        host.admin.patch(&pod.path, &json!({"metadata": {"labels": labels}})).await.expect(200);

        let count = &deployment["spec"]["replicas"];
        let status = json!({"status": {
            "observedGeneration": deployment["metadata"]["generation"],
            "replicas": count,
            "updatedReplicas": count,
            "readyReplicas": count,
            "availableReplicas": count,
        }});
        host.admin.patch(&format!("{DEPLOYMENT}/status"), &status).await.expect(200);
        Self { process, local, pod, shown_lines: Cell::new(0), _kubelet: kubelet, _admin_port: admin_port }
    }

    pub async fn refresh_volumes(&self) {
        self.local.refresh_volumes().await;
    }

    /// Hands the kubelet the whole lines that the replica has written since the last call.
    pub fn collect_log(&self) {
        let log = self.process.log();
        for line in log.split_inclusive('\n').filter_map(|line| line.strip_suffix('\n')).skip(self.shown_lines.get()) {
            self.pod.log(line);
            self.shown_lines.set(self.shown_lines.get() + 1);
        }
    }
}
