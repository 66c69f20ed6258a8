//! `--replace-stale-tokens`, which is safe only where nobody but the pod's own containers can reach the proxy.

use std::path::PathBuf;

use super::options::{ClusterOptions, IdentityMode};
use super::process::ProcessOptions;
use crate::error::SetupError;
use crate::files::state_directory;

#[derive(Clone, Debug, PartialEq)]
pub struct StaleTokens {
    pub file: PathBuf,
    /// Where the hashes of earlier tokens outlast a restart.
    pub state_directory: Option<PathBuf>,
}

impl StaleTokens {
    pub(super) fn of(options: &ClusterOptions) -> Result<Option<Self>, SetupError> {
        let Some(file) = options.replace_stale_tokens.clone() else { return Ok(None) };
        if options.identity != Some(IdentityMode::Passthrough) {
            return Err(SetupError::new(
                "--replace-stale-tokens works only where the caller's own token goes to the upstream",
                "add --identity=passthrough, or drop --replace-stale-tokens",
            ));
        }
        Ok(Some(Self { file, state_directory: None }))
    }

    /// Adds, and checks, what depends on the process.
    pub fn place_in(&mut self, process: &ProcessOptions) -> Result<(), SetupError> {
        if !process.listen.ip().to_canonical().is_loopback() {
            return Err(SetupError::new(
                format!(
                    "--replace-stale-tokens would make an expired token work for anyone who reaches {}",
                    process.listen
                ),
                "listen on a loopback address, such as --listen=127.0.0.1:8443",
            ));
        }
        self.state_directory = state_directory(process.cert_dir.as_deref());
        Ok(())
    }
}
