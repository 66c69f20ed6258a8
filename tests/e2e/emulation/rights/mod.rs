//! The repairs that create rights, and the reviews that tell of them.

mod reviews;
mod roles;
mod token_secrets;

use http::Method;
use lab::{ApiServer, Client, Process, Proxy, Release, Reply};
use serde_json::{Value, json};
use tokio::sync::OnceCell;

use crate::support;

const EMULATED: &str = "--emulated-version=1.17";
const PROTOBUF: &str = "application/vnd.kubernetes.protobuf";
/// The user agent of a client that is served, but which the flag does not name.
const UNNAMED: &str = "unnamed";

/// An apiserver of its own, since these tests need controllers.
struct Site {
    api: ApiServer,
    /// An administrator, through the proxy.
    client: Client,
    proxy: Proxy,
    _controllers: Process,
}

async fn site() -> &'static Site {
    static SHARED: OnceCell<Site> = OnceCell::const_new();
    let start = async || {
        let api = ApiServer::start("rights").await;
        let _controllers = api.controller_manager(Release::Current, "serviceaccount-token,clusterrole-aggregation");
        let proxy = support::proxy(&api).flags([EMULATED, "--emulated-version=agent:newer=1.24"]).start().await;
        Site { client: proxy.client().with_certificate(&api.cluster.admin), api, proxy, _controllers }
    };
    SHARED.get_or_init(start).await
}

impl Site {
    /// A new user with these rules everywhere: its name, and its client through the proxy.
    async fn user(&self, rules: Value) -> (String, Client) {
        let name = lab::unique("user");
        self.api.grant(&name, rules).await;
        let client = self.proxy.client().with_certificate(&self.api.cluster.ca.client(&name, &[]));
        (name, client)
    }

    /// A proxy that serves removed versions without the flag.
    async fn unnamed_proxy(&self) -> Proxy {
        support::proxy(&self.api).flag(format!("--removed-apis-for=agent:{UNNAMED}")).start().await
    }

    /// `object` as the apiserver itself encodes it.
    async fn in_protobuf(&self, collection: &str, object: &Value) -> bytes::Bytes {
        let path = format!("{collection}?dryRun=All");
        self.api.admin.post(&path, object).header("accept", PROTOBUF).await.expect(201).body
    }
}

fn rule(group: &str, resources: &[&str], verbs: &[&str]) -> Value {
    json!({"apiGroups": [group], "resources": resources, "verbs": verbs})
}

async fn patch(client: &Client, path: &str, kind: &str, body: &Value) -> Reply {
    let path = format!("{path}?fieldManager=test");
    client.request(Method::PATCH, &path).bytes(&format!("application/{kind}"), body.to_string()).await
}
