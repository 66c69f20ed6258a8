//! Verifies client certificates against one cluster's client CA.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::SystemTime;

use rustls::crypto::aws_lc_rs::default_provider;
use rustls::pki_types::{CertificateDer, UnixTime};
use rustls::server::WebPkiClientVerifier;
use rustls::server::danger::ClientCertVerifier;
use rustls::{CertificateError, RootCertStore};
use x509_parser::asn1_rs::Tag;
use x509_parser::certificate::X509Certificate;
use x509_parser::x509::{AttributeTypeAndValue, X509Version};

use super::pem::Pem;
use super::version_1;
use crate::config::PemSource;
use crate::error::SetupError;
use crate::files::reload::Sources;

/// The subject attribute in which Kubernetes keeps a user's uid.
const UID_ATTRIBUTE: &str = "1.3.6.1.4.1.57683.2";

/// The work of building a path grows factorially, and comes before any signature is checked.
const MOST_INTERMEDIATES: usize = 4;

pub struct ClientCa {
    /// By the most intermediates that their CAs allow. Empty while no CA of the file may vouch for a client.
    verifiers: Vec<(usize, Arc<dyn ClientCertVerifier>)>,
    /// The CAs that `verifiers` trust.
    authorities: Vec<CertificateDer<'static>>,
    /// When the last of the CAs expires, in seconds since 1970.
    pub expiry: i64,
}

/// What a verified certificate says about its holder.
pub struct Subject {
    pub common_name: String,
    pub organizations: Vec<String>,
    pub uid: Option<String>,
}

impl ClientCa {
    pub fn load(sources: &mut Sources, source: &PemSource) -> Result<Self, SetupError> {
        let pem = Pem::load(sources, "--client-ca-file", source)?;
        let (mut roots, mut authorities, mut expiry) = (BTreeMap::new(), Vec::new(), None);
        // rustls trusts a root whatever it says about itself, while the apiserver wants a CA that is valid now,
        // and holds it to its extended key usage and path length.
        for der in pem.certificates()? {
            let Some((_, ca)) = x509_parser::parse_x509_certificate(&der).ok().filter(|(_, ca)| can_sign(ca)) else {
                continue;
            };
            let (from, until) = (ca.validity().not_before.timestamp(), ca.validity().not_after.timestamp());
            expiry = expiry.max(Some(until));
            let edges = [from, until.saturating_add(1)].map(super::system_time);
            edges.into_iter().filter(|edge| *edge > SystemTime::now()).for_each(|edge| sources.renew_at(edge));
            if ca.validity().is_valid() && is_for_clients(&ca) {
                let store = roots.entry(most_intermediates(&ca)).or_insert_with(RootCertStore::empty);
                store.add(der.clone()).map_err(|error| pem.error(&super::explain(&error), "issue the CA again"))?;
                authorities.push(der.clone());
            }
        }
        let expiry = expiry.ok_or_else(|| pem.error("holds no CA", "give the CA's certificate, not a client's"))?;
        let verifiers = roots.into_iter().filter_map(|(most, store)| {
            let builder = WebPkiClientVerifier::builder_with_provider(store.into(), default_provider().into());
            Some((most, builder.build().ok()?))
        });
        Ok(Self { verifiers: verifiers.collect(), authorities, expiry })
    }

