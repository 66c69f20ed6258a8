//! Keys and certificates: reading, issuing, serving and verifying them.

mod client_ca;
pub mod issue;
pub mod pem;
mod read_ahead;
mod roots;
mod server;
mod serving;
mod version_1;

use std::time::{Duration, SystemTime};

use rustls::CertificateError;
use rustls::pki_types::CertificateDer;

pub use self::client_ca::ClientCa;
pub use self::read_ahead::ReadAhead;
pub use self::roots::Roots;
pub use self::server::server_config;
pub use self::serving::Serving;

/// When a certificate expires, in seconds since 1970.
pub fn expiry(certificate: &CertificateDer<'_>) -> Option<i64> {
    x509_parser::parse_x509_certificate(certificate).ok().map(|(_, parsed)| parsed.validity().not_after.timestamp())
}

pub fn system_time(unix_seconds: i64) -> SystemTime {
    SystemTime::UNIX_EPOCH + Duration::from_secs(unix_seconds.try_into().unwrap_or(0))
}

/// Why a peer's certificate was refused, with the cure where rustls is stricter than kubectl.
pub fn explain(error: &rustls::Error) -> String {
    let rustls::Error::InvalidCertificate(cause) = error else { return error.to_string() };
    // rustls wraps these two in a type that it does not export.
    let name = format!("{cause:?}");
    match cause {
        CertificateError::UnknownIssuer | CertificateError::BadSignature => {
            "the certificate is not signed by a trusted CA".into()
        }
        _ if name.contains("UnsupportedCertVersion") => {
            "the certificate is X.509 v1, which is not accepted; issue it again with an extension such as extendedKeyUsage"
                .into()
        }
        _ if name.contains("CaUsedAsEndEntity") => {
            "the certificate is a CA used as a leaf, which is not accepted; issue a leaf with CA:FALSE".into()
        }
        _ => cause.to_string(),
    }
}
