//! `vestibule run`, with real programs as its command.

mod credentials;
mod environment;
mod process;
mod programs;

use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use lab::{Client, Output, Release, Tool, command, scratch_dir, scratch_file, soon};
use rustix::process::Pid;
use serde_json::Value;
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader, Lines};
use tokio::process::{Child, ChildStdout};

use crate::support::{VESTIBULE, output};

/// Prints the name of the user that the apiserver sees.
const WHOAMI: &str = "kubectl auth whoami -ojsonpath='{.status.userInfo.username}{\"\\n\"}'";

/// `vestibule run FLAGS -- COMMAND`, in a new home and with the current kubectl on `PATH`.
fn run(kubeconfig: impl AsRef<OsStr>, flags: &[&str], words: &[&str]) -> Command {
    let kubectl = Tool::Kubectl(Release::Current).path();
    let path = format!("{}:{}", kubectl.parent().unwrap().display(), std::env::var("PATH").unwrap());
    let mut vestibule = command(VESTIBULE);
    vestibule.env("KUBECONFIG", kubeconfig).env("HOME", scratch_dir("home")).env("PATH", path);
    vestibule.arg("run").args(flags).arg("--").args(words);
    vestibule
}

fn shell(kubeconfig: impl AsRef<OsStr>, script: &str) -> Command {
    run(kubeconfig, &[], &["sh", "-c", script])
}

async fn succeeds(command: Command) -> Output {
    let output = output(command, b"").await;
    assert_eq!(output.code, Some(0), "{output:?}");
    output
}

fn read_json(path: impl AsRef<Path>) -> Value {
    serde_json::from_slice(&std::fs::read(path).unwrap()).unwrap()
}

fn edited(client: &Client, edit: impl FnOnce(&mut Value)) -> PathBuf {
    let mut config = read_json(client.kubeconfig());
    edit(&mut config);
    scratch_file("kubeconfig", config.to_string())
}

/// A `vestibule run` whose command talks to the test in lines.
struct Running {
    child: Child,
    lines: Lines<BufReader<ChildStdout>>,
}

impl Running {
    fn start(command: Command) -> Self {
        let mut command = tokio::process::Command::from(command);
        let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).kill_on_drop(true).spawn().unwrap();
        Self { lines: BufReader::new(child.stdout.take().unwrap()).lines(), child }
    }

    fn pid(&self) -> Pid {
        Pid::from_raw(self.child.id().unwrap().try_into().unwrap()).unwrap()
    }

    async fn line(&mut self) -> String {
        soon("a line", self.lines.next_line()).await.unwrap().expect("more output")
    }

    async fn press_enter(&mut self) {
        self.child.stdin.as_mut().unwrap().write_all(b"\n").await.unwrap();
    }

    /// Closes standard input, and expects no more output.
    async fn finish(mut self) -> Option<i32> {
        let status = soon("the exit", self.child.wait()).await.unwrap();
        assert_eq!(soon("the end of the output", self.lines.next_line()).await.unwrap(), None);
        status.code()
    }
}
