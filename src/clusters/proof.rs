//! Proves what a vcluster's requests need: that the gateway has its rights there, and that callers arrive as themselves.

use k8s_openapi::api::authorization::v1::SubjectAccessReviewStatus;
use serde_json::json;

use super::status::{State, Status, unreachable};
use crate::api::identity::{ANONYMOUS, Carrier};
use crate::apiserver::whoami::{Seen, TEST_GROUP, TEST_USER, forward, whoami};
use crate::apiserver::{ApiError, Apiserver};
use crate::config::Accepted;
use crate::telemetry::log::clip;
use crate::upstream::Sender;

const PATH: &str = "/apis/authorization.k8s.io/v1/selfsubjectaccessreviews";
const PERMISSION: &str = "create selfsubjectaccessreviews.authorization.k8s.io";
const FIX: &str = "give the user of the kubeconfig in its Secret vc-NAME the role cluster-admin, as with \
                   exportKubeConfig.serviceAccount.clusterRole";

/// A verb, an API group and a resource.
type Right = [&'static str; 3];

const EVERYTHING: Right = ["*", "*", "*"];
const TO_REVIEW: &[Right] = &[["create", "authentication.k8s.io", "tokenreviews"]];
const TO_VALIDATE: &[Right] = &[["get", "", "pods"], ["get", "", "serviceaccounts"]];
const TO_IMPERSONATE: &[Right] = &[
    ["impersonate", "", "users"],
    ["impersonate", "", "groups"],
    ["impersonate", "", "serviceaccounts"],
    ["impersonate", "authentication.k8s.io", "uids"],
];

/// Whether a caller's name and groups reach the upstream in these headers. The error says why no caller could be served.
///
/// Its state is `Starting` if nothing is proven either way, as when a busy upstream has no time for the test user.
pub async fn carries(api: &Apiserver, carrier: Carrier, accepted: Accepted) -> Result<bool, Status> {
    match lacking_rights(api, carrier, accepted).await {
        Ok(lacking) if lacking.is_empty() => {}
        Ok(lacking) => {
            let lacking = lacking.join(", ");
            return Err(State::Broken.because(format!("the vcluster forbids the gateway to {lacking}. Fix: {FIX}")));
        }
        // A broken webhook fails reviews too, and an administrator has to get in to delete it.
        Err(_) => check_credential(api).await?,
    }
    let unproven = |error: ApiError| State::Starting.because(format!("a test request fails: {}", clip(&error.detail)));
    Ok(match forward(api, carrier, TEST_GROUP).await.map_err(unproven)? {
        Seen::User { name, groups } => {
            name == TEST_USER && groups.is_none_or(|groups| groups.iter().any(|group| group == TEST_GROUP))
        }
        Seen::Unauthorized => false,
        // An old apiserver that refuses nobody anything names nobody.
        Seen::Unrestricted => true,
    })
}

async fn lacking_rights(api: &Apiserver, carrier: Carrier, accepted: Accepted) -> Result<Vec<String>, ApiError> {
    let mut lacking = Vec::new();
    if has_right(api, EVERYTHING).await? {
        return Ok(lacking);
    }
    let needs = [
        (TO_REVIEW, accepted.has_upstreams_tokens()),
        (TO_VALIDATE, accepted.service_account),
        (TO_IMPERSONATE, carrier == Carrier::Impersonation),
    ];
    for &right in needs.into_iter().filter(|(_, is_needed)| *is_needed).flat_map(|(rights, _)| rights) {
        if !has_right(api, right).await? {
            let [verb, _, resource] = right;
            lacking.push(format!("{verb} {resource}"));
        }
    }
    Ok(lacking)
}

async fn has_right(api: &Apiserver, [verb, group, resource]: Right) -> Result<bool, ApiError> {
    let review = json!({"spec": {"resourceAttributes": {"verb": verb, "group": group, "resource": resource}}});
    let asking = api.review::<SubjectAccessReviewStatus>(PERMISSION, PATH, &review);
    Ok(api.within(api.timeout, PERMISSION, asking).await?.allowed)
}

async fn check_credential(api: &Apiserver) -> Result<(), Status> {
    let is_known = match whoami(api, Sender::Proxy).await.map_err(|error| unreachable(&error.detail))? {
        Seen::User { name, .. } => name != ANONYMOUS,
        Seen::Unauthorized => false,
        Seen::Unrestricted => true,
    };
    if is_known {
        return Ok(());
    }
    Err(State::Broken.because(
        "the vcluster does not accept the credential of its own kubeconfig. Fix: renew that credential, and let no \
         proxy behind its Service drop client certificates, as --identity=passthrough does",
    ))
}
