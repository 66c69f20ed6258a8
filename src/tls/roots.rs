//! The CAs that a client needs in order to verify a serving certificate.

use std::path::Path;

use rustls::pki_types::CertificateDer;
use x509_parser::parse_x509_certificate;

use super::pem::{self, Pem};
use super::serving::{CA_FILE, Serving};
use crate::config::{PairSource, PemSource, ServingConfig};
use crate::error::SetupError;
use crate::files::reload::{Live, Sources};
use crate::telemetry::Meter;

const WHAT: &str = "root CA";

/// Certificates as PEM text, and never a key. Empty if the system's CAs have to do.
pub struct Roots {
    text: Live<String>,
    /// Whether the operator has named them, so that they hold also for an ingress in front.
    is_given: bool,
}

impl Roots {
    pub fn start(given: Option<&Path>, config: &ServingConfig, serving: &Serving) -> Result<Self, SetupError> {
        let flag = if given.is_some() { "--root-ca-file" } else { "--tls-ca-cert-file" };
        let (file, config) = (given.map(Path::to_owned).or(serving.ca_file.clone()), config.clone());
        let text = Live::start(WHAT, Meter::PROCESS, move |sources| {
            let certificates = match (&file, &config) {
                (Some(file), _) => Pem::read(sources, flag, file)?.certificates()?,
                (None, ServingConfig::Files(PairSource { certificate: PemSource::File(chain), .. })) => {
                    issuers_of(sources, chain)?
                }
                (None, _) => Vec::new(),
            };
            Ok(pem::text(&certificates))
        })?;
        Ok(Self { text, is_given: given.is_some() })
    }

    /// `is_terminated` says that the client sees the certificate of an ingress.
    pub fn for_client(&self, is_terminated: bool) -> Option<String> {
        let text = String::clone(&self.text.get());
        (!text.is_empty() && (self.is_given || !is_terminated)).then_some(text)
    }
}

/// A private CA ends its own chain, or lies beside the chain as it does in a TLS Secret. A public one does neither.
fn issuers_of(sources: &mut Sources, chain: &Path) -> Result<Vec<CertificateDer<'static>>, SetupError> {
    let last = Pem::read(sources, "--tls-cert-file", chain)?.certificates()?.pop();
    let Some(Ok((_, top))) = last.as_deref().map(parse_x509_certificate) else { return Ok(Vec::new()) };
    let beside = Pem::read(sources, WHAT, &chain.with_file_name(CA_FILE)).and_then(|pem| pem.certificates());
    let mut candidates = beside.unwrap_or_default();
    candidates.extend(last.clone());
    // The file may hold other CAs too, such as a tenant's for its clients.
    candidates.retain(|der| parse_x509_certificate(der).is_ok_and(|(_, ca)| ca.subject() == top.issuer()));
    candidates.dedup();
    Ok(candidates)
}
