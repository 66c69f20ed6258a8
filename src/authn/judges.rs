//! Asks the upstream, the host, or both about a token that the proxy can't judge alone.

use std::sync::Arc;

use super::host::Host;
use super::jwt::Jwt;
use super::reviewer::{Reviewer, Standing};
use super::{Caller, Reason, Refusal};
use crate::credentials::Token;
use crate::identity::Carrier;

pub struct Judges {
    pub upstream: Reviewer,
    pub host: Option<Arc<Host>>,
    pub carrier: Carrier,
}

pub struct Referral {
    pub token: Token,
    pub jwt: Option<Jwt>,
    pub origin: Origin,
    /// What the upstream is asked to confirm. Empty means its own audiences.
    pub audiences: Vec<String>,
    pub standing: Standing,
}

/// What the upstream's keys say about a token, which decides who is asked.
#[derive(Clone, Copy, PartialEq)]
pub enum Origin {
    Upstream,
    /// A service account token that the upstream did not sign. Its tenant must never see it, or could replay it.
    OtherCluster,
    /// A service account token, while the upstream's keys are unknown. The host is asked first, for the same reason.
    AnyCluster,
    /// No service account token: the upstream is asked, then the host.
    Elsewhere,
}

impl Judges {
    pub async fn review(&self, referral: &Referral) -> Result<Caller, Refusal> {
        let Referral { token, jwt, origin, audiences, standing } = referral;
        let ask_upstream = async || {
            Caller::new(self.upstream.review(token, audiences, *standing).await?, self.carrier, "upstream_review")
        };
        let host = match (origin, &self.host) {
            (Origin::OtherCluster, None) => return Err(unknown_key("the host fallback is off")),
            (Origin::Upstream, _) | (_, None) => return ask_upstream().await,
            (_, Some(host)) => host,
        };
        let signed_by_host = jwt.as_ref().and_then(|jwt| host.has_signed(jwt));
        let ask_host = async || {
            let vouched = signed_by_host == Some(true) && jwt.as_ref().is_some_and(Jwt::is_pristine);
            let standing = if vouched { Standing::Vouched } else { *standing };
            Caller::new(host.review(token, standing).await?, self.carrier, "host_review")
        };

        if *origin == Origin::Elsewhere {
            return match ask_upstream().await {
                Err(refusal) if refusal.reason == Reason::Denied => ask_host().await,
                verdict => verdict,
            };
        }
        let refusal = match ask_host().await {
            Err(refusal) if signed_by_host != Some(true) => refusal,
            verdict => return verdict,
        };
        // A denial for other audiences than the host's own leaves open that the token works at the host.
        let is_worthless_at_host = match refusal.reason {
            Reason::Denied => signed_by_host.is_some() || !host.names_audiences(),
            Reason::Unavailable | Reason::Throttled => signed_by_host.is_some(),
            _ => false,
        };
        match origin {
            Origin::AnyCluster if is_worthless_at_host => ask_upstream().await,
            _ if refusal.reason == Reason::Denied => Err(unknown_key(&refusal.detail)),
            _ => Err(refusal),
        }
    }
}

fn unknown_key(and: &str) -> Refusal {
    Reason::UnknownKey.because(format!("no known key of the upstream signed the token, and {and}"))
}
