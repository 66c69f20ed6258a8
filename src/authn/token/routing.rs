//! Where a token goes. The signing key decides, never the issuer, which host and upstream often share.
//!
//! The rule that shapes the table: a tenant must never see a service account token of another cluster, or it could
//! replay that token there.

use super::key::Signature;
use crate::authn::refusal::Reason;

/// All that decides where a token goes.
#[derive(Clone, Copy, Debug)]
pub struct Facts {
    pub kind: TokenKind,
    /// What the upstream's keys say.
    pub signature: Signature,
    pub upstream_has_keys: bool,
    pub upstream_has_issuer: bool,
    /// None if the host fallback is off.
    pub host: Option<HostFacts>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum TokenKind {
    BoundServiceAccount,
    LegacyServiceAccount,
    /// A service account's by its claims, with a header or signature that can't be read.
    Damaged,
    Other,
}

#[derive(Clone, Copy, Debug)]
pub struct HostFacts {
    /// None if the host publishes no keys.
    pub has_signed: Option<bool>,
    /// Whether its reviews ask for `--host-audiences`, and not for its own.
    pub has_audiences: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Destination {
    /// Validated here. The upstream reviews it only if it is bound to something that the proxy does not follow.
    Local,
    Upstream,
    Host,
    UpstreamThenHost,
    /// The upstream is asked once the host has denied the token.
    HostThenUpstream,
    /// Likewise, and also if the host can't be asked, since its keys show that the token is not its own.
    HostOrElseUpstream,
    Refused(Reason),
}

pub fn destination(facts: Facts) -> Destination {
    use TokenKind::*;
    match (facts.signature, facts.kind, facts.host) {
        (Signature::Valid, LegacyServiceAccount, _) => Destination::Upstream,
        (Signature::Valid, ..) if facts.upstream_has_issuer => Destination::Local,
        (Signature::Valid, ..) => Destination::Upstream,
        (Signature::Forged, ..) => Destination::Refused(Reason::Signature),

        (_, Other, None) => Destination::Upstream,
        (_, Other, Some(_)) => Destination::UpstreamThenHost,
        (_, Damaged, _) => Destination::Refused(Reason::Malformed),

        // A service account token that is not the upstream's.
        (_, _, None) if facts.upstream_has_keys => Destination::Refused(Reason::UnknownKey),
        (_, _, Some(_)) if facts.upstream_has_keys => Destination::Host,

        // A service account token that may be anyone's.
        (_, _, None) => Destination::Upstream,
        (_, _, Some(HostFacts { has_signed: Some(true), .. })) => Destination::Host,
        (_, _, Some(HostFacts { has_signed: Some(false), .. })) => Destination::HostOrElseUpstream,
        // A denial for other audiences than the host's own leaves open that the token works at the host.
        (_, _, Some(HostFacts { has_audiences: true, .. })) => Destination::Host,
        (_, _, Some(_)) => Destination::HostThenUpstream,
    }
}

#[cfg(test)]
mod tests {
    use Destination::*;
    use Signature::{Forged, OtherKey, Valid};
    use TokenKind::{BoundServiceAccount as Bound, Damaged, LegacyServiceAccount as Legacy, Other};

    use super::*;

    #[test]
    fn each_token_has_one_destination() {
        let host = |has_signed, has_audiences| Some(HostFacts { has_signed, has_audiences });
        // Kind, signature, whether the upstream publishes keys and an issuer, the host, and where the token goes.
        for (kind, signature, (upstream_has_keys, upstream_has_issuer), host, expected) in [
            (Bound, Valid, (true, true), None, Local),
            (Bound, Valid, (true, true), host(Some(false), false), Local),
            (Bound, Valid, (true, false), None, Upstream),
            (Legacy, Valid, (true, true), host(Some(false), false), Upstream),
            (Bound, Forged, (true, true), host(None, false), Refused(Reason::Signature)),
            (Other, OtherKey, (true, true), None, Upstream),
            (Other, OtherKey, (true, true), host(None, false), UpstreamThenHost),
            (Damaged, OtherKey, (false, false), host(None, false), Refused(Reason::Malformed)),
            (Bound, OtherKey, (true, true), None, Refused(Reason::UnknownKey)),
            (Legacy, OtherKey, (true, true), host(Some(false), false), Host),
            (Bound, OtherKey, (false, false), None, Upstream),
            (Bound, OtherKey, (false, false), host(Some(true), false), Host),
            (Bound, OtherKey, (false, false), host(Some(false), true), HostOrElseUpstream),
            (Bound, OtherKey, (false, false), host(None, true), Host),
            (Bound, OtherKey, (false, false), host(None, false), HostThenUpstream),
        ] {
            let facts = Facts { kind, signature, upstream_has_keys, upstream_has_issuer, host };
            assert_eq!(destination(facts), expected, "{facts:?}");
        }
    }
}
