//! The one place where a failure becomes a `Status` for the client and a line for the log.

use http::{Method, Response, StatusCode};
use tracing::{info, warn};

use super::record::Record;
use crate::access::audit::Unwritable;
use crate::api::status::Status;
use crate::authn::{Jwt, Reason, Refusal};
use crate::body::{BodyError, ReplyBody};
use crate::clusters;
use crate::compat::RepairError;
use crate::limits::{BudgetError, Resource};
use crate::telemetry::log::{clip, is_within_rate};
use crate::upstream::UpstreamError;

pub enum Failure {
    BadRequest(String),
    Connect,
    /// For a path that the gateway answers itself.
    OnlyGet,
    HeadersTooLarge,
    NoCluster,
    Refused(Refusal),
    ClusterNotRunning(clusters::Status),
    Evicted,
    Upstream(UpstreamError),
    /// The upstream answered 401 to the proxy's own credential.
    ProxyNotAccepted,
    BadReply(String),
    Budget(BudgetError),
    /// The audit log can't take the request's events.
    Unaudited,
}

impl Failure {
    pub fn into_response(self, record: &mut Record) -> Response<ReplyBody> {
        let follows_login = matches!(&self, Self::Refused(refusal) if refusal.reason.follows_login());
        let status = self.report(record);
        record.refused(&status);
        let mut response = if follows_login { record.printed.response(status) } else { status.into_response() };
        // Over HTTP/2 clients would take the body for a protocol error.
        if record.method == Method::HEAD {
            response.body_mut().clear();
        }
        response.map(ReplyBody::whole)
    }

    fn report(self, record: &Record) -> Status {
        if let Self::Budget(BudgetError::OverShare(resource)) = self {
            record.meter.throttled(resource.label(), "refused");
        }
        let is_about_credentials = matches!(self, Self::Refused(_));
        let (reason, status, detail) = self.describe(record);
        if !is_about_credentials {
            record.meter.failure(reason);
        }
        if is_within_rate(record.meter, reason) {
            let (cluster, client, code) = (record.meter.cluster(), record.client, status.code.as_u16());
            let (agent, detail) = (record.user_agent(), detail.as_deref().unwrap_or(&status.message));
            let (user, detail) = (record.user(), clip(detail));
            let jwt = record.refused_token.as_ref().and_then(Jwt::parse);
            let claims = ["iss", "sub"].map(|claim| jwt.as_ref()?.text(claim));
            let [unverified_issuer, unverified_subject] = claims.each_ref().map(|claim| claim.as_deref().map(clip));
            if status.code.is_server_error() {
                warn!(cluster, %client, user, agent, code, reason, detail, unverified_issuer, unverified_subject, "request failed");
            } else {
                info!(cluster, %client, user, agent, code, reason, detail, unverified_issuer, unverified_subject, "request refused");
            }
        }
        status
    }

