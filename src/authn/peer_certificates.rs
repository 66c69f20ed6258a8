//! A connection's client certificate.

use std::sync::{Arc, Mutex};

use rustls::pki_types::CertificateDer;

use super::caller::Caller;
use super::refusal::Refusal;
use crate::tls::ClientCa;

/// The chain that a connection's client proved to hold the key of, and the latest verdict on it.
pub struct PeerCertificates {
    pub(super) chain: Vec<CertificateDer<'static>>,
    pub(super) verdict: Mutex<Option<CertificateVerdict>>,
}

pub(super) struct CertificateVerdict {
    /// A verdict counts only for the very CA that gave it: not for another cluster's, nor after a reload.
    pub(super) of: Arc<ClientCa>,
    pub(super) last_second: i64,
    pub(super) caller: Result<Arc<Caller>, Refusal>,
}

impl PeerCertificates {
    pub fn new(chain: Vec<CertificateDer<'static>>) -> Self {
        Self { chain, verdict: Mutex::default() }
    }
}
