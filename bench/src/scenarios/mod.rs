//! What is measured.

mod audit;
mod budget;
mod command;
mod floods;
mod h2load;
mod hiding;
mod lists;
mod memory;
mod oidc;
mod reconnect;
mod requests;
mod rewriter;
mod scaling;
mod tenants;
mod tokens;
mod translation;
mod tunnels;
mod watches;
mod whole_path;
mod workers;
mod writes;

use std::ops::RangeInclusive;
use std::time::{Duration, Instant};

use futures_util::future::join_all;
use lab::{Http, soon};

use self::watches::Transport;
use crate::capture::Capture;
use crate::contender::{Contender, Kind, Launcher, Tuning, Upstream};
use crate::expected::Format;
use crate::load::{Call, Load, USER_AGENT, Until};
use crate::machine::CpuClock;
use crate::options::Options;
use crate::replay::{Direction, Replay};
use crate::report::Row;
use crate::scenario::Scenario;
use crate::workload::{SMALL, Workload};

impl Scenario {
    pub async fn run(self, bench: &Bench) -> Vec<Row> {
        match self {
            Self::WholePath => whole_path::run(bench).await,
            Self::GetReplayH2 | Self::GetRealH2 => requests::small(bench, Http::V2).await,
            Self::GetReplayH1 | Self::GetRealH1 => requests::small(bench, Http::V1).await,
            Self::ListReplayJson | Self::ListRealJson => requests::list(bench, Format::Json).await,
            Self::ListReplayProtobuf | Self::ListRealProtobuf => requests::list(bench, Format::Protobuf).await,
            Self::GetH2load => h2load::run(bench).await,
            Self::Gzip => requests::gzip(bench).await,
            Self::PutSmall => writes::run(bench, writes::Size::Kilobyte).await,
            Self::PutLarge => writes::run(bench, writes::Size::Megabyte).await,
            Self::TunnelUpload => tunnels::run(bench, Direction::Upload).await,
            Self::TunnelDownload => tunnels::run(bench, Direction::Download).await,
            Self::Fanout => watches::fanout(bench, Transport::Http2).await,
            Self::WebsocketEvents => watches::fanout(bench, Transport::WebSocket).await,
            Self::IdleWatchesH2 => memory::idle_watches(bench, Transport::Http2).await,
            Self::IdleWatchesH1 => memory::idle_watches(bench, Transport::Http1).await,
            Self::IdleWatchesWebsocket => memory::idle_watches(bench, Transport::WebSocket).await,
            Self::Budget => budget::run(bench).await,
            Self::IdleProcess => memory::idle_process(bench).await,
            Self::Handshakes => requests::handshakes(bench).await,
            Self::TwoWorkers => workers::run(bench).await,
            Self::Tokens => tokens::run(bench).await,
            Self::Oidc => oidc::run(bench).await,
            Self::Audit => audit::run(bench).await,
            Self::Rewriter => rewriter::run(bench),
            Self::ScaleLists => scaling::lists(bench).await,
            Self::ScaleWatches => scaling::watches(bench).await,
            Self::ScaleIndex => scaling::index(bench).await,
            Self::ManyClusters => tenants::many(bench).await,
            Self::Gateway => tenants::discovered(bench).await,
            Self::QuietTenant => tenants::quiet(bench).await,
            Self::Reconnect => reconnect::run(bench).await,
            Self::Translation => translation::run(bench).await,
            Self::Hiding => hiding::run(bench).await,
            Self::Command => command::run(bench),
        }
    }
}

pub struct Bench {
    pub options: Options,
    pub launcher: Launcher,
    pub capture: Capture,
    pub replay: Replay,
    /// The replay, or the real apiserver.
    pub upstream: Upstream,
    /// While the real apiserver runs.
    pub workload: Option<Workload>,
}

/// One contender's work in one window.
struct Usage {
    count: usize,
    cpu: Duration,
    elapsed: Duration,
}

impl Bench {
    fn apiserver(&self) -> &lab::ApiServer {
        &self.workload.as_ref().expect("a scenario that needs the apiserver").api
    }

    fn kinds(&self, applicable: &[Kind]) -> Vec<Kind> {
        applicable.iter().copied().filter(|&kind| self.options.includes(kind)).collect()
    }

    async fn start(&self, kind: Kind, tuning: Tuning) -> Contender {
        self.launcher.start(kind, &self.upstream, tuning).await
    }

    async fn start_all(&self, applicable: &[Kind], tuning: Tuning) -> Vec<Contender> {
        let mut contenders = Vec::new();
        for kind in self.kinds(applicable) {
            contenders.push(self.start(kind, tuning).await);
        }
        contenders
    }

    async fn vestibule(&self) -> Contender {
        self.start(Kind::Vestibule, Tuning::SmallReplies).await
    }

    /// Which of `count` contenders is next, round after round. Each round starts with another.
    fn turns(&self, count: usize) -> impl Iterator<Item = usize> + use<> {
        (0..self.options.rounds()).flat_map(move |round| (0..count).map(move |place| (round + place) % count))
    }

