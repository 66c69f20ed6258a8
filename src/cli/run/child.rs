//! Runs the command as if no program stood between it and its caller.
//!
//! The command stays in our process group, so the terminal, Ctrl-Z and pipelines work by themselves. A signal for the
//! whole group, such as Ctrl-C, has then reached it already. Only one for this process alone is forwarded.

use std::collections::HashSet;
use std::os::unix::process::ExitStatusExt;
use std::process::{ExitStatus, Stdio};
use std::{fs, io};

use futures_util::stream::{self, BoxStream, SelectAll, StreamExt};
use rustix::process::{Pid, Signal, kill_process};
use tokio::process::{Child, Command};
use tokio::signal::unix::{SignalKind, signal};

use crate::cli::console::tell;
use crate::error::SetupError;

/// Those that would end this process, and that programs send each other.
const FORWARDED: [Signal; 6] = [Signal::HUP, Signal::INT, Signal::QUIT, Signal::TERM, Signal::USR1, Signal::USR2];

/// The shell's statuses.
const CANNOT_RUN: u8 = 126;
const NOT_FOUND: u8 = 127;
const SIGNALLED: i32 = 128;

pub struct Signals(SelectAll<BoxStream<'static, Signal>>);

impl Signals {
    /// A signal that our caller ignores, as `nohup` does, gets no handler, so that the command ignores it too.
    pub fn listen() -> Result<Self, SetupError> {
        let ignored = ignored_signals().unwrap_or_default();
        let mut all = SelectAll::new();
        for kind in FORWARDED.into_iter().filter(|kind| ignored & (1 << (kind.as_raw() - 1)) == 0) {
            let mut received = signal(SignalKind::from_raw(kind.as_raw()))
                .map_err(|error| SetupError::new(format!("signals can't be handled: {error}"), "check the sandbox"))?;
            all.push(stream::poll_fn(move |cx| received.poll_recv(cx)).map(move |()| kind).boxed());
        }
        Ok(Self(all))
    }
}

/// A mask whose lowest bit stands for signal 1.
fn ignored_signals() -> Option<u64> {
    let status = fs::read_to_string("/proc/self/status").ok()?;
    let mask = status.lines().find_map(|line| line.strip_prefix("SigIgn:"))?;
    u64::from_str_radix(mask.trim(), 16).ok()
}

/// The command's status, as a shell would give it.
pub async fn run(mut command: Command, signals: Signals) -> u8 {
    match wait(&mut command, signals).await {
        Ok(status) => {
            let code = status.code().or(status.signal().map(|signal| SIGNALLED + signal));
            code.and_then(|code| code.try_into().ok()).unwrap_or(u8::MAX)
        }
        Err(error) => {
            tell(format_args!("error: {} can't be run: {error}", command.as_std().get_program().display()));
            tell("  fix: name a program that is on PATH, or the path of an executable file");
            if error.kind() == io::ErrorKind::NotFound { NOT_FOUND } else { CANNOT_RUN }
        }
    }
}

async fn wait(command: &mut Command, Signals(mut signals): Signals) -> io::Result<ExitStatus> {
    let mut witness = Witness::start();
    // Signals that arrive together come in any order, so the witness may tell of one before its turn.
    let mut sent_to_group = HashSet::new();
    let mut child = command.spawn()?;
    loop {
        let signal = tokio::select! {
            status = child.wait() => return status,
            Some(signal) = signals.next() => signal,
        };
        sent_to_group.extend(std::mem::replace(&mut witness, Witness::start()).end().await);
        let reached_group = sent_to_group.remove(&signal.as_raw());
        let pid = child.id().and_then(|id| Pid::from_raw(id.try_into().ok()?));
        if let Some(pid) = pid.filter(|_| !reached_group) {
            // If the command has just ended, the next turn says so.
            let _ = kill_process(pid, signal);
        }
    }
}

/// An idle process in our group. The kernel does not say whom a signal was for, but one for the group kills this too.
struct Witness(Option<Child>);

impl Witness {
    fn start() -> Self {
        Self(Command::new("cat").stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null()).spawn().ok())
    }

    /// The signal that has killed the witness, if one has. Waiting closes the input of `cat`, which ends it otherwise.
    async fn end(self) -> Option<i32> {
        self.0?.wait().await.ok()?.signal()
    }
}
