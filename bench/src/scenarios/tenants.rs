//! One proxy for several clusters: what an idle one costs, and what a flood at one does to another.

use std::time::{Duration, Instant};

use futures_util::{FutureExt, StreamExt, stream};
use lab::{ApiServer, Http, Vcluster};
use serde_json::json;
use tokio::runtime::{Builder, Handle};
use tokio::time::sleep;
use tokio_util::task::AbortOnDropHandle;

use super::floods::Flood;
use super::memory::settled;
use super::{Bench, lists};
use crate::contender::{Contender, Upstream};
use crate::load::Load;
use crate::machine::CpuClock;
use crate::replay::Replay;
use crate::report::{Figure, Row, Target, Unit};

const CLUSTERS: usize = 1000;
/// Two polls of the keys.
const IDLE_WINDOW: Duration = Duration::from_secs(10);

const QUIET_RATE: f64 = 100.0;
const QUIET_WINDOW: Duration = Duration::from_secs(4);
/// For a flood to build up, and to die down.
const SETTLING: Duration = Duration::from_secs(2);

pub async fn many(bench: &Bench) -> Vec<Row> {
    let clusters: Vec<_> = (0..CLUSTERS).map(|index| (format!("c{index}"), &bench.upstream)).collect();
    let started = Instant::now();
    let vestibule = bench.launcher.start_for(&clusters, &[]).await;
    idle("clusters", &vestibule, started.elapsed()).await
}

/// The host is a real apiserver, and each vcluster has a namespace there. All their Services lead to the replay.
pub async fn discovered(bench: &Bench) -> Vec<Row> {
    let host = ApiServer::start_host().await;
    let admin = host.admin.with_http(Http::V2).pinned().await;
    let Upstream { cluster, port, .. } = &bench.upstream;
    let install = async |index| {
        let vcluster = Vcluster::new(&format!("team-{index}"), "vc", cluster, *port);
        admin.create("/api/v1/namespaces", &json!({"metadata": {"name": vcluster.namespace}})).await;
        vcluster.install(&admin).await
    };
    let _relays: Vec<_> = stream::iter(0..CLUSTERS).map(install).buffered(8).collect().await;

    let started = Instant::now();
    let vestibule = bench.launcher.start_gateway(&host, CLUSTERS, &[]).await;
    let mut rows = idle("discovered vclusters", &vestibule, started.elapsed()).await;
    drop(vestibule);
    rows.extend(lists::run(bench, &host, CLUSTERS).await);
    rows
}

async fn idle(kind: &str, vestibule: &Contender, start: Duration) -> Vec<Row> {
    let figure =
        |what: &str, unit, target| Figure::new(&format!("1,000 idle {kind} of 100 pods: {what}"), unit, target);
    let mut ready = figure("time until all are served", Unit::Seconds, Target::Value(30.0));
    let mut memory = figure("resident memory", Unit::Bytes, Target::Value(f64::from(150 << 20)));
    let mut cpu = figure("CPU in each second", Unit::Seconds, Target::None);

    ready.measured.push(start.as_secs_f64());
    let clock = CpuClock::start(vestibule.process().pid());
    sleep(IDLE_WINDOW).await;
    cpu.measured.push(clock.elapsed().div_duration_f64(IDLE_WINDOW));
    memory.measured.push(settled(vestibule).await);
    vec![ready.into(), memory.into(), cpu.into()]
}

/// The quiet tenant has the real apiserver, and any reply to it but a 200 ends the run. The other has a replay, which
/// never slows a flood down.
pub async fn quiet(bench: &Bench) -> Vec<Row> {
    let background = background_thread();
    let replay = {
        let _entered = background.enter();
        Replay::start(&bench.capture).now_or_never().expect("nothing to wait for")
    };
    let noisy = replay.upstream();
    let clusters = [("quiet".to_owned(), &bench.upstream), ("noisy".to_owned(), &noisy)];
    let vestibule = bench.launcher.start_for(&clusters, &["--max-streams=2000"]).await;
    let mut load = bench.load(&vestibule, Http::V2, &bench.small_call(), (1, 16)).await;

    let mut direct = bench.direct_load(&bench.small_call(), (1, 16)).await;

    let figure = |flood: Flood, against| {
        let label = format!("A quiet tenant's p99, while another has {}", flood.name());
        Figure::new(&label, Unit::Seconds, Target::Ratio(2.0)).against(against)
    };
    let mut figures = Flood::ALL.map(|flood| [figure(flood, "alone"), figure(flood, "directly, at the same time")]);
    for _ in 0..bench.long_rounds() {
        for (flood, [over_alone, over_direct]) in Flood::ALL.into_iter().zip(&mut figures) {
            let (alone, _) = p99_of_both(&mut load, &mut direct).await;
            let client = vestibule.client().with_server_name("localhost").with_token(&noisy.token);
            let list = bench.capture.json_list.path.clone();
            let flooding =
                AbortOnDropHandle::new(background.spawn(async move { flood.run(client, "/noisy", &list).await }));
            sleep(SETTLING).await;
            let (flooded, flooded_directly) = p99_of_both(&mut load, &mut direct).await;
            drop(flooding);
            sleep(SETTLING).await;

            over_alone.measured.push(flooded);
            over_alone.reference.push(alone);
            over_direct.measured.push(flooded);
            over_direct.reference.push(flooded_directly);
        }
    }
    let mut peak = Figure::new("Peak memory during those floods", Unit::Bytes, Target::Value(f64::from(512 << 20)));
    peak.measured.push(vestibule.process().peak_rss() as f64);
    figures.into_iter().flatten().chain([peak]).map(Row::from).collect()
}

/// The flood's own threads share a core with the quiet tenant's apiserver. The direct calls show what that alone does.
async fn p99_of_both(proxied: &mut Load, direct: &mut Load) -> (f64, f64) {
    let in_between = async {
        sleep(Duration::from_secs_f64(0.5 / QUIET_RATE)).await;
        p99(direct).await
    };
    tokio::join!(p99(proxied), in_between)
}

async fn p99(load: &mut Load) -> f64 {
    let mut latencies = load.pace(QUIET_RATE, QUIET_WINDOW).await;
    latencies.sort();
    let p99 = latencies[(latencies.len() * 99).div_ceil(100) - 1];
    eprintln!("  p99 {p99:.1?}");
    p99.as_secs_f64()
}

/// It gets only the time that the quiet tenant's client and apiserver leave of their core.
fn background_thread() -> Handle {
    let runtime = Builder::new_current_thread().enable_all().build().expect("a runtime");
    let handle = runtime.handle().clone();
    std::thread::spawn(move || {
        // Unlike one that is only nice, an idle thread gives up the core the moment that another wakes.
        let thread = rustix::thread::gettid().as_raw_nonzero().to_string();
        let status = lab::command("chrt").args(["--idle", "--pid", "0", &thread]).status();
        assert!(status.is_ok_and(|status| status.success()), "chrt, from util-linux, must lower a thread's priority");
        runtime.block_on(std::future::pending::<()>())
    });
    handle
}
