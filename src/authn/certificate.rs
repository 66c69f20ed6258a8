//! Callers who present a client certificate.

use std::path::PathBuf;
use std::sync::{Arc, Mutex, PoisonError};

use aws_lc_rs::digest::{SHA256, digest};
use rustls::pki_types::CertificateDer;

use super::claims::unix_now;
use super::{Caller, Reason, Refusal};
use crate::config::SetupError;
use crate::identity::{CREDENTIAL_ID, Carrier, Identity};
use crate::reload::Live;
use crate::telemetry::{CertificateRole, Meter};
use crate::tls::{self, ClientCa};

/// A refused certificate may only be not yet valid.
const REFUSAL_SECONDS: i64 = 5;

/// The chain that a connection's client proved to hold the key of, and the latest verdict on it.
pub struct PeerCertificates {
    chain: Vec<CertificateDer<'static>>,
    verdict: Mutex<Option<Verdict>>,
}

struct Verdict {
    /// A verdict counts only for the very CA that gave it: not for another cluster's, nor after a reload.
    of: Arc<ClientCa>,
    last_second: i64,
    caller: Result<Arc<Caller>, Refusal>,
}

impl PeerCertificates {
    pub fn new(chain: Vec<CertificateDer<'static>>) -> Self {
        Self { chain, verdict: Mutex::default() }
    }
}

pub struct Certificates {
    authority: Live<ClientCa>,
    carrier: Carrier,
}

impl Certificates {
    pub fn start(path: PathBuf, carrier: Carrier, meter: Meter) -> Result<Self, SetupError> {
        let authority = Live::start("client CA", meter, move |sources| {
            ClientCa::load(sources, &path).inspect(|ca| meter.certificate_expiry(CertificateRole::ClientCa, ca.expiry))
        })?;
        Ok(Self { authority, carrier })
    }

    pub fn authenticate(&self, peer: &PeerCertificates) -> Result<Arc<Caller>, Refusal> {
        let (authority, now) = (self.authority.get(), unix_now());
        let mut latest = peer.verdict.lock().unwrap_or_else(PoisonError::into_inner);
        latest.take_if(|verdict| !Arc::ptr_eq(&verdict.of, &authority) || now > verdict.last_second);
        let verdict = latest.get_or_insert_with(|| {
            let caller = self.verify(&authority, &peer.chain);
            let last_second = match caller {
                Ok(_) => peer.chain.iter().filter_map(tls::expiry).filter(|expiry| *expiry >= now).min().unwrap_or(now),
                Err(_) => now + REFUSAL_SECONDS,
            };
            Verdict { of: authority.clone(), last_second, caller }
        });
        verdict.caller.clone()
    }

    fn verify(&self, authority: &ClientCa, chain: &[CertificateDer<'_>]) -> Result<Arc<Caller>, Refusal> {
        let subject = authority.verify(chain).map_err(|cause| Reason::Certificate.because(cause))?;
        let fingerprint = digest(&SHA256, chain.first().map_or(&[], |leaf| leaf));
        let fingerprint: String = fingerprint.as_ref().iter().map(|byte| format!("{byte:02x}")).collect();
        let identity = Identity {
            username: subject.common_name,
            uid: subject.uid,
            groups: subject.organizations,
            extra: [(CREDENTIAL_ID.into(), vec![format!("X509SHA256={fingerprint}")])].into(),
        };
        Caller::new(identity, self.carrier, "certificate").map(Arc::new)
    }
}
