//! `vestibule sidecar-hook`, the sidecar's postStart hook: it waits for the proxy, then fills the directory that the
//! pod's other containers take for their service account's.

use std::fs;
use std::io;
use std::net::{SocketAddr, TcpStream};
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::thread;
use std::time::{Duration, Instant};

use clap::Args;

use super::sidecar::{MOVED_ACCOUNT_DIR, SHARED_DIR};
use crate::config::ACCOUNT_DIR;
use crate::error::SetupError;
use crate::files::staged::{IfPresent, PUBLIC, Staged};

const PATIENCE: Duration = Duration::from_secs(60);
const CA_FILE: &str = "ca.crt";

#[derive(Args, Debug)]
pub struct HookArgs {
    #[arg(long, env = "VESTIBULE_LISTEN")]
    listen: SocketAddr,

    #[arg(long, env = "VESTIBULE_CERT_DIR")]
    cert_dir: PathBuf,
}

pub fn run(args: HookArgs) -> Result<(), SetupError> {
    let ca = await_proxy(&args)?;
    share(&ca).map_err(|error| {
        SetupError::new(
            format!("cannot fill {SHARED_DIR} from {ACCOUNT_DIR}: {error}"),
            "give the sidecar the volumes that `vestibule inject` adds",
        )
    })
}

/// Returns the proxy's CA. It does not wait for the upstream, which may be behind a mesh that starts after us.
fn await_proxy(HookArgs { listen, cert_dir }: &HookArgs) -> Result<Vec<u8>, SetupError> {
    let deadline = Instant::now() + PATIENCE;
    loop {
        // The proxy writes its CA before it listens.
        match TcpStream::connect(listen).and_then(|_| fs::read(cert_dir.join(CA_FILE))) {
            Ok(ca) => return Ok(ca),
            Err(_) if Instant::now() < deadline => thread::sleep(Duration::from_millis(20)),
            Err(error) => {
                return Err(SetupError::new(
                    format!("no proxy on {listen} with its CA in {}: {error}", cert_dir.display()),
                    "see `kubectl logs POD -c vestibule --previous`",
                ));
            }
        }
    }
}

/// Runs again whenever the sidecar restarts, while the other containers are reading.
fn share(ca: &[u8]) -> io::Result<()> {
    let shared = Path::new(SHARED_DIR);
    for entry in fs::read_dir(ACCOUNT_DIR)? {
        let name = entry?.file_name();
        // Names such as `..data` are the kubelet's own.
        if name == CA_FILE || name.as_encoded_bytes().starts_with(b"..") {
            continue;
        }
        match symlink(Path::new(MOVED_ACCOUNT_DIR).join(&name), shared.join(&name)) {
            Err(error) if error.kind() != io::ErrorKind::AlreadyExists => return Err(error),
            _ => {}
        }
    }
    Staged::new(&shared.join(CA_FILE))?.write(ca, PUBLIC, IfPresent::Replace)
}
