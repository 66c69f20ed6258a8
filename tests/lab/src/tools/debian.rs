//! Programs from Debian's packages.
//!
//! They are unpacked into the cache, not installed: that needs no root, and starts no nginx on port 80.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use super::{Installer, output, run};
use crate::Error;
use crate::janitor::tethered;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum DebianProgram {
    Nginx,
    /// Always the cache's own, since a module fits one build only. Its modules are in `../../root/usr/lib/nginx`.
    NginxWithStream,
    HaProxy,
    H2load,
    Promtool,
}

impl DebianProgram {
    /// The one on `PATH` or in `sbin`. Failing that, the first call on a machine fetches it, and blocks meanwhile.
    pub fn path(self) -> PathBuf {
        self.provide(&Installer::from_env()).unwrap_or_else(|error| panic!("{error}"))
    }

    pub(super) fn provide(self, installer: &Installer) -> Result<PathBuf, Error> {
        // The last is the package that holds the program itself.
        let (program, packages): (_, &[_]) = match self {
            Self::Nginx => ("nginx", &["nginx-light", "nginx"]),
            Self::NginxWithStream => ("nginx", &["libnginx-mod-stream", "nginx-light", "nginx"]),
            Self::HaProxy => ("haproxy", &["haproxy"]),
            Self::H2load => ("h2load", &["nghttp2-client"]),
            Self::Promtool => ("promtool", &["prometheus"]),
        };
        let folder = if self == Self::NginxWithStream { "nginx-stream" } else { program };
        if let Some(path) = installer.which(program).filter(|_| self != Self::NginxWithStream) {
            return Ok(path);
        }
        let fetch = |staging: &Path| {
            let apt = installer.which("apt-get").ok_or("there is no apt-get")?;
            // A fresh container has no package lists, and an old one has stale ones. Only root can update them.
            unpack(&apt, packages, staging).or_else(|_| {
                run(tethered(&apt).arg("update"))?;
                unpack(&apt, packages, staging)
            })?;
            write_launcher(program, staging)
        };
        installer.cached(folder, program, fetch).map_err(|error| {
            format!("cannot get {program}: {error}. Install it, on Debian with `sudo apt-get install {}`", packages[0])
                .into()
        })
    }
}

/// Unpacks `packages`, and those of their dependencies that this machine lacks, into `<prefix>/root`.
fn unpack(apt: &Path, packages: &[&str], prefix: &Path) -> Result<(), Error> {
    let mut simulate = tethered(apt);
    let plan =
        output(simulate.args(["install", "--simulate", "--reinstall", "--no-install-recommends"]).args(packages))?;
    let needed = plan.lines().filter_map(|line| line.strip_prefix("Inst ")?.split(' ').next());
    let archives = prefix.join("archives");
    fs::create_dir_all(&archives)?;
    run(tethered(apt).arg("download").args(needed).current_dir(&archives))?;
    for archive in fs::read_dir(&archives)? {
        run(tethered("dpkg-deb").arg("--extract").arg(archive?.path()).arg(prefix.join("root")))?;
    }
    Ok(fs::remove_dir_all(archives)?)
}

fn write_launcher(program: &str, prefix: &Path) -> Result<(), Error> {
    let folder = ["usr/sbin", "usr/bin"].into_iter().find(|dir| prefix.join("root").join(dir).join(program).exists());
    let folder = folder.ok_or("its package does not hold it")?;
    let script = format!(
        r#"#!/bin/sh
root=$(dirname "$0")/../root
for dir in "$root"/usr/lib "$root"/usr/lib/*-linux-* "$root"/lib/*-linux-*; do
    export LD_LIBRARY_PATH="$dir${{LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}}"
done
exec "$root/{folder}/{program}" "$@"
"#
    );
    let launcher = prefix.join("bin").join(program);
    fs::create_dir_all(prefix.join("bin"))?;
    fs::write(&launcher, script)?;
    Ok(fs::set_permissions(launcher, Permissions::from_mode(0o755))?)
}
