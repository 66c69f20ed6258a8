//! Who calls in the training.

use lab::claims_of;
use serde_json::json;

use super::objects::NAMESPACE;
use crate::capture::{indexed_pod, uid};
use crate::expected::Format;
use crate::load::Call;
use crate::workload::Workload;

/// The pods that the replay must list for these tokens.
pub const PODS: usize = 700;

/// Under `--self-link=auto`, only the last gets no links.
const OLD_MANAGER: &str = "manager/v0.0.0 (linux/arm64) kubernetes/$Format/leader-election";
const OLD_KUBECTL: &str = "kubectl/v1.17.17 (darwin/amd64) kubernetes/f3abc15";
const NEW_KUBECTL: &str = "kubectl/v1.33.2 (linux/amd64) kubernetes/a57b6f7";

pub struct Callers {
    /// A real token that belongs to no pod.
    pub account: String,
    pods: Vec<String>,
}

impl Callers {
    pub async fn create(Workload { api, token }: &Workload) -> Self {
        api.service_account(NAMESPACE, "operator").await;
        api.bind("cluster-admin", &format!("system:serviceaccount:{NAMESPACE}:operator")).await;
        let mut claims = claims_of(token);
        let sign = |number| {
            let (name, pod_uid) = indexed_pod(number);
            claims["kubernetes.io"]["pod"] = json!({"name": name, "uid": pod_uid});
            claims["jti"] = json!(uid(PODS + number));
            api.cluster.signing_key.sign(&claims)
        };
        Self { pods: (0..PODS).map(sign).collect(), account: api.token(NAMESPACE, "operator").await }
    }

    /// A controller, another in a different pod, a person's script, and a load balancer that carries many pods' calls.
    pub fn calls(&self, path: &str, format: Format) -> [Call; 4] {
        let call = |user_agent, accepts_gzip, tokens: &[String]| Call {
            path: path.to_owned(),
            format,
            user_agent,
            accepts_gzip,
            is_websocket: false,
            tokens: tokens.into(),
        };
        [
            call(OLD_MANAGER, true, &self.pods[..1]),
            call(OLD_KUBECTL, true, &self.pods[1..2]),
            call(NEW_KUBECTL, false, std::slice::from_ref(&self.account)),
            call(OLD_MANAGER, false, &self.pods),
        ]
    }

    /// An old client that a real apiserver knows.
    pub fn old_client(&self, path: &str) -> Call {
        let [_, old_kubectl, ..] = self.calls(path, Format::Json);
        Call { tokens: [self.account.clone()].into(), ..old_kubectl }
    }
}
