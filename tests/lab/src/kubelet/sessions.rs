//! What happens on an upgraded connection to the kubelet.

use std::io;
use std::path::PathBuf;
use std::process::Stdio;

use serde_json::{Value, json};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWriteExt};
use tokio::process::{self, ChildStdin};

use super::spdy::{Event, Spdy, Writer};
use crate::command;

/// Port forwarding to a server that echoes. An error stream carries only its end, so echoing that reports success.
pub(super) async fn echo(mut spdy: Spdy) -> io::Result<()> {
    loop {
        if let Event::Data { stream, bytes, last } = spdy.next().await? {
            spdy.writer.data(stream, &bytes, last).await?;
        }
    }
}

/// An exec or attach request.
pub(super) struct Command {
    pub words: Vec<String>,
    pub dir: PathBuf,
    pub stdin: bool,
    pub stdout: bool,
    pub stderr: bool,
    pub tty: bool,
}

impl Command {
    pub async fn run(self, mut spdy: Spdy) -> io::Result<()> {
        let mut streams = [None; 5];
        let mut early_input = Vec::new();
        for (slot, wanted) in streams.iter_mut().zip([true, self.stdin, self.stdout, self.stderr, self.tty]) {
            while wanted && slot.is_none() {
                match spdy.next().await? {
                    Event::Opened { stream } => *slot = Some(stream),
                    data => early_input.push(data),
                }
            }
        }
        let [status, stdin, stdout, stderr, _resize] = streams;

        // The shell turns a missing program into a message and exit code 127, as a container runtime would.
        let mut child = process::Command::from(command("sh"))
            .args(["-c", r#"exec "$@""#, "sh"])
            .args(&self.words)
            .current_dir(&self.dir)
            .stdin(if self.stdin { Stdio::piped() } else { Stdio::null() })
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .kill_on_drop(true)
            .spawn()?;
        let (writer, input) = (spdy.writer.clone(), child.stdin.take());
        let output = async {
            let (out, err) = (child.stdout.take().expect("a pipe"), child.stderr.take().expect("a pipe"));
            tokio::try_join!(send_output(out, stdout, &writer), send_output(err, stderr, &writer))?;
            let outcome = outcome(child.wait().await?.code().unwrap_or(137));
            writer.data(status.expect("always opened"), outcome.to_string().as_bytes(), true).await
        };
        tokio::try_join!(output, receive_input(spdy, early_input, stdin, input)).map(drop)
    }
}

/// Runs until the client closes the connection.
async fn receive_input(
    mut spdy: Spdy,
    early: Vec<Event>,
    stdin: Option<u32>,
    mut pipe: Option<ChildStdin>,
) -> io::Result<()> {
    let mut early = early.into_iter();
    loop {
        let event = match early.next() {
            Some(event) => event,
            None => spdy.next().await?,
        };
        if let Event::Data { stream, bytes, last } = event
            && Some(stream) == stdin
            && let Some(open) = &mut pipe
            && (open.write_all(&bytes).await.is_err() || last)
        {
            pipe = None;
        }
    }
}

async fn send_output(mut pipe: impl AsyncRead + Unpin, stream: Option<u32>, writer: &Writer) -> io::Result<()> {
    let mut buffer = vec![0; 32 * 1024];
    loop {
        let count = pipe.read(&mut buffer).await?;
        if let Some(stream) = stream {
            writer.data(stream, &buffer[..count], count == 0).await?;
        }
        if count == 0 {
            return Ok(());
        }
    }
}

fn outcome(exit_code: i32) -> Value {
    if exit_code == 0 {
        return json!({"status": "Success"});
    }
    json!({
        "status": "Failure",
        "reason": "NonZeroExitCode",
        "details": {"causes": [{"reason": "ExitCode", "message": exit_code.to_string()}]},
    })
}
