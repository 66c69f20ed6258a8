//! How long watchers take to be back after their apiserver has restarted.

use std::time::{Duration, Instant};

use futures_util::future::join_all;
use lab::{ApiServer, Client, Http, Streaming};
use serde_json::json;
use tokio::time::sleep;

use super::Bench;
use crate::contender::Contender;
use crate::report::{Figure, Row, Target, Unit};

const CLIENTS: usize = 300;
const WATCHES_OF_A_CLIENT: usize = 10;
const WATCH: &str = "/api/v1/namespaces/default/secrets?watch=1";
/// What `Retry-After` asks for, and about where client-go's backoff begins.
const RETRY: Duration = Duration::from_secs(1);

pub async fn run(bench: &Bench) -> Vec<Row> {
    let vestibule = bench.vestibule().await;
    let shared = measure(bench, &vestibule, "one token", &vec![bench.upstream.token.clone(); CLIENTS]).await;
    let own = measure(bench, &vestibule, "300 pods' tokens", &pod_tokens(bench.apiserver()).await).await;
    vec![shared.into(), own.into()]
}

/// Each of another service account, all of which may watch.
async fn pod_tokens(api: &ApiServer) -> Vec<String> {
    let namespace = api.namespace().await;
    let binding = json!({
        "metadata": {"name": namespace},
        "roleRef": {"kind": "ClusterRole", "name": "cluster-admin"},
        "subjects": [{"kind": "Group", "name": format!("system:serviceaccounts:{namespace}")}],
    });
    api.admin.create("/apis/rbac.authorization.k8s.io/v1/clusterrolebindings", &binding).await;
    let mut tokens = Vec::new();
    for name in (0..CLIENTS).map(|index| format!("watcher-{index}")) {
        api.service_account(&namespace, &name).await;
        api.pod(&namespace, &name, &name).await;
        tokens.push(api.pod_token(&namespace, &name, &name).await);
    }
    tokens
}

async fn measure(bench: &Bench, vestibule: &Contender, callers: &str, tokens: &[String]) -> Figure {
    let api = bench.apiserver();
    let label = format!("3,000 watchers with {callers} after the apiserver's restart: time until all are back");
    let mut time = Figure::new(&label, Unit::Seconds, Target::Ratio(1.0)).against("directly");
    for round in 0..bench.long_rounds() {
        let mut ways = [(vestibule.client(), &mut time.measured), (api.client(), &mut time.reference)];
        ways.rotate_left(round % 2);
        for (client, samples) in ways {
            let client = client.with_http(Http::V2);
            api.process.kill();
            api.process.wait().await;
            api.process.respawn();
            let started = Instant::now();
            let watches = join_all(tokens.iter().map(|token| watch_again(client.with_token(token)))).await;
            samples.push(started.elapsed().as_secs_f64());
            eprintln!("  {:.1?}", started.elapsed());
            drop(watches);
            api.ready().await;
        }
    }
    time
}

/// A client has one connection for all its watches.
async fn watch_again(client: Client) -> Vec<Streaming> {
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
