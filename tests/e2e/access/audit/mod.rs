//! `--audit-log-path`.

mod events;
mod file;
mod oracle;

use std::fs;
use std::path::{Path, PathBuf};

use http::HeaderMap;
use lab::{ApiServer, Client, Proxy, ProxyBuilder, scratch_dir, wait_for};
use serde_json::Value;

/// A proxy with an audit log, and a client with the administrator's certificate.
struct Audited {
    proxy: Proxy,
    admin: Client,
    log: PathBuf,
}

impl Audited {
    async fn start(api: &ApiServer, proxy: ProxyBuilder) -> Self {
        Self::at(scratch_dir("audit").join("audit.log"), api, proxy).await
    }

    async fn at(log: PathBuf, api: &ApiServer, proxy: ProxyBuilder) -> Self {
        let proxy = proxy.file("--audit-log-path", &log).start().await;
        Self { admin: proxy.client().with_certificate(&api.cluster.admin), proxy, log }
    }

    /// The last event of the request whose reply had these headers.
    async fn completed(&self, reply: &HeaderMap) -> Value {
        event(&self.log, reply, "ResponseComplete").await
    }
}

async fn event(log: &Path, reply: &HeaderMap, stage: &str) -> Value {
    let find = || events_of(log, reply).into_iter().find(|event| event["stage"] == stage);
    wait_for(&format!("{stage} in {}", log.display()), || async { find() }).await
}

fn events_of(log: &Path, reply: &HeaderMap) -> Vec<Value> {
    let id = reply["audit-id"].to_str().unwrap();
    events(log).into_iter().filter(|event| event["auditID"] == id).collect()
}

/// Panics at a finished line that is no JSON.
fn events(log: &Path) -> Vec<Value> {
    let text = fs::read_to_string(log).unwrap_or_default();
    let lines = text.split_inclusive('\n').filter(|line| line.ends_with('\n'));
    lines.map(|line| serde_json::from_str(line).unwrap_or_else(|error| panic!("{error}: {line}"))).collect()
}

fn stages(events: &[Value]) -> Vec<&str> {
    events.iter().map(|event| event["stage"].as_str().unwrap()).collect()
}