    /// For measurements that are slow and vary little.
    fn few_rounds(&self) -> usize {
        self.options.rounds().min(3)
    }

    /// For measurements that are slow and vary much.
    fn long_rounds(&self) -> usize {
        self.options.rounds().div_ceil(3)
    }

    fn call(&self, path: &str, format: Format) -> Call {
        Call {
            path: path.to_owned(),
            format,
            user_agent: USER_AGENT,
            accepts_gzip: false,
            is_websocket: false,
            tokens: [self.upstream.token.clone()].into(),
        }
    }

    /// client-go always offers gzip, and the apiserver declines for a reply this small.
    fn small_call(&self) -> Call {
        Call { accepts_gzip: true, ..self.call(SMALL, Format::Json) }
    }

    /// Compares one reply with the upstream's own, and returns it.
    async fn check(&self, contender: &Contender, http: Http, call: &Call) -> Vec<u8> {
        // A real list's resource version can move on between the two requests.
        for _ in 0..if self.upstream.is_real { 3 } else { 1 } {
            let original = soon("reply from the upstream", self.upstream.endpoint().fetch(call)).await;
            let reply = soon("reply", contender.endpoint(http).fetch(call)).await;
            if is_faithful(contender, call, &reply, &original) {
                return reply;
            }
        }
        panic!("{} gave a wrong reply to GET {}", contender.kind.name(), call.path);
    }

    /// Checks one reply in full, and opens connections on which every other must be as long.
    async fn load(&self, contender: &Contender, http: Http, call: &Call, shape: (usize, usize)) -> Load {
        let length = self.check(contender, http, call).await.len();
        Load::open(&contender.endpoint(http), call, shape, self.lengths_like(length)).await
    }

    /// The same with no proxy in between.
    async fn direct_load(&self, call: &Call, shape: (usize, usize)) -> Load {
        let endpoint = self.upstream.endpoint();
        let length = soon("reply from the upstream", endpoint.fetch(call)).await.len();
        Load::open(&endpoint, call, shape, self.lengths_like(length)).await
    }

    /// A real reply's resource version can gain a digit.
    fn lengths_like(&self, length: usize) -> RangeInclusive<usize> {
        length..=length + if self.upstream.is_real { 8 } else { 0 }
    }

    async fn saturate(&self, contender: &Contender, load: &mut Load) -> Usage {
        self.warm_up(load).await;
        self.measure(contender, load.saturate(Until::Elapsed(self.options.window()))).await
    }

    async fn warm_up(&self, load: &mut Load) {
        let time = self.options.window().min(Duration::from_secs(1)) / 10;
        soon("end of the warm-up", load.saturate(Until::Elapsed(time))).await;
    }

    /// `work` returns how many requests or events it saw through.
    async fn measure(&self, contender: &Contender, work: impl Future<Output = usize>) -> Usage {
        self.announce(contender);
        let (clock, started) = (CpuClock::start(contender.process().pid()), Instant::now());
        let count = in_time(self.options.window(), work).await;
        let usage = Usage { count, elapsed: started.elapsed(), cpu: clock.elapsed() };
        eprintln!(
            "  {:<12}{:>10.1} µs each{:>9.0} a second{:>5.0}% of its core",
            contender.kind.name(),
            usage.cpu_each() * 1e6,
            usage.rate(),
            usage.cpu.div_duration_f64(usage.elapsed) * 100.0
        );
        usage
    }

    fn announce(&self, contender: &Contender) {
        if let Some(seconds) = self.options.hold {
            println!("pid {} is {}, under load for {seconds} s", contender.process().pid(), contender.kind.name());
        }
    }
}

async fn in_time(expected: Duration, work: impl Future<Output = usize>) -> usize {
    tokio::time::timeout(expected + lab::PATIENCE, work).await.expect("no reply hangs")
}

/// Does `work` with all `workers` at once, each at least once and then until the window ends. Returns how often.
async fn repeat_for<W>(window: Duration, workers: impl IntoIterator<Item = W>, work: impl AsyncFn(&mut W)) -> usize {
    let deadline = Instant::now() + window;
    let repeat = async |mut worker| {
        let mut count = 0;
        while count == 0 || Instant::now() < deadline {
            work(&mut worker).await;
            count += 1;
        }
        count
    };
    join_all(workers.into_iter().map(repeat)).await.into_iter().sum()
}

/// vestibule must add the links and change nothing else. A peer must change nothing.
fn is_faithful(contender: &Contender, call: &Call, reply: &[u8], original: &[u8]) -> bool {
    match contender.kind {
        Kind::Vestibule | Kind::Baseline => call.format.is_linked(reply, original, &call.path),
        _ => reply == original,
    }
}

fn protocol_name(http: Http) -> &'static str {
    if http == Http::V2 { "HTTP/2" } else { "HTTP/1.1" }
}

impl Usage {
    /// In seconds.
    fn cpu_each(&self) -> f64 {
        self.cpu.as_secs_f64() / self.count as f64
    }

    fn rate(&self) -> f64 {
        self.count as f64 / self.elapsed.as_secs_f64()
    }
}
