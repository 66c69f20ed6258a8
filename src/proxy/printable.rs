//! Makes kubectl print why somebody who has logged in is not served.
//!
//! Its first request is for discovery or OpenAPI. There client-go does not read a `Status`, and reports "unknown" or
//! that the resource does not exist.

use bytes::Bytes;
use http::header::{ACCEPT, CONTENT_TYPE, RETRY_AFTER, WARNING, X_CONTENT_TYPE_OPTIONS};
use http::{HeaderMap, HeaderValue, Response};

use crate::api::route::Route;
use crate::api::status::Status;

/// Where a client looks for the reason of a refusal.
#[derive(Clone, Copy, Default)]
pub enum Printed {
    #[default]
    Status,
    /// client-go, since it asks for aggregated discovery, makes a plain text the error's message.
    Text,
    /// The `Status` stays for those who read it, and kubectl prints a `Warning` whatever it does with the error.
    Warning,
}

impl Printed {
    pub fn by(route: &Route, headers: &HeaderMap) -> Self {
        let accept = headers.get(ACCEPT).and_then(|accept| accept.to_str().ok()).unwrap_or_default();
        match route.resource() {
            Some(_) => Self::Status,
            None if accept.contains("g=apidiscovery.k8s.io") => Self::Text,
            None => Self::Warning,
        }
    }

    pub fn response(self, status: Status) -> Response<Bytes> {
        // A user's name and a tenant's words are in the message, and a terminal shows it.
        let text: String = status.message.chars().filter(|c| !c.is_control()).collect();
        let mut response = status.into_response();
        let headers = response.headers_mut();
        // Asking again does not help, and client-go would do so for a minute before it prints anything.
        headers.remove(RETRY_AFTER);
        match self {
            Self::Status => {}
            Self::Text => {
                headers.insert(CONTENT_TYPE, HeaderValue::from_static("text/plain; charset=utf-8"));
                headers.insert(X_CONTENT_TYPE_OPTIONS, HeaderValue::from_static("nosniff"));
                *response.body_mut() = text.into();
            }
            Self::Warning => {
                let quoted = text.replace('\\', "\\\\").replace('"', "\\\"");
                headers.extend(HeaderValue::try_from(format!("299 - \"{quoted}\"")).map(|value| (WARNING, value)));
            }
        }
        response
    }
}
