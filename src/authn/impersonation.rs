//! `kubectl --as` where the proxy itself impersonates: the apiserver's checks, made as the real caller.

use std::time::Duration;

use k8s_openapi::api::authorization::v1::{ResourceAttributes, SubjectAccessReview, SubjectAccessReviewSpec};
use kube::api::PostParams;
use moka::sync::Cache;

use super::apiserver::Apiserver;
use super::refusal::{Reason, Refusal};
use crate::api::identity::Identity;
use crate::config::Authentication;

/// As long as vcluster remembers the same answers.
const LONGEST_PERMISSION: Duration = Duration::from_secs(5);
const AUTHENTICATION_GROUP: &str = "authentication.k8s.io";

pub struct Impersonation {
    api: Apiserver,
    /// Pairs of a caller and whom it may act as.
    allowed: Cache<(Identity, Identity), ()>,
}

impl Impersonation {
    pub fn new(api: Apiserver, config: &Authentication) -> Self {
        let lifetime = config.review_cache_ttl.min(LONGEST_PERMISSION);
        Self { api, allowed: Cache::builder().max_capacity(1024).time_to_live(lifetime).build() }
    }

    pub async fn authorize(&self, caller: &Identity, target: &Identity) -> Result<(), Refusal> {
        let pair = (caller.clone(), target.clone());
        if !self.allowed.contains_key(&pair) {
            for attributes in checks(target) {
                self.check(caller, attributes).await?;
            }
            self.allowed.insert(pair, ());
        }
        Ok(())
    }

    async fn check(&self, caller: &Identity, attributes: ResourceAttributes) -> Result<(), Refusal> {
        let spec = SubjectAccessReviewSpec {
            user: Some(caller.username.clone()),
            uid: caller.uid.clone(),
            groups: Some(caller.groups.clone()),
            extra: Some(caller.extra.clone()),
            resource_attributes: Some(attributes.clone()),
            ..Default::default()
        };
        let (reviews, params) = (kube::Api::all(self.api.client.clone()), PostParams::default());
        let review = SubjectAccessReview { spec, ..Default::default() };
        let answer =
            self.api.call("create subjectaccessreviews.authorization.k8s.io", reviews.create(&params, &review)).await;
        let allowed = answer.map(|review| review.status.is_some_and(|status| status.allowed));
        self.api
            .meter
            .review("impersonation", allowed.as_ref().map_or("failed", |&yes| if yes { "accepted" } else { "denied" }));
        if allowed? {
            return Ok(());
        }
        let ResourceAttributes { resource, name, group, .. } = attributes;
        let [resource, name, group] = [resource, name, group].map(Option::unwrap_or_default);
        Err(Reason::ImpersonationForbidden.because(format!(
            "{resource} {name:?} is forbidden: User {:?} cannot impersonate resource {resource:?} in API group {group:?}",
            caller.username
        )))
    }
}

/// One for each header, the user first.
fn checks(target: &Identity) -> Vec<ResourceAttributes> {
    let check = |group: &str, resource: &str, name: &str| ResourceAttributes {
        verb: Some("impersonate".into()),
        group: Some(group.into()),
        version: Some(if group.is_empty() { "" } else { "v1" }.into()),
        resource: Some(resource.into()),
        name: Some(name.into()),
        ..Default::default()
    };
    let user = match target.as_service_account() {
        Some((namespace, name)) => {
            ResourceAttributes { namespace: Some(namespace.into()), ..check("", "serviceaccounts", name) }
        }
        None => check("", "users", &target.username),
    };
    let groups = target.groups.iter().map(|group| check("", "groups", group));
    let uid = target.uid.iter().map(|uid| check(AUTHENTICATION_GROUP, "uids", uid));
    let extras = target.extra.iter().flat_map(|(key, values)| {
        values.iter().map(|value| ResourceAttributes {
            subresource: Some(key.clone()),
            ..check(AUTHENTICATION_GROUP, "userextras", value)
        })
    });
    [user].into_iter().chain(groups).chain(uid).chain(extras).collect()
}
