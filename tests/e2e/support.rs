//! What the test modules have in common beyond the `lab` crate.

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::Duration;

use lab::{Algorithm, ApiServer, Client, Cluster, Identity, Output, Proxy, ProxyBuilder, StandIn, soon, standin};
use tokio::io::AsyncWriteExt;
use tokio::sync::{RwLock, RwLockReadGuard, RwLockWriteGuard};

pub const VESTIBULE: &str = env!("CARGO_BIN_EXE_vestibule");

/// The binary under test in front of `api`, in front-proxy mode unless told otherwise.
pub fn proxy(api: &ApiServer) -> ProxyBuilder {
    Proxy::builder(VESTIBULE, api)
}

/// The binary under test in front of a stand-in that serves `cluster`'s certificate.
///
/// In passthrough mode it needs no keys and no reviews, so the stand-in has to answer only the test's own requests.
pub fn proxy_to_stand_in(cluster: &Cluster, upstream: &StandIn) -> ProxyBuilder {
    Proxy::builder_at(VESTIBULE, cluster, upstream.port()).identity(Identity::Passthrough)
}

/// A client of `proxy` with the token of a new service account that may do anything in `api`.
pub async fn root_client(proxy: &Proxy, api: &ApiServer) -> Client {
    proxy.client().with_token(api.token_for_role("cluster-admin").await)
}

/// A stand-in, the proxy in front of it, and a client with a token that nobody checks.
pub struct Fronted {
    pub upstream: StandIn,
    pub proxy: Proxy,
    pub client: Client,
}

impl Fronted {
    /// `serve` finishes the stand-in, as in `|upstream| upstream.serve(handler)`.
    pub async fn start<F: Future<Output = StandIn>>(serve: impl FnOnce(standin::Builder) -> F) -> Self {
        let cluster = Cluster::signing_with("stand-in", Algorithm::Es256);
        let upstream = serve(StandIn::builder(&cluster.serving)).await;
        let proxy = proxy_to_stand_in(&cluster, &upstream).start().await;
        Self { client: proxy.client().with_token("anything"), upstream, proxy }
    }
}

/// Bytes of every value, in which a lost, doubled or swapped block shows.
pub fn noise(length: usize) -> Vec<u8> {
    (0..length as u64).map(|index| (index.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 56) as u8).collect()
}

/// A file of this repository.
pub fn repository(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(path)
}

/// Runs `command` to its end, with `input` on its standard input.
pub async fn output(command: Command, input: &[u8]) -> Output {
    let mut command = tokio::process::Command::from(command);
    command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).kill_on_drop(true);
    let mut child = command.spawn().unwrap_or_else(|error| panic!("cannot start {command:?}: {error}"));
    let mut stdin = child.stdin.take().expect("a pipe");
    // If the program stops reading, its exit code says why.
    let feed = async move { stdin.write_all(input).await.ok() };
    let (_, output) = soon("exit of a command", async { tokio::join!(feed, child.wait_with_output()) }).await;
    let (output, text) = (output.expect("wait for a command"), |bytes| String::from_utf8(bytes).expect("UTF-8"));
    Output { code: output.status.code(), stdout: text(output.stdout), stderr: text(output.stderr) }
}

/// A kubeconfig for the server of `client`, with any `user`.
pub fn kubeconfig(client: &Client, user: serde_json::Value) -> PathBuf {
    let mut config: serde_json::Value = serde_json::from_slice(&std::fs::read(client.kubeconfig()).unwrap()).unwrap();
    config["users"][0]["user"] = user;
    lab::scratch_file("kubeconfig", config.to_string())
}

static MACHINE: RwLock<()> = RwLock::const_new(());

/// Held by a test of a promised time bound, so that no [`heavy`] test runs beside it.
pub async fn calm() -> RwLockReadGuard<'static, ()> {
    MACHINE.read().await
}

/// Held by a test that takes all the CPU it can get.
pub async fn heavy() -> RwLockWriteGuard<'static, ()> {
    MACHINE.write().await
}

/// Awaits `future`, for a bound that the product promises.
pub async fn within<T>(bound: Duration, what: &str, future: impl IntoFuture<Output = T>) -> T {
    tokio::time::timeout(bound, future).await.unwrap_or_else(|_| panic!("no {what} within {bound:?}"))
}

/// Panics unless `reply` is a `Status` with this code that asks the client to try again. Returns its message.
#[track_caller]
pub fn expect_retry_after(reply: &lab::Reply, code: u16) -> String {
    assert_eq!(reply.header("retry-after"), Some("1"), "{reply:?}");
    reply.expect_status_object(code)
}
