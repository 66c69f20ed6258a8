//! Installs from conda-forge.

use std::fs;
use std::path::{Path, PathBuf};

use super::{Installer, Tool, run};
use crate::Error;
use crate::janitor::tethered;

pub(super) fn find(installer: &Installer) -> Option<PathBuf> {
    ["micromamba", "mamba", "conda"].into_iter().find_map(|program| installer.which(program))
}

/// The programs are written in Go and don't mind being moved out of `prefix` afterwards.
pub(super) fn install(conda: &Path, tool: Tool, prefix: &Path) -> Result<(), Error> {
    create(conda, &tool.conda_package(), prefix)?;
    if let Some(installed) = tool.conda_path() {
        fs::create_dir_all(prefix.join("bin"))?;
        fs::rename(prefix.join(installed), prefix.join("bin").join(tool.program()))?;
    }
    Ok(())
}

pub(super) fn create(conda: &Path, package: &str, prefix: &Path) -> Result<(), Error> {
    let mut create = tethered(conda);
    create.args(["create", "--yes", "--override-channels", "--channel", "conda-forge", "--prefix"]);
    run(create.arg(prefix).arg(package))
}
