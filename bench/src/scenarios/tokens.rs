//! Many callers against one.

use lab::Http;

use super::Bench;
use super::requests::SMALL_OVER_HTTP2;
use crate::capture::TOKENS;
use crate::load::{Call, Until};
use crate::replay::FEW_PODS;
use crate::report::{Figure, Row, Target, Unit};

pub async fn run(bench: &Bench) -> Vec<Row> {
    let tokens = &bench.capture.tokens;
    let distinct = Call { tokens: tokens[..].into(), ..bench.small_call() };
    // Twice the same, so that it is sent in full each time, as the distinct ones are.
    let single = Call { tokens: [tokens[0].clone(), tokens[0].clone()].into(), ..bench.small_call() };

    let figure = |label, unit, target| Figure::new(&format!("10,000 pod tokens {label}"), unit, target);
    let mut known = figure("in turn: CPU per request", Unit::Seconds, Target::Ratio(1.2)).against("one token");
    let mut first =
        figure("seen for the first time: CPU per request", Unit::Seconds, Target::None).against("one token");
    let mut caused = figure("in turn: look-ups, lists and reviews upstream", Unit::Count, Target::Value(0.0));
    let mut periodic = figure("in turn: timed key polls and watch renewals meanwhile", Unit::Count, Target::None);
    let (mut all_caused, mut all_periodic) = (0, 0);

    bench.replay.set_pods(TOKENS);
    for _ in bench.turns(1) {
        let vestibule = bench.vestibule().await;
        let mut one = bench.load(&vestibule, Http::V2, &single, SMALL_OVER_HTTP2).await;
        let one_token = bench.saturate(&vestibule, &mut one).await.cpu_each();
        known.reference.push(one_token);
        first.reference.push(one_token);

        bench.replay.take_own_calls();
        let mut many = bench.load(&vestibule, Http::V2, &distinct, SMALL_OVER_HTTP2).await;
        first.measured.push(bench.measure(&vestibule, many.saturate(Until::Sent(TOKENS))).await.cpu_each());
        known.measured.push(bench.saturate(&vestibule, &mut many).await.cpu_each());
        let calls = bench.replay.take_own_calls();
        (all_caused, all_periodic) = (all_caused + calls.other, all_periodic + calls.periodic);
    }
    bench.replay.set_pods(FEW_PODS);
    caused.measured.push(all_caused as f64);
    periodic.measured.push(all_periodic as f64);
    [known, caused, periodic, first].map(Row::from).into()
}