    /// The reason's label, what the client is told, and what only the log is told.
    fn describe(self, record: &Record) -> (&'static str, Status, Option<String>) {
        let safe_to_repeat = record.effect.as_ref().is_none_or(|effect| !effect.is_possible());
        let status = |code, message: &str| Status { code, message: format!("vestibule: {message}") };
        match self {
            Self::Refused(Refusal { reason, detail }) => {
                let message = match reason {
                    Reason::ImpersonationForbidden => detail.clone(),
                    Reason::NotGranted | Reason::BindingFailed => format!("vestibule: {detail}"),
                    _ if reason.code() == StatusCode::UNAUTHORIZED => format!("Unauthorized: {}", reason.message()),
                    _ => format!("vestibule: {}", reason.message()),
                };
                (reason.label(), Status { code: reason.code(), message }, Some(detail))
            }
            Self::BadRequest(problem) => ("bad_request", status(StatusCode::BAD_REQUEST, &problem), None),
            Self::Connect => {
                let message = "CONNECT is not served; use the proxy as the kubeconfig's server, not as its proxy-url";
                ("bad_request", status(StatusCode::METHOD_NOT_ALLOWED, message), None)
            }
            Self::OnlyGet => ("bad_request", status(StatusCode::METHOD_NOT_ALLOWED, "this path takes only GET"), None),
            Self::HeadersTooLarge => {
                let message = "the request's headers are larger than --max-header-size";
                ("max_header_size", status(StatusCode::REQUEST_HEADER_FIELDS_TOO_LARGE, message), None)
            }
            Self::NoCluster => {
                let message = "no cluster has this server name or path prefix; check the kubeconfig's server";
                ("no_cluster", status(StatusCode::NOT_FOUND, message), None)
            }
            // No credential can be checked without the cluster, so every caller is a stranger here.
            Self::ClusterNotRunning(why) => {
                ("cluster_not_running", status(StatusCode::SERVICE_UNAVAILABLE, &why.summary()), Some(why.reason))
            }
            Self::Unaudited => {
                let message = "the audit log can't take this request's event, so nothing was done; try again";
                ("audit_log", status(StatusCode::SERVICE_UNAVAILABLE, message), None)
            }
            Self::Evicted if !safe_to_repeat => {
                let message = "--memory-budget is full, and the request made no progress; it may have taken effect";
                ("memory_budget", status(StatusCode::BAD_GATEWAY, message), None)
            }
            Self::Evicted => {
                let message = "--memory-budget is full, and the request made no progress; try again";
                ("memory_budget", status(StatusCode::TOO_MANY_REQUESTS, message), None)
            }
            Self::Upstream(UpstreamError::Unreachable(cause)) if !safe_to_repeat => {
                let message = "the API server can no longer be reached, and the request may have taken effect";
                ("upstream_unreachable", status(StatusCode::BAD_GATEWAY, message), Some(cause))
            }
            // Directly, the command would fail at once and know why. After a 503 it would keep trying.
            Self::Upstream(UpstreamError::Unreachable(cause)) if record.is_owners => {
                ("upstream_unreachable", status(StatusCode::BAD_GATEWAY, &cause), Some(cause))
            }
            Self::Upstream(UpstreamError::Unreachable(cause)) => {
                let message = "the API server can't be reached; try again";
                ("upstream_unreachable", status(StatusCode::SERVICE_UNAVAILABLE, message), Some(cause))
            }
            // A 503 would make client-go send the write again.
            Self::Upstream(UpstreamError::Interrupted(cause)) if !safe_to_repeat => {
                let message = "the connection to the API server broke, and the request may have taken effect";
                ("upstream_interrupted", status(StatusCode::BAD_GATEWAY, message), Some(cause))
            }
            Self::Upstream(UpstreamError::Interrupted(cause)) => {
                let message = "the connection to the API server broke; try again";
                ("upstream_interrupted", status(StatusCode::SERVICE_UNAVAILABLE, message), Some(cause))
            }
            Self::ProxyNotAccepted => {
                let message = "the API server does not accept the proxy's own credential; yours is fine";
                let fix = "the upstream answered 401 to the proxy. Fix: check the front-proxy pair against the upstream's \
                           --requestheader-client-ca-file, or the credential in --kubeconfig; run `vestibule doctor`";
                ("upstream_refused_proxy", status(StatusCode::SERVICE_UNAVAILABLE, message), Some(fix.into()))
            }
            Self::BadReply(problem) if safe_to_repeat && !record.method.is_safe() => {
                let message =
                    "a reply of the API server can't be used, and nothing was written; the proxy's log says why";
                ("bad_reply", status(StatusCode::SERVICE_UNAVAILABLE, message), Some(problem))
            }
            Self::BadReply(problem) if record.user().is_none() => {
                let message = "the API server's reply can't be passed on; the proxy's log says why";
                ("bad_reply", status(StatusCode::BAD_GATEWAY, message), Some(problem))
            }
            Self::BadReply(problem) => {
                let message = format!("the API server's reply can't be passed on: {problem}");
                ("bad_reply", status(StatusCode::BAD_GATEWAY, &message), None)
            }
            Self::Budget(error @ BudgetError::TooLarge(_)) => {
                let message = format!("{error}; list in pages with limit=500, ask for JSON, or raise the budget");
                ("memory_budget", status(StatusCode::INSUFFICIENT_STORAGE, &message), None)
            }
            Self::Budget(error @ BudgetError::OverShare(resource)) => {
                let (code, fix) = match safe_to_repeat {
                    true => (StatusCode::TOO_MANY_REQUESTS, "try again"),
                    false => (StatusCode::BAD_GATEWAY, "the request may have taken effect"),
                };
                let reason = match resource {
                    Resource::Memory | Resource::Backlog | Resource::Caches => "memory_budget",
                    Resource::Requests => "max_requests",
                    Resource::Streams => "max_streams",
                    Resource::Connections => "max_connections",
                };
                (reason, status(code, &format!("{error}; {fix}")), None)
            }
        }
    }
}

impl From<Refusal> for Failure {
    fn from(refusal: Refusal) -> Self {
        Self::Refused(refusal)
    }
}

impl From<Unwritable> for Failure {
    fn from(_: Unwritable) -> Self {
        Self::Unaudited
    }
}

impl From<BudgetError> for Failure {
    fn from(error: BudgetError) -> Self {
        Self::Budget(error)
    }
}

impl From<RepairError> for Failure {
    fn from(error: RepairError) -> Self {
        match error {
            RepairError::RequestBody => Self::BadRequest(error.to_string()),
            RepairError::Upstream(error) => Self::Upstream(error),
            RepairError::ReplyBody(BodyError::Upstream(cause)) => Self::Upstream(UpstreamError::Interrupted(cause)),
            RepairError::ReplyBody(other) => Self::BadReply(other.to_string()),
            RepairError::Budget(error) => Self::Budget(error),
        }
    }
}
