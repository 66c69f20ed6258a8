//! Files: read as people save them, read again when they change, and written whole or not at all.

pub mod reload;
pub mod staged;
pub mod text;

use std::path::{Path, PathBuf};

/// Where the proxy keeps what should outlast it: `given`, or the user's state directory. None without a home.
pub fn state_directory(given: Option<&Path>) -> Option<PathBuf> {
    let xdg = std::env::var_os("XDG_STATE_HOME").map(PathBuf::from).filter(|path| path.is_absolute());
    let default = || Some(xdg.or_else(|| Some(std::env::home_dir()?.join(".local/state")))?.join("vestibule"));
    given.map(PathBuf::from).or_else(default)
}
