//! Why one of the proxy's own calls failed.

use std::time::Duration;

use http::HeaderValue;

use crate::error::BoxError;
use crate::telemetry::log::describe;

const USUAL_RETRY_AFTER: Duration = Duration::from_secs(1);
const LONGEST_RETRY_AFTER: Duration = Duration::from_secs(60);

/// The detail is safe to log.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{detail}")]
pub struct ApiError {
    pub kind: ErrorKind,
    pub detail: String,
}

#[derive(Clone, Debug, PartialEq)]
pub enum ErrorKind {
    Unanswered,
    /// The server answered, with something malformed, unexpected or too large.
    Unusable,
    Status {
        code: u16,
        /// The object that the `Status` is about.
        name: String,
        retry_after: Option<Duration>,
    },
}

impl ApiError {
    pub fn unanswered(cause: impl Into<String>) -> Self {
        Self { kind: ErrorKind::Unanswered, detail: cause.into() }
    }

    pub fn unusable(cause: impl Into<String>) -> Self {
        Self { kind: ErrorKind::Unusable, detail: cause.into() }
    }

    /// Puts what was attempted before the cause.
    pub fn context(self, attempt: impl std::fmt::Display) -> Self {
        Self { detail: format!("{attempt}: {}", self.detail), ..self }
    }

    pub fn code(&self) -> Option<u16> {
        match self.kind {
            ErrorKind::Status { code, .. } => Some(code),
            _ => None,
        }
    }

    pub fn is_answer(&self) -> bool {
        self.kind != ErrorKind::Unanswered
    }

    /// How long a 429 asks the proxy to wait.
    pub fn retry_after(&self) -> Option<Duration> {
        match self.kind {
            ErrorKind::Status { retry_after, .. } => retry_after,
            _ => None,
        }
    }
}

impl From<BoxError> for ApiError {
    fn from(error: BoxError) -> Self {
        Self::unanswered(describe(&*error))
    }
}

/// An apiserver writes seconds. A date, which an ingress may write, counts as the usual second.
pub(super) fn retry_after(header: Option<&HeaderValue>) -> Duration {
    let seconds = header.and_then(|value| value.to_str().ok()?.parse().ok());
    seconds.map_or(USUAL_RETRY_AFTER, Duration::from_secs).clamp(USUAL_RETRY_AFTER, LONGEST_RETRY_AFTER)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_retry_after_is_followed_within_bounds() {
        for (header, seconds) in [("7", 7), ("0", 1), ("-1", 1), ("86400", 60), ("Fri, 31 Dec 1999 23:59:59 GMT", 1)] {
            assert_eq!(retry_after(Some(&HeaderValue::from_static(header))).as_secs(), seconds, "{header}");
        }
        assert_eq!(retry_after(None).as_secs(), 1);
    }
}
