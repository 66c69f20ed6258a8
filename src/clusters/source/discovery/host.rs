//! Discovery's calls to the host cluster.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::Arc;
use std::time::Duration;

use k8s_openapi::jiff::Timestamp;
use kube::api::{GetParams, PostParams};
use kube::core::Request;
use serde::de::{DeserializeOwned, IgnoredAny};
use serde_json::json;
use tokio::sync::Semaphore;
use tracing::warn;

use super::object::{Object, Workload};
use crate::access::HostAuthorizer;
use crate::apiserver::list_watch::core_request;
use crate::apiserver::{ApiError, Apiserver, LARGEST_OBJECT};
use crate::config::UpstreamConfig;
use crate::config::vcluster::{Discovered, VclusterId};
use crate::error::SetupError;
use crate::telemetry::Meter;
use crate::telemetry::log::{clip, is_within_rate};
use crate::upstream::{Role, Upstream};

const TIMEOUT: Duration = Duration::from_secs(10);
/// When many vclusters fail together, their reasons and Events must not flood the host.
const REPORTS_AT_ONCE: usize = 4;
/// Replicas that report the same within this time give it the same name, so that there is one Event.
const EVENT_SECONDS: i64 = 60;

type Built = Result<http::Request<Vec<u8>>, kube::core::request::Error>;

#[derive(Clone)]
pub struct HostClient {
    pub api: Apiserver,
    /// The connection that all vclusters share for the host fallback.
    pub reviewer: Option<Arc<Upstream>>,
    /// Only with `--host-authorization`.
    pub authorizer: Option<Arc<HostAuthorizer>>,
    reports: Arc<Semaphore>,
}

impl HostClient {
    pub fn connect(config: &UpstreamConfig, reviewer: Option<&UpstreamConfig>) -> Result<Self, SetupError> {
        let start = |config| Upstream::start(config, Role::Client, Meter::PROCESS);
        Ok(Self {
            api: Apiserver::new("host", start(config)?, TIMEOUT),
            reviewer: reviewer.map(start).transpose()?,
            authorizer: None,
            reports: Semaphore::new(REPORTS_AT_ONCE).into(),
        })
    }

    pub(super) async fn secret(&self, namespace: &str, name: &str) -> Result<Option<Object>, ApiError> {
        let request = core_request(namespace, "secrets").get(name, &GetParams::default());
        match self.fetch(&format!("get the Secret {namespace}/{name}"), request).await {
            Err(error) if error.code() == Some(404) => Ok(None),
            answer => answer.map(Some),
        }
    }

    /// The StatefulSet or Deployment that runs a vcluster, if it can be read.
    pub async fn workload(&self, VclusterId { namespace, name }: &VclusterId) -> Option<Workload> {
        let _turn = self.reports.acquire().await;
        for resource in ["statefulsets", "deployments"] {
            let workloads = Request::new(format!("/apis/apps/v1/namespaces/{namespace}/{resource}"));
            if let Ok(found) = self.fetch("get", workloads.get(name, &GetParams::default())).await {
                return Some(Workload { resource, ..found });
            }
        }
        None
    }

    /// `what` is what the request does, such as `create events`.
    async fn fetch<T: DeserializeOwned>(&self, what: &str, request: Built) -> Result<T, ApiError> {
        self.api.within(TIMEOUT, what, self.api.fetch(what, request, LARGEST_OBJECT)).await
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
        let request = core_request(namespace, "events").create(&PostParams::default(), event.to_string().into());
        if let Err(error) = self.fetch::<IgnoredAny>("create events", request).await
            && error.code() != Some(409)
            && is_within_rate(&Meter::PROCESS, "event")
        {
            warn!(cluster = %vcluster.id, error = explain(error).to_string(), "the vcluster's Service gets no Event");
        }
    }
}

/// A failed call to the host, with the fix that suits a gateway.
pub(super) fn explain(error: ApiError) -> SetupError {
    let fix = match error.code() {
        Some(400) => "correct --discovery-selector",
        Some(401) => "renew the credential for the host",
        Some(403) => "grant that there; the gateway's chart has the rules",
        _ => "check that the host's API server runs and can be reached",
    };
    // The client's own fix is about the rights of a single proxy, not a gateway's.
    let problem = error.detail.split(". Fix: ").next().unwrap_or_default();
    SetupError::new(clip(problem), fix)
}
