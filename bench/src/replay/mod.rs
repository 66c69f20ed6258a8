//! An upstream that answers with captured bytes, far faster than an apiserver.

mod http1;
mod http2;
mod review;
mod server;
mod upgrades;

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use bench::Cork;
use bytes::Bytes;
use http::{HeaderMap, HeaderName, StatusCode};
use lab::Cluster;
use serde_json::json;
use tokio::sync::watch;
use tokio_rustls::server::TlsStream;

pub use self::upgrades::Direction;
use crate::capture::{Capture, DISCOVERY, KEYS, Recording, indexed_pod, uid};
use crate::contender::{TokenCheck, Upstream};

/// The pods in the proxy's index, unless a scenario says otherwise.
pub const FEW_PODS: usize = 100;

type Stream = TlsStream<Cork>;

pub struct Replay {
    cluster: Cluster,
    port: u16,
    token: String,
    token_check: TokenCheck,
    state: Arc<State>,
}

struct State {
    routes: Mutex<Routes>,
    /// The path and query that get the events.
    watch: String,
    event: Canned,
    /// How many events have been published.
    published: watch::Sender<usize>,
}

struct Routes {
    /// By path and query.
    canned: HashMap<String, Canned>,
    /// An item of the pod list, with `{name}` and `{uid}` to fill in.
    pod_template: String,
    pods: usize,
    answered: usize,
    calls: OwnCalls,
}

/// The requests that are not the load's.
#[derive(Clone, Copy, Default)]
pub struct OwnCalls {
    /// Polls of the keys and the issuer, and renewals of the index's watches. They happen whatever the traffic.
    pub periodic: usize,
    /// Lists, look-ups and reviews.
    pub other: usize,
}

#[derive(Clone)]
struct Canned {
    headers: HeaderMap,
    frames: Arc<[Bytes]>,
}

struct Reply {
    status: StatusCode,
    headers: HeaderMap,
    body: Body,
}

enum Body {
    Frames(Arc<[Bytes]>),
    Events(Subscription),
    /// A watch on which nothing happens until it times out.
    Silence(Duration),
}

struct Subscription {
    published: watch::Receiver<usize>,
    sent: usize,
    event: Arc<[Bytes]>,
}

impl Replay {
    pub async fn start(capture: &Capture) -> Self {
        let mut pod = capture.pod_metadata.clone();
        for (field, value) in [("name", "{name}"), ("uid", "{uid}"), ("namespace", "default")] {
            pod["metadata"][field] = json!(value);
        }
        let Capture { small, json_list, protobuf_list, keys, discovery, accounts, .. } = capture;
        let canned = [small, json_list, protobuf_list, keys, discovery, accounts];
        let routes = Routes {
            canned: canned.into_iter().map(|recording| (recording.path.clone(), recording.into())).collect(),
            pod_template: pod.to_string(),
            pods: FEW_PODS,
            answered: 0,
            calls: OwnCalls::default(),
        };
        let state = State {
            routes: routes.into(),
            watch: capture.event.path.clone(),
            event: (&capture.event).into(),
            published: watch::Sender::new(0),
        };
        let (state, cluster) = (Arc::new(state), Cluster::new("replay"));
        let port = server::start(&cluster.serving, state.clone());
        Self { cluster, port, token: capture.tokens[0].clone(), token_check: capture.token_check.clone(), state }
    }

    pub fn upstream(&self) -> Upstream {
        Upstream {
            cluster: self.cluster.clone(),
            port: self.port,
            token: self.token.clone(),
            token_check: self.token_check.clone(),
            is_real: false,
        }
    }

    pub fn serve(&self, recording: &Recording) {
        self.state.routes().canned.insert(recording.path.clone(), recording.into());
    }

    /// For proxies that start from now on.
    pub fn set_pods(&self, count: usize) {
        self.state.routes().pods = count;
    }

    /// Sends one event to every open watch.
    pub fn publish(&self) {
        self.state.published.send_modify(|count| *count += 1);
    }

    pub fn open_watches(&self) -> usize {
        self.state.published.receiver_count()
    }

