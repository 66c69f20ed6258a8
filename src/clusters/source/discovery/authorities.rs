//! Tells which CAs belong to a vcluster, by what has signed the certificates that it uses.

use crate::config::{Inline, InlineAccess, PemSource};
use crate::files::reload::Sources;
use crate::tls::ClientCa;
use crate::tls::pem::Pem;

const END_OF_CERTIFICATE: &str = "-----END CERTIFICATE-----";

/// Whether the vcluster that exported this kubeconfig runs under these CAs. k3s makes its own, and the Secret with
/// certificates then serves etcd alone.
pub fn are_in_use(exported: &InlineAccess, server_ca: &Inline, client_ca: Option<&Inline>) -> bool {
    let certificates = |pem: &Inline| Pem::from(pem).certificates().unwrap_or_default();
    let is_same_server = match &exported.authority {
        Some(own) => certificates(own).first().is_some_and(|own| certificates(server_ca).contains(own)),
        // With neither a CA nor a certificate to go by, the handshake decides.
        None => exported.pair.is_none(),
    };
    is_same_server || client_ca.is_some_and(|client_ca| has_signed(client_ca, exported))
}

/// The CA of a kubeconfig's client certificate. That follows the certificate, or else is the server's too, as in k0s.
///
/// The gateway serves no vcluster that refuses this certificate, so its CA is one that the vcluster trusts.
pub fn client_ca(exported: &InlineAccess) -> Option<Inline> {
    // A token could be what the vcluster accepts.
    let (chain, _) = exported.pair.as_ref().filter(|_| exported.token.is_none())?;
    let issuer = nth_certificate(chain, 1).or_else(|| nth_certificate(exported.authority.as_ref()?, 0));
    issuer.filter(|issuer| has_signed(issuer, exported))
}

/// Whether the kubeconfig has a client certificate that is valid under `authority`.
pub fn has_signed(authority: &Inline, access: &InlineAccess) -> bool {
    let Some(Ok(chain)) = access.pair.as_ref().map(|(chain, _)| Pem::from(chain).certificates()) else { return false };
    let authority = ClientCa::load(&mut Sources::default(), &PemSource::Inline(authority.clone()));
    authority.is_ok_and(|authority| authority.verify(&chain).is_ok())
}

fn nth_certificate(pem: &Inline, position: usize) -> Option<Inline> {
    let text = pem.text.split_inclusive(END_OF_CERTIFICATE).nth(position)?;
    text.ends_with(END_OF_CERTIFICATE).then(|| Inline { origin: pem.origin, text: text.into() })
}
