//! Runs the real kubectl.

use std::path::PathBuf;
use std::process::Stdio;

use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader, Lines};
use tokio::process::{Child, ChildStdout, Command};

use crate::{Client, Release, Tool, command, scratch_dir, soon};

impl Client {
    /// The current kubectl, connecting as this client does.
    pub fn kubectl(&self) -> Kubectl {
        Kubectl::new(self.kubeconfig())
    }
}

#[derive(Clone)]
pub struct Kubectl {
    kubeconfig: PathBuf,
    home: PathBuf,
    release: Release,
    flags: Vec<String>,
    env: Vec<(String, String)>,
}

impl Kubectl {
    pub fn new(kubeconfig: impl Into<PathBuf>) -> Self {
        let (kubeconfig, home) = (kubeconfig.into(), scratch_dir("kubectl"));
        Self { kubeconfig, home, release: Release::Current, flags: Vec::new(), env: Vec::new() }
    }

    pub fn release(mut self, release: Release) -> Self {
        self.release = release;
        self
    }

    pub fn namespace(mut self, namespace: &str) -> Self {
        self.flags.push(format!("--namespace={namespace}"));
        self
    }

    pub fn env(mut self, name: &str, value: &str) -> Self {
        self.env.push((name.to_owned(), value.to_owned()));
        self
    }

    /// Uses SPDY for exec, attach, cp and port-forward, where kubectl would try WebSocket first.
    pub fn spdy(self) -> Self {
        self.env("KUBECTL_REMOTE_COMMAND_WEBSOCKETS", "false").env("KUBECTL_PORT_FORWARD_WEBSOCKETS", "false")
    }

    /// Expects success, and returns the standard output.
    pub async fn run(&self, args: &[&str]) -> String {
        let output = self.output(args, b"").await;
        assert_eq!(output.code, Some(0), "kubectl {args:?}: {}", output.stderr);
        output.stdout
    }

    pub async fn output(&self, args: &[&str], input: &[u8]) -> Output {
        let mut child = self.command(args).stderr(Stdio::piped()).spawn().expect("start kubectl");
        let mut stdin = child.stdin.take().expect("a pipe");
        // If kubectl stops reading, its exit code says why.
        let feed = async move { stdin.write_all(input).await.ok() };
        let (_, output) = soon("exit of kubectl", async { tokio::join!(feed, child.wait_with_output()) }).await;
        let output = output.expect("wait for kubectl");
        let text = |bytes| String::from_utf8_lossy(bytes).into_owned();
        Output { code: output.status.code(), stdout: text(&output.stdout), stderr: text(&output.stderr) }
    }

    /// Starts a command that keeps running, such as `logs -f`.
    pub fn spawn(&self, args: &[&str]) -> Session {
        let stderr = scratch_dir("kubectl").join("stderr");
        let file = std::fs::File::create(&stderr).expect("create a log file");
        let mut child = self.command(args).stderr(file).spawn().expect("start kubectl");
        Session { lines: BufReader::new(child.stdout.take().expect("a pipe")).lines(), child, stderr }
    }

    fn command(&self, args: &[&str]) -> Command {
        let mut kubectl = Command::from(command(Tool::Kubectl(self.release).path()));
        kubectl.env("HOME", &self.home).env("KUBECONFIG", &self.kubeconfig).envs(self.env.clone());
        kubectl.args(&self.flags).args(args).stdin(Stdio::piped()).stdout(Stdio::piped()).kill_on_drop(true);
        kubectl
    }
}

#[derive(Debug)]
pub struct Output {
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

/// A running kubectl, killed when dropped.
pub struct Session {
    child: Child,
    lines: Lines<BufReader<ChildStdout>>,
    stderr: PathBuf,
}

impl Session {
    pub async fn send(&mut self, input: &str) {
        self.child.stdin.as_mut().expect("open input").write_all(input.as_bytes()).await.expect("write to kubectl");
    }

    /// The next line of standard output.
    pub async fn line(&mut self) -> String {
        let line = soon("line from kubectl", self.lines.next_line()).await.expect("read from kubectl");
        line.unwrap_or_else(|| panic!("kubectl ended: {}", self.stderr()))
    }

    /// Closes standard input, and returns the exit code.
    pub async fn finish(&mut self) -> Option<i32> {
        soon("exit of kubectl", self.child.wait()).await.expect("wait for kubectl").code()
    }

    /// Waits for kubectl to exit while its standard input stays open, and returns the exit code.
    pub async fn exit(&mut self) -> Option<i32> {
        let _input = self.child.stdin.take();
        self.finish().await
    }

    pub fn stderr(&self) -> String {
        std::fs::read_to_string(&self.stderr).expect("read kubectl's log")
    }
}
