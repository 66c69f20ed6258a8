//! npm's `oidc-provider` as the lock file in `tests/lab/oidc-provider` pins it, and the Node.js that runs it.

use std::os::unix::fs::symlink;
use std::path::Path;
use std::process::Command;
use std::{env, fs};

use super::download::sha256;
use super::{Installer, conda, run};
use crate::janitor::tethered;
use crate::{Error, command};

const NODE: &str = "nodejs=22.22.3";
const LOCK: &str = include_str!("../../oidc-provider/package-lock.json");
const MAIN: &str = include_str!("../../oidc-provider/main.js");
const FILES: [(&str, &str); 3] = [
    (".npmrc", include_str!("../../oidc-provider/.npmrc")),
    ("package.json", include_str!("../../oidc-provider/package.json")),
    ("package-lock.json", LOCK),
];

/// The command that runs `main.js`. The first call on a machine installs its packages, and blocks meanwhile.
pub(crate) fn oidc_provider() -> Command {
    let installer = Installer::from_env();
    let folder = format!("oidc-provider-{}", &sha256(LOCK.as_bytes())[..8]);
    let node = installer.cached(&folder, "node", |staging| install(&installer, staging));
    let mut node = command(node.unwrap_or_else(|error| panic!("cannot get oidc-provider: {error}")));
    node.current_dir(installer.cache.join(folder)).args(["--input-type=module", "--eval", MAIN]);
    node
}

fn install(installer: &Installer, staging: &Path) -> Result<(), Error> {
    let bin = staging.join("bin");
    match conda::find(installer) {
        Some(conda) => conda::create(&conda, NODE, staging)?,
        None => {
            let node = installer.which("node").ok_or("install micromamba, or Node.js 22 with npm")?;
            fs::create_dir_all(&bin)?;
            symlink(node, bin.join("node"))?;
        }
    }
    for (name, content) in FILES {
        fs::write(staging.join(name), content)?;
    }
    let path = env::join_paths([bin].into_iter().chain(env::split_paths(&installer.search_path)))?;
    run(tethered("npm").args(["ci", "--omit=dev"]).env("PATH", path).current_dir(staging))
}
