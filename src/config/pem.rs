//! Where certificates and keys come from: a file, or a Secret that discovery has read.

use std::fmt;
use std::path::PathBuf;
use std::sync::Arc;

use crate::error::SetupError;

#[derive(Clone, Debug, PartialEq)]
pub enum PemSource {
    File(PathBuf),
    Inline(Inline),
}

/// Text that is held in memory alone.
#[derive(Clone, PartialEq)]
pub struct Inline {
    /// How errors name it.
    pub origin: &'static str,
    pub text: Arc<str>,
}

/// A certificate and its key.
#[derive(Clone, Debug, PartialEq)]
pub struct PairSource {
    pub certificate: PemSource,
    pub key: PemSource,
}

impl PairSource {
    pub fn files(certificate: impl Into<PathBuf>, key: impl Into<PathBuf>) -> Self {
        Self { certificate: PemSource::File(certificate.into()), key: PemSource::File(key.into()) }
    }

    pub fn inline(certificate: Inline, key: Inline) -> Self {
        Self { certificate: PemSource::Inline(certificate), key: PemSource::Inline(key) }
    }

    pub(super) fn both_or_neither(
        (certificate_flag, certificate): (&str, &Option<PathBuf>),
        (key_flag, key): (&str, &Option<PathBuf>),
    ) -> Result<Option<Self>, SetupError> {
        let lacking =
            |given, missing| SetupError::new(format!("{given} is set without {missing}"), "set both, or neither");
        match (certificate, key) {
            (Some(certificate), Some(key)) => Ok(Some(Self::files(certificate, key))),
            (None, None) => Ok(None),
            (Some(_), None) => Err(lacking(certificate_flag, key_flag)),
            (None, Some(_)) => Err(lacking(key_flag, certificate_flag)),
        }
    }
}

impl fmt::Display for PemSource {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::File(path) => path.display().fmt(formatter),
            Self::Inline(inline) => formatter.write_str(inline.origin),
        }
    }
}

/// Leaves out the text, which may be a key.
impl fmt::Debug for Inline {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(self.origin)
    }
}
