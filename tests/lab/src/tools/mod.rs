//! Finds the programs that the lab runs, and installs those that are missing.

mod catalog;
mod conda;
mod debian;
mod download;
mod fabric8;
mod oidc_provider;
#[cfg(test)]
mod tests;

use std::ffi::OsString;
use std::fs::{self, File, TryLockError};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fmt};

pub use self::catalog::{Release, Tool};
pub use self::debian::DebianProgram;
pub use self::fabric8::fabric8_class_path;
pub(crate) use self::oidc_provider::oidc_provider;
use crate::Error;
use crate::janitor::tethered;

impl Tool {
    /// The program's path. The first call on a machine installs it, and blocks meanwhile.
    pub fn path(self) -> PathBuf {
        Installer::from_env().provide(self).unwrap_or_else(|error| panic!("cannot get {self}: {error}"))
    }
}

struct Installer {
    cache: PathBuf,
    /// `KUBEBUILDER_ASSETS`.
    assets: Option<PathBuf>,
    /// Where to look for programs that are already installed, in the form of `PATH`.
    search_path: OsString,
    /// Stands in for `https:/` in the addresses of release downloads.
    mirror: Option<String>,
}

impl Installer {
    fn from_env() -> Self {
        let setting = |name| env::var_os(name).filter(|value| !value.is_empty());
        let home = || env::home_dir().expect("a home folder, or VESTIBULE_LAB_CACHE");
        let absolute = |path: OsString| std::path::absolute(path).expect("a working directory");
        let mut search_path = env::var_os("PATH").unwrap_or_default();
        search_path.push(":/usr/local/sbin:/usr/sbin:/sbin");
        Self {
            cache: setting("VESTIBULE_LAB_CACHE").map_or_else(|| home().join(".cache/vestibule-lab"), absolute),
            assets: setting("KUBEBUILDER_ASSETS").map(absolute),
            search_path,
            mirror: setting("VESTIBULE_LAB_MIRROR").map(|mirror| mirror.to_string_lossy().into_owned()),
        }
    }

    fn provide(&self, tool: Tool) -> Result<PathBuf, Error> {
        if let Some(path) = self.in_assets(tool)? {
            return Ok(path);
        }
        self.cached(tool.folder(), tool.program(), |staging| match conda::find(self) {
            Some(conda) => conda::install(&conda, tool, staging),
            None => download::install(&tool.download(), self.mirror.as_deref(), tool.program(), staging),
        })
    }

    /// The assets are of one Kubernetes release, so they can serve only one of those that the lab uses.
    fn in_assets(&self, tool: Tool) -> Result<Option<PathBuf>, Error> {
        let Some(assets) = &self.assets else { return Ok(None) };
        let suits = match tool {
            Tool::Etcd => true,
            Tool::ApiServer(release) | Tool::Kubectl(release) => release.is_met_by(minor_version(assets)?),
            _ => false,
        };
        if suits { asset(assets, tool.program()).map(Some) } else { Ok(None) }
    }

    /// Returns `<cache>/<folder>/bin/<program>`, after `install` has made `bin/<program>` in a staging folder if need be.
    ///
    /// Only a rename puts anything in place, so a program that exists is complete.
    fn cached(
        &self,
        folder: &str,
        program: &str,
        install: impl FnOnce(&Path) -> Result<(), Error>,
    ) -> Result<PathBuf, Error> {
        let prefix = self.cache.join(folder);
        let path = prefix.join("bin").join(program);
        if path.exists() {
            return Ok(path);
        }
        let _lock = self.lock().map_err(|error| {
            format!("cannot write to {}: {error}. Set VESTIBULE_LAB_CACHE to another folder", self.cache.display())
        })?;
        if path.exists() {
            return Ok(path);
        }
        let staging = self.cache.join(".staging");
        if staging.exists() {
            fs::remove_dir_all(&staging)?;
        }
        progress(format_args!("installing {program} into {}", prefix.display()));
        install(&staging)?;
        if !staging.join("bin").join(program).exists() {
            return Err(format!("the installed package has no bin/{program}").into());
        }
        publish(&staging, &prefix)?;
        Ok(path)
    }

    /// Excludes other threads and processes. The kernel releases it if the holder dies.
    fn lock(&self) -> io::Result<File> {
        fs::create_dir_all(&self.cache)?;
        let file = File::create(self.cache.join(".lock"))?;
        match file.try_lock() {
            Ok(()) => {}
            Err(TryLockError::WouldBlock) => {
                progress(format_args!("waiting for another installation"));
                file.lock()?;
            }
            Err(TryLockError::Error(error)) => return Err(error),
        }
        Ok(file)
    }

    fn which(&self, program: &str) -> Option<PathBuf> {
        env::split_paths(&self.search_path).map(|dir| dir.join(program)).find(|path| path.is_file())
    }
}

fn publish(staging: &Path, prefix: &Path) -> io::Result<()> {
    if !prefix.exists() {
        return fs::rename(staging, prefix);
    }
    fs::create_dir_all(prefix.join("bin"))?;
    for program in fs::read_dir(staging.join("bin"))? {
        let program = program?;
        fs::rename(program.path(), prefix.join("bin").join(program.file_name()))?;
    }
    fs::remove_dir_all(staging)
}

fn asset(assets: &Path, program: &str) -> Result<PathBuf, Error> {
    let path = assets.join(program);
    if !path.is_file() {
        let fix = "Point it at a folder with etcd, kube-apiserver and kubectl, or unset it";
        return Err(format!("KUBEBUILDER_ASSETS is set, but {} does not exist. {fix}", path.display()).into());
    }
    Ok(path)
}

fn minor_version(assets: &Path) -> Result<u32, Error> {
    let version = output(tethered(asset(assets, "kube-apiserver")?).arg("--version"))?;
    let minor = version.split('.').nth(1).and_then(|minor| minor.parse().ok());
    Ok(minor.ok_or_else(|| format!("kube-apiserver in KUBEBUILDER_ASSETS gives {version:?} as its version"))?)
}

/// Runs `command` with its progress on our standard error.
fn run(command: &mut Command) -> Result<(), Error> {
    output(command.stdout(io::stderr())).map(drop)
}

fn output(command: &mut Command) -> Result<String, Error> {
    let program = command.get_program().display().to_string();
    let output = command.stderr(io::stderr()).output().map_err(|error| format!("cannot run {program}: {error}"))?;
    if !output.status.success() {
        return Err(format!("{program} ended with {}; its message is above", output.status).into());
    }
    Ok(String::from_utf8_lossy(&output.stdout).into_owned())
}

/// Writes to the real standard error: the test harness would hold back what `eprintln!` prints.
pub(crate) fn progress(message: fmt::Arguments) {
    let _ = writeln!(io::stderr(), "lab: {message}");
}
