//! The proxy's own calls to an apiserver: bounded in time, with failures that say what to do.

use std::time::Duration;

use serde::de::DeserializeOwned;

use super::refusal::{Reason, Refusal};
use crate::telemetry::Meter;
use crate::upstream::CallError;

#[derive(Clone)]
pub struct Apiserver {
    /// `upstream` or `host`.
    pub name: &'static str,
    pub client: kube::Client,
    pub timeout: Duration,
    pub meter: Meter,
}

#[derive(Clone, Debug)]
pub struct ApiError {
    /// The `Status`, if the server answered.
    pub status: Option<Box<kube::core::Status>>,
    pub detail: String,
}

impl Apiserver {
    pub fn new(name: &'static str, client: kube::Client, timeout: Duration, meter: Meter) -> Self {
        Self { name, client, timeout, meter }
    }

    /// For a path that is no resource.
    pub async fn get<T: DeserializeOwned>(&self, path: &str, media_type: &str) -> Result<T, ApiError> {
        let request = http::Request::get(path).header(http::header::ACCEPT, media_type).body(Vec::new());
        let getting = async { self.client.request(request.map_err(kube::Error::HttpError)?).await };
        self.call(&format!("get {path}"), getting).await
    }

    /// `permission` is what the call needs in RBAC's words, such as `get pods`.
    pub async fn call<T>(&self, permission: &str, call: impl Future<Output = kube::Result<T>>) -> Result<T, ApiError> {
        self.call_within(self.timeout, permission, call).await
    }

    pub async fn call_within<T>(
        &self,
        limit: Duration,
        permission: &str,
        call: impl Future<Output = kube::Result<T>>,
    ) -> Result<T, ApiError> {
        match tokio::time::timeout(limit, call).await {
            Ok(answer) => answer.map_err(|error| self.explain(permission, error)),
            Err(_) => Err(self.unanswered(permission, &format!("no answer within {limit:?}"))),
        }
    }

    pub fn explain(&self, permission: &str, error: kube::Error) -> ApiError {
        let name = self.name;
        let status = match error.into() {
            CallError::Status(status) => status,
            CallError::UnexpectedAnswer => return self.unanswered(permission, "its answer is not the expected JSON"),
            CallError::Unanswered(cause) => return self.unanswered(permission, &cause),
        };
        let detail = match status.code {
            401 => {
                format!("the {name} does not accept the proxy's own credential. Fix: renew the one in its kubeconfig")
            }
            403 => format!(
                "the {name} forbids the proxy to {permission}. Fix: grant that to the proxy's user there; \
                 `vestibule doctor` prints the RBAC. It said: {}",
                status.message
            ),
            code => format!("could not {permission} at the {name}: it answered {code}: {}", status.message),
        };
        ApiError { status: Some(status), detail }
    }

    pub fn unanswered(&self, permission: &str, cause: &str) -> ApiError {
        ApiError { status: None, detail: format!("could not {permission} at the {}: {cause}", self.name) }
    }
}

impl ApiError {
    pub fn code(&self) -> Option<u16> {
        self.status.as_ref().map(|status| status.code)
    }
}

impl From<ApiError> for Refusal {
    fn from(error: ApiError) -> Self {
        Reason::Unavailable.because(error.detail)
    }
}
