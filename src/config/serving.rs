//! Where a serving certificate comes from.

use std::path::PathBuf;

use rustls::pki_types::ServerName;

use super::options::ClusterOptions;
use super::pem::PairSource;
use super::process::ProcessOptions;
use crate::error::SetupError;

pub const LOOPBACK_NAMES: [&str; 3] = ["localhost", "127.0.0.1", "::1"];

#[derive(Clone, Debug, PartialEq)]
pub enum ServingConfig {
    Files(PairSource),
    Issued { authority: Authority, names: Vec<String> },
}

#[derive(Clone, Debug, PartialEq)]
pub enum Authority {
    Given(PairSource),
    /// Created at the first start and kept in this directory, or in the user's state directory.
    SelfIssued(Option<PathBuf>),
}

impl ServingConfig {
    /// The certificate that the flags ask for. A gateway's paths are also served at its bare domain.
    pub fn of_process(process: &ProcessOptions, flags: &ClusterOptions) -> Result<Self, SetupError> {
        let address = Some(process.listen.ip()).filter(|ip| !ip.is_unspecified()).map(|ip| ip.to_string());
        let self_issued =
            Self::Issued { authority: Authority::SelfIssued(process.cert_dir.clone()), names: Vec::new() };
        Self::resolve(flags, &self_issued)?
            .with_names(address.into_iter().chain(process.discovery.discovery_domain.clone()))
    }

    /// The certificate that `options` ask for; where they name no file, `inherited` with their names added.
    pub(super) fn resolve(options: &ClusterOptions, inherited: &Self) -> Result<Self, SetupError> {
        let pair = PairSource::both_or_neither(
            ("--tls-cert-file", &options.tls_cert_file),
            ("--tls-private-key-file", &options.tls_private_key_file),
        )?;
        let authority = PairSource::both_or_neither(
            ("--tls-ca-cert-file", &options.tls_ca_cert_file),
            ("--tls-ca-key-file", &options.tls_ca_key_file),
        )?;
        let source = match (pair, authority) {
            (Some(_), Some(_)) => {
                return Err(SetupError::new(
                    "--tls-cert-file and --tls-ca-cert-file are both set",
                    "give either a finished serving pair or a CA to issue one under",
                ));
            }
            (Some(pair), None) => Self::Files(pair),
            (None, Some(pair)) => Self::Issued { authority: Authority::Given(pair), names: Vec::new() },
            (None, None) => inherited.clone(),
        };
        if matches!(source, Self::Files(_)) && !options.tls_san.is_empty() {
            return Err(SetupError::new(
                "--tls-san can't add names to the finished certificate in --tls-cert-file",
                "drop --tls-san, or give --tls-ca-cert-file and --tls-ca-key-file instead of the serving pair",
            ));
        }
        let asked = options.tls_san.iter().chain(&options.server_names).map(|name| name.trim().to_owned());
        source.with_names(LOOPBACK_NAMES.map(String::from).into_iter().chain(asked))
    }

    fn with_names(mut self, more: impl IntoIterator<Item = String>) -> Result<Self, SetupError> {
        if let Self::Issued { names, .. } = &mut self {
            for name in more.into_iter().filter(|name| !name.is_empty()) {
                let name = certificate_name(&name).map_err(|fix| {
                    SetupError::new(format!("--tls-san {name:?} is neither a DNS name nor an IP address"), fix)
                })?;
                if !names.contains(&name) {
                    names.push(name);
                }
            }
        }
        Ok(self)
    }
}

/// A DNS name, a wildcard or an IP address, spelled as a certificate and a handshake spell it.
pub fn certificate_name(text: &str) -> Result<String, &'static str> {
    let name = text.trim().trim_end_matches('.').to_lowercase();
    match ServerName::try_from(name.strip_prefix("*.").unwrap_or(&name)) {
        Ok(_) => Ok(name),
        Err(_) => Err("write a DNS name or an IP address, without scheme or port"),
    }
}
