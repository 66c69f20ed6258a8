//! What can be told about who calls, and as whom.

use http::{HeaderMap, HeaderValue, StatusCode};

use crate::api::identity::{IMPERSONATE_USER, Identity};
use crate::authn::{Admitted, CallerSource};

/// Whether a caller is surely one of the cluster's own service accounts. A certificate with such a name is none.
pub fn is_own_service_account(admitted: &Admitted) -> bool {
    let is_account = || admitted.identity().is_some_and(|identity| identity.as_service_account().is_some());
    match admitted {
        Admitted::Identified(caller) => match caller.source {
            CallerSource::ServiceAccount => true,
            CallerSource::UpstreamReview => is_account(),
            CallerSource::Certificate | CallerSource::Oidc | CallerSource::HostReview => false,
        },
        Admitted::Forwarded(forwarded) => forwarded.was_accepted() && is_account(),
        Admitted::Anonymous { .. } | Admitted::Owner => false,
    }
}

/// Whether only an authenticated request gets this answer. A 400 for a malformed `timeout`, for one, comes earlier.
pub fn confirms_token(code: StatusCode) -> bool {
    matches!(code.as_u16(), 101 | 200..300 | 304 | 403..=406 | 409 | 410 | 415 | 422)
}

pub fn impersonated(headers: &HeaderMap) -> Option<Identity> {
    let user = headers.get(IMPERSONATE_USER)?;
    let asked = Identity::take_impersonated(&mut headers.clone()).unwrap_or_else(|_| {
        // An apiserver takes bytes that are no text, which must not hide what it was asked for.
        let text = |value: &HeaderValue| String::from_utf8_lossy(value.as_bytes()).into_owned();
        let groups = headers.get_all("impersonate-group").iter().map(text).collect();
        Some(Identity { username: text(user), groups, ..Identity::default() })
    });
    asked.map(Identity::impersonated)
}
