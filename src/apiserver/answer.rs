//! A reply that is read whole, within bounds of size and time.

use std::fmt;
use std::time::Duration;

use http::{Response, StatusCode};
use http_body_util::BodyExt;
use serde::Deserialize;
use serde::de::DeserializeOwned;

use super::error::ApiError;
use crate::limits::memory::{Footprint, Memory};
use crate::upstream::OwnBody;

pub struct Answer {
    pub code: StatusCode,
    body: Vec<u8>,
    _footprint: Footprint,
}

/// The parts of a `Status` that are used.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Status {
    pub message: String,
    pub details: Details,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Details {
    pub name: String,
    pub kind: String,
}

impl Answer {
    pub(super) async fn read(response: Response<OwnBody>, largest: usize, memory: &Memory) -> Result<Self, ApiError> {
        let (code, mut frames) = (response.status(), response.into_body());
        let (mut body, mut footprint) = (Vec::new(), memory.charge());
        while let Some(frame) = frames.frame().await {
            let chunk = frame?.into_data().unwrap_or_default();
            if body.len() + chunk.len() > largest {
                return Err(ApiError::unusable(format!("its answer is larger than {} KiB", largest >> 10)));
            }
            body.extend_from_slice(&chunk);
            if !footprint.resize(body.capacity()) {
                return Err(ApiError::unusable("its answer does not fit the cluster's share of --memory-budget"));
            }
        }
        Ok(Self { code, body, _footprint: footprint })
    }

    /// serde's message is dropped, since it may quote the answer, and that may hold a token.
    pub fn parse<T: DeserializeOwned>(&self) -> Result<T, ApiError> {
        serde_json::from_slice(&self.body).map_err(|_| ApiError::unusable("its answer is not the expected JSON"))
    }

    /// An error that is no `Status`, such as an ingress's, has its text for a message.
    pub fn status(&self) -> Status {
        let text = || String::from_utf8_lossy(&self.body).trim().into();
        self.parse().unwrap_or_else(|_| Status { message: text(), ..Status::default() })
    }

    /// Empty unless the answer is a `Status`.
    pub fn message(&self) -> String {
        self.parse::<Status>().unwrap_or_default().message
    }
}

impl fmt::Display for Answer {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(format!("{} {}", self.code.as_u16(), self.message()).trim_end())
    }
}

pub(super) async fn within<T>(limit: Duration, call: impl Future<Output = T>) -> Result<T, ApiError> {
    let answer = tokio::time::timeout(limit, call).await;
    answer.map_err(|_| ApiError::unanswered(format!("no answer within {limit:?}")))
}
