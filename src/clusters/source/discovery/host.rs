//! Discovery's calls to the host cluster.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::Arc;
use std::time::Duration;

use k8s_openapi::api::apps::v1::{Deployment, StatefulSet};
use k8s_openapi::api::core::v1::Secret;
use k8s_openapi::jiff::Timestamp;
use kube::api::{Api, ObjectMeta, PostParams};
use kube::core::Request;
use serde::de::IgnoredAny;
use serde_json::json;
use tokio::sync::Semaphore;
use tracing::warn;

use crate::config::UpstreamConfig;
use crate::config::vcluster::{Discovered, VclusterId};
use crate::error::SetupError;
use crate::telemetry::Meter;
use crate::telemetry::log::{clip, is_within_rate};
use crate::upstream::{CallError, Role, Upstream};

const TIMEOUT: Duration = Duration::from_secs(10);
/// When many vclusters fail together, their reasons and Events must not flood the host.
const REPORTS_AT_ONCE: usize = 4;
/// Replicas that report the same within this time give it the same name, so that there is one Event.
const EVENT_SECONDS: i64 = 60;

#[derive(Clone)]
pub struct Host {
    pub(super) client: kube::Client,
    /// The connection that all vclusters share for the host fallback.
    pub reviewer: Option<Arc<Upstream>>,
    reports: Arc<Semaphore>,
}

pub struct HostError {
    /// None if the host gave no answer.
    pub code: Option<u16>,
    pub error: SetupError,
}

impl Host {
    pub fn connect(config: &UpstreamConfig, reviewer: Option<&UpstreamConfig>) -> Result<Self, SetupError> {
        let start = |config| Upstream::start(config, Role::Reviewer, Meter::PROCESS);
        Ok(Self {
            client: start(config)?.own_client(),
            reviewer: reviewer.map(start).transpose()?,
            reports: Semaphore::new(REPORTS_AT_ONCE).into(),
        })
    }

    pub(super) async fn secret(&self, namespace: &str, name: &str) -> Result<Option<Secret>, HostError> {
        let secrets = Api::namespaced(self.client.clone(), namespace);
        call(&format!("get the Secret {namespace}/{name}"), secrets.get_opt(name)).await
    }

    /// That of the StatefulSet or Deployment that runs a vcluster, if it can be read.
    pub async fn workload(&self, VclusterId { namespace, name }: &VclusterId) -> Option<ObjectMeta> {
        let _turn = self.reports.acquire().await;
        let sets = Api::<StatefulSet>::namespaced(self.client.clone(), namespace);
        if let Ok(set) = call("get statefulsets", sets.get_metadata(name)).await {
            return Some(set.metadata);
        }
        let deployments = Api::<Deployment>::namespaced(self.client.clone(), namespace);
        Some(call("get deployments", deployments.get_metadata(name)).await.ok()?.metadata)
    }

    /// Records an Event on a vcluster's Service.
    pub async fn record(&self, vcluster: &Discovered, is_warning: bool, reason: &str, message: &str) {
        let _turn = self.reports.acquire().await;
        let (VclusterId { namespace, name }, now) = (&vcluster.id, Timestamp::now());
        let mut hasher = DefaultHasher::new();
        (&vcluster.uid, reason, now.as_second() / EVENT_SECONDS).hash(&mut hasher);
        let event = json!({
            "metadata": {"name": format!("{name}.{:x}", hasher.finish())},
            "involvedObject":
                {"apiVersion": "v1", "kind": "Service", "namespace": namespace, "name": name, "uid": vcluster.uid},
            "type": if is_warning { "Warning" } else { "Normal" },
            "reason": reason,
            "message": clip(message),
            "source": {"component": "vestibule"},
            "reportingComponent": "vestibule",
            "firstTimestamp": format!("{now:.0}"),
            "lastTimestamp": format!("{now:.0}"),
            "count": 1,
        });
        let events = Request::new(format!("/api/v1/namespaces/{namespace}/events"));
        let request = events.create(&PostParams::default(), event.to_string().into());
        let creating = async { self.client.request::<IgnoredAny>(request.map_err(kube::Error::BuildRequest)?).await };
        if let Err(HostError { code, error }) = call("create events", creating).await
            && code != Some(409)
            && is_within_rate(Meter::PROCESS, "event")
        {
            warn!(cluster = %vcluster.id, error = error.to_string(), "the vcluster's Service gets no Event");
        }
    }
}

/// Bounds a call's time. `what` is what it does, such as `list services`.
pub(super) async fn call<T>(what: &str, call: impl Future<Output = kube::Result<T>>) -> Result<T, HostError> {
    match tokio::time::timeout(TIMEOUT, call).await {
        Ok(answer) => answer.map_err(|error| HostError::new(what, error.into())),
        Err(_) => Err(HostError::new(what, CallError::Unanswered(format!("no answer within {TIMEOUT:?}")))),
    }
}

impl HostError {
    pub(super) fn new(what: &str, error: CallError) -> Self {
        let (code, cause) = match &error {
            CallError::Status(status) => (Some(status.code), clip(&status.message)),
            CallError::UnexpectedAnswer => (None, "its answer is not the expected JSON"),
            CallError::Unanswered(cause) => (None, cause.as_str()),
        };
        let fix = match code {
            Some(400) => "correct --discovery-selector",
            Some(401) => "renew the credential for the host",
            Some(403) => "grant that there; the gateway's chart has the rules",
            _ => "check that the host's API server runs and can be reached",
        };
        Self { code, error: SetupError::new(format!("could not {what} at the host: {cause}"), fix) }
    }
}

impl From<HostError> for SetupError {
    fn from(error: HostError) -> Self {
        error.error
    }
}
