//! A certificate and its key, each in a file.

use std::path::PathBuf;

use crate::error::SetupError;

#[derive(Clone, Debug, PartialEq)]
pub struct PairFiles {
    pub certificate: PathBuf,
    pub key: PathBuf,
}

impl PairFiles {
    pub(super) fn both_or_neither(
        (certificate_flag, certificate): (&str, &Option<PathBuf>),
        (key_flag, key): (&str, &Option<PathBuf>),
    ) -> Result<Option<Self>, SetupError> {
        let lacking =
            |given, missing| SetupError::new(format!("{given} is set without {missing}"), "set both, or neither");
        match (certificate.clone(), key.clone()) {
            (Some(certificate), Some(key)) => Ok(Some(Self { certificate, key })),
            (None, None) => Ok(None),
            (Some(_), None) => Err(lacking(certificate_flag, key_flag)),
            (None, Some(_)) => Err(lacking(key_flag, certificate_flag)),
        }
    }
}
