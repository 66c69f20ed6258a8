//! A person's machine, at which a page's commands are typed.

use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use lab::{Output, Release, Tool, command, scratch_dir};

use crate::support::output;

/// Has kubectl, and only the other programs that it is given.
pub struct Terminal {
    pub home: PathBuf,
    pub bin: PathBuf,
    /// The variables that earlier commands have exported.
    exported: PathBuf,
}

impl Terminal {
    pub fn new(variables: &[(&str, &str)], programs: &[&str]) -> Self {
        let (home, bin) = (scratch_dir("home"), scratch_dir("bin"));
        let all = [("HOME", home.to_str().unwrap()), ("PATH", bin.to_str().unwrap())];
        let exports = all.iter().chain(variables).map(|(name, value)| format!("export {name}='{value}'\n"));
        let terminal = Self { exported: lab::scratch_file("exported", exports.collect::<String>()), home, bin };
        terminal.install("kubectl", &Tool::Kubectl(Release::Current).path());
        for program in programs {
            let path = env::var_os("PATH").unwrap();
            let found = env::split_paths(&path).map(|dir| dir.join(program)).find(|file| file.is_file());
            terminal.install(program, &found.unwrap_or_else(|| panic!("install {program}")));
        }
        terminal
    }

    pub fn install(&self, name: &str, program: &Path) {
        symlink(program, self.bin.join(name)).unwrap();
    }

    /// Expects every command to succeed, and returns their standard output.
    pub async fn run(&self, commands: &str) -> String {
        let ended = self.attempt(commands).await;
        assert_eq!(ended.code, Some(0), "{commands}\n{}{}", ended.stdout, ended.stderr);
        ended.stdout
    }

    pub async fn attempt(&self, commands: &str) -> Output {
        output(self.command(commands), b"").await
    }

    pub fn command(&self, commands: &str) -> Command {
        let mut shell = command("sh");
        shell.arg("-ec").arg(format!(". \"$0\"\n{commands}\nexport -p > \"$0\"")).arg(&self.exported);
        shell.current_dir(&self.home);
        shell
    }
}

pub fn script(body: &str) -> PathBuf {
    let file = lab::scratch_file("script", format!("#!/bin/sh -e\n{body}\n"));
    fs::set_permissions(&file, fs::Permissions::from_mode(0o755)).unwrap();
    file
}
