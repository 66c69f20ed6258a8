//! Writes a file so that it appears whole or not at all, and is never readable by more than its mode allows.

use std::io::{self, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use tempfile::NamedTempFile;

pub const PRIVATE: u32 = 0o600;
pub const PUBLIC: u32 = 0o644;

#[derive(Clone, Copy)]
pub enum IfPresent {
    Replace,
    Fail,
}

/// Making one shows that the directory can be written to. Dropping it leaves nothing behind.
pub struct Staged {
    pub path: PathBuf,
    draft: NamedTempFile,
}

impl Staged {
    pub fn new(path: &Path) -> io::Result<Self> {
        let path = std::path::absolute(path)?;
        // The library's error names the draft, which means nothing to a user.
        let draft = NamedTempFile::new_in(path.parent().unwrap_or(Path::new("/"))).map_err(|error| error.kind())?;
        Ok(Self { path, draft })
    }

    pub fn write(mut self, content: &[u8], mode: u32, if_present: IfPresent) -> io::Result<()> {
        self.draft.write_all(content)?;
        self.draft.as_file().set_permissions(PermissionsExt::from_mode(mode))?;
        self.draft.as_file().sync_all()?;
        match if_present {
            IfPresent::Replace => self.draft.persist(self.path)?,
            IfPresent::Fail => self.draft.persist_noclobber(self.path)?,
        };
        Ok(())
    }
}
