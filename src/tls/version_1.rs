//! Verifies an X.509 v1 client certificate, which `openssl x509 -req` makes. The apiserver takes it, and webpki does not.
//!
//! Such a certificate has no extensions, so only its dates and its issuers are there to check.

use rustls::crypto::aws_lc_rs::default_provider;
use rustls::pki_types::CertificateDer;
use x509_parser::asn1_rs::{Any, FromDer};
use x509_parser::certificate::X509Certificate;
use x509_parser::extensions::ParsedExtension;

const UNTRUSTED: &str = "the certificate is not signed by a trusted CA";

/// `roots` are CAs that may sign. The first issuer that fits is taken at each step, so the work stays small.
pub fn verify(
    leaf: &CertificateDer<'_>,
    intermediates: &[CertificateDer<'_>],
    roots: &[CertificateDer<'_>],
) -> Result<(), &'static str> {
    let mut child = Parsed::new(leaf).ok_or("the certificate can't be read")?;
    if !child.fields.extensions().is_empty() {
        return Err("the certificate is X.509 v1, and yet has extensions");
    }
    if !child.fields.validity().is_valid() {
        return Err("the certificate has expired, or is not valid yet");
    }
    let roots: Vec<_> = roots.iter().filter_map(Parsed::new).collect();
    let mut unused: Vec<_> = intermediates.iter().filter_map(Parsed::new).filter(|ca| ca.fields.is_ca()).collect();
    for below in 0.. {
        let has_issued = |ca: &Parsed| ca.may_issue(below) && ca.has_signed(&child);
        if roots.iter().any(has_issued) {
            return Ok(());
        }
        child = unused.swap_remove(unused.iter().position(has_issued).ok_or(UNTRUSTED)?);
    }
    Err(UNTRUSTED)
}

struct Parsed<'a> {
    der: &'a [u8],
    fields: X509Certificate<'a>,
}

impl<'a> Parsed<'a> {
    fn new(der: &'a CertificateDer<'_>) -> Option<Self> {
        let (rest, fields) = x509_parser::parse_x509_certificate(der).ok()?;
        (rest.is_empty() && fields.signature_algorithm == fields.signature).then_some(Self { der, fields })
    }

    /// Whether it may vouch for a client, with so many intermediates below it.
    fn may_issue(&self, below: u32) -> bool {
        let allows = |extension: &x509_parser::extensions::X509Extension| match extension.parsed_extension() {
            ParsedExtension::BasicConstraints(basic) => basic.path_len_constraint.is_none_or(|most| below <= most),
            ParsedExtension::KeyUsage(usage) => usage.key_cert_sign(),
            ParsedExtension::ExtendedKeyUsage(usage) => usage.any || usage.client_auth,
            // A limit that is not checked here must not be ignored.
            ParsedExtension::NameConstraints(_) | ParsedExtension::ParseError { .. } => false,
            _ => !extension.critical,
        };
        self.fields.validity().is_valid() && self.fields.extensions().iter().all(allows)
    }

    /// With the algorithms that rustls allows in any other certificate.
    fn has_signed(&self, child: &Parsed) -> bool {
        let (key, signed) = (self.fields.public_key(), &child.fields);
        self.fields.subject().as_raw() == signed.issuer().as_raw()
            && default_provider().signature_verification_algorithms.all.iter().any(|algorithm| {
                let (message, signature) = (signed.tbs_certificate.as_ref(), &signed.signature_value.data);
                member(key.raw, 0) == Some(algorithm.public_key_alg_id().as_ref())
                    && member(child.der, 1) == Some(algorithm.signature_alg_id().as_ref())
                    && algorithm.verify_signature(&key.subject_public_key.data, message, signature).is_ok()
            })
    }
}

/// The content of one member of a DER sequence.
fn member(sequence: &[u8], position: usize) -> Option<&[u8]> {
    let mut rest = Any::from_der(sequence).ok()?.1.data;
    for _ in 0..position {
        rest = Any::from_der(rest).ok()?.0;
    }
    Some(Any::from_der(rest).ok()?.1.data)
}
