//! The proxy's own calls to an apiserver, under its own name and over its own connections.

use std::sync::Arc;

use bytes::Bytes;
use http::header::{AUTHORIZATION, USER_AGENT};
use http::{HeaderValue, Request, Response};
use http_body_util::{BodyExt, Either, Full, Limited};
use kube::client::Body;
use tower::ServiceBuilder;

use super::client::Upstream;
use super::error::BoxError;
use super::outbound::{Outbound, Pool};
use super::request_body::RequestBody;
use super::response_body::ResponseBody;
use crate::api::credentials::redact;
use crate::api::headers::ForwardedHeaders;
use crate::telemetry::log::describe;

const AGENT: HeaderValue = HeaderValue::from_static(concat!("vestibule/", env!("CARGO_PKG_VERSION")));
/// kube holds a reply whole, and one tenant's apiserver must not be able to fill the process's memory.
const LARGEST_REPLY: usize = 64 * 1024 * 1024;

/// Why one of these calls failed, in words that are safe to log.
pub enum CallError {
    Status(Box<kube::core::Status>),
    /// serde's message is dropped, since it may quote the answer, and that may hold a token.
    UnexpectedAnswer,
    Unanswered(String),
}

impl From<kube::Error> for CallError {
    fn from(error: kube::Error) -> Self {
        match error {
            kube::Error::Api(status) => Self::Status(status),
            kube::Error::SerdeError(_) => Self::UnexpectedAnswer,
            kube::Error::Service(cause) => Self::Unanswered(describe(&*cause)),
            other => Self::Unanswered(describe(&other)),
        }
    }
}

impl Upstream {
    /// It retries nothing.
    pub fn own_client(self: &Arc<Self>) -> kube::Client {
        let upstream = self.clone();
        let service = ServiceBuilder::new()
            .map_request(|mut request: Request<Body>| {
                request.headers_mut().insert(USER_AGENT, AGENT);
                request
            })
            .service_fn(move |request| send(upstream.clone(), request));
        kube::Client::new(service, "default")
    }
}

async fn send(
    upstream: Arc<Upstream>,
    request: Request<Body>,
) -> Result<Response<Either<Limited<ResponseBody>, Full<Bytes>>>, BoxError> {
    let (head, body) = request.into_parts();
    let path = head.uri.path_and_query().cloned().ok_or("a request without a path")?;
    let is_watch = path.query().is_some_and(|query| query.split('&').any(|pair| pair == "watch=true"));
    let body = RequestBody::whole(body.collect().await?.to_bytes());
    let transport = upstream.transport.share();
    let mut headers = ForwardedHeaders::from(head.headers);
    let channel = transport.authorize(&mut headers).await?;
    let pool = if is_watch { Pool::Watch } else { Pool::Short };
    let authorization = headers.get(AUTHORIZATION).cloned();
    let outbound = Outbound { method: head.method, host: None, path, headers, body, pool };
    let response = channel.send(outbound, None).await?.map(|body| Limited::new(body, LARGEST_REPLY));
    let Some(authorization) = authorization.filter(|_| !response.status().is_success()) else {
        return Ok(response.map(Either::Left));
    };
    // An error's text goes into the log.
    let (head, error) = response.into_parts();
    let token = authorization.as_bytes().splitn(2, |&byte| byte == b' ').nth(1).unwrap_or_default();
    let error = redact(&String::from_utf8_lossy(&error.collect().await?.to_bytes()), token);
    Ok(Response::from_parts(head, Either::Right(error.into())))
}
