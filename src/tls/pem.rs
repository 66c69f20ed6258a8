//! PEM text as people save it, with errors that name where it came from.

use std::path::Path;
use std::sync::Arc;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use rustls::crypto::aws_lc_rs::sign::any_supported_type;
use rustls::pki_types::pem::{PemObject, SectionKind};
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::sign::CertifiedKey;

use crate::config::{Inline, PairSource, PemSource};
use crate::error::SetupError;
use crate::files::reload::Sources;

pub struct Pem {
    origin: String,
    text: String,
}

impl Pem {
    pub fn read(sources: &mut Sources, what: &str, path: &Path) -> Result<Self, SetupError> {
        Ok(Self::new(format!("{what} {}", path.display()), &sources.read(what, path)?))
    }

    /// `what` is the flag that names a file.
    pub fn load(sources: &mut Sources, what: &str, source: &PemSource) -> Result<Self, SetupError> {
        match source {
            PemSource::File(path) => Self::read(sources, what, path),
            PemSource::Inline(inline) => Ok(inline.into()),
        }
    }

    /// `origin` is how errors name the text.
    pub fn new(origin: String, text: &str) -> Self {
        // Indentation comes from YAML, and marks in the middle from joining files.
        let lines = text.split(['\r', '\n']).map(|line| line.trim_start_matches('\u{feff}').trim());
        Self { origin, text: lines.flat_map(|line| [line, "\n"]).collect() }
    }

    pub fn sections(&self) -> Result<Vec<(SectionKind, Vec<u8>)>, SetupError> {
        if self.text.contains("BEGIN ENCRYPTED PRIVATE KEY") || self.text.contains("Proc-Type: 4,ENCRYPTED") {
            return Err(self.error("is encrypted", "decrypt it with `openssl pkey`"));
        }
        // The parser's own error quotes the text, which may be a key.
        PemObject::pem_slice_iter(self.text.as_bytes())
            .collect::<Result<_, _>>()
            .map_err(|_| self.error("has a PEM block that is cut short or damaged", "copy the whole file again"))
    }

    /// At least one, and each well-formed.
    pub fn certificates(&self) -> Result<Vec<CertificateDer<'static>>, SetupError> {
        let found = self.sections()?.into_iter().filter_map(|(kind, der)| CertificateDer::from_pem(kind, der));
        let found: Vec<_> = found.collect();
        if found.is_empty() {
            return Err(self.error("holds no certificate", "give PEM text with a BEGIN CERTIFICATE line"));
        }
        if found.iter().any(|der| x509_parser::parse_x509_certificate(der).is_err()) {
            return Err(self.error("holds a certificate that is not valid X.509", "copy the whole file again"));
        }
        Ok(found)
    }

    pub fn private_key(&self) -> Result<PrivateKeyDer<'static>, SetupError> {
        let key = self.sections()?.into_iter().find_map(|(kind, der)| PrivateKeyDer::from_pem(kind, der));
        key.ok_or_else(|| self.error("holds no private key", "give a PEM key in PKCS#8, PKCS#1 or SEC1 form"))
    }

    pub fn error(&self, problem: &str, fix: &str) -> SetupError {
        SetupError::new(problem, fix).within(&self.origin)
    }
}

impl From<&Inline> for Pem {
    fn from(inline: &Inline) -> Self {
        Self::new(inline.origin.into(), &inline.text)
    }
}

/// A certificate chain and its key.
pub struct Pair {
    pub certificate: Pem,
    pub key: Pem,
}

impl Pair {
    pub fn read(sources: &mut Sources, flags: [&str; 2], pair: &PairSource) -> Result<Self, SetupError> {
        Ok(Self {
            certificate: Pem::load(sources, flags[0], &pair.certificate)?,
            key: Pem::load(sources, flags[1], &pair.key)?,
        })
    }

    /// Fails unless the two belong together, which also keeps a half-rotated pair out of use.
    pub fn certified(&self) -> Result<Arc<CertifiedKey>, SetupError> {
        let chain = self.certificate.certificates()?;
        let key = any_supported_type(&self.key.private_key()?).map_err(|_| {
            self.key.error("holds a key that is damaged or too weak", "use RSA of 2048 bits or more, ECDSA or Ed25519")
        })?;
        // rustls's own comparison refuses X.509 v1, which is the peer's to check.
        let leaf = chain.first().and_then(|der| x509_parser::parse_x509_certificate(der).ok());
        if leaf.map(|(_, leaf)| leaf.tbs_certificate.subject_pki.raw) != key.public_key().as_deref() {
            let problem = format!("does not match the first certificate in {}", self.certificate.origin);
            return Err(self.key.error(&problem, "give the key that the certificate was issued for"));
        }
        Ok(Arc::new(CertifiedKey::new(chain, key)))
    }
}

/// Certificates alone, so that a key that was in the same file is never copied with them.
pub fn text(certificates: &[CertificateDer<'_>]) -> String {
    const BYTES_IN_A_LINE: usize = 48;
    let block = |der: &CertificateDer<'_>| {
        let lines: String = der.chunks(BYTES_IN_A_LINE).map(|line| STANDARD.encode(line) + "\n").collect();
        format!("-----BEGIN CERTIFICATE-----\n{lines}-----END CERTIFICATE-----\n")
    };
    certificates.iter().map(block).collect()
}
