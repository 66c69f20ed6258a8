//! Calls to an OpenID provider. They carry no credential, so they alone follow redirects.

use bytes::Bytes;
use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use http::header::{ACCEPT, RETRY_AFTER};
use http::{Request, Response, StatusCode, Uri};
use http_body_util::{BodyExt, Empty};
use serde::de::DeserializeOwned;
use tower::{ServiceExt, service_fn};
use tower_http::decompression::Decompression;
use tower_http::follow_redirect::FollowRedirect;
use tower_http::follow_redirect::policy::Limited;

use super::answer::{Answer, within};
use super::error::{ApiError, ErrorKind, retry_after};
use crate::error::BoxError;
use crate::limits::memory::Memory;
use crate::upstream::OwnBody;
use crate::upstream::fetch::{self, Misconfigured, TIMEOUT};

/// After inflating. Keys with their certificate chains take about 2 KiB each.
const LARGEST_DOCUMENT: usize = 1 << 20;
const MOST_REDIRECTS: usize = 5;

/// A public JSON document, from a server that `authorities` vouch for, or else the system's.
///
/// An error is [`ErrorKind::Unusable`] if the settings are at fault, and of another kind if the provider is down.
pub async fn get<T: DeserializeOwned>(url: &Uri, authorities: Option<&[Vec<u8>]>) -> Result<T, ApiError> {
    let reading = async {
        let request = Request::get(url).header(ACCEPT, "application/json, */*").body(Empty::new());
        let response = send(request.map_err(BoxError::from)?, authorities).await;
        let response = response.map_err(|error| match error.downcast::<Misconfigured>() {
            Ok(fault) => ApiError::unusable(fault.to_string()),
            Err(other) => other.into(),
        })?;
        match response.status() {
            StatusCode::OK => Answer::read(response, LARGEST_DOCUMENT, &Memory::default()).await?.parse(),
            code if code.is_redirection() => {
                Err(ApiError::unusable(format!("it redirects more than {MOST_REDIRECTS} times, or to no URL")))
            }
            code @ StatusCode::TOO_MANY_REQUESTS => {
                let retry_after = Some(retry_after(response.headers().get(RETRY_AFTER)));
                let kind = ErrorKind::Status { code: code.as_u16(), name: String::new(), retry_after };
                Err(ApiError { kind, detail: format!("it answers {code}") })
            }
            code if code.is_server_error() || code == StatusCode::REQUEST_TIMEOUT => {
                Err(ApiError::unanswered(format!("it answers {code}")))
            }
            code => Err(ApiError::unusable(format!("it answers {code}"))),
        }
    };
    within(TIMEOUT, reading).await.flatten().map_err(|error| error.context(format_args!("get {url}")))
}

fn send(
    request: Request<Empty<Bytes>>,
    authorities: Option<&[Vec<u8>]>,
) -> BoxFuture<'_, Result<Response<OwnBody>, BoxError>> {
    let https = service_fn(move |request| fetch::send(request, authorities));
    let client = Decompression::new(FollowRedirect::with_policy(https, Limited::new(MOST_REDIRECTS)));
    client.map_response(|response| response.map(BodyExt::boxed_unsync)).oneshot(request).boxed()
}
