//! The work from which `bench/optimize` takes its profile.
//!
//! It is of the kinds that the benchmark measures, with other objects, paths, callers and sizes, so that the figures
//! don't flatter the build. Its amounts are counts, so that a slow machine takes the same profile.

mod callers;
mod objects;
mod real;
mod replayed;

use std::path::{Path, PathBuf};
use std::time::Instant;

use lab::{Client, Cluster, Http, Proxy, ProxyBuilder, Signal, soon};

use self::callers::Callers;
use self::replayed::Replayed;
use crate::capture::{Capture, Recording, record, record_event};
use crate::expected::Format;
use crate::load::{Call, Endpoint, Load, Until};
use crate::replay::Replay;
use crate::workload::Workload;

pub async fn run(binary: &Path) -> Result<(), lab::Error> {
    let started = Instant::now();
    let announce = |what: &str| eprintln!("training, {:>3} s: {what}", started.elapsed().as_secs());

    announce("filling a real apiserver");
    let workload = Workload::start().await;
    let admin = workload.api.admin.with_http(Http::V2).pinned().await;
    objects::create(&admin).await;
    let callers = Callers::create(&workload).await;
    let event = record_event(&admin, objects::DEPLOYMENTS, objects::FIRST).await;
    let capture = Capture { event, ..Capture::take(&workload).await? };
    let small = record_each(&admin, objects::small()).await;
    let lists = record_each(&admin, objects::lists()).await;

    announce("old clients, logins and refusals");
    real::run(binary, &workload.api, &callers).await;
    drop(workload);

    let replay = Replay::start(&capture).await;
    replay.set_pods(callers::PODS);
    let upstream = replay.upstream();
    let target = Target::start(Proxy::builder_at(binary, &upstream.cluster, upstream.port), &upstream.cluster).await;
    let work = Replayed { target: &target, replay: &replay, callers: &callers };
    announce("small replies");
    for (reply, format) in &small {
        work.gets(reply, *format).await;
    }
    announce("lists");
    for (reply, format) in &lists {
        work.lists(reply, *format).await;
        if *format == Format::Json {
            work.compressed_list(reply).await;
        }
    }
    announce("watches");
    work.watches(&capture.event.path).await;
    announce("writes");
    work.writes().await;
    announce("handshakes");
    work.handshakes(&small[0].0).await;
    target.stop().await;
    announce("done");
    Ok(())
}

/// Each path's reply in JSON, and then in protobuf.
async fn record_each(client: &Client, paths: Vec<String>) -> Vec<(Recording, Format)> {
    let mut replies = Vec::new();
    for path in paths {
        for format in [Format::Json, Format::Protobuf] {
            replies.push((record(client, &path, format.accept()).await, format));
        }
    }
    replies
}

/// A running vestibule with counters.
struct Target {
    proxy: Proxy,
    ca: PathBuf,
}

impl Target {
    /// With one worker, because the counters are not atomic.
    async fn start(builder: ProxyBuilder, cluster: &Cluster) -> Self {
        Self { proxy: builder.flag("--workers=1").start().await, ca: cluster.ca.cert.clone() }
    }

    fn endpoint(&self, http: Http) -> Endpoint {
        Endpoint::tls(self.proxy.port(), &self.ca, http)
    }

    /// `shape` is the connections, and the requests in flight on each. Every reply must be a 200 with a body.
    async fn send(&self, http: Http, call: &Call, shape: (usize, usize), count: usize) {
        let mut load = Load::open(&self.endpoint(http), call, shape, 1..=usize::MAX).await;
        soon("end of a load", load.saturate(Until::Sent(count))).await;
    }

    /// The profile is written only at a clean exit.
    async fn stop(self) {
        self.proxy.process.signal(Signal::Term);
        let status = self.proxy.process.wait().await;
        assert!(status.success(), "vestibule ended with {status}");
    }
}
