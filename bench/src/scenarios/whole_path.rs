//! What a small GET costs the apiserver and vestibule together, beside a call straight to the apiserver.

use std::sync::Arc;

use futures_util::future::join_all;
use lab::{Http, Identity, claims_of};
use serde_json::json;

use super::{Bench, in_time};
use crate::capture::{TOKENS, uid};
use crate::contender::{Contender, Kind};
use crate::load::{Call, Load, Until};
use crate::machine::CpuClock;
use crate::report::{Figure, Row, Target, Unit};

/// The apiserver is the bottleneck, and more callers would only wait in its queues.
const SHAPE: (usize, usize) = (4, 4);
/// After this many requests, a single token is one that is used often.
const LEAST_WARM_UP: usize = 500;
/// The apiserver collects its garbage about twice a second, and a usual window costs far more if it holds a collection.
/// So a turn here is this many windows long, and there are fewer rounds.
const WINDOWS_IN_A_TURN: u32 = 6;
const ROUNDS_IN_ONE: usize = 3;

struct Way {
    name: String,
    /// None for the direct call.
    proxy: Option<Contender>,
    target: Target,
}

/// Seconds of CPU for one request, round by round.
#[derive(Clone, Default)]
struct Costs {
    apiserver: Vec<f64>,
    proxy: Vec<f64>,
}

pub async fn run(bench: &Bench) -> Vec<Row> {
    let mut ways = vec![Way { name: "direct".into(), proxy: None, target: Target::None }];
    for identity in Identity::ALL {
        for kind in bench.kinds(&[Kind::Vestibule, Kind::Baseline]) {
            let is_default = (kind, identity) == (Kind::Vestibule, Identity::FrontProxy);
            ways.push(Way {
                name: format!("{}{}", identity.name(), if kind == Kind::Baseline { " (baseline)" } else { "" }),
                proxy: Some(bench.launcher.start_in_mode(kind, &bench.upstream, identity).await),
                target: if is_default { Target::Ratio(1.1) } else { Target::None },
            });
        }
    }
    let mut rows = compare(bench, "one token", &ways, &bench.small_call()).await;
    let many = Call { tokens: variants(bench), ..bench.small_call() };
    rows.extend(compare(bench, "10,000 tokens in turn", &ways, &many).await);
    rows
}

/// Tokens of one pod that differ in their id. The capture's are for pods that the real apiserver lacks.
fn variants(bench: &Bench) -> Arc<[String]> {
    let mut claims = claims_of(&bench.upstream.token);
    let sign = |number| {
        claims["jti"] = json!(uid(number));
        bench.upstream.cluster.signing_key.sign(&claims)
    };
    (0..TOKENS).map(sign).collect()
}

async fn compare(bench: &Bench, tokens: &str, ways: &[Way], call: &Call) -> Vec<Row> {
    eprintln!("  {tokens}");
    let reviews_before = bench.apiserver().token_reviews().await;
    // Each proxy sees every token once, so that no round pays for a first sight.
    let warm_up =
        async |way| open(bench, way, call).await.saturate(Until::Sent(call.tokens.len().max(LEAST_WARM_UP))).await;
    join_all(ways.iter().filter(|way| way.proxy.is_some()).map(warm_up)).await;

    let mut loads = join_all(ways.iter().map(|way| open(bench, way, call))).await;
    let (mut costs, mut position) = (vec![Costs::default(); ways.len()], 0);
    let rounds = bench.options.rounds().div_ceil(ROUNDS_IN_ONE);
    for turn in bench.turns(ways.len()).take(rounds * ways.len()) {
        // The apiserver remembers a token for ten seconds, so a way that repeated another's tokens would pay less.
        loads[turn].set_position(position);
        measure(bench, &ways[turn], &mut loads[turn], &mut costs[turn]).await;
        position = loads[turn].position();
    }

    let work = format!("Whole path, {tokens}");
    let mut rows: Vec<_> =
        ways.iter().zip(&costs).skip(1).flat_map(|(way, of)| rows(&work, way, of, &costs[0])).collect();
    let mut reviews = Figure::new(&format!("{work}: reviews by all proxies"), Unit::Count, Target::None);
    reviews.measured.push((bench.apiserver().token_reviews().await - reviews_before) as f64);
    rows.push(reviews.into());
    rows
}

async fn open(bench: &Bench, way: &Way, call: &Call) -> Load {
    if let Some(proxy) = &way.proxy {
        return bench.load(proxy, Http::V2, call, SHAPE).await;
    }
    let endpoint = bench.upstream.endpoint();
    let length = endpoint.fetch(call).await.len();
    Load::open(&endpoint, call, SHAPE, length..=length).await
}

async fn measure(bench: &Bench, way: &Way, load: &mut Load, costs: &mut Costs) {
    let apiserver = bench.apiserver().process.pid();
    if let Some(seconds) = bench.options.hold {
        println!("pid {apiserver} is the apiserver, under load for {seconds} s: {}", way.name);
    }
    way.proxy.iter().for_each(|proxy| bench.announce(proxy));
    bench.warm_up(load).await;

    let time = bench.options.window() * if bench.options.hold.is_some() { 1 } else { WINDOWS_IN_A_TURN };
    let clocks = (CpuClock::start(apiserver), way.proxy.as_ref().map(|proxy| CpuClock::start(proxy.process().pid())));
    let count = in_time(time, load.saturate(Until::Elapsed(time))).await;
    let each = |clock: CpuClock| clock.elapsed().as_secs_f64() / count as f64;
    let (theirs, ours) = (each(clocks.0), clocks.1.map_or(0.0, each));
    eprintln!("  {:<24}{:>8.1} µs in the apiserver{:>8.1} µs in the proxy", way.name, theirs * 1e6, ours * 1e6);
    costs.apiserver.push(theirs);
    costs.proxy.push(ours);
}

fn rows(work: &str, way: &Way, costs: &Costs, direct: &Costs) -> [Row; 3] {
    let figure = |whose, target, measured, reference| {
        let label = format!("{work}, {}: CPU per request of {whose}", way.name);
        let mut figure = Figure::new(&label, Unit::Seconds, target).against("direct call");
        (figure.measured, figure.reference) = (measured, reference);
        Row::from(figure)
    };
    let both = costs.apiserver.iter().zip(&costs.proxy).map(|(theirs, ours)| theirs + ours).collect();
    [
        figure("the apiserver", way.target, costs.apiserver.clone(), direct.apiserver.clone()),
        figure("vestibule", Target::None, costs.proxy.clone(), Vec::new()),
        figure("both", Target::None, both, direct.apiserver.clone()),
    ]
}
