//! Why a caller is not let in.

use http::StatusCode;
use tokio::task::JoinError;

use crate::apiserver::ApiError;

/// The caller is told the reason. The detail is for the log, and never holds a token.
#[derive(Clone, Debug)]
pub struct Refusal {
    pub reason: Reason,
    pub detail: String,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Reason {
    NoCredential,
    Certificate,
    TokenTooLarge,
    Malformed,
    Signature,
    UnknownKey,
    Issuer,
    Audience,
    Expired,
    NotYetValid,
    AccountGone,
    PodGone,
    /// A TokenReview said no.
    Denied,
    /// The request lacks the secret of `vestibule run`.
    NotOwner,
    HostNotAllowed,
    /// A mapping or a rule of the authentication configuration failed.
    Rule,
    ReservedName,
    ClusterNotAllowed,
    /// The host's RBAC gives the person no role in the vcluster.
    NotGranted,
    /// The binding that would give a person's role its rights can't be written.
    BindingFailed,
    /// `--authenticators` leaves out this kind of credential.
    SwitchedOff,
    UncarriableName,
    ImpersonationForbidden,
    Throttled,
    /// An apiserver or an OpenID provider could not be asked.
    Unavailable,
    /// The upstream takes no TokenReview from the proxy, so nothing tells which audiences it accepts.
    AudiencesUnknown,
    /// A list of clusters would be missing some.
    ListIncomplete,
}

impl Reason {
    pub fn because(self, detail: impl Into<String>) -> Refusal {
        Refusal { reason: self, detail: detail.into() }
    }

    /// For logs and metrics.
    pub fn label(self) -> &'static str {
        self.texts().0
    }

    /// For the caller.
    pub fn message(self) -> &'static str {
        self.texts().1
    }

    pub fn code(self) -> StatusCode {
        match self {
            Self::HostNotAllowed | Self::ClusterNotAllowed | Self::NotGranted | Self::ImpersonationForbidden => {
                StatusCode::FORBIDDEN
            }
            Self::Throttled => StatusCode::TOO_MANY_REQUESTS,
            Self::Unavailable | Self::AudiencesUnknown | Self::BindingFailed | Self::ListIncomplete => {
                StatusCode::SERVICE_UNAVAILABLE
            }
            _ => StatusCode::UNAUTHORIZED,
        }
    }

    /// Whether the credential is good, and the request is refused all the same until somebody changes a rule.
    pub fn follows_login(self) -> bool {
        matches!(self, Self::HostNotAllowed | Self::ClusterNotAllowed | Self::NotGranted | Self::BindingFailed)
    }

    pub(super) fn method(self) -> &'static str {
        match self {
            Self::NoCredential => "none",
            Self::Certificate => "certificate",
            _ => "token",
        }
    }

    fn texts(self) -> (&'static str, &'static str) {
        match self {
            Self::NoCredential => {
                ("no_credential", "no credential arrived; send a bearer token or a client certificate")
            }
            Self::Certificate => ("certificate", "the client certificate is not valid for this cluster"),
            Self::TokenTooLarge => ("token_too_large", "the token is larger than --max-token-size"),
            Self::Malformed => ("malformed", "the token is malformed"),
            Self::Signature => ("signature", "the token's signature is wrong"),
            Self::UnknownKey => ("unknown_key", "the token is signed by an unknown key; is it another cluster's?"),
            Self::Issuer => ("issuer", "the token's issuer is not accepted"),
            Self::Audience => ("audience", "the token's audience is not accepted"),
            Self::Expired => ("expired", "the token has expired"),
            Self::NotYetValid => ("not_yet_valid", "the token is not valid yet"),
            Self::AccountGone => ("account_gone", "the token's service account is gone"),
            Self::PodGone => ("pod_gone", "the token's pod is gone"),
            Self::Denied => ("denied", "the token was reviewed and not accepted"),
            Self::NotOwner => (
                "not_owner",
                "`vestibule run` takes only the token in the kubeconfig that it has written, and no certificate",
            ),
            Self::HostNotAllowed => ("host_not_allowed", "this user of the host cluster is not allowed in"),
            Self::Rule => {
                ("rule", "the token's claims do not meet the rules for its issuer; the proxy's log says which")
            }
            Self::ReservedName => ("reserved_name", "the token yields a user or group name that is reserved"),
            Self::ClusterNotAllowed => ("cluster_not_allowed", "this user is not allowed into this cluster"),
            Self::NotGranted => ("not_granted", "the host grants this user no access to this cluster"),
            Self::BindingFailed => ("binding_failed", "the gateway can't keep the binding for this user's role"),
            Self::SwitchedOff => ("switched_off", "this kind of credential is not accepted here"),
            Self::UncarriableName => {
                ("uncarriable_name", "a name in the identity can't be carried in a header exactly")
            }
            Self::ImpersonationForbidden => ("impersonation_forbidden", "the caller may not impersonate that identity"),
            Self::Throttled => ("throttled", "too many unknown callers are being checked; try again"),
            Self::Unavailable => ("unavailable", "the credential can't be checked right now; the proxy's log says why"),
            Self::ListIncomplete => {
                ("list_incomplete", "the list of clusters can't be completed; the proxy's log says why")
            }
            Self::AudiencesUnknown => (
                "audiences_unknown",
                "the API server can't be asked which audiences it accepts. Fix: bind the ClusterRole \
                 system:auth-delegator to the proxy's user, or give the proxy the server's --api-audiences",
            ),
        }
    }
}

impl From<ApiError> for Refusal {
    fn from(error: ApiError) -> Self {
        Reason::Unavailable.because(error.detail)
    }
}

impl From<JoinError> for Refusal {
    fn from(_: JoinError) -> Self {
        Reason::Unavailable.because("the check was cancelled")
    }
}
