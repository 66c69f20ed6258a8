//! Turns a request's credentials into a caller, or into the reason why not.

mod api;
mod caller;
mod certificate;
mod claims;
pub mod diagnosis;
mod digest;
mod existence;
mod host;
mod impersonation;
mod index;
mod judges;
mod jwt;
mod key;
mod keyring;
mod lobby;
mod passthrough;
mod refusal;
mod review_cache;
mod reviewer;
mod tokens;

use std::net::IpAddr;
use std::sync::Arc;

use http::StatusCode;

use self::api::Api;
pub use self::caller::Caller;
use self::certificate::Certificates;
pub use self::certificate::PeerCertificates;
pub use self::existence::Revocation;
use self::impersonation::Impersonation;
use self::lobby::{Lobby, Seat};
use self::passthrough::{Passthrough, Unjudged};
pub use self::refusal::{Reason, Refusal};
use self::tokens::Tokens;
use crate::config::{Authentication, SetupError};
use crate::credentials::Token;
use crate::identity::{Carrier, Identity};
use crate::telemetry::Meter;

/// One cluster's judge of callers. Nothing that it learns is shared with another cluster.
pub struct Authenticator {
    mode: Mode,
    anonymous_everywhere: bool,
    lobby: Lobby,
    meter: Meter,
}

enum Mode {
    Judging { certificates: Option<Certificates>, tokens: Box<Tokens>, impersonation: Impersonation },
    Passthrough(Passthrough),
}

/// What a request brings to the door.
pub struct Presented<'a> {
    pub certificates: Option<&'a PeerCertificates>,
    pub token: Result<Option<Token>, Refusal>,
    pub client: IpAddr,
    pub wants_public_path: bool,
}

pub enum Admitted {
    Anonymous {
        _seat: Seat,
    },
    Identified(Arc<Caller>),
    /// A token for the upstream to judge.
    Unjudged(Unjudged),
}

impl Authenticator {
    pub fn judging(
        config: &Authentication,
        carrier: Carrier,
        upstream: kube::Client,
        host: Option<kube::Client>,
        meter: Meter,
    ) -> Result<Self, SetupError> {
        let upstream = Api::new("upstream", upstream, config.review_timeout, meter);
        let host = host.map(|client| Api::new("host", client, config.review_timeout, meter));
        let certificates = config.client_ca_file.clone().map(|path| Certificates::start(path, carrier, meter));
        let mode = Mode::Judging {
            certificates: certificates.transpose()?,
            impersonation: Impersonation::new(upstream.clone(), config),
            tokens: Box::new(Tokens::start(config, carrier, upstream, host)?),
        };
        Ok(Self { mode, anonymous_everywhere: config.anonymous, lobby: Lobby::new(config), meter })
    }

    pub fn passthrough(config: &Authentication, meter: Meter) -> Self {
        let mode = Mode::Passthrough(Passthrough::new(config));
        Self { mode, anonymous_everywhere: config.anonymous, lobby: Lobby::new(config), meter }
    }

    /// Whether tokens can be judged.
    pub fn is_ready(&self) -> bool {
        match &self.mode {
            Mode::Judging { tokens, .. } => tokens.is_ready(),
            Mode::Passthrough(_) => true,
        }
    }

    pub async fn authenticate(&self, presented: Presented<'_>) -> Result<Admitted, Refusal> {
        let outcome = self.judge(presented).await;
        match &outcome {
            Ok(Admitted::Anonymous { .. }) => self.meter.authentication("none", "accepted"),
            Ok(Admitted::Identified(caller)) => self.meter.authentication(caller.method, "accepted"),
            Ok(Admitted::Unjudged(_)) => self.meter.authentication("passthrough", "accepted"),
            Err(refusal) => self.meter.authentication(refusal.reason.method(), refusal.reason.label()),
        }
        outcome
    }

    async fn judge(&self, presented: Presented<'_>) -> Result<Admitted, Refusal> {
        let by_certificate = match (&self.mode, presented.certificates) {
            (Mode::Judging { certificates: Some(ours), .. }, Some(theirs)) => Some(ours.authenticate(theirs)),
            _ => None,
        };
        match (by_certificate, presented.token) {
            (Some(Ok(caller)), _) => Ok(Admitted::Identified(caller)),
            (_, Ok(Some(token))) => match &self.mode {
                Mode::Judging { tokens, .. } => {
                    tokens.authenticate(&token, presented.client).await.map(Admitted::Identified)
                }
                Mode::Passthrough(passthrough) => passthrough.admit(token).await.map(Admitted::Unjudged),
            },
            (_, Err(refusal)) | (Some(Err(refusal)), _) => Err(refusal),
            (None, Ok(None)) if self.anonymous_everywhere || presented.wants_public_path => {
                Ok(Admitted::Anonymous { _seat: self.lobby.seat().await? })
            }
            (None, Ok(None)) if presented.certificates.is_some() => Err(Reason::NoCredential.because(
                "the client sent a certificate and no token, but certificates count only with --client-ca-file, \
                 and never with --identity=passthrough",
            )),
            (None, Ok(None)) => Err(Reason::NoCredential.because(
                "the request has no bearer token and no client certificate; \
                 an ingress that terminates TLS drops client certificates, so use a token or TLS passthrough",
            )),
        }
    }

    /// Checks that `caller` may act as `target`, for when the upstream can't: it would check the proxy's rights.
    pub async fn may_impersonate(&self, caller: &Identity, target: &Identity) -> Result<(), Refusal> {
        match &self.mode {
            Mode::Judging { impersonation, .. } => impersonation.authorize(caller, target).await,
            Mode::Passthrough(_) => Err(Reason::ImpersonationForbidden.because("the caller is not known")),
        }
    }

    /// Resolves when the caller's pod or account is deleted. None if the proxy would not learn of that.
    pub fn revocation(&self, admitted: &Admitted) -> Option<Revocation> {
        match (&self.mode, admitted) {
            (Mode::Judging { tokens, .. }, Admitted::Identified(caller)) => tokens.revocation(caller),
            _ => None,
        }
    }

    /// Learns from the upstream's answer what it thinks of a token that was passed through.
    pub fn observe(&self, admitted: &Admitted, status: StatusCode) {
        if let (Mode::Passthrough(passthrough), Admitted::Unjudged(unjudged)) = (&self.mode, admitted) {
            passthrough.observe(unjudged, status);
        }
    }
}

impl Admitted {
    /// For choosing who gets links, and for logs. A passed-through token's is only what the token claims.
    pub fn identity(&self) -> Option<&Identity> {
        match self {
            Self::Anonymous { .. } => None,
            Self::Identified(caller) => Some(&caller.identity),
            Self::Unjudged(unjudged) => unjudged.claimed.as_deref(),
        }
    }
}
