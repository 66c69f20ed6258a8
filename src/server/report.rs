//! Answers `vestibule report`. It names users, so it goes over a Unix socket, and only to the proxy's own user and root.

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use k8s_openapi::jiff::Timestamp;
use tokio::io::AsyncWriteExt;
use tokio::net::{UnixListener, UnixStream};
use tokio::time::{sleep, timeout};
use tracing::warn;

use crate::clusters::Clusters;
use crate::compat::usage::Report;

const WRITE_TIMEOUT: Duration = Duration::from_secs(10);
const ACCEPT_PAUSE: Duration = Duration::from_millis(100);

/// In Linux's abstract namespace, so that it needs no writable directory. The admin address tells proxies apart.
pub fn socket_name(admin: SocketAddr) -> String {
    format!("\0vestibule/{admin}")
}

pub async fn serve(admin: SocketAddr, clusters: Arc<Clusters>) {
    let since = Timestamp::now();
    let bind =
        || std::io::Result::Ok((UnixListener::bind(socket_name(admin))?, UnixStream::pair()?.0.peer_cred()?.uid()));
    let (listener, own_user) = match bind() {
        Ok(bound) => bound,
        Err(error) => return warn!(%error, "`vestibule report` will not work, since its socket can't be opened"),
    };
    loop {
        let Ok((mut stream, _)) = listener.accept().await else {
            sleep(ACCEPT_PAUSE).await;
            continue;
        };
        if stream.peer_cred().is_ok_and(|peer| [own_user, 0].contains(&peer.uid())) {
            let mut report = Report { since, ..Report::default() };
            clusters.all().iter().for_each(|entry| entry.registration.usage.add_to(&mut report, &entry.config.name));
            let json = serde_json::to_vec(&report).unwrap_or_default();
            let _ = timeout(WRITE_TIMEOUT, stream.write_all(&json)).await;
        }
    }
}
