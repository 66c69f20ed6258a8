//! The commands besides `serve` and `doctor`, and what all commands do with arguments and files.

mod arguments;
mod certs;
mod help;
mod hints;
mod keys;
mod kubeconfig;
mod loading;
mod manual;
mod repoint;
mod saved_files;
mod terminal;

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::process::Command;

use lab::{Output, command};

use crate::support::{VESTIBULE, output};

pub fn vestibule(args: &[&str]) -> Command {
    let mut vestibule = command(VESTIBULE);
    vestibule.args(args).env_remove("XDG_STATE_HOME").env_remove("NO_COLOR").env_remove("CLICOLOR_FORCE");
    vestibule
}

pub fn text(path: &Path) -> &str {
    path.to_str().unwrap()
}

pub fn read(path: impl AsRef<Path>) -> String {
    fs::read_to_string(path).unwrap()
}

pub async fn succeeds(command: Command) -> Output {
    let ended = output(command, b"").await;
    assert_eq!(ended.code, Some(0), "{}", ended.stderr);
    ended
}

/// The command must print nothing but an error that has all of `words`. Returns that.
pub async fn fails(command: Command, words: &[&str]) -> String {
    let Output { code, stdout, stderr } = output(command, b"").await;
    assert_eq!((code, stdout.as_str()), (Some(2), ""), "{stderr}");
    for word in words {
        assert!(stderr.contains(word), "no {word:?} in: {stderr}");
    }
    stderr
}

fn mode(path: impl AsRef<Path>) -> u32 {
    fs::metadata(path).unwrap().permissions().mode() & 0o777
}
