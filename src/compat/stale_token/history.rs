//! The hashes of the tokens that a file has held, kept on disk so that they outlast a restart of the sidecar.

use std::collections::HashSet;
use std::fs::{self, DirBuilder, OpenOptions};
use std::io::{self, Write};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::PathBuf;
use std::sync::{PoisonError, RwLock};

use aws_lc_rs::digest::{SHA256, digest};
use base64::Engine;
use tracing::warn;

use crate::api::credentials::{BASE64_URL, Token};
use crate::config::StaleTokens;
use crate::files::staged::PRIVATE;

/// Two years of the kubelet's rotations. Later tokens are known by their signature alone.
const MOST_HASHES: usize = 22_000;

pub struct History {
    hashes: RwLock<HashSet<String>>,
    file: Option<PathBuf>,
}

impl History {
    pub fn load(config: &StaleTokens) -> Self {
        let name = format!("earlier-tokens-{}", hash(config.file.as_os_str().as_encoded_bytes()));
        let file = config.state_directory.as_ref().map(|directory| directory.join(name));
        let text = file.as_ref().and_then(|file| fs::read_to_string(file).ok()).unwrap_or_default();
        Self { hashes: RwLock::new(text.lines().take(MOST_HASHES).map(String::from).collect()), file }
    }

    pub fn contains(&self, token: &Token) -> bool {
        self.hashes.read().unwrap_or_else(PoisonError::into_inner).contains(&hash(token.expose()))
    }

    pub fn add(&self, token: &Token) {
        let hash = hash(token.expose());
        let is_new = {
            let mut hashes = self.hashes.write().unwrap_or_else(PoisonError::into_inner);
            hashes.len() < MOST_HASHES && hashes.insert(hash.clone())
        };
        if is_new && let Err(error) = self.append(&hash) {
            warn!(
                %error,
                "after a restart, earlier tokens will be replaced only if the upstream's keys prove them. Fix: name a \
                 writable directory with --cert-dir"
            );
        }
    }

    fn append(&self, hash: &str) -> io::Result<()> {
        let (file, directory) =
            self.file.as_ref().and_then(|file| Some((file, file.parent()?))).ok_or(io::ErrorKind::NotFound)?;
        DirBuilder::new().recursive(true).mode(0o700).create(directory)?;
        // The line break comes first, so that a write that was cut short spoils only its own line.
        OpenOptions::new().create(true).append(true).mode(PRIVATE).open(file)?.write_all(format!("\n{hash}").as_bytes())
    }
}

fn hash(bytes: &[u8]) -> String {
    BASE64_URL.encode(digest(&SHA256, bytes))
}
