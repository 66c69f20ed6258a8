//! A child process with a log file, killed when dropped.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::thread;

use crate::{scratch_dir, wait_for, wait_until};

pub struct Process {
    name: String,
    log: PathBuf,
    running: Mutex<Running>,
}

struct Running {
    command: Command,
    child: Child,
}

#[derive(Clone, Copy, Debug)]
pub enum Signal {
    Int,
    Term,
    Hup,
    /// Freezes the process: its sockets stay open and nothing answers.
    Stop,
    Cont,
}

impl Process {
    /// Starts `command`, which should come from [`crate::command`]. Both its outputs go to the log.
    pub fn spawn(name: &str, mut command: Command) -> Self {
        let log = scratch_dir(name).join("log");
        let file = File::options().create(true).append(true).open(&log).expect("create a log file");
        command.stdout(file.try_clone().expect("share the log file")).stderr(file);
        let child = start(&mut command);
        Self { name: name.to_owned(), log, running: Mutex::new(Running { command, child }) }
    }

    pub fn pid(&self) -> u32 {
        self.running().child.id()
    }

    pub fn signal(&self, signal: Signal) {
        self.assert_running();
        let script = format!("kill -s {} {}", format!("{signal:?}").to_uppercase(), self.pid());
        let status = Command::new("sh").args(["-c", &script]).status().expect("run sh");
        assert!(status.success(), "`{script}` failed");
    }

    /// Sends SIGKILL and waits for the end.
    pub fn kill(&self) {
        let child = &mut self.running().child;
        // Both fail only for a process that is already gone.
        let _ = child.kill();
        let _ = child.wait();
    }

    /// Kills the process if it still runs, and starts the same command again. The log continues.
    pub fn respawn(&self) {
        self.kill();
        let mut running = self.running();
        running.child = start(&mut running.command);
    }

    /// `None` while the process runs.
    pub fn exit_status(&self) -> Option<ExitStatus> {
        self.running().child.try_wait().expect("poll a child process")
    }

    pub async fn wait(&self) -> ExitStatus {
        wait_for(&format!("exit of {}", self.name), || async { self.exit_status() }).await
    }

    pub fn assert_running(&self) {
        if let Some(status) = self.exit_status() {
            panic!("{} ended with {status}:\n{}", self.name, self.log_tail());
        }
    }

    pub fn log(&self) -> String {
        String::from_utf8_lossy(&fs::read(&self.log).unwrap_or_default()).into_owned()
    }

    pub fn log_file(&self) -> &Path {
        &self.log
    }

    /// Waits for a whole line that contains `text`, and returns it.
    pub async fn log_line(&self, text: &str) -> String {
        let find = || {
            let log = self.log();
            let (whole_lines, _unfinished) = log.rsplit_once('\n')?;
            whole_lines.lines().find(|line| line.contains(text)).map(str::to_owned)
        };
        wait_until(&format!("{text:?} in the log of {}", self.name), || async {
            find().is_some() || self.exit_status().is_some()
        })
        .await;
        find().unwrap_or_else(|| panic!("{} ended without logging {text:?}", self.name))
    }

    /// Resident memory in bytes. Linux only, like the next two.
    pub fn rss(&self) -> u64 {
        self.memory("VmRSS:")
    }

    /// The most resident memory so far, in bytes.
    pub fn peak_rss(&self) -> u64 {
        self.memory("VmHWM:")
    }

    pub fn open_descriptors(&self) -> usize {
        fs::read_dir(format!("/proc/{}/fd", self.pid())).expect("list descriptors in /proc").count()
    }

    fn memory(&self, field: &str) -> u64 {
        let status = fs::read_to_string(format!("/proc/{}/status", self.pid())).expect("read the status in /proc");
        let kib = status.lines().find_map(|line| line.strip_prefix(field)?.split_whitespace().next()?.parse().ok());
        kib.map(|kib: u64| kib * 1024).unwrap_or_else(|| panic!("{} has no {field} it has ended", self.name))
    }

    fn log_tail(&self) -> String {
        let log = self.log();
        let lines: Vec<_> = log.lines().collect();
        lines[lines.len().saturating_sub(30)..].join("\n")
    }

    fn running(&self) -> MutexGuard<'_, Running> {
        self.running.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.kill();
        if thread::panicking() {
            eprintln!("--- end of the log of {} ---\n{}", self.name, self.log_tail());
        }
    }
}

fn start(command: &mut Command) -> Child {
    command.spawn().unwrap_or_else(|error| panic!("cannot start {:?}: {error}", command.get_program()))
}
