//! Ties child processes and scratch files to the life of this process.
//!
//! Destructors don't run for statics, nor after SIGKILL. So every child joins one process group, and a shell waits
//! on a pipe that only this process holds open. When the pipe closes, it kills the group and removes the folder.

use std::ffi::OsStr;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::sync::LazyLock;
use std::sync::atomic::{AtomicU32, Ordering};
use std::{env, fs};

/// A command whose process cannot outlive this one, and which can't find the developer's own cluster.
pub fn command(program: impl AsRef<OsStr>) -> Command {
    let mut command = tethered(program);
    for (name, _) in env::vars_os() {
        let upper = name.to_string_lossy().to_uppercase();
        if upper.starts_with("VESTIBULE_") || upper.starts_with("KUBE") || upper.ends_with("_PROXY") {
            command.env_remove(name);
        }
    }
    command.env("HOME", &JANITOR.dir).env("TMPDIR", &JANITOR.dir).env_remove("XDG_STATE_HOME");
    command
}

/// A command whose process cannot outlive this one, with the environment intact.
pub(crate) fn tethered(program: impl AsRef<OsStr>) -> Command {
    let mut command = Command::new(program);
    command.process_group(JANITOR.group_leader.id() as i32).stdin(Stdio::null());
    command
}

/// A new, empty folder that is removed when this process ends.
pub fn scratch_dir(name: &str) -> PathBuf {
    let dir = JANITOR.dir.join(unique(name));
    fs::create_dir(&dir).expect("create a scratch folder");
    dir
}

/// A file called `name` in a new scratch folder.
pub fn scratch_file(name: &str, content: impl AsRef<[u8]>) -> PathBuf {
    let path = scratch_dir("file").join(name);
    fs::write(&path, content).expect("write a scratch file");
    path
}

/// `prefix` with a suffix that no other call in this process gets.
pub fn unique(prefix: &str) -> String {
    static NEXT: AtomicU32 = AtomicU32::new(1);
    format!("{prefix}-{}", NEXT.fetch_add(1, Ordering::Relaxed))
}

static JANITOR: LazyLock<Janitor> = LazyLock::new(Janitor::start);

struct Janitor {
    dir: PathBuf,
    /// Keeps the process group in being while it has no other member.
    group_leader: Child,
    _sweeper: Child,
}

impl Janitor {
    fn start() -> Self {
        // A process that is being killed can still create a file, hence the second attempt.
        const SWEEP: &str = r#"trap '' HUP INT TERM
            read -r _
            kill -s KILL -- "-$1"
            [ -n "$VESTIBULE_LAB_KEEP" ] || rm -rf "$2" || { sleep 1; rm -rf "$2"; }"#;

        let dir = tempfile::Builder::new().prefix("vestibule-lab-").tempdir().expect("create the scratch root").keep();
        if env::var_os("VESTIBULE_LAB_KEEP").is_some() {
            crate::tools::progress(format_args!("logs and keys stay in {}", dir.display()));
        }
        let group_leader = detach(&mut Command::new("cat"));
        let sweeper = detach(Command::new("sh").args(["-c", SWEEP, "sh", &group_leader.id().to_string()]).arg(&dir));
        Self { dir, group_leader, _sweeper: sweeper }
    }
}

/// A group of its own keeps the terminal's Ctrl-C away from the child.
fn detach(command: &mut Command) -> Child {
    command.process_group(0).stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null());
    command.spawn().expect("start the janitor")
}
