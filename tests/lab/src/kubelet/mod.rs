//! A kubelet stand-in: enough of one for kubectl's exec, attach, cp, port-forward and logs.
//!
//! It speaks SPDY alone, as the apiserver translates or tunnels a client's WebSocket.

mod sessions;
mod spdy;

use std::collections::HashMap;
use std::iter;
use std::path::PathBuf;
use std::sync::{Arc, Mutex};

use bytes::Bytes;
use http::{Request, Response};
use hyper::body::Incoming;
use hyper_util::rt::TokioIo;
use percent_encoding::percent_decode_str;
use serde_json::{Value, json};
use tokio::sync::watch;

use self::sessions::Command;
use self::spdy::Spdy;
use crate::standin::{Body, channel, chunks, full, response};
use crate::{ApiServer, Client, Http, StandIn, pod, scratch_dir, unique, wait_until};

/// Serves a Node of its own, on the runtime that started it, until dropped.
///
/// `exec` runs the command on this machine, in the pod's folder, so callers need a certificate of the cluster.
/// `attach` and every forwarded port echo.
pub struct Kubelet {
    pub node: String,
    admin: Client,
    pods: Pods,
    _server: StandIn,
}

type Pods = Arc<Mutex<HashMap<String, RunningPod>>>;

impl Kubelet {
    pub async fn start(api: &ApiServer) -> Self {
        let (node, pods) = (unique("node"), Pods::default());
        let known = pods.clone();
        let server = StandIn::builder(&api.cluster.serving)
            .only(Http::V1)
            .require_client_certificate(&api.cluster.ca.cert)
            .serve(move |request| std::future::ready(route(request, &known)))
            .await;
        let status = json!({
            "addresses": [{"type": "InternalIP", "address": "127.0.0.1"}],
            "daemonEndpoints": {"kubeletEndpoint": {"Port": server.port()}},
        });
        api.admin.create("/api/v1/nodes", &json!({"metadata": {"name": node}, "status": status})).await;
        Self { node, admin: api.admin.clone(), pods, _server: server }
    }

    /// Creates a pod on this node, with one container called `main`, and reports it as running.
    pub async fn pod(&self, namespace: &str, name: &str) -> RunningPod {
        let mut manifest = pod(name, json!({"nodeName": self.node}));
        manifest["spec"]["containers"][0]["stdin"] = json!(true);
        self.admin.create(&format!("/api/v1/namespaces/{namespace}/pods"), &manifest).await;
        self.run(namespace, name, json!({"phase": "Running"})).await
    }

    /// Waits for a pod that somebody else creates, binds it to this node, and reports it as ready.
    pub async fn adopt(&self, namespace: &str, name: &str) -> RunningPod {
        let path = format!("/api/v1/namespaces/{namespace}/pods/{name}");
        wait_until("the pod to adopt", || async { self.admin.get(&path).await.status == 200 }).await;
        let binding = json!({"metadata": {"name": name}, "target": {"name": self.node}});
        self.admin.create(&format!("{path}/binding"), &binding).await;
        let status = json!({"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]});
        self.run(namespace, name, status).await
    }

    async fn run(&self, namespace: &str, name: &str, status: Value) -> RunningPod {
        let running = RunningPod {
            path: format!("/api/v1/namespaces/{namespace}/pods/{name}"),
            dir: scratch_dir("pod"),
            log: watch::Sender::default(),
        };
        self.pods.lock().unwrap().insert(format!("{namespace}/{name}"), running.clone());
        self.admin.patch(&format!("{}/status", running.path), &json!({"status": status})).await.expect(200);
        running
    }
}

#[derive(Clone)]
pub struct RunningPod {
    /// Its path in the API.
    pub path: String,
    /// The working directory of its commands.
    pub dir: PathBuf,
    log: watch::Sender<Log>,
}

#[derive(Default)]
struct Log {
    text: String,
    ended: bool,
    endless: bool,
}

impl RunningPod {
    /// Adds a line to the log, and sends it to every follower.
    pub fn log(&self, line: &str) {
        self.log.send_modify(|log| log.text.extend([line, "\n"]));
    }

    /// Ends the followers' streams, as the container's exit would.
    pub fn end_log(&self) {
        self.log.send_modify(|log| log.ended = true);
    }

    /// From now on, each new follower gets lines for ever, as fast as it reads them.
    pub fn log_endlessly(&self) {
        self.log.send_modify(|log| log.endless = true);
    }

    /// How many followers of a fed log are connected.
    pub fn followers(&self) -> usize {
        self.log.receiver_count()
    }

    fn log_body(&self, follow: bool) -> Body {
        if !follow {
            return full(self.log.borrow().text.clone());
        }
        if self.log.borrow().endless {
            return chunks(iter::repeat(Bytes::from("all work and no play makes a log\n".repeat(512))));
        }
        let ((feed, body), mut log) = (channel(), self.log.subscribe());
        tokio::spawn(async move {
            let mut sent = 0;
            loop {
                let news = tokio::select! {
                    () = feed.closed() => return,
                    log = log.wait_for(|log| log.ended || log.text.len() > sent) => {
                        log.map(|log| log.text[sent..].to_owned()).unwrap_or_default()
                    }
                };
                sent += news.len();
                if news.is_empty() || !feed.send(news).await {
                    return;
                }
            }
        });
        body
    }
}

/// The kubelet's paths are `/<action>/<namespace>/<pod>[/<container>]`.
fn route(request: Request<Incoming>, pods: &Pods) -> Response<Body> {
    let uri = request.uri().clone();
    let segments: Vec<_> = uri.path().split('/').skip(1).collect();
    let values = |name| query_values(uri.query().unwrap_or_default(), name);
    let is_set = |name| values(name).iter().any(|value| value == "1" || value == "true");
    let not_found = || response(404, "text/plain", full("no such pod or action"));

    let [action, namespace, name, ..] = segments[..] else { return not_found() };
    let Some(pod) = pods.lock().unwrap().get(&format!("{namespace}/{name}")).cloned() else { return not_found() };
    match action {
        "containerLogs" => response(200, "text/plain", pod.log_body(is_set("follow"))),
        "portForward" => upgrade(request, "portforward.k8s.io", sessions::echo),
        "exec" | "attach" => {
            let command = Command {
                words: if action == "exec" { values("command") } else { vec!["cat".to_owned()] },
                dir: pod.dir,
                stdin: is_set("input"),
                stdout: is_set("output"),
                stderr: is_set("error") && !is_set("tty"),
                tty: is_set("tty"),
            };
            upgrade(request, "v4.channel.k8s.io", |spdy| command.run(spdy))
        }
        _ => not_found(),
    }
}

fn upgrade<F>(
    request: Request<Incoming>,
    protocol: &str,
    session: impl FnOnce(Spdy) -> F + Send + 'static,
) -> Response<Body>
where
    F: Future<Output = std::io::Result<()>> + Send,
{
    tokio::spawn(async move {
        if let Ok(upgraded) = hyper::upgrade::on(request).await {
            // An error means that the client has gone.
            let _ = session(Spdy::new(TokioIo::new(upgraded))).await;
        }
    });
    Response::builder()
        .status(101)
        .header("connection", "Upgrade")
        .header("upgrade", "SPDY/3.1")
        .header("x-stream-protocol-version", protocol)
        .body(full(""))
        .expect("a valid response")
}

fn query_values(query: &str, name: &str) -> Vec<String> {
    query
        .split('&')
        .filter_map(|pair| pair.strip_prefix(name)?.strip_prefix('='))
        .map(|value| percent_decode_str(&value.replace('+', " ")).decode_utf8_lossy().into_owned())
        .collect()
}
