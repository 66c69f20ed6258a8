//! The command line.

use std::num::{NonZeroU16, NonZeroUsize};
use std::path::PathBuf;
use std::time::Duration;

use clap::{Parser, ValueEnum};

use crate::contender::Kind;
use crate::scenario::Scenario;

/// Measures vestibule against nginx and HAProxy on loopback, and writes a table and a chart
#[derive(Parser)]
#[command(name = "bench/run", after_help = format!("Scenarios: {}", scenario_names()))]
pub struct Options {
    /// Run the scenarios whose names contain one of these [default: all]
    #[arg(value_name = "SCENARIO", value_delimiter = ',')]
    filters: Vec<String>,

    /// Run only these [default: all; with --hold, vestibule]
    #[arg(long, value_name = "NAME", value_delimiter = ',')]
    contenders: Vec<Kind>,

    /// Measure this vestibule [default: build the checkout's]
    #[arg(long, value_name = "FILE")]
    pub binary: Option<PathBuf>,

    /// Hold --binary to the targets for a build of bench/optimize
    #[arg(long, requires = "binary")]
    pub optimized: bool,

    /// Measure nothing, and give --binary the work from which bench/optimize takes its profile
    #[arg(long, requires = "binary")]
    pub train: bool,

    /// Also measure this vestibule, in the same rounds, to see what a change costs
    #[arg(long, value_name = "FILE")]
    pub baseline: Option<PathBuf>,

    /// How often each contender is measured. Many short rounds even out a machine whose speed drifts
    #[arg(long, value_name = "COUNT", default_value = "21")]
    rounds: NonZeroUsize,

    /// Length of one measurement
    #[arg(long, default_value = "0.25", value_parser = seconds)]
    seconds: Duration,

    /// For a profiler: print the proxy's pid, and keep each load on it once, for this long
    #[arg(long, value_name = "SECONDS", conflicts_with_all = ["rounds", "seconds"])]
    pub hold: Option<NonZeroU16>,

    /// Folder for RESULTS.md and results.svg [default: bench, or target/bench for a part of the benchmark]
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
}

impl Options {
    pub fn scenarios(&self) -> Result<Vec<Scenario>, String> {
        let all = Scenario::value_variants().iter().copied();
        if let Some(stray) = self.filters.iter().find(|filter| !all.clone().any(|s| s.name().contains(*filter))) {
            return Err(format!("no scenario's name contains {stray:?}. They are: {}", scenario_names()));
        }
        let is_wanted = |name: String| self.filters.is_empty() || self.filters.iter().any(|part| name.contains(part));
        Ok(all.filter(|s| is_wanted(s.name()) && (s.has_peers() || self.includes(Kind::Vestibule))).collect())
    }

    pub fn includes(&self, kind: Kind) -> bool {
        if kind == Kind::Baseline {
            self.baseline.is_some()
        } else if self.contenders.is_empty() {
            self.hold.is_none() || kind == Kind::Vestibule
        } else {
            self.contenders.contains(&kind)
        }
    }

    /// Only the whole benchmark replaces the published results.
    pub fn out(&self) -> PathBuf {
        let is_whole = self.filters.is_empty() && self.contenders.is_empty();
        let is_published = is_whole && self.hold.is_none() && self.baseline.is_none();
        let default = if is_published { env!("CARGO_MANIFEST_DIR").into() } else { bench::target_dir().join("bench") };
        self.out.clone().unwrap_or(default)
    }

    pub fn rounds(&self) -> usize {
        if self.hold.is_some() { 1 } else { self.rounds.get() }
    }

    pub fn window(&self) -> Duration {
        self.hold.map_or(self.seconds, |seconds| Duration::from_secs(seconds.get().into()))
    }
}

fn scenario_names() -> String {
    Scenario::value_variants().iter().map(|scenario| scenario.name()).collect::<Vec<_>>().join(", ")
}

fn seconds(text: &str) -> Result<Duration, &'static str> {
    let seconds = text.parse().ok().filter(|seconds| (0.05..=3600.0).contains(seconds));
    seconds.map(Duration::from_secs_f64).ok_or("write a number from 0.05 to 3600")
}
