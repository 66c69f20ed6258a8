//! Asks an apiserver's authorizer whether a user may do something, by a limited and cached SubjectAccessReview.

use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use k8s_openapi::api::authorization::v1::{
    ResourceAttributes, SubjectAccessReview, SubjectAccessReviewSpec, SubjectAccessReviewStatus,
};

use super::digest::Digest;
use super::refusal::{Reason, Refusal};
use crate::api::identity::Identity;
use crate::apiserver::{Apiserver, Finding, GatedError, Lookup};
use crate::config::Authentication;
use crate::limits::{Gate, GateLimits, Party};
use crate::sync::lock;
use crate::telemetry::log::clip;

/// As long as vcluster remembers the same answers.
const LONGEST_PERMISSION: Duration = Duration::from_secs(5);
const PATH: &str = "/apis/authorization.k8s.io/v1/subjectaccessreviews";
const PERMISSION: &str = "create subjectaccessreviews.authorization.k8s.io";

pub struct AccessReviews {
    reviewer: AccessReviewer,
    answers: Lookup<Digest, bool, Refusal>,
    /// Its parties are user names, since one user can mint any number of tokens.
    gate: Gate,
}

/// Sends one review, and remembers no answer.
#[derive(Clone)]
pub struct AccessReviewer {
    api: Apiserver,
    /// The label `reviewer` in the metrics.
    purpose: &'static str,
    /// When the apiserver last answered.
    answered: Arc<Mutex<Option<Instant>>>,
}

/// What an apiserver's authorizers have said.
pub enum Decision {
    Allow,
    Deny,
    /// None has allowed it, and one has failed, such as a webhook that can't be reached.
    Unknown(Refusal),
}

impl AccessReviews {
    pub fn new(api: Apiserver, purpose: &'static str, config: &Authentication) -> Self {
        let lifetime = config.review_cache_ttl.min(LONGEST_PERMISSION);
        let limits = GateLimits::new(Some(config.max_review_rate), config.max_reviews_in_flight);
        Self {
            answers: Lookup::new(config.cache_size, lifetime, Duration::ZERO, &api.memory),
            gate: Gate::new(limits.divided_by(4)),
            reviewer: AccessReviewer::new(api, purpose),
        }
    }

    pub async fn allows(&self, user: &Identity, attributes: &ResourceAttributes) -> Result<bool, Refusal> {
        let ResourceAttributes { verb, group, resource, subresource, namespace, name, .. } = attributes;
        let key = Digest::of_value(&(user, [verb, group, resource, subresource, namespace, name]));
        if let Some(is_allowed) = self.answers.get(&key) {
            return Ok(is_allowed);
        }
        let (reviewer, gate) = (self.reviewer.clone(), self.gate.clone());
        let (user, attributes) = (user.clone(), attributes.clone());
        let review = async move {
            let is_allowed = reviewer.allows(&[&gate], Party::of(&user.username), &user, attributes).await?;
            Ok(Finding::new(is_allowed, is_allowed))
        };
        self.answers.get_or_ask(key, review).await
    }
}

impl AccessReviewer {
    pub fn new(api: Apiserver, purpose: &'static str) -> Self {
        Self { api, purpose, answered: Arc::default() }
    }

    pub async fn allows(
        &self,
        gates: &[&Gate],
        party: Party,
        user: &Identity,
        attributes: ResourceAttributes,
    ) -> Result<bool, Refusal> {
        Ok(matches!(self.decide(gates, party, user, attributes).await?, Decision::Allow))
    }

    pub async fn decide(
        &self,
        gates: &[&Gate],
        party: Party,
        user: &Identity,
        attributes: ResourceAttributes,
    ) -> Result<Decision, Refusal> {
        let Self { api, purpose, answered } = self;
        let (started, mut is_sent) = (Instant::now(), false);
        // Built behind the gate, so that a review that waits holds no copy of the user.
        let creating = async {
            is_sent = true;
            let spec = SubjectAccessReviewSpec {
                user: Some(user.username.clone()),
                uid: user.uid.clone(),
                groups: Some(user.groups.clone()),
                extra: Some(user.extra.clone()),
                resource_attributes: Some(attributes),
                ..Default::default()
            };
            let review = SubjectAccessReview { spec, ..Default::default() };
            api.review::<SubjectAccessReviewStatus>(PERMISSION, PATH, &review).await
        };
        let outcome = api.gated(gates, party, PERMISSION, creating).await;
        if outcome.is_ok() {
            *lock(answered) = Some(Instant::now());
        }
        let (result, answer) = match outcome {
            Ok(status) if status.allowed => ("accepted", Ok(Decision::Allow)),
            Ok(SubjectAccessReviewStatus { evaluation_error: Some(error), denied: None | Some(false), .. }) => {
                let detail = format!("an authorizer of the {} has failed: {}", api.name, clip(&error));
                ("failed", Ok(Decision::Unknown(Reason::Unavailable.because(detail))))
            }
            Ok(_) => ("denied", Ok(Decision::Deny)),
            Err(GatedError::Throttled) => {
                let detail = format!("the user is past its share of --max-review-rate for {purpose}");
                ("throttled", Err(Reason::Throttled.because(detail)))
            }
            // The slots were taken by reviews that got their answers, so this is no outage.
            Err(GatedError::Failed(_)) if !is_sent && *lock(answered) > Some(started) => {
                let detail = format!("other reviews for {purpose} fill --max-reviews-in-flight");
                ("throttled", Err(Reason::Throttled.because(detail)))
            }
            Err(GatedError::Failed(error)) => ("failed", Err(error.into())),
        };
        api.meter.review(purpose, result);
        answer
    }
}
