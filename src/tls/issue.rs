//! Issues CAs and serving certificates.

use std::time::Duration;

use rcgen::{
    BasicConstraints, CertificateParams, DistinguishedName, DnType, ExtendedKeyUsagePurpose, IsCa, Issuer, KeyPair,
    KeyUsagePurpose,
};
use rustls::pki_types::CertificateDer;
use time::OffsetDateTime;
use x509_parser::certificate::X509Certificate;

use super::pem::{Pair, Pem};
use crate::error::SetupError;

pub const DAY: Duration = Duration::from_secs(24 * 3600);
const CA_LIFETIME: Duration = DAY.saturating_mul(3650);
/// Room for clients whose clocks are behind.
const BACKDATING: Duration = Duration::from_secs(3600);

/// A new certificate and its key, as PEM text.
pub struct Issued {
    pub certificate: String,
    pub key: String,
}

impl Issued {
    pub fn pair(&self) -> Pair {
        Pair {
            certificate: Pem::new("the issued certificate".into(), &self.certificate),
            key: Pem::new("the issued key".into(), &self.key),
        }
    }
}

pub fn authority() -> Result<Issued, SetupError> {
    let key = new_key()?;
    let mut params = params("vestibule CA", Vec::new(), CA_LIFETIME)?;
    params.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
    params.key_usages = vec![KeyUsagePurpose::KeyCertSign, KeyUsagePurpose::DigitalSignature];
    Ok(Issued { certificate: params.self_signed(&key).map_err(failed)?.pem(), key: key.serialize_pem() })
}

/// A serving certificate for `names`, signed by the first certificate of `authority`.
pub fn serving(authority: &Pair, names: &[String], lifetime: Duration) -> Result<Issued, SetupError> {
    let certified = authority.certified()?;
    let not_a_ca = || authority.certificate.error("is not a CA", "give the CA's certificate, such as server-ca.crt");
    let ca = certified.cert.first().ok_or_else(not_a_ca)?;
    let (_, parsed) = x509_parser::parse_x509_certificate(ca).map_err(|_| not_a_ca())?;
    if !super::client_ca::can_sign(&parsed) {
        return Err(not_a_ca());
    }
    if !parsed.validity().is_valid() {
        return Err(authority.certificate.error("has expired or is not yet valid", "renew the CA, or check the clock"));
    }
    let signer = KeyPair::try_from(&authority.key.private_key()?).map_err(failed)?;
    let issuer = Issuer::from_ca_cert_der(ca, signer).map_err(failed)?;

    let key = new_key()?;
    let mut params = params("vestibule", names.into(), lifetime)?;
    params.not_after = params.not_after.min(parsed.validity().not_after.to_datetime());
    params.is_ca = IsCa::ExplicitNoCa;
    params.key_usages = vec![KeyUsagePurpose::DigitalSignature];
    params.extended_key_usages = vec![ExtendedKeyUsagePurpose::ServerAuth];
    params.use_authority_key_identifier_extension = true;
    let leaf = params.signed_by(&key, &issuer).map_err(failed)?;
    // rcgen keeps one value of each attribute, and no client would find the issuer that it then names.
    let names_the_ca = |(_, leaf): (_, X509Certificate<'_>)| leaf.issuer().as_raw() == parsed.subject().as_raw();
    if !x509_parser::parse_x509_certificate(leaf.der()).is_ok_and(names_the_ca) {
        return Err(authority.certificate.error(
            "has a subject that repeats an attribute, such as DC or OU, and can't be issued under here",
            "issue the serving pair with the CA's own tools, and give it as --tls-cert-file",
        ));
    }
    Ok(Issued { certificate: leaf.pem(), key: key.serialize_pem() })
}

/// The CA may be an intermediate, which clients that trust its root need to be sent.
pub fn intermediates(authority: &Pair) -> Result<Vec<CertificateDer<'static>>, SetupError> {
    let mut chain = authority.certificate.certificates()?;
    chain.retain(|der| x509_parser::parse_x509_certificate(der).is_ok_and(|(_, ca)| ca.subject() != ca.issuer()));
    Ok(chain)
}

/// rcgen's default is P-384, whose signature makes every handshake several times dearer.
fn new_key() -> Result<KeyPair, SetupError> {
    KeyPair::generate_for(&rcgen::PKCS_ECDSA_P256_SHA256).map_err(failed)
}

fn params(common_name: &str, names: Vec<String>, lifetime: Duration) -> Result<CertificateParams, SetupError> {
    let mut params = CertificateParams::new(names).map_err(failed)?;
    params.distinguished_name = DistinguishedName::new();
    params.distinguished_name.push(DnType::CommonName, common_name);
    let now = OffsetDateTime::now_utc();
    (params.not_before, params.not_after) = (now - BACKDATING, now + lifetime);
    Ok(params)
}

fn failed(error: rcgen::Error) -> SetupError {
    SetupError::new(
        format!("a certificate could not be issued: {error}"),
        "check the CA and the names, or give a finished pair with --tls-cert-file",
    )
}
