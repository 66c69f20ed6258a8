//! API versions that Kubernetes has removed, served in front of today's apiserver.

mod admission_rules;
mod concurrent;
mod custom_resources;
mod definitions;
mod discovery;
mod events;
mod faults;
mod generated_schemas;
pub mod helm;
mod helm_dropped;
pub mod jobs;
mod limits;
mod moves;
mod newer_fields;
mod openapi_oracle;
mod oracles;
mod permissions;
mod pod_security_policies;
mod references;
mod samples;
mod steps;
mod watches;
mod webhooks;
mod writes;
mod yaml;

use lab::{ApiServer, Client, Proxy};
use serde_json::{Value, json};
use tokio::sync::OnceCell;

use crate::support;

const ON: &str = "--removed-apis=always";
const JSON: &str = "application/json";
const PROTOBUF: &str = "application/vnd.kubernetes.protobuf";

/// An apiserver of its own, since these tests register webhooks and API services.
struct Modern {
    api: ApiServer,
    /// An administrator, through the proxy.
    client: Client,
    proxy: Proxy,
}

async fn modern() -> &'static Modern {
    static SHARED: OnceCell<Modern> = OnceCell::const_new();
    let start = async || {
        let api = ApiServer::start("modern").await;
        let proxy = support::proxy(&api).flags([ON, "--self-link=always"]).start().await;
        Modern { client: proxy.client().with_certificate(&api.cluster.admin), api, proxy }
    };
    SHARED.get_or_init(start).await
}

/// A real 1.17 that also serves what 1.16 removed. It says what is right.
async fn old_1_17() -> &'static ApiServer {
    static SHARED: OnceCell<ApiServer> = OnceCell::const_new();
    let start = async || {
        let extensions = ["daemonsets", "deployments", "networkpolicies", "replicasets"];
        let served = extensions.map(|plural| format!("extensions/v1beta1/{plural}=true")).join(",");
        let versions = format!("--runtime-config=apps/v1beta1=true,apps/v1beta2=true,{served}");
        let api = lab::Cluster::new("old").apiserver().release(lab::Release::V1_17);
        api.flag("--insecure-port=0").flag(versions).start().await
    };
    SHARED.get_or_init(start).await
}

/// `client` with a user agent that proves Kubernetes 1.`minor`.
pub fn of_release(client: &Client, minor: u32) -> Client {
    client.with_user_agent(&format!("kubectl/v1.{minor}.0 (linux/amd64) kubernetes/0000000"))
}

/// The path of a collection.
fn path(api_version: &str, namespace: &str, plural: &str) -> String {
    let root = if api_version == "v1" { "api" } else { "apis" };
    format!("/{root}/{api_version}/namespaces/{namespace}/{plural}")
}

/// A workload that every version takes.
fn workload(name: &str) -> Value {
    let (labels, containers) = (json!({"app": name}), json!([{"name": "main", "image": "one"}]));
    let template = json!({"metadata": {"labels": labels}, "spec": {"containers": containers}});
    json!({"metadata": {"name": name}, "spec": {"selector": {"matchLabels": labels}, "template": template}})
}

fn warnings(reply: &lab::Reply) -> String {
    reply.headers.get_all("warning").iter().map(|warning| warning.to_str().unwrap()).collect()
}

/// A string or a message in protobuf.
fn field(number: u32, value: &[u8]) -> Vec<u8> {
    let mut out = Vec::new();
    prost::encoding::bytes::encode(number, &value.to_vec(), &mut out);
    out
}

/// What follows `k8s\0` in a body.
#[derive(Clone, PartialEq, prost::Message)]
struct Envelope {
    #[prost(bytes, tag = 1)]
    type_meta: Vec<u8>,
    #[prost(bytes, tag = 2)]
    raw: Vec<u8>,
}

impl Envelope {
    fn new(api_version: &str, kind: &str, raw: Vec<u8>) -> Self {
        Self { type_meta: [field(1, api_version.as_bytes()), field(2, kind.as_bytes())].concat(), raw }
    }

    fn of(body: &[u8]) -> Self {
        prost::Message::decode(body.strip_prefix(b"k8s\0").expect("protobuf")).unwrap()
    }

    fn body(&self) -> Vec<u8> {
        [b"k8s\0".to_vec(), field(1, &self.type_meta), field(2, &self.raw)].concat()
    }
}
