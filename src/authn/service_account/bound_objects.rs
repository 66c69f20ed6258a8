//! Revocation: a token lives only as long as its service account and pod.

use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use futures_util::StreamExt;
use kube::api::GetParams;
use kube::core::Request;
use tokio::sync::oneshot;
use tokio::task::JoinSet;
use tracing::info;

use super::index::{Index, Listed};
use crate::authn::apiserver::{ApiError, Apiserver};
use crate::authn::authenticator::Revocation;
use crate::authn::binding::{Binding, Object};
use crate::authn::refusal::{Reason, Refusal};
use crate::authn::token::clock::unix_now;
use crate::telemetry::log::has_room;

/// How long a direct look-up's answer is reused. With one sweep it stays under the two seconds that we promise.
const ANSWER_LIFETIME: Duration = Duration::from_secs(1);
const SWEEP_INTERVAL: Duration = Duration::from_millis(500);
const SWEEP_LOOKUPS_IN_FLIGHT: usize = 16;

pub struct BoundObjects {
    api: Apiserver,
    accounts: Arc<Index>,
    pods: Arc<Index>,
    answers: moka::future::Cache<(&'static str, Object), bool>,
    streams: Mutex<Vec<(Arc<Binding>, oneshot::Sender<Refusal>)>>,
}

impl BoundObjects {
    pub fn start(api: Apiserver, cache_size: u64, tasks: &mut JoinSet<()>) -> Arc<Self> {
        let bound_objects = Arc::new(Self {
            accounts: Arc::new(Index::new("serviceaccounts")),
            pods: Arc::new(Index::new("pods")),
            answers: moka::future::Cache::builder().max_capacity(cache_size).time_to_live(ANSWER_LIFETIME).build(),
            streams: Mutex::default(),
            api,
        });
        tasks.spawn(bound_objects.accounts.clone().follow(bound_objects.api.clone()));
        tasks.spawn(bound_objects.pods.clone().follow(bound_objects.api.clone()));
        tasks.spawn(bound_objects.clone().sweep());
        bound_objects
    }

    pub fn is_settled(&self) -> bool {
        self.accounts.is_settled() && self.pods.is_settled()
    }

    pub async fn confirm(&self, binding: &Binding, now: i64) -> Result<(), Refusal> {
        if self.is_indexed(binding, now) { Ok(()) } else { Box::pin(self.look_up_objects(binding, now)).await }
    }

    /// Registers an open stream, which the apiserver would leave open after its token is revoked.
    pub fn revocation(&self, binding: Arc<Binding>) -> Revocation {
        let (sender, receiver) = oneshot::channel();
        self.streams.lock().unwrap_or_else(PoisonError::into_inner).push((binding, sender));
        receiver
    }

    fn objects<'a>(&'a self, binding: &'a Binding) -> impl Iterator<Item = (&'a Index, &'a Object, Reason)> {
        let pod = binding.pod.as_ref().map(|pod| (&*self.pods, pod, Reason::PodGone));
        [(&*self.accounts, &binding.account, Reason::AccountGone)].into_iter().chain(pod)
    }

    /// Whether the indexes show that the objects exist. False proves nothing.
    pub fn is_indexed(&self, binding: &Binding, now: i64) -> bool {
        binding.revoked.get().is_none()
            && self.objects(binding).all(|(index, object, _)| index.contains(&object.key, &object.uid, now))
    }

    async fn look_up_objects(&self, binding: &Binding, now: i64) -> Result<(), Refusal> {
        if let Some(refusal) = binding.revoked.get() {
            return Err(refusal.clone());
        }
        for (index, object, reason) in self.objects(binding).collect::<Vec<_>>() {
            if index.contains(&object.key, &object.uid, now) {
                continue;
            }
            if !self.exists(index.resource, object.clone()).await? {
                let detail =
                    format!("{} {} with uid {} is deleted or replaced", index.resource, object.key, object.uid);
                return Err(binding.revoked.get_or_init(|| reason.because(detail)).clone());
            }
        }
        Ok(())
    }

    /// In a task of its own, because moka cancels a shared look-up with its first caller.
    async fn exists(&self, resource: &'static str, object: Object) -> Result<bool, Refusal> {
        let (answers, api) = (self.answers.clone(), self.api.clone());
        let asking =
            async move { answers.try_get_with((resource, object.clone()), look_up(api, resource, object)).await };
        let answer =
            tokio::spawn(asking).await.map_err(|_| Reason::Unavailable.because("the look-up was cancelled"))?;
        Ok(answer.map_err(Arc::unwrap_or_clone)?)
    }

    /// Ends the streams of revoked tokens. A stream whose token can't be checked stays open.
    async fn sweep(self: Arc<Self>) {
        let streams = || self.streams.lock().unwrap_or_else(PoisonError::into_inner);
        loop {
            tokio::time::sleep(SWEEP_INTERVAL).await;
            let now = unix_now();
            streams().retain(|(_, stream)| !stream.is_closed());
            let doubtful: Vec<_> = streams().extract_if(.., |(binding, _)| !self.is_indexed(binding, now)).collect();
            let bound_objects = &self;
            let check = |(binding, stream): (Arc<Binding>, oneshot::Sender<Refusal>)| async move {
                match bound_objects.look_up_objects(&binding, now).await {
                    Err(Refusal { reason, detail }) if reason != Reason::Unavailable => {
                        let meter = bound_objects.api.meter;
                        if stream.send(reason.because(&detail)).is_ok() && has_room(meter, "revoked") {
                            info!(
                                cluster = meter.cluster(),
                                reason = reason.label(),
                                detail,
                                "ended a revoked token's stream"
                            );
                        }
                    }
                    _ => streams().push((binding, stream)),
                }
            };
            futures_util::stream::iter(doubtful).for_each_concurrent(SWEEP_LOOKUPS_IN_FLIGHT, check).await;
        }
    }
}

async fn look_up(api: Apiserver, resource: &str, object: Object) -> Result<bool, ApiError> {
    let (namespace, name) = object.key.split_once('/').unwrap_or_default();
    let request =
        Request::new(format!("/api/v1/namespaces/{namespace}/{resource}")).get_metadata(name, &GetParams::default());
    let getting = async { api.client.request::<Listed>(request.map_err(kube::Error::BuildRequest)?).await };
    match api.call(&format!("get {resource}"), getting).await {
        Ok(found) => Ok(found.into_entry().1.is_live(&object.uid, unix_now())),
        // Only the apiserver's own word counts: a gateway's 404 says nothing about the object.
        Err(ApiError { status: Some(status), .. })
            if status.code == 404 && status.details.as_ref().is_some_and(|details| details.name == name) =>
        {
            Ok(false)
        }
        Err(error) => Err(error),
    }
}
