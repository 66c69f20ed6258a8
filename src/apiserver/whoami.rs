//! Asks an apiserver whom it takes a request for.

use http::header::{ACCEPT, CONTENT_TYPE};
use http::{Method, Request, StatusCode};
use k8s_openapi::api::authentication::v1::{SelfSubjectReview, UserInfo};
use serde::Deserialize;

use super::{Answer, ApiError, Apiserver};
use crate::api::identity::{Carrier, Identity, IdentityHeaders};
use crate::upstream::{OnBehalfOf, Sender};

const JSON: &str = "application/json";
/// Room for the largest identity.
const LARGEST_ANSWER: usize = 512 << 10;
const SELF_REVIEW: &str = "/apis/authentication.k8s.io/v1/selfsubjectreviews";
/// No such resource exists. A user without a wildcard role is refused it by name, and any other gets a 404.
const NOTHING: &str = "/apis/doctor.vestibule.invalid/v1/nothings";
pub const TEST_USER: &str = "vestibule:doctor";
pub const TEST_GROUP: &str = "vestibule:doctors";

pub enum Seen {
    Unauthorized,
    /// Only a SelfSubjectReview tells the groups.
    User {
        name: String,
        groups: Option<Vec<String>>,
    },
    /// The apiserver has no SelfSubjectReview, and refuses this user nothing, so it never says the name.
    Unrestricted,
}

/// Sends a request the way of a client's, for a user who has no rights, and says who arrives.
pub async fn forward(api: &Apiserver, carrier: Carrier, group: &str) -> Result<Seen, ApiError> {
    let user = Identity { username: TEST_USER.into(), groups: vec![group.into()], ..Identity::default() };
    let headers = IdentityHeaders::new(&user.authenticated(), carrier)
        .map_err(|error| ApiError::unanswered(error.to_string()))?;
    whoami(api, Sender::Caller(OnBehalfOf::Identity(&headers))).await
}

/// Before Kubernetes 1.28 there is no SelfSubjectReview, and a webhook may fail or hold one, but every refusal names
/// the user.
pub async fn whoami(api: &Apiserver, sender: Sender<'_>) -> Result<Seen, ApiError> {
    let ask = |method: Method, path: &'static str, body: &str| {
        let request = Request::builder().method(method).uri(path).header(ACCEPT, JSON).header(CONTENT_TYPE, JSON);
        api.ask(sender, request.body(Vec::from(body)), LARGEST_ANSWER)
    };
    let review = r#"{"apiVersion":"authentication.k8s.io/v1","kind":"SelfSubjectReview"}"#;
    if let Ok(Some(seen)) = ask(Method::POST, SELF_REVIEW, review).await.and_then(|answer| seen_in(answer, api.name)) {
        return Ok(seen);
    }
    if let Some(seen) = seen_in(ask(Method::GET, NOTHING, "").await?, api.name)? {
        return Ok(seen);
    }
    Ok(seen_in(ask(Method::POST, NOTHING, "{}").await?, api.name)?.unwrap_or(Seen::Unrestricted))
}

/// None for a 404, which names nobody.
fn seen_in(answer: Answer, side: &str) -> Result<Option<Seen>, ApiError> {
    let user = answer.parse().ok().and_then(|review: SelfSubjectReview| review.status?.user_info);
    Ok(Some(match (answer.code, user, refused_user(&answer.message())) {
        (StatusCode::OK | StatusCode::CREATED, Some(UserInfo { username: Some(name), groups, .. }), _) => {
            Seen::User { name, groups: Some(groups.unwrap_or_default()) }
        }
        (StatusCode::UNAUTHORIZED, ..) => Seen::Unauthorized,
        (StatusCode::FORBIDDEN, _, Some(name)) => Seen::User { name, groups: None },
        (StatusCode::NOT_FOUND, ..) => return Ok(None),
        _ => return Err(ApiError::unusable(format!("the {side} does not say who calls: it answered {answer}"))),
    }))
}

/// From `... is forbidden: User "name" cannot ...`.
fn refused_user(message: &str) -> Option<String> {
    let (_, quoted) = message.split_once("forbidden: User ")?;
    String::deserialize(&mut serde_json::Deserializer::from_str(quoted)).ok()
}
