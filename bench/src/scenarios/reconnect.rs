//! How long watchers take to be back after their apiserver has restarted.

use std::time::{Duration, Instant};

use futures_util::future::join_all;
use lab::{Client, Http, Streaming};
use tokio::time::sleep;

use super::Bench;
use crate::report::{Figure, Row, Target, Unit};

const CLIENTS: usize = 300;
const WATCHES_OF_A_CLIENT: usize = 10;
const WATCH: &str = "/api/v1/namespaces/default/secrets?watch=1";
/// What `Retry-After` asks for, and about where client-go's backoff begins.
const RETRY: Duration = Duration::from_secs(1);

pub async fn run(bench: &Bench) -> Vec<Row> {
    let (api, vestibule) = (bench.apiserver(), bench.vestibule().await);
    let label = "3,000 watchers after the apiserver's restart: time until all are back";
    let mut time = Figure::new(label, Unit::Seconds, Target::Ratio(1.0)).against("directly");
    for _ in 0..bench.few_rounds() {
        for (client, samples) in [(vestibule.client(), &mut time.measured), (api.client(), &mut time.reference)] {
            let client = client.with_http(Http::V2).with_token(&bench.upstream.token);
            api.process.kill();
            api.process.wait().await;
            api.process.respawn();
            let started = Instant::now();
            let watches = join_all((0..CLIENTS).map(|_| watch_again(&client))).await;
            samples.push(started.elapsed().as_secs_f64());
            eprintln!("  {:.1?}", started.elapsed());
            drop(watches);
            api.ready().await;
        }
    }
    vec![time.into()]
}

/// A client has one connection for all its watches.
async fn watch_again(client: &Client) -> Vec<Streaming> {
    while tokio::net::TcpStream::connect(("127.0.0.1", client.port)).await.is_err() {
        sleep(RETRY).await;
    }
    let client = client.pinned().await;
    let open = async |_| loop {
        match client.get(WATCH).try_stream().await {
            Ok(watch) if watch.status == 200 => return watch,
            _ => sleep(RETRY).await,
        }
    };
    join_all((0..WATCHES_OF_A_CLIENT).map(open)).await
}
