//! What a link of the chain is: credentials in, and accepted, refused or "not mine" out.

use std::net::IpAddr;
use std::sync::Arc;

use futures_util::future::BoxFuture;
use tokio::sync::oneshot;

use super::caller::Caller;
use super::forwarded_token::ForwardedToken;
use super::peer_certificates::PeerCertificates;
use super::refusal::Refusal;
use super::token::clock::unix_now;
use super::token::router::BearerToken;
use crate::api::credentials::Token;
use crate::api::identity::Identity;
use crate::limits::Permit;

pub trait Authenticator: Send + Sync {
    /// The outcome, if it can be had without waiting. Every link is asked this before any is asked to
    /// [`authenticate`](Self::authenticate), so that a known credential costs no parsing and no allocation.
    fn cached(&self, credentials: &Credentials) -> Outcome;

    fn authenticate<'a>(&'a self, credentials: &'a Credentials) -> BoxFuture<'a, Outcome>;

    /// Whether it has what it needs from the upstream.
    fn is_ready(&self) -> bool {
        true
    }

    /// Whether a request without a credential may have this path. None if this link has no say in that.
    fn allows_anonymous(&self, _path: &str) -> Option<bool> {
        None
    }

    /// None if this link would not learn that the caller's credential is revoked.
    fn revocation(&self, _caller: &Caller) -> Option<Revocation> {
        None
    }
}

/// All that a request offers as proof of who sends it.
pub struct Credentials<'a> {
    pub(super) certificates: Option<&'a PeerCertificates>,
    /// An error if what was sent in a token's place is none.
    pub(super) token: Result<Option<BearerToken>, Refusal>,
    pub(super) client: IpAddr,
}

pub enum Outcome {
    Accepted(Admitted),
    /// No later link is asked.
    Refused(Refusal),
    NotMine,
}

/// How a request is let in.
pub enum Admitted {
    Anonymous {
        _permit: Permit,
    },
    Identified(Arc<Caller>),
    Forwarded(ForwardedToken),
    /// The command of `vestibule run`, which acts as the kubeconfig's own user.
    Owner,
}

/// Yields a value when the token is revoked. If the sender goes away instead, that says nothing about the token.
pub type Revocation = oneshot::Receiver<Refusal>;

impl<'a> Credentials<'a> {
    pub fn new(
        certificates: Option<&'a PeerCertificates>,
        token: Result<Option<Token>, Refusal>,
        client: IpAddr,
    ) -> Self {
        Self { certificates, token: token.map(|token| token.map(BearerToken::new)), client }
    }

    pub fn into_token(self) -> Option<Token> {
        Some(self.token.ok()??.token)
    }

    pub(super) fn token(&self) -> Option<&BearerToken> {
        self.token.as_ref().ok()?.as_ref()
    }
}

impl From<Result<Option<Arc<Caller>>, Refusal>> for Outcome {
    fn from(verdict: Result<Option<Arc<Caller>>, Refusal>) -> Self {
        match verdict {
            Ok(Some(caller)) => Self::Accepted(Admitted::Identified(caller)),
            Ok(None) => Self::NotMine,
            Err(refusal) => Self::Refused(refusal),
        }
    }
}

impl Admitted {
    /// For choosing repairs, and for logs. A forwarded token's is only what the token claims.
    pub fn identity(&self) -> Option<&Identity> {
        match self {
            Self::Anonymous { .. } | Self::Owner => None,
            Self::Identified(caller) => Some(&caller.identity),
            Self::Forwarded(forwarded) => forwarded.claimed.as_ref().map(|claimed| &claimed.identity),
        }
    }

    /// Whether the request's token is one that the upstream has issued or seen, so that its tenant has it anyway.
    pub fn is_by_upstreams_token(&self) -> bool {
        match self {
            Self::Anonymous { .. } | Self::Owner => false,
            Self::Identified(caller) => caller.has_upstreams_token,
            Self::Forwarded(_) => true,
        }
    }

    /// Counts a read, and returns whether the caller's token is frequent enough to go to the upstream itself.
    pub fn count_read(&self) -> bool {
        matches!(self, Self::Identified(caller) if caller.uses.as_ref().is_some_and(|uses| uses.add(unix_now())))
    }

    /// Whether the token is past its `warnafter`.
    pub fn has_stale_token(&self) -> bool {
        let warn_after = match self {
            Self::Anonymous { .. } | Self::Owner => None,
            Self::Identified(caller) => caller.warn_after.as_ref(),
            Self::Forwarded(forwarded) => forwarded.claimed.as_ref().and_then(|claimed| claimed.warn_after.as_ref()),
        };
        warn_after.is_some_and(|warn_after| warn_after.has_passed(unix_now()))
    }
}