    /// The error says why the certificate is refused.
    pub fn verify(&self, chain: &[CertificateDer<'_>]) -> Result<Subject, String> {
        if self.verifiers.is_empty() {
            return Err(
                "every CA in --client-ca-file has expired, or has an extendedKeyUsage without clientAuth".into()
            );
        }
        let (leaf, intermediates) = chain.split_first().ok_or("there is no certificate")?;
        if intermediates.len() > MOST_INTERMEDIATES {
            return Err(format!("the chain has more than {MOST_INTERMEDIATES} intermediates"));
        }
        let (_, parsed) = x509_parser::parse_x509_certificate(leaf).map_err(|error| error.to_string())?;
        if parsed.version() == X509Version::V1 {
            version_1::verify(leaf, intermediates, &self.authorities)?;
        } else {
            self.verify_path(leaf, intermediates).map_err(|error| super::explain(&error))?;
        }

        let subject = parsed.subject();
        let uids = texts(subject.iter_attributes().filter(|entry| entry.attr_type().to_id_string() == UID_ATTRIBUTE))?;
        if uids.len() > 1 {
            return Err("the certificate names more than one uid".into());
        }
        Ok(Subject {
            // Go keeps the last of several.
            common_name: texts(subject.iter_common_name())?.pop().ok_or("the certificate has no common name")?,
            organizations: texts(subject.iter_organization())?,
            uid: uids.into_iter().next(),
        })
    }

    /// rustls does not say which path it found, so it is offered only as many intermediates as the CA allows. A client
    /// may send more than its path needs, so each choice of them is tried.
    fn verify_path(
        &self,
        leaf: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
    ) -> Result<(), rustls::Error> {
        let mut refusal = rustls::Error::from(CertificateError::UnknownIssuer);
        for (most, verifier) in &self.verifiers {
            let count = intermediates.len().min(*most);
            for choice in (0..1_usize << intermediates.len()).filter(|choice| choice.count_ones() as usize == count) {
                let chosen = intermediates.iter().enumerate().filter(|(position, _)| choice >> position & 1 == 1);
                let chosen: Vec<_> = chosen.map(|(_, der)| CertificateDer::from(der.as_ref())).collect();
                match verifier.verify_client_cert(leaf, &chosen, UnixTime::now()) {
                    Ok(_) => return Ok(()),
                    Err(rustls::Error::InvalidCertificate(CertificateError::UnknownIssuer)) => {}
                    Err(error) => refusal = error,
                }
            }
        }
        Err(refusal)
    }
}

fn is_for_clients(ca: &X509Certificate<'_>) -> bool {
    ca.extended_key_usage().is_ok_and(|usage| usage.is_none_or(|usage| usage.value.any || usage.value.client_auth))
}

fn most_intermediates(ca: &X509Certificate<'_>) -> usize {
    let limit = ca.basic_constraints().ok().flatten().and_then(|basic| basic.value.path_len_constraint);
    limit.map_or(MOST_INTERMEDIATES, |limit| MOST_INTERMEDIATES.min(limit as usize))
}

pub(super) fn can_sign(certificate: &X509Certificate<'_>) -> bool {
    let usage_allows = certificate.key_usage().is_ok_and(|usage| usage.is_none_or(|usage| usage.value.key_cert_sign()));
    usage_allows && (certificate.is_ca() || certificate.version() == X509Version::V1)
}

fn texts<'a>(entries: impl Iterator<Item = &'a AttributeTypeAndValue<'a>>) -> Result<Vec<String>, &'static str> {
    let text = |entry: &AttributeTypeAndValue| decode(entry.attr_value().tag(), entry.attr_value().data);
    entries.map(|entry| text(entry).ok_or("the certificate's subject is not valid text")).collect()
}

/// Reads a name as Go does since 1.25.
fn decode(tag: Tag, bytes: &[u8]) -> Option<String> {
    match tag {
        Tag::Utf8String => String::from_utf8(bytes.into()).ok(),
        Tag::PrintableString | Tag::Ia5String | Tag::NumericString if bytes.is_ascii() => {
            String::from_utf8(bytes.into()).ok()
        }
        // Taken for Latin-1.
        Tag::T61String => Some(bytes.iter().copied().map(char::from).collect()),
        // UCS-2, which has no surrogates, and may end in a zero.
        Tag::BmpString => {
            let (units, []) = bytes.as_chunks::<2>() else { return None };
            let is_character = |unit: &u16| !matches!(unit, 0xfdd0..=0xfdef | 0xfffe | 0xffff);
            let character =
                |unit: &[u8; 2]| char::from_u32(Some(u16::from_be_bytes(*unit)).filter(is_character)?.into());
            units.strip_suffix(&[[0, 0]]).unwrap_or(units).iter().map(character).collect()
        }
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_kind_of_string_is_decoded_exactly_or_not_at_all() {
        for (tag, bytes, expected) in [
            (Tag::T61String, &b"Zo\xeb"[..], Some("Zoë")),
            (Tag::BmpString, b"\0Z\x01\x41", Some("ZŁ")),
            (Tag::BmpString, b"\0Z\0\0", Some("Z")),
            (Tag::BmpString, b"\0Z\0", None),
            (Tag::BmpString, b"\xd8\x3d\xde\x00", None),
            (Tag::Utf8String, b"Zo\xeb", None),
            (Tag::PrintableString, "Zoë".as_bytes(), None),
            (Tag::UniversalString, b"\0\0\0Z", None),
        ] {
            assert_eq!(decode(tag, bytes).as_deref(), expected, "{tag} {bytes:?}");
        }
    }
}
