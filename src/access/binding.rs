//! The ClusterRoleBinding that gives a role's group its rights inside a vcluster.
//!
//! It is written when a person first needs it, and looked at again while people use it. The tenant may change it at
//! any time, and so may another replica, so each write names the version that it replaces.

use std::sync::Arc;
use std::time::Duration;

use http::Request;
use http::header::CONTENT_TYPE;
use k8s_openapi::Resource;
use k8s_openapi::api::authorization::v1::ResourceAttributes;
use k8s_openapi::api::rbac::v1::{ClusterRole, ClusterRoleBinding, RoleRef, Subject};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use serde::de::{DeserializeOwned, IgnoredAny};
use serde_json::{Value, json};
use tokio::time::{Instant, sleep, timeout};
use tokio_util::task::AbortOnDropHandle;
use tracing::{info, warn};

use crate::api::identity::Identity;
use crate::apiserver::{ApiError, Apiserver, Refreshed};
use crate::authn::{AccessReviewer, Reason, Refusal};
use crate::limits::Party;

const PATH: &str = "/apis/rbac.authorization.k8s.io/v1/clusterrolebindings";
const POLL_INTERVAL: Duration = Duration::from_secs(5);
/// For a binding that nobody uses. The next request has it looked at first.
const IDLE_POLL_INTERVAL: Duration = Duration::from_secs(24 * 3600);
/// However many requests wait for a binding that can't be written, they cause one attempt in this time.
const DEMAND_INTERVAL: Duration = Duration::from_secs(1);
const DEMAND_TIMEOUT: Duration = Duration::from_secs(10);
/// A write waits for the tenant's admission webhooks.
const CALL_TIMEOUT: Duration = Duration::from_secs(10);
/// Enough to delete, to create, to lose either race to another replica, and to see the result.
const MOST_STEPS: usize = 5;
const LARGEST_BINDING: usize = 1 << 20;
const EFFECT_TIMEOUT: Duration = Duration::from_secs(2);
const EFFECT_POLL: Duration = Duration::from_millis(50);

pub struct KeptBinding {
    keeper: Arc<Keeper>,
    _polling: AbortOnDropHandle<()>,
}

struct Keeper {
    api: Apiserver,
    /// Also the binding's name, which nobody would choose for one of their own.
    group: String,
    cluster_role: &'static str,
    /// Whether the binding was as it should be when last seen.
    is_right: Refreshed<bool>,
}

impl KeptBinding {
    pub fn start(api: Apiserver, group: String, cluster_role: &'static str) -> Self {
        let meter = api.meter.clone();
        let is_right = Refreshed::new(move |error| {
            warn!(
                cluster = meter.cluster(),
                cluster_role, error, "could not keep the binding for a role from the host"
            );
        });
        // Only a task that has a value ever rests.
        is_right.set(Arc::new(false));
        let keeper = Arc::new(Keeper { api, group, cluster_role, is_right });
        let polled = keeper.clone();
        let polling = async move {
            polled.is_right.follow(POLL_INTERVAL, Some(IDLE_POLL_INTERVAL), || polled.reconcile()).await;
        };
        Self { keeper, _polling: AbortOnDropHandle::new(tokio::spawn(polling)) }
    }

    /// Returns when the binding is in effect, which for one that is in use takes no call.
    pub async fn ensure(&self) -> Result<(), Refusal> {
        let Keeper { is_right, group, .. } = &*self.keeper;
        if is_right.touch() && self.keeper.was_right() {
            return Ok(());
        }
        let now = Instant::now();
        Box::pin(is_right.succeeded_since(now.checked_sub(DEMAND_INTERVAL).unwrap_or(now), DEMAND_TIMEOUT)).await;
        if self.keeper.was_right() {
            return Ok(());
        }
        let problem = format!("the gateway can't keep the ClusterRoleBinding {group} in this vcluster");
        Err(match is_right.error().filter(ApiError::is_answer) {
            Some(error) => Reason::BindingFailed.because(format!("the host grants you a role, but {problem}: {error}")),
            None => Reason::Unavailable.because(format!("{problem}, since that does not answer")),
        })
    }
}

impl Keeper {
    fn was_right(&self) -> bool {
        self.is_right.get().as_deref() == Some(&true)
    }

