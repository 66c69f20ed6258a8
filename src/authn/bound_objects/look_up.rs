//! Asks the upstream whether one object exists, when the index does not show it.

use std::num::NonZeroU32;
use std::sync::Arc;
use std::time::Duration;

use kube::api::GetParams;
use kube::core::Request;

use super::entries::refused_from;
use crate::apiserver::{ApiError, Apiserver, ErrorKind, Finding, GatedError, Lookup, Reply};
use crate::authn::binding::{Object, ObjectId};
use crate::authn::digest::Digest;
use crate::authn::refusal::{Reason, Refusal};
use crate::authn::token::clock::unix_now;
use crate::config::Authentication;
use crate::limits::{Gate, GateLimits, Party};
use crate::telemetry::log::clip;

/// How long an answer is reused. With one sweep it stays under the two seconds that we promise.
const ANSWER_LIFETIME: Duration = Duration::from_secs(1);
/// While the index is down every busy pod costs one a second, so this is far above the rate of reviews.
const LOOK_UPS_PER_SECOND: NonZeroU32 = NonZeroU32::new(1000).unwrap();

type Key = (&'static str, ObjectId);

pub struct LookUps {
    api: Apiserver,
    /// An error that the upstream answered with is kept too, so that a struggling one is not asked for each request.
    answers: Lookup<Key, Result<bool, Refusal>, Refusal>,
    /// Its parties are namespaces, since the users of one can make any number of accounts and tokens.
    gate: Gate,
}

impl LookUps {
    pub fn new(api: Apiserver, config: &Authentication) -> Self {
        Self {
            answers: Lookup::new(config.cache_size, ANSWER_LIFETIME, ANSWER_LIFETIME, &api.memory),
            gate: Gate::new(GateLimits::new(Some(LOOK_UPS_PER_SECOND), config.max_reviews_in_flight).divided_by(2)),
            api,
        }
    }

    /// Every refusal is [`Reason::Unavailable`].
    pub async fn exists(self: &Arc<Self>, resource: &'static str, object: &Object) -> Result<bool, Refusal> {
        self.answers.get_or_ask((resource, object.id), self.clone().answer(resource, object.clone())).await?
    }

    async fn answer(
        self: Arc<Self>,
        resource: &str,
        object: Object,
    ) -> Result<Finding<Result<bool, Refusal>>, Refusal> {
        let (permission, party) = (format!("get {resource}"), Party::of(&object.namespace));
        let asking = Box::pin(self.ask(&permission, resource, &object));
        let error = match self.api.gated(&[&self.gate], party, &permission, asking).await {
            Ok(exists) => return Ok(Finding::new(Ok(exists), exists)),
            Err(GatedError::Failed(error)) => error,
            Err(GatedError::Throttled) => {
                self.api.unanswered(&permission, "the token's namespace is past its share of look-ups")
            }
        };
        let refusal = Reason::Unavailable.because(clip(&error.detail));
        let size = refusal.detail.len();
        if error.is_answer() { Ok(Finding::new(Err(refusal), false).with_heap_size(size)) } else { Err(refusal) }
    }

    async fn ask(&self, permission: &str, resource: &str, object: &Object) -> Result<bool, ApiError> {
        let objects = Request::new(format!("/api/v1/namespaces/{}/{resource}", object.namespace));
        match Reply::open(&self.api, permission, objects.get_metadata(&object.name, &GetParams::default())).await {
            Ok(reply) => match reply.document().await?.metadata {
                found if found.uid.is_empty() => Err(self.api.unusable(permission, "its answer has no uid")),
                found => Ok(Digest::of_value(found.uid.as_str()) == object.id.uid && unix_now() < refused_from(&found)),
            },
            // Only the apiserver's own word counts: an ingress's 404 says nothing about the object.
            Err(ApiError { kind: ErrorKind::Status { code: 404, name, .. }, .. }) if *name == *object.name => Ok(false),
            Err(error) => Err(error),
        }
    }
}
