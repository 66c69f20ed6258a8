//! A list of pods with the fields after 1.17 hidden, beside the same list with selfLink alone.

use lab::Http;

use super::Bench;
use crate::contender::Contender;
use crate::expected::Format;
use crate::load::{Call, Load, Until};
use crate::report::{Figure, Row, Target, Unit};

const SERVED: &str = "--emulated-version=1.17";
const NOT_SERVED: &str = "--emulated-version=agent:another/*=1.17";

pub async fn run(bench: &Bench) -> Vec<Row> {
    let served = cpu(bench, "with newer fields hidden", SERVED, 2.0).await;
    // A twentieth is for noise.
    let not_served = cpu(bench, "for a client that is not served", NOT_SERVED, 1.05).await;
    vec![served.into(), not_served.into(), memory(bench).await.into()]
}

async fn cpu(bench: &Bench, how: &str, flag: &str, most: f64) -> Figure {
    let list = bench.long_list(Format::Json, 1).await;
    let contenders = [bench.launcher.start_with(&bench.upstream, &[flag]).await, bench.vestibule().await];
    let mut loads = [load(&contenders[0], &list, flag == SERVED, 4).await, load(&contenders[1], &list, false, 4).await];
    let label = format!("1 MB JSON list {how}: CPU per request");
    let mut cpu = Figure::new(&label, Unit::Seconds, Target::Ratio(most)).against("selfLink alone");
    for turn in bench.turns(2) {
        let usage = bench.saturate(&contenders[turn], &mut loads[turn]).await;
        [&mut cpu.measured, &mut cpu.reference][turn].push(usage.cpu_each());
    }
    cpu
}

/// Each sample comes from a new process.
async fn memory(bench: &Bench) -> Figure {
    let lists = [bench.long_list(Format::Json, 100).await, bench.long_list(Format::Json, 10).await];
    let label = "100 MB JSON list with newer fields hidden: peak memory";
    let mut memory = Figure::new(label, Unit::Bytes, Target::Ratio(1.1)).against("10 MB");
    for _ in 0..bench.few_rounds() {
        for (size, list) in lists.iter().enumerate() {
            let vestibule = bench.launcher.start_with(&bench.upstream, &[SERVED]).await;
            let mut load = load(&vestibule, list, true, 1).await;
            bench.measure(&vestibule, load.saturate(Until::Elapsed(bench.options.window() / 2))).await;
            [&mut memory.measured, &mut memory.reference][size].push(vestibule.process().peak_rss() as f64);
        }
    }
    memory
}

/// `linked` is the length of the reply with selfLink alone.
async fn load(vestibule: &Contender, (call, linked): &(Call, usize), is_hidden: bool, connections: usize) -> Load {
    let endpoint = vestibule.endpoint(Http::V2);
    let length = endpoint.fetch(call).await.len();
    assert!(if is_hidden { length < *linked } else { length == *linked }, "a wrong reply to {}", call.path);
    Load::open(&endpoint, call, (connections, 1), length..=length).await
}
