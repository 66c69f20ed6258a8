//! What the commands read and write: token files, certificates and new files.

use std::fs;
use std::io;
use std::path::Path;

use crate::error::SetupError;
use crate::files::reload::Sources;
use crate::files::staged::{IfPresent, Staged};
use crate::kubeconfig;

/// A file that is about to be written. Making one finds out early whether it may be.
pub struct Destination {
    staged: Staged,
    if_present: IfPresent,
}

impl Destination {
    pub fn new(path: &Path, force: bool) -> Result<Self, SetupError> {
        let (target, if_present) = if path.symlink_metadata().is_err() {
            (Ok(path.into()), IfPresent::Fail)
        } else if !path.is_file() {
            return Err(SetupError::new(format!("{} is not a regular file", path.display()), "name a file"));
        } else if !force {
            return Err(SetupError::new(format!("{} exists already", path.display()), "add --force to replace it"));
        } else {
            // A symlink stays, and its target is replaced.
            (fs::canonicalize(path), IfPresent::Replace)
        };
        let staged = target.and_then(|target| Staged::new(&target)).map_err(|error| unwritable(path, &error))?;
        Ok(Self { staged, if_present })
    }

    pub fn write(self, text: &str, mode: u32) -> Result<(), SetupError> {
        let path = self.staged.path.clone();
        self.staged.write(text.as_bytes(), mode, self.if_present).map_err(|error| unwritable(&path, &error))
    }
}

pub fn unwritable(path: &Path, error: &io::Error) -> SetupError {
    SetupError::new(
        format!("{} can't be written: {error}", path.display()),
        "name a place in a directory that exists and that you may write to",
    )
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
