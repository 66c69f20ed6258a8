//! Measures vestibule, authenticating and adding links, against proxies that do less.
//!
//! Each contender runs on one core. The load and the upstream share another. A wrong reply ends the run.

mod capture;
mod contender;
mod expected;
mod load;
mod machine;
mod options;
mod replay;
mod report;
mod scenario;
mod scenarios;
mod training;
mod workload;

use std::fs;
use std::process::ExitCode;
use std::time::Instant;

use clap::Parser;

use crate::capture::Capture;
use crate::contender::{Launcher, Upstream};
use crate::machine::Cores;
use crate::options::Options;
use crate::replay::Replay;
use crate::report::Report;
use crate::scenario::Scenario;
use crate::scenarios::Bench;
use crate::workload::Workload;

#[tokio::main(flavor = "current_thread")]
async fn main() -> ExitCode {
    match run(Options::parse()).await {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {error}");
            ExitCode::FAILURE
        }
    }
}

async fn run(options: Options) -> Result<(), lab::Error> {
    if options.train {
        return training::run(&bench::vestibule(options.binary.as_deref())?).await;
    }
    let (on_real, on_replay): (Vec<_>, Vec<_>) = options.scenarios()?.into_iter().partition(|s| s.needs_apiserver());
    let out = options.out();
    fs::create_dir_all(&out).map_err(|error| format!("cannot create {}: {error}", out.display()))?;
    let binary = bench::vestibule(options.binary.as_deref())?;
    let baseline = options.baseline.as_deref().map(|path| bench::vestibule(Some(path))).transpose()?;
    if on_replay.contains(&Scenario::Rewriter) {
        bench::build(&["--profile=harness", "--bin=rewriter"])?;
    }
    machine::raise_descriptor_limit()?;
    let launcher = Launcher { binary, baseline, cores: Cores::claim()? };
    let started = Instant::now();

    let (capture, workload) = match Capture::cached().filter(|_| on_real.is_empty()) {
        Some(capture) => (capture, None),
        None => {
            eprintln!("filling a real apiserver, and capturing its replies");
            let workload = Workload::start().await;
            (Capture::take(&workload).await?, Some(workload))
        }
    };
    let mut report = Report::new(&options, &launcher.binary, &capture.release)?;
    let replay = Replay::start(&capture).await;
    let mut bench = Bench { upstream: replay.upstream(), options, launcher, capture, replay, workload };

    // The apiserver goes first and is then stopped, because even an idle one disturbs the others' latency.
    if let Some(workload) = &bench.workload {
        let replayed = std::mem::replace(&mut bench.upstream, Upstream::real(workload));
        run_each(&on_real, &bench, &mut report).await;
        (bench.upstream, bench.workload) = (replayed, None);
    }
    run_each(&on_replay, &bench, &mut report).await;

    let table = report.markdown();
    fs::write(
        out.join("RESULTS.md"),
        format!("# Benchmark results\n\n{table}\n![The targets, as bars](results.svg)\n"),
    )?;
    fs::write(out.join("results.svg"), report.chart())?;
    println!("{table}");
    eprintln!("wrote RESULTS.md and results.svg to {} after {} s", out.display(), started.elapsed().as_secs());
    Ok(())
}

async fn run_each(scenarios: &[Scenario], bench: &Bench, report: &mut Report) {
    for &scenario in scenarios {
        eprintln!("{}", scenario.name());
        let started = Instant::now();
        report.add(scenario as usize, scenario.run(bench).await);
        eprintln!("  took {:.1?}", started.elapsed());
    }
}
