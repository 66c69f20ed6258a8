//! What the commands read and write: token files, new files, and standard output.

use std::fs;
use std::io::{self, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use rustls::pki_types::CertificateDer;
use tempfile::NamedTempFile;

use crate::config::SetupError;
use crate::reload::Sources;
use crate::upstream::kubeconfig;

pub const PRIVATE: u32 = 0o600;
pub const PUBLIC: u32 = 0o644;

/// A file that is about to be written. Making one finds out early whether it may be.
pub struct Destination {
    path: PathBuf,
    replace: bool,
    staged: NamedTempFile,
}

impl Destination {
    pub fn new(path: &Path, force: bool) -> Result<Self, SetupError> {
        let replace = path.symlink_metadata().is_ok();
        if replace && !path.is_file() {
            return Err(SetupError::new(format!("{} is not a regular file", path.display()), "name a file"));
        }
        if replace && !force {
            return Err(SetupError::new(format!("{} exists already", path.display()), "add --force to replace it"));
        }
        // A symlink stays, and its target is replaced.
        let target = if replace { fs::canonicalize(path) } else { std::path::absolute(path) };
        let target = target.map_err(|error| unwritable(path, &error))?;
        let staged = NamedTempFile::new_in(target.parent().unwrap_or(Path::new("/")));
        let staged = staged.map_err(|error| unwritable(path, &error.kind().into()))?;
        Ok(Self { path: target, replace, staged })
    }

    /// The file appears whole or not at all, and is never readable by more than `mode` allows.
    pub fn write(self, text: &str, mode: u32) -> Result<(), SetupError> {
        let Self { path, replace, mut staged } = self;
        let written = staged.write_all(text.as_bytes()).and_then(|()| {
            staged.as_file().set_permissions(PermissionsExt::from_mode(mode))?;
            staged.as_file().sync_all()?;
            Ok(if replace { staged.persist(&path) } else { staged.persist_noclobber(&path) }?)
        });
        written.map(drop).map_err(|error| unwritable(&path, &error))
    }
}

pub fn unwritable(path: &Path, error: &io::Error) -> SetupError {
    SetupError::new(
        format!("{} can't be written: {error}", path.display()),
        "name a place in a directory that exists and that you may write to",
    )
}

pub fn print(text: &[u8]) -> Result<(), SetupError> {
    let mut stdout = io::stdout().lock();
    printed(stdout.write_all(text).and_then(|()| stdout.flush()))
}

/// A reader that has seen enough, such as `head`, is no error.
pub fn printed(outcome: io::Result<()>) -> Result<(), SetupError> {
    match outcome {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => {
            Err(SetupError::new(format!("standard output can't be written: {error}"), "send it elsewhere"))
        }
        _ => Ok(()),
    }
}

/// `-` is standard input.
pub fn input(path: &Path) -> &Path {
    if path == "-" { Path::new("/dev/stdin") } else { path }
}

pub fn read_token(path: &Path) -> Result<String, SetupError> {
    let path = input(path);
    // What stands in place of the name may be the token itself, which no error may repeat.
    if !path.exists() && !path.parent().is_some_and(Path::is_dir) {
        return Err(SetupError::new(
            "--token-file names no file",
            "give the name of a file that holds the token, or - for standard input, never the token itself",
        ));
    }
    kubeconfig::read_token(&mut Sources::default(), "--token-file", path)
}

/// Certificates alone, so that a key that was in the same file is never copied with them.
pub fn pem_text(certificates: &[CertificateDer<'_>]) -> String {
    const BYTES_IN_A_LINE: usize = 48;
    let block = |der: &CertificateDer<'_>| {
        let lines: String = der.chunks(BYTES_IN_A_LINE).map(|line| STANDARD.encode(line) + "\n").collect();
        format!("-----BEGIN CERTIFICATE-----\n{lines}-----END CERTIFICATE-----\n")
    };
    certificates.iter().map(block).collect()
}
