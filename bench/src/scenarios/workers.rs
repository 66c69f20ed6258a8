//! Two workers against one.

use lab::Http;

use super::Bench;
use super::requests::SMALL_OVER_HTTP2;
use crate::contender::Kind;
use crate::report::{Figure, Row, Target, Unit};

pub async fn run(bench: &Bench) -> Vec<Row> {
    let mut loaded = Vec::new();
    let kinds = bench.kinds(&[Kind::Vestibule, Kind::Baseline]);
    for &kind in &kinds {
        let two = bench.launcher.start_with_two_workers(kind, &bench.upstream).await;
        let one = bench.launcher.start_in_mode(kind, &bench.upstream, lab::Identity::FrontProxy).await;
        for contender in [two, one] {
            let load = bench.load(&contender, Http::V2, &bench.small_call(), SMALL_OVER_HTTP2).await;
            loaded.push((contender, load));
        }
    }

    let mut figures: Vec<_> = kinds.iter().map(|&kind| figures(bench, kind)).collect();
    for turn in bench.turns(loaded.len()) {
        let (contender, load) = &mut loaded[turn];
        let usage = bench.saturate(contender, load).await;
        for (figure, value) in figures[turn / 2].iter_mut().zip([usage.cpu_each(), usage.rate()]) {
            [&mut figure.measured, &mut figure.reference][turn % 2].push(value);
        }
    }
    figures.into_iter().flatten().map(Row::from).collect()
}

fn figures(bench: &Bench, kind: Kind) -> [Figure; 2] {
    let whose = if kind == Kind::Baseline { " (baseline)" } else { "" };
    let cores = if bench.launcher.cores.has_spare() { "two cores" } else { "its own core and the load's" };
    [("CPU per request", Unit::Seconds), ("requests a second", Unit::PerSecond)].map(|(measure, unit)| {
        let label = format!("Small GET, replay, two workers{whose} on {cores}: {measure}");
        Figure::new(&label, unit, Target::None).against("one worker")
    })
}
