//! Answers `vestibule report` and `vestibule clusters`. They name users and tenants, so they go over Unix sockets, and
//! only to the proxy's own user and root.

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use k8s_openapi::jiff::Timestamp;
use serde::Serialize;
use tokio::io::AsyncWriteExt;
use tokio::net::{UnixListener, UnixStream};
use tokio::time::{sleep, timeout};
use tracing::warn;

use crate::clusters::{Clusters, Listing};
use crate::compat::usage::Report;

const WRITE_TIMEOUT: Duration = Duration::from_secs(10);
const ACCEPT_PAUSE: Duration = Duration::from_millis(100);

/// In Linux's abstract namespace, so that it needs no writable directory. The admin address tells proxies apart.
pub fn socket_name(admin: SocketAddr, command: &str) -> String {
    format!("\0vestibule/{admin}/{command}")
}

pub async fn serve(admin: SocketAddr, clusters: Arc<Clusters>) {
    let since = Timestamp::now();
    let report = || {
        let mut report = Report { since, ..Report::default() };
        clusters.all().iter().for_each(|entry| entry.registration.usage.add_to(&mut report, &entry.config.name));
        report
    };
    let listings =
        || clusters.all().iter().map(|entry| Listing::new(&entry.config, entry.status())).collect::<Vec<_>>();
    tokio::join!(answer(admin, "report", report), answer(admin, "clusters", listings));
}

async fn answer<T: Serialize>(admin: SocketAddr, command: &str, content: impl Fn() -> T) {
    let bind = || {
        std::io::Result::Ok((
            UnixListener::bind(socket_name(admin, command))?,
            UnixStream::pair()?.0.peer_cred()?.uid(),
        ))
    };
    let (listener, own_user) = match bind() {
        Ok(bound) => bound,
        Err(error) => return warn!(%error, "`vestibule {command}` will not work, since its socket can't be opened"),
    };
    loop {
        let Ok((mut stream, _)) = listener.accept().await else {
            sleep(ACCEPT_PAUSE).await;
            continue;
        };
        if stream.peer_cred().is_ok_and(|peer| [own_user, 0].contains(&peer.uid())) {
            let json = serde_json::to_vec(&content()).unwrap_or_default();
            let _ = timeout(WRITE_TIMEOUT, stream.write_all(&json)).await;
        }
    }
}
