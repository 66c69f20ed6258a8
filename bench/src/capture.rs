//! A real apiserver's replies, with their headers and the sizes of their frames.

use std::fs;
use std::path::PathBuf;

use lab::{Client, Http, Streaming, claims_of};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::contender::TokenCheck;
use crate::expected::Format;
use crate::workload::{PODS, SMALL, Workload, pod_name};

pub const KEYS: &str = "/openid/v1/jwks";
pub const DISCOVERY: &str = "/.well-known/openid-configuration";
pub const TOKENS: usize = 10_000;

const LIST_BYTES: usize = 1_000_000;
const METADATA_LIST: &str = "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1";

#[derive(Serialize, Deserialize)]
pub struct Capture {
    pub release: String,
    pub small: Recording,
    pub json_list: Recording,
    pub protobuf_list: Recording,
    /// A watch's head and one event.
    pub event: Recording,
    pub keys: Recording,
    pub discovery: Recording,
    pub accounts: Recording,
    /// One item of a metadata list of pods.
    pub pod_metadata: Value,
    /// One for each of the first [`indexed_pod`]s. Their key ends with the apiserver, so they open nothing else.
    pub tokens: Vec<String>,
    pub token_check: TokenCheck,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Recording {
    pub path: String,
    pub headers: Vec<(String, String)>,
    pub body: Vec<u8>,
    /// The sizes of the DATA frames that the body came in.
    pub frames: Vec<usize>,
}

impl Capture {
    /// The last capture, unless there is none that this version can read.
    pub fn cached() -> Option<Self> {
        serde_json::from_slice(&fs::read(cache()).ok()?).ok()
    }

    pub async fn take(workload: &Workload) -> Result<Self, lab::Error> {
        let client = workload.api.admin.with_http(Http::V2);
        let json = Format::Json.accept();
        let pods = client.get(&format!("{PODS}?limit=1")).header("accept", METADATA_LIST).await.expect(200);
        let capture = Self {
            release: client.get("/version").await.json()["gitVersion"].as_str().ok_or("no version")?.to_owned(),
            small: record(&client, SMALL, json).await,
            event: record_event(&client, PODS, &pod_name(0)).await,
            json_list: record_list(&client, Format::Json).await,
            protobuf_list: record_list(&client, Format::Protobuf).await,
            keys: record(&client, KEYS, "*/*").await,
            discovery: record(&client, DISCOVERY, json).await,
            accounts: record(&client, "/api/v1/serviceaccounts", METADATA_LIST).await,
            pod_metadata: pods.json()["items"][0].take(),
            tokens: tokens(workload),
            token_check: TokenCheck::of(workload),
        };
        fs::write(cache(), serde_json::to_vec(&capture)?)?;
        Ok(capture)
    }

    pub fn list(&self, format: Format) -> &Recording {
        match format {
            Format::Json => &self.json_list,
            Format::Protobuf => &self.protobuf_list,
        }
    }
}

/// The name and uid of a pod in `default` that only the replay has.
pub fn indexed_pod(number: usize) -> (String, String) {
    (format!("caller-7d9c6b5f48-{number:06}"), uid(number))
}

pub fn uid(number: usize) -> String {
    let scattered = (number as u64).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    format!("{:08x}-{:04x}-4b7a-9c55-{number:012x}", scattered >> 32, scattered & 0xffff)
}

fn cache() -> PathBuf {
    bench::target_dir().join("bench-capture.json")
}

pub async fn record(client: &Client, path: &str, accept: &str) -> Recording {
    let mut reply = client.get(path).header("accept", accept).stream().await;
    let mut recording = Recording::of_head(path, &reply);
    while let Some(frame) = reply.chunk().await {
        recording.push(&frame);
    }
    recording
}

/// As many pods as make a megabyte.
async fn record_list(client: &Client, format: Format) -> Recording {
    let sample = record(client, &format!("{PODS}?limit=50"), format.accept()).await;
    let list = record(client, &format!("{PODS}?limit={}", 50 * LIST_BYTES / sample.body.len()), format.accept()).await;
    assert!(list.body.len().abs_diff(LIST_BYTES) < LIST_BYTES / 50, "the list has {} bytes", list.body.len());
    list
}

/// A watch of `collection`, and the change of a label of its object `name`.
pub async fn record_event(client: &Client, collection: &str, name: &str) -> Recording {
    let path = format!("{collection}?watch=true");
    let list = client.get(&format!("{collection}?limit=1")).await.expect(200).json();
    let version = list["metadata"]["resourceVersion"].as_str().expect("a resource version");
    let mut watch = client.get(&format!("{path}&resourceVersion={version}")).stream().await;
    let mut recording = Recording::of_head(&path, &watch);
    let change = json!({"metadata": {"labels": {"app.kubernetes.io/version": "2.14.2"}}});
    client.patch(&format!("{collection}/{name}"), &change).await.expect(200);
    while !recording.body.ends_with(b"\n") {
        recording.push(&watch.chunk().await.expect("an event"));
    }
    recording
}

/// Copies of a real token for other pods. They last ten years, as vcluster's do.
fn tokens(workload: &Workload) -> Vec<String> {
    let mut claims = claims_of(&workload.token);
    claims["exp"] = json!(claims["iat"].as_u64().expect("a time of issue") + 10 * 365 * 86_400);
    let sign = |number| {
        let (name, uid) = indexed_pod(number);
        claims["kubernetes.io"]["pod"] = json!({"name": name, "uid": uid});
        claims["jti"] = json!(self::uid(TOKENS + number));
        workload.api.cluster.signing_key.sign(&claims)
    };
    (0..TOKENS).map(sign).collect()
}

impl Recording {
    fn of_head(path: &str, reply: &Streaming) -> Self {
        assert_eq!(reply.status, 200, "GET {path}");
        let headers = reply.headers.iter();
        let headers = headers.map(|(name, value)| (name.to_string(), value.to_str().expect("ASCII").to_owned()));
        Self { path: path.to_owned(), headers: headers.collect(), body: Vec::new(), frames: Vec::new() }
    }

    fn push(&mut self, frame: &[u8]) {
        self.body.extend_from_slice(frame);
        self.frames.push(frame.len());
    }
}