    /// Those since the last time this was asked.
    pub fn take_own_calls(&self) -> OwnCalls {
        std::mem::take(&mut self.state.routes().calls)
    }
}

impl State {
    fn answer(&self, target: &str) -> Reply {
        let routes = &mut *self.routes();
        let mut reply = match routes.canned.get(target) {
            Some(canned) => {
                routes.calls.periodic += usize::from(target == KEYS || target == DISCOVERY);
                canned.reply(Body::Frames(canned.frames.clone()))
            }
            None if target == self.watch => {
                let mut published = self.published.subscribe();
                let sent = *published.borrow_and_update();
                self.event.reply(Body::Events(Subscription { published, sent, event: self.event.frames.clone() }))
            }
            None => self.answer_own_call(target, routes),
        };
        // The one header that differs in each reply, and so can't be served from HTTP/2's table.
        routes.answered += 1;
        reply.headers.insert(HeaderName::from_static("audit-id"), uid(routes.answered).try_into().expect("ASCII"));
        reply
    }

    /// An apiserver answers an update with the object.
    fn answer_write(&self, object: Bytes) -> Reply {
        self.event.reply(Body::Frames([object].into()))
    }

    fn answer_own_call(&self, target: &str, routes: &mut Routes) -> Reply {
        let (path, query) = target.split_once('?').unwrap_or((target, ""));
        let number = |name| query.split('&').find_map(|pair| pair.strip_prefix(name)?.parse::<usize>().ok());
        if let Some(seconds) = number("timeoutSeconds=").filter(|_| query.contains("watch=true")) {
            routes.calls.periodic += 1;
            return self.event.reply(Body::Silence(Duration::from_secs(seconds as u64)));
        }
        routes.calls.other += 1;
        match path {
            "/api/v1/serviceaccounts" => routes.canned[path].reply(Body::Frames(routes.canned[path].frames.clone())),
            "/api/v1/pods" => {
                let page = routes.pod_page(number("continue=").unwrap_or(0), number("limit=").unwrap_or(routes.pods));
                self.event.reply(Body::Frames([page.into()].into()))
            }
            _ => Reply { status: StatusCode::NOT_FOUND, ..self.event.reply(Body::Frames([].into())) },
        }
    }

    fn routes(&self) -> MutexGuard<'_, Routes> {
        self.routes.lock().expect("no earlier panic")
    }
}

impl Routes {
    fn pod_page(&self, start: usize, limit: usize) -> String {
        let end = self.pods.min(start + limit);
        let item =
            |(name, uid): (String, String)| self.pod_template.replacen("{name}", &name, 1).replacen("{uid}", &uid, 1);
        let items = (start..end).map(indexed_pod).map(item).collect::<Vec<_>>().join(",");
        let next = if end < self.pods { end.to_string() } else { String::new() };
        let metadata = json!({"resourceVersion": "1", "continue": next});
        format!(
            r#"{{"kind":"PartialObjectMetadataList","apiVersion":"meta.k8s.io/v1","metadata":{metadata},"items":[{items}]}}"#
        )
    }
}

impl Canned {
    fn reply(&self, body: Body) -> Reply {
        Reply { status: StatusCode::OK, headers: self.headers.clone(), body }
    }
}

impl From<&Recording> for Canned {
    /// A body that was lengthened gets the same sizes of frame over again.
    fn from(recording: &Recording) -> Self {
        let mut rest = Bytes::copy_from_slice(&recording.body);
        let cut = |&size: &usize| (!rest.is_empty()).then(|| rest.split_to(size.min(rest.len())));
        let header =
            |(name, value): &(String, String)| (name.parse().expect("a name"), value.parse().expect("a value"));
        Self {
            headers: recording.headers.iter().map(header).collect::<Vec<(HeaderName, _)>>().into_iter().collect(),
            frames: recording.frames.iter().cycle().map_while(cut).collect(),
        }
    }
}

impl Subscription {
    /// The frames of the next event. It is safe to cancel.
    async fn next(&mut self) -> Arc<[Bytes]> {
        self.published.wait_for(|published| *published > self.sent).await.expect("the replay outlives its watches");
        self.sent += 1;
        self.event.clone()
    }
}
