//! The serving certificate: read from files, or issued and renewed.

use std::fs::{DirBuilder, File};
use std::io;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use rustls::sign::CertifiedKey;

use super::issue::{self, DAY};
use super::pem::Pair;
use crate::config::{Authority, PairSource, PemSource, ServingConfig};
use crate::error::SetupError;
use crate::files::reload::{Live, Sources};
use crate::files::staged::{IfPresent, PRIVATE, PUBLIC, Staged};
use crate::files::state_directory;
use crate::telemetry::{CertificateRole, Meter};

const LIFETIME: Duration = DAY.saturating_mul(90);
const RENEW_AFTER: Duration = DAY.saturating_mul(30);
pub(super) const CA_FILE: &str = "ca.crt";
const CA_KEY_FILE: &str = "ca.key";
const NO_PLACE_FIX: &str = "name a writable directory with --cert-dir, or give --tls-cert-file";

pub struct Serving {
    key: Live<Arc<CertifiedKey>>,
    /// The CA that clients must trust, if the certificate is issued here under one in a file.
    pub ca_file: Option<PathBuf>,
}

impl Serving {
    pub fn start(config: &ServingConfig, meter: Meter) -> Result<Self, SetupError> {
        let (files, names) = match config {
            ServingConfig::Files(files) => (files.clone(), None),
            ServingConfig::Issued { authority: Authority::Given(files), names } => (files.clone(), Some(names.clone())),
            ServingConfig::Issued { authority: Authority::SelfIssued(directory), names } => {
                (self_issued_authority(directory.as_deref())?, Some(names.clone()))
            }
        };
        let ca_file = match &files.certificate {
            PemSource::File(path) if names.is_some() => Some(path.clone()),
            _ => None,
        };
        let key = Live::start("serving certificate", meter.clone(), move |sources| {
            let key = match &names {
                Some(names) => issued(sources, &files, names)?,
                None => Pair::read(sources, ["--tls-cert-file", "--tls-private-key-file"], &files)?.certified()?,
            };
            if let Some(expiry) = key.cert.first().and_then(super::expiry) {
                meter.certificate_expiry(CertificateRole::Serving, expiry);
            }
            Ok(key)
        })?;
        Ok(Self { key, ca_file })
    }

    /// The certificate that [`Self::start`] would serve, without leaving a new CA on disk.
    pub fn preview(config: &ServingConfig, meter: Meter) -> Result<Arc<CertifiedKey>, SetupError> {
        if let ServingConfig::Issued { authority: Authority::SelfIssued(directory), names } = config
            && let directory = self_issued_place(directory.as_deref())?
            && !directory.join(CA_FILE).exists()
        {
            // A file without a name shows whether the directory could be made and filled.
            let nearest = directory.ancestors().find(|place| place.exists()).unwrap_or(Path::new("."));
            tempfile::tempfile_in(nearest).map_err(|error| no_place(&directory, &error.kind().into()))?;
            return issue::serving(&issue::authority()?.pair(), names, LIFETIME)?.pair().certified();
        }
        Ok(Self::start(config, meter)?.key())
    }

    pub fn key(&self) -> Arc<CertifiedKey> {
        Arc::clone(&**self.key.get())
    }
}

fn issued(sources: &mut Sources, files: &PairSource, names: &[String]) -> Result<Arc<CertifiedKey>, SetupError> {
    let authority = Pair::read(sources, ["--tls-ca-cert-file", "--tls-ca-key-file"], files)?;
    let mut key = Arc::unwrap_or_clone(issue::serving(&authority, names, LIFETIME)?.pair().certified()?);
    key.cert.extend(issue::intermediates(&authority)?);
    sources.renew_at(SystemTime::now() + RENEW_AFTER);
    Ok(Arc::new(key))
}

/// The CA outlives the process, so that kubeconfigs which trust it keep working.
fn self_issued_authority(directory: Option<&Path>) -> Result<PairSource, SetupError> {
    let directory = self_issued_place(directory)?;
    if !directory.join(CA_FILE).exists() {
        create_authority(&directory, &issue::authority()?).map_err(|error| no_place(&directory, &error))?;
    }
    Ok(PairSource::files(directory.join(CA_FILE), directory.join(CA_KEY_FILE)))
}

fn self_issued_place(directory: Option<&Path>) -> Result<PathBuf, SetupError> {
    state_directory(directory)
        .ok_or_else(|| SetupError::new("there is no home directory for a self-issued CA", NO_PLACE_FIX))
}

fn create_authority(directory: &Path, new: &issue::Issued) -> io::Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(directory)?;
    // Two proxies that start together must end up with one CA.
    let lock = File::open(directory)?;
    lock.lock()?;
    if directory.join(CA_FILE).exists() {
        return Ok(());
    }
    for (name, text, mode) in [(CA_KEY_FILE, &new.key, PRIVATE), (CA_FILE, &new.certificate, PUBLIC)] {
        Staged::new(&directory.join(name))?.write(text.as_bytes(), mode, IfPresent::Fail).map_err(
            |error| match error.kind() {
                io::ErrorKind::AlreadyExists => io::Error::other("ca.key is there without its ca.crt"),
                _ => error,
            },
        )?;
    }
    Ok(())
}

fn no_place(directory: &Path, error: &io::Error) -> SetupError {
    SetupError::new(format!("a self-issued CA can't be kept in {}: {error}", directory.display()), NO_PLACE_FIX)
}
