//! The common work, in bulk from the replay.

use futures_util::future::join_all;
use lab::{Http, soon, wait_until};

use super::callers::Callers;
use super::{Target, objects};
use crate::capture::Recording;
use crate::expected::Format;
use crate::load::{Call, Watchers};
use crate::replay::Replay;

const BOTH: [Http; 2] = [Http::V2, Http::V1];

pub struct Replayed<'a> {
    pub target: &'a Target,
    pub replay: &'a Replay,
    pub callers: &'a Callers,
}

impl Replayed<'_> {
    pub async fn gets(&self, reply: &Recording, format: Format) {
        // Most clients that read one object at a time ask for JSON.
        let count = if format == Format::Json { 3_000 } else { 600 };
        self.replay.serve(reply);
        for call in self.callers.calls(&reply.path, format) {
            self.target.send(Http::V2, &call, (6, 8), count).await;
            self.target.send(Http::V2, &call, (2, 1), count / 4).await;
            self.target.send(Http::V1, &call, (24, 1), count).await;
        }
    }

    pub async fn lists(&self, reply: &Recording, format: Format) {
        self.replay.serve(reply);
        for call in self.callers.calls(&reply.path, format) {
            for http in BOTH {
                self.target.send(http, &Call { accepts_gzip: false, ..call.clone() }, (3, 1), 200).await;
            }
        }
    }

    /// The proxy compresses only a long reply.
    pub async fn compressed_list(&self, reply: &Recording) {
        self.replay.serve(&Recording { body: Format::Json.multiply(&reply.body, 4), ..reply.clone() });
        self.target.send(Http::V2, &self.callers.old_client(&reply.path), (2, 1), 30).await;
    }

    pub async fn watches(&self, path: &str) {
        for (http, is_websocket, shape) in
            [(Http::V2, false, (12, 25)), (Http::V1, false, (60, 1)), (Http::V1, true, (30, 1))]
        {
            for call in self.callers.calls(path, Format::Json) {
                let (endpoint, call) = (self.target.endpoint(http), Call { is_websocket, ..call });
                let mut watchers = Watchers::open(&endpoint, &call, shape, || self.replay.open_watches()).await;
                for _ in 0..200 {
                    self.replay.publish();
                    watchers.one_event_each().await;
                }
                drop(watchers);
                wait_until("end of the watches", || async { self.replay.open_watches() == 0 }).await;
            }
        }
    }

    pub async fn writes(&self) {
        let writes = [
            (objects::LEASES, objects::lease(objects::FIRST), 1_500),
            (objects::CONFIG_MAPS, objects::config_map(objects::FIRST, 100), 400),
            (objects::CONFIG_MAPS, objects::config_map(objects::FIRST, 6_000), 8),
        ];
        for (collection, object, count) in writes {
            let path = format!("{collection}/{}?fieldManager=operator", objects::FIRST);
            let write = async |http| {
                let client = self.target.proxy.client().with_token(&self.callers.account).with_http(http);
                let client = client.pinned().await;
                for _ in 0..count {
                    client.put(&path, &object).await.expect(200);
                }
            };
            join_all(BOTH.repeat(6).into_iter().map(write)).await;
        }
    }

    pub async fn handshakes(&self, reply: &Recording) {
        self.replay.serve(reply);
        let call = self.callers.old_client(&reply.path);
        for http in BOTH.repeat(100) {
            let endpoint = self.target.endpoint(http);
            soon("replies on new connections", join_all((0..5).map(|_| endpoint.fetch(&call)))).await;
        }
    }
}
