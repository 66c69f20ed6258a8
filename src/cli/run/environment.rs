//! The files and variables that lead a command to the proxy. The files go when this is dropped.

use std::fs::{self, Permissions};
use std::net::{Ipv4Addr, SocketAddr};
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;
use std::{env, io};

use tempfile::TempDir;
use tokio::process::Command;

use super::bypass;
use crate::app::PrivateProxy;
use crate::error::SetupError;
use crate::files::staged::{IfPresent, PRIVATE, Staged};

const KUBECONFIG: &str = "kubeconfig";
/// Helm's and Terraform's settings for the way to the real server, which would spoil the way to the proxy.
const REPLACED: [&str; 8] = [
    "HELM_KUBECAFILE",
    "HELM_KUBETLS_SERVER_NAME",
    "HELM_KUBEINSECURE_SKIP_TLS_VERIFY",
    "KUBE_CLUSTER_CA_CERT_DATA",
    "KUBE_CONFIG_PATHS",
    "KUBE_INSECURE",
    "KUBE_PROXY_URL",
    "KUBE_TLS_SERVER_NAME",
];
const PROXY_VARIABLES: [&str; 4] = ["HTTPS_PROXY", "https_proxy", "ALL_PROXY", "all_proxy"];

pub struct Environment {
    folder: TempDir,
    _cache: Option<DiscoveryCache>,
}

impl Environment {
    pub fn create(proxy: &PrivateProxy) -> Result<Self, SetupError> {
        let folder = private_folder(&format!("{:#}\n", proxy.kubeconfig)).map_err(|error| {
            SetupError::new(
                format!("the command's kubeconfig can't be written: {error}"),
                "name a writable directory in TMPDIR",
            )
        })?;
        Ok(Self { folder, _cache: DiscoveryCache::clear(proxy.address) })
    }

    pub fn apply(&self, command: &mut Command) {
        let kubeconfig = self.folder.path().join(KUBECONFIG);
        command.env("KUBECONFIG", &kubeconfig).env("KUBE_CONFIG_PATH", &kubeconfig);
        command.envs(bypass::old_file_variable().map(|(name, _)| (name, &kubeconfig)));
        command.env("KUBECACHEDIR", self.folder.path().join("cache"));
        for name in REPLACED {
            command.env_remove(name);
        }
        // Only Go's clients leave out a proxy for loopback by themselves.
        if PROXY_VARIABLES.iter().any(|name| env::var_os(name).is_some()) {
            command.env("NO_PROXY", with_loopback(["NO_PROXY", "no_proxy"]));
            command.env("no_proxy", with_loopback(["no_proxy", "NO_PROXY"]));
        }
    }
}

fn private_folder(kubeconfig: &str) -> io::Result<TempDir> {
    let folder = tempfile::Builder::new().prefix("vestibule-").permissions(Permissions::from_mode(0o700)).tempdir()?;
    Staged::new(&folder.path().join(KUBECONFIG))?.write(kubeconfig.as_bytes(), PRIVATE, IfPresent::Fail)?;
    Ok(folder)
}

/// The list in the first of these variables that has one, with loopback added.
fn with_loopback(names: [&str; 2]) -> String {
    match names.into_iter().filter_map(|name| env::var(name).ok()).find(|list| !list.is_empty()) {
        Some(all) if all == "*" => all,
        Some(list) => format!("{list},{}", Ipv4Addr::LOCALHOST),
        None => Ipv4Addr::LOCALHOST.to_string(),
    }
}

/// Where a kubectl or Helm that is too old for `KUBECACHEDIR` keeps what it has discovered at the proxy's address.
/// What an earlier server on that port left there would mislead the command, and ours would mislead a later one's.
struct DiscoveryCache {
    folder: PathBuf,
    /// The folders above it that did not exist, the innermost first.
    new_parents: Vec<PathBuf>,
}

impl DiscoveryCache {
    fn clear(address: SocketAddr) -> Option<Self> {
        let folder = env::home_dir()?.join(format!(".kube/cache/discovery/{}_{}", address.ip(), address.port()));
        let _ = fs::remove_dir_all(&folder);
        let new_parents = folder.ancestors().skip(1).take_while(|parent| !parent.exists()).map(PathBuf::from).collect();
        Some(Self { folder, new_parents })
    }
}

impl Drop for DiscoveryCache {
    fn drop(&mut self) {
        let _ = fs::remove_dir_all(&self.folder);
        // Only an empty folder can be removed this way.
        let _ = self.new_parents.iter().try_for_each(fs::remove_dir);
    }
}
