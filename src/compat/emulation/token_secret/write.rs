//! A write of an account as it has reached this repair, which may have to send it more than once.

use bytes::Bytes;
use http::HeaderValue;
use http::header::CONTENT_TYPE;
use serde_json::{Value, json};

use crate::api::media::Format;
use crate::api::route::Verb;
use crate::compat::removed_apis::fields::Fields;
use crate::compat::removed_apis::patch::PatchType;
use crate::compat::removed_apis::request;
use crate::compat::removed_apis::schema::Message;
use crate::compat::removed_apis::serve::exchange::{Exchange, JSON, Outcome};
use crate::compat::removed_apis::status_error::StatusError;

pub struct Write {
    pub body: Bytes,
    format: Option<Format>,
    content_type: Option<HeaderValue>,
    pub patch_type: Option<PatchType>,
}

impl Write {
    pub async fn of(exchange: &mut Exchange<'_>) -> Outcome<Self> {
        Ok(Self {
            body: exchange.body().await?,
            format: exchange.body_format(),
            content_type: exchange.request.headers.get(CONTENT_TYPE).cloned(),
            patch_type: exchange.patch_type().filter(|_| exchange.call.route.verb() == Verb::Patch),
        })
    }

    pub fn parse(&self) -> Result<Value, StatusError> {
        match self.patch_type {
            Some(patch_type) => patch_type.parse(&self.body),
            None => request::parse(&self.body, self.format, message()),
        }
    }

    /// Makes the request carry the write as it came.
    pub fn restore(&self, exchange: &mut Exchange) {
        exchange.request.headers.extend(self.content_type.clone().map(|given| (CONTENT_TYPE, given)));
        exchange.set_body(None, self.body.clone());
    }

    /// Makes the request carry `body`, which is a merge patch if the write is a patch other than an apply.
    pub fn replace(&self, exchange: &mut Exchange, body: &Value) {
        let media_type = match self.patch_type {
            None => JSON,
            Some(PatchType::Apply) => PatchType::Apply.media_type(),
            Some(_) => PatchType::Merge.media_type(),
        };
        exchange.set_body(Some(media_type), exchange.charged(body.to_string().into()));
    }
}

pub fn message() -> Option<&'static Message> {
    Message::of_kind("v1", "ServiceAccount")
}

/// Adds a Secret to those that an account lists. Any other shape is left for the upstream to refuse.
pub fn list_secret(account: &mut Value, secret: &str) {
    account.put_default("secrets", json!([]));
    if let Some(Value::Array(secrets)) = account.get_mut("secrets") {
        secrets.push(json!({"name": secret}));
    }
}