    async fn reconcile(&self) -> Result<Arc<bool>, ApiError> {
        for _ in 0..MOST_STEPS {
            let found = self.read().await?;
            if found
                .as_ref()
                .is_some_and(|found| found.role_ref == self.role_ref() && found.subjects == self.subjects())
            {
                if !self.was_right() {
                    let _ = timeout(EFFECT_TIMEOUT, self.until_in_effect()).await;
                }
                return Ok(Arc::new(true));
            }
            self.is_right.set(Arc::new(false));
            match self.write(found).await {
                // Somebody else was faster.
                Err(error) if matches!(error.code(), Some(404 | 409)) => {}
                Err(error) => return Err(error),
                Ok(verb) => {
                    info!(cluster = self.api.meter.cluster(), name = self.group, verb, "wrote a ClusterRoleBinding");
                }
            }
        }
        Err(ApiError::unusable("it does not stay as written. Fix: remove the finalizer or webhook that changes it"))
    }

    async fn read(&self) -> Result<Option<ClusterRoleBinding>, ApiError> {
        let found = self.call("get", Request::get(self.path()).body(Vec::new())).await;
        match found.as_ref().map_err(ApiError::code) {
            Err(Some(404)) => return Ok(None),
            // Unlike an outage this lasts, and the binding could go unnoticed.
            Err(Some(403)) => self.is_right.set(Arc::new(false)),
            _ => {}
        }
        found.map(Some)
    }

    /// Takes one step towards the right binding, and returns its verb.
    async fn write(&self, found: Option<ClusterRoleBinding>) -> Result<&'static str, ApiError> {
        let (verb, request, body) = match found {
            None => ("create", Request::post(PATH), self.binding(self.new_metadata())),
            Some(found) if found.role_ref == self.role_ref() => {
                ("update", Request::put(self.path()), self.binding(found.metadata))
            }
            // A binding's role can't be changed.
            Some(ClusterRoleBinding { metadata, .. }) => {
                ("delete", Request::delete(self.path()), json!({"preconditions": {"uid": metadata.uid}}))
            }
        };
        let request = request.header(CONTENT_TYPE, "application/json").body(body.to_string().into_bytes());
        self.call::<IgnoredAny>(verb, request).await?;
        Ok(verb)
    }

    /// The authorizer learns of a binding a moment after the write. Each of the roles may list pods, unless the
    /// tenant has changed it, so the caller bounds the time.
    async fn until_in_effect(&self) {
        let reviewer = AccessReviewer::new(self.api.clone(), "role_binding");
        let holder = Identity { groups: vec![self.group.clone()], ..Identity::default() };
        let list_pods =
            ResourceAttributes { verb: Some("list".into()), resource: Some("pods".into()), ..Default::default() };
        while matches!(reviewer.allows(&[], Party::of(()), &holder, list_pods.clone()).await, Ok(false)) {
            sleep(EFFECT_POLL).await;
        }
    }

    async fn call<T: DeserializeOwned>(
        &self,
        verb: &str,
        request: http::Result<Request<Vec<u8>>>,
    ) -> Result<T, ApiError> {
        let permission = format!("{verb} clusterrolebindings");
        self.api.within(CALL_TIMEOUT, &permission, self.api.fetch(&permission, request, LARGEST_BINDING)).await
    }

    fn path(&self) -> String {
        format!("{PATH}/{}", self.group)
    }

    fn new_metadata(&self) -> ObjectMeta {
        let labels = [("app.kubernetes.io/managed-by".into(), "vestibule".into())];
        ObjectMeta { name: Some(self.group.clone()), labels: Some(labels.into()), ..Default::default() }
    }

    fn binding(&self, metadata: ObjectMeta) -> Value {
        json!(ClusterRoleBinding { metadata, role_ref: self.role_ref(), subjects: self.subjects() })
    }

    fn role_ref(&self) -> RoleRef {
        RoleRef { api_group: ClusterRole::GROUP.into(), kind: ClusterRole::KIND.into(), name: self.cluster_role.into() }
    }

    fn subjects(&self) -> Option<Vec<Subject>> {
        let api_group = Some(ClusterRole::GROUP.into());
        Some(vec![Subject { api_group, kind: "Group".into(), name: self.group.clone(), namespace: None }])
    }
}
