//! Cores, limits, and the kernel's accounts of a process.

use std::collections::HashMap;
use std::fs;
use std::time::Duration;

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use rustix::thread::{CpuSet, sched_getaffinity, sched_setaffinity};

/// What the largest scenario needs in one process.
pub const DESCRIPTORS: u64 = 20_000;

/// Sets the limit that the contenders inherit. HAProxy sizes its tables by it, so it is the same on every machine.
pub fn raise_descriptor_limit() -> Result<(), String> {
    let limit = Rlimit { current: Some(DESCRIPTORS), ..getrlimit(Resource::Nofile) };
    setrlimit(Resource::Nofile, limit)
        .map_err(|error| format!("cannot open {DESCRIPTORS} files ({error}). Raise the hard limit: `ulimit -Hn`"))
}

#[derive(Clone, Copy)]
pub struct Cores {
    contender: usize,
    load: usize,
    /// For a second worker, where the machine has a third core.
    spare: Option<usize>,
}

impl Cores {
    /// Pins this thread, and with it all that it starts, to the load's core.
    pub fn claim() -> Result<Self, String> {
        let allowed = sched_getaffinity(None).map_err(|error| format!("cannot list the cores: {error}"))?;
        let mut cores = (0..CpuSet::MAX_CPU).filter(|&core| allowed.is_set(core));
        let (contender, load) = cores.next().zip(cores.next()).ok_or("the benchmark needs two cores")?;
        pin(&[load]);
        Ok(Self { contender, load, spare: cores.next() })
    }

    /// A process that `spawn` starts inherits the contender's core.
    pub fn on_contenders<T>(self, spawn: impl FnOnce() -> T) -> T {
        self.on(&[self.contender], spawn)
    }

    /// The same with a second core, which is the load's unless there is a spare one.
    pub fn on_two<T>(self, spawn: impl FnOnce() -> T) -> T {
        self.on(&[self.contender, self.spare.unwrap_or(self.load)], spawn)
    }

    pub fn has_spare(self) -> bool {
        self.spare.is_some()
    }

    fn on<T>(self, cores: &[usize], spawn: impl FnOnce() -> T) -> T {
        pin(cores);
        let spawned = spawn();
        pin(&[self.load]);
        spawned
    }
}

fn pin(cores: &[usize]) {
    let mut set = CpuSet::new();
    cores.iter().for_each(|&core| set.set(core));
    sched_setaffinity(None, &set).expect("move to an allowed core");
}

/// Counts the time that a process's threads spend on a core, in user and kernel mode.
pub struct CpuClock {
    pid: u32,
    start: HashMap<String, u64>,
}

impl CpuClock {
    pub fn start(pid: u32) -> Self {
        Self { pid, start: nanoseconds_by_thread(pid) }
    }

    pub fn elapsed(&self) -> Duration {
        let since_start = |(thread, now): (String, u64)| now - self.start.get(&thread).unwrap_or(&0);
        Duration::from_nanos(nanoseconds_by_thread(self.pid).into_iter().map(since_start).sum())
    }
}

pub fn cpu_since_start(pid: u32) -> Duration {
    Duration::from_nanos(nanoseconds_by_thread(pid).values().sum())
}

fn nanoseconds_by_thread(pid: u32) -> HashMap<String, u64> {
    let threads = fs::read_dir(format!("/proc/{pid}/task")).expect("list a process's threads").flatten();
    let times: HashMap<_, _> = threads
        .filter_map(|thread| {
            let schedstat = fs::read_to_string(thread.path().join("schedstat")).ok()?;
            Some((thread.file_name().into_string().ok()?, schedstat.split(' ').next()?.parse().ok()?))
        })
        .collect();
    assert!(!times.is_empty(), "this kernel has no /proc/PID/schedstat");
    times
}

/// Resident bytes, from the page tables: the figure in `status` may lag.
pub fn resident(pid: u32) -> f64 {
    let kib = field(&format!("/proc/{pid}/smaps_rollup"), "Rss").and_then(|rss| rss.strip_suffix(" kB")?.parse().ok());
    kib.map(|kib: f64| kib * 1024.0).expect("a process's resident size")
}

pub fn describe() -> String {
    let model = field("/proc/cpuinfo", "model name").unwrap_or_else(|| std::env::consts::ARCH.to_owned());
    let kernel = fs::read_to_string("/proc/sys/kernel/osrelease").unwrap_or_default();
    format!("{model}, Linux {}", kernel.trim().split('-').next().unwrap_or_default())
}

fn field(file: &str, name: &str) -> Option<String> {
    let text = fs::read_to_string(file).ok()?;
    text.lines().find_map(|line| Some(line.strip_prefix(name)?.split_once(':')?.1.trim().to_owned()))
}
