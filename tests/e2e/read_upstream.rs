//! `--read-upstream-url`. Two apiservers of one cluster stand for vcluster's proxy and the apiserver behind it, and
//! their audit logs tell which of them got a request.

use std::fs;
use std::path::PathBuf;

use http::{Method, Version};
use lab::standin::json_response;
use lab::{
    Algorithm, ApiServer, Client, Cluster, Http, Identity, Proxy, ProxyBuilder, Relay, Request, StandIn, scratch_file,
    unique, wait_until,
};
use serde_json::{Value, json};
use tokio::sync::OnceCell;

use crate::support::{proxy, proxy_to_stand_in, root_client};

const POLICY: &str = "
apiVersion: audit.k8s.io/v1
kind: Policy
rules: [{level: None, users: ['system:apiserver']}, {level: Metadata}]
";
const NAMESPACES: &str = "/api/v1/namespaces";
/// Only the outer server knows it, as only vcluster's proxy knows the platform's tokens.
const PLATFORM_TOKEN: &str = "platform-token";
const FAILS: &str = "the read upstream fails";

#[derive(Clone, Copy, Debug, PartialEq)]
enum Way {
    Direct,
    Ordinary,
    Both,
}

struct Audited {
    api: ApiServer,
    log: PathBuf,
}

impl Audited {
    async fn start(cluster: &Cluster, flag: String) -> Self {
        let log = scratch_file("audit.log", "");
        let api = cluster.apiserver().flag(flag).flag(format!("--audit-log-path={}", log.display()));
        let policy = scratch_file("policy.yaml", POLICY);
        Self { api: api.flag(format!("--audit-policy-file={}", policy.display())).start().await, log }
    }

    /// The log is written before the reply.
    fn event(&self, audit_id: &str) -> Option<Value> {
        let (log, quoted) = (fs::read_to_string(&self.log).unwrap(), format!("\"{audit_id}\""));
        log.lines().find(|line| line.contains(&quoted)).map(|line| serde_json::from_str(line).unwrap())
    }

    fn got(&self, audit_id: &str) -> bool {
        self.event(audit_id).is_some()
    }
}

struct Servers {
    outer: Audited,
    inner: Audited,
}

impl Servers {
    async fn shared() -> &'static Self {
        static SHARED: OnceCell<Servers> = OnceCell::const_new();
        let start = async || {
            let cluster = Cluster::new("reads");
            let tokens = scratch_file("tokens.csv", format!("{PLATFORM_TOKEN},platform,1,system:masters\n"));
            let outer = Audited::start(&cluster, format!("--token-auth-file={}", tokens.display())).await;
            Self { outer, inner: Audited::start(&cluster, "--profiling=false".into()).await }
        };
        SHARED.get_or_init(start).await
    }

    fn proxy(&self, identity: Identity) -> ProxyBuilder {
        proxy(&self.outer.api).identity(identity).flag(read_upstream(self.inner.api.port()))
    }

    /// Also waits until the inner server knows the account and its role.
    async fn root_client(&self, proxy: &Proxy) -> Client {
        let client = root_client(proxy, &self.outer.api).await;
        let direct = client.with_port(self.inner.api.port());
        wait_until("rights at the inner server", || async { direct.get(NAMESPACES).await.status == 200 }).await;
        client
    }

    async fn send(&self, request: Request) -> (Way, u16) {
        let id = unique("read");
        let status = request.header("audit-id", &id).stream().await.status.as_u16();
        match (self.inner.got(&id), self.outer.got(&id)) {
            (true, false) => (Way::Direct, status),
            (false, true) => (Way::Ordinary, status),
            (true, true) => (Way::Both, status),
            (false, false) => panic!("no server got the request, whose status is {status}"),
        }
    }
}

fn read_upstream(port: u16) -> String {
    format!("--read-upstream-url=https://127.0.0.1:{port}")
}

#[tokio::test]
async fn gets_lists_and_watches_go_direct_and_give_the_same_reply() {
    let servers = Servers::shared().await;
    let (outer, inner) = (&servers.outer.api, &servers.inner.api);
    let namespace = outer.namespace().await;
    let version =
        json!({"name": "v1", "served": true, "storage": true, "schema": {"openAPIV3Schema": {"type": "object"}}});
    let definition = json!({"metadata": {"name": "widgets.reads.example"}, "spec": {
        "group": "reads.example", "scope": "Namespaced", "names": {"plural": "widgets", "kind": "Widget"}, "versions": [version],
    }});
    outer.admin.create("/apis/apiextensions.k8s.io/v1/customresourcedefinitions", &definition).await;

    let mut collections = Vec::new();
    for (prefix, plural, mut object) in [
        ("api/v1", "configmaps", json!({})),
        ("apis/apps/v1", "controllerrevisions", json!({"revision": 1, "data": {}})),
        ("apis/reads.example/v1", "widgets", json!({"apiVersion": "reads.example/v1", "kind": "Widget"})),
    ] {
        let path = format!("/{prefix}/namespaces/{namespace}/{plural}");
        for api in [outer, inner] {
            wait_until(plural, || async { api.admin.get(&path).await.status == 200 }).await;
        }
        object["metadata"] = json!({"name": "a"});
        collections.push((outer.admin.create(&path, &object).await, path));
    }
    for identity in Identity::ALL {
        let proxy = servers.proxy(identity).flag("--self-link=never").start().await;
        let client = servers.root_client(&proxy).await;
        for ((object, path), http) in collections.iter().flat_map(|each| Http::ALL.map(|http| (each, http))) {
            let client = client.with_http(http);
            let (get, watch) = (format!("{path}/a"), format!("{path}?watch=1"));
            for path in [&get, path, &watch] {
                assert_eq!(servers.send(client.get(path)).await, (Way::Direct, 200), "{identity:?} {path}");
            }
            assert_eq!(client.get(&get).await.body, outer.admin.get(&get).await.body);
            assert_eq!(&client.get(&watch).stream().await.event().await["object"], object);
        }
    }
}

#[tokio::test]
async fn all_else_takes_the_ordinary_way() {
    let servers = Servers::shared().await;
    let maps = format!("{NAMESPACES}/{}/configmaps", servers.outer.api.namespace().await);
    for identity in Identity::ALL {
        let proxy = servers.proxy(identity).flag("--anonymous-auth").start().await;
        let client = servers.root_client(&proxy).await;
        let paths = [
            "/version",
            "/apis/apps/v1",
            "/api/v1/namespaces/default/status",
            "/api/v1/namespaces/default/pods/a/log",
            "/api/v1/nodes/a/proxy/metrics",
            "/api/v1/nodes/a%2Fproxy",
            "/api/v1/namespaces//pods",
            "/apis/metrics.k8s.io/v1beta1/nodes",
            "/apis/custom.metrics.k8s.io/v1beta2/namespaces/a/metrics/b",
            "/apis/external.metrics.k8s.io/v1beta1/namespaces/a/b",
            "/apis/subresources.kubevirt.io/v1/guestfs",
        ];
        let websocket = client.with_http(Http::V1).get(&format!("{maps}?watch=1")).header("connection", "upgrade");
        let others = [
            ("create", client.post(&maps, &json!({"metadata": {"name": "a"}}))),
            ("patch", client.patch(&format!("{maps}/a"), &json!({}))),
            ("delete", client.delete(&format!("{maps}/a"))),
            ("head", client.request(Method::HEAD, &maps)),
            ("body", client.get(&maps).json(&json!({}))),
            ("upgrade", websocket.header("upgrade", "websocket")),
            ("kubelet's name", client.get(&maps).header("host", "a.nodes.vcluster.com:443")),
            ("kubelet's address", client.get(&maps).header("host", "127.0.0.1:10250")),
            ("anonymous", proxy.client().get(&maps)),
        ];
        for (what, request) in paths.map(|path| (path, client.get(path))).into_iter().chain(others) {
            assert_eq!(servers.send(request).await.0, Way::Ordinary, "{identity:?} {what}");
        }
    }
}

#[tokio::test]
async fn a_caller_has_only_its_own_rights() {
    let servers = Servers::shared().await;
    let api = &servers.outer.api;
    let namespace = api.namespace().await;
    api.service_account(&namespace, "deputy").await;
    let rules = json!([
        {"apiGroups": [""], "verbs": ["list"], "resources": ["namespaces"]},
        {"apiGroups": [""], "verbs": ["impersonate"], "resources": ["users"], "resourceNames": ["alice"]},
    ]);
    api.grant(&format!("system:serviceaccount:{namespace}:deputy"), rules).await;
    let token = api.token(&namespace, "deputy").await;
    let (oracle, inner) = (api.client().with_token(&token), servers.inner.api.client().with_token(&token));
    wait_until("rights at the inner server", || async { inner.get(NAMESPACES).await.status == 200 }).await;

    for identity in Identity::ALL {
        let proxy = servers.proxy(identity).start().await;
        let client = proxy.client().with_token(&token);
        assert_eq!(servers.send(client.get(NAMESPACES)).await, (Way::Direct, 200), "{identity:?}");
        let posing =
            client.get("/api/v1/secrets").header("x-remote-user", "a").header("x-remote-group", "system:masters");
        assert_eq!(servers.send(posing).await, (Way::Direct, 403), "{identity:?}");
        let refusal = async |request: Request| request.await.expect_status_object(403);
        assert_eq!(refusal(client.get("/api/v1/secrets")).await, refusal(oracle.get("/api/v1/secrets")).await);

        let list_as = |client: &Client, user| client.get(NAMESPACES).header("impersonate-user", user);
        assert_eq!(refusal(list_as(&client, "alice")).await, refusal(list_as(&oracle, "alice")).await);
        assert!(refusal(list_as(&client, "admin")).await.contains("cannot impersonate"), "{identity:?}");
        // Where the proxy impersonates, it has authorized the header itself.
        let way = if identity == Identity::Impersonate { Way::Direct } else { Way::Ordinary };
        assert_eq!(servers.send(list_as(&client, "alice")).await, (way, 403), "{identity:?}");
        proxy.client().with_token("junk").get(NAMESPACES).await.expect(401);
        proxy.client().get(NAMESPACES).await.expect(401);
    }
}

#[tokio::test]
async fn a_token_that_only_the_upstream_knows_still_works() {
    let servers = Servers::shared().await;
    for identity in Identity::ALL {
        let proxy = servers.proxy(identity).start().await;
        let client = proxy.client().with_token(PLATFORM_TOKEN);
        client.get(NAMESPACES).await.expect(200);
        let way = if identity == Identity::Passthrough { Way::Ordinary } else { Way::Direct };
        assert_eq!(servers.send(client.get(NAMESPACES)).await, (way, 200), "{identity:?}");
        assert!(!proxy.log().contains(FAILS) && !proxy.log().contains(PLATFORM_TOKEN), "{}", proxy.log());
    }
}

#[tokio::test]
async fn reads_work_where_only_the_upstream_accepts_the_proxys_credential() {
    let servers = Servers::shared().await;
    let kubeconfig = servers.outer.api.client().with_token(PLATFORM_TOKEN).kubeconfig();
    let proxy = servers.proxy(Identity::Impersonate).file("--kubeconfig", kubeconfig).start().await;
    servers.root_client(&proxy).await.get(NAMESPACES).await.expect(200);
    assert!(proxy.log_line(FAILS).await.contains("does not accept the proxy's credential"));
}

#[tokio::test]
async fn a_frequent_token_goes_on_to_the_read_upstream() {
    let servers = Servers::shared().await;
    let proxy = servers.proxy(Identity::FrontProxy).start().await;
    let client = servers.root_client(&proxy).await.pinned().await;
    // This apiserver learns an account's UID only from its token.
    wait_until("read with the token", || async {
        let id = unique("read");
        for _ in 0..20 {
            client.get("/api/v1/namespaces/default").header("audit-id", &id).await.expect(200);
        }
        servers.inner.event(&id).unwrap()["user"]["uid"].is_string()
    })
    .await;
}

#[tokio::test]
async fn repairs_apply_to_direct_reads() {
    let servers = Servers::shared().await;
    let proxy =
        servers.proxy(Identity::FrontProxy).flags(["--removed-apis=always", "--self-link=always"]).start().await;
    let client = servers.root_client(&proxy).await;
    let path = "/apis/rbac.authorization.k8s.io/v1beta1/clusterroles/view";
    let role: Value = client.get(path).await.expect(200).json();
    assert_eq!(role["apiVersion"], "rbac.authorization.k8s.io/v1beta1");
    assert_eq!(role["metadata"]["selfLink"], path);
    let id = unique("read");
    client.get(path).header("audit-id", &id).await.expect(200);
    assert!(servers.inner.got(&id));
}

#[tokio::test]
async fn reads_take_the_ordinary_way_while_the_read_upstream_is_unreachable() {
    const READS: usize = 50;
    let servers = Servers::shared().await;
    let relay = Relay::to(servers.inner.api.port()).await;
    let proxy = proxy(&servers.outer.api).flag(read_upstream(relay.port())).start().await;
    let client = servers.root_client(&proxy).await;
    assert_eq!(servers.send(client.get(NAMESPACES)).await, (Way::Direct, 200));

    relay.refuse();
    wait_until("closed connections", || async { relay.open_connections() == 0 }).await;
    for _ in 0..READS {
        assert_eq!(servers.send(client.get(NAMESPACES)).await, (Way::Ordinary, 200));
    }
    assert!(relay.connections() < READS, "each read dialled");
    assert!(proxy.is_ready().await);

    relay.resume();
    wait_until("direct read", || async { servers.send(client.get(NAMESPACES)).await == (Way::Direct, 200) }).await;
    proxy.log_line("the read upstream works again").await;
    assert_eq!(proxy.log().matches(FAILS).count(), 1, "{}", proxy.log());
}

/// A stand-in that accepts everything, and a proxy whose reads go to a second one.
async fn with_stand_ins(inner: impl AsyncFnOnce(lab::standin::Builder) -> StandIn) -> (StandIn, StandIn, Proxy) {
    let cluster = Cluster::signing_with("stand-in", Algorithm::Es256);
    let outer = StandIn::builder(&cluster.serving).serve(|_| async { json_response(200, &json!("outer")) }).await;
    let inner = inner(StandIn::builder(&cluster.serving)).await;
    let proxy = proxy_to_stand_in(&cluster, &outer).flag(read_upstream(inner.port())).start().await;
    (outer, inner, proxy)
}

#[tokio::test]
async fn an_interrupted_read_is_repeated_at_the_upstream() {
    let broken = |_| async { Err(std::io::Error::other("no answer")) };
    let (_outer, inner, proxy) = with_stand_ins(async |inner| inner.serve_fallible(broken).await).await;
    assert_eq!(proxy.client().with_token("a").get(NAMESPACES).await.expect(200).json(), "outer");
    assert_eq!(inner.requests().len(), 1);
}

#[tokio::test]
async fn a_token_shares_a_connection_only_once_the_read_upstream_has_accepted_it() {
    let answer = |_| async { json_response(200, &json!("inner")) };
    let (_outer, inner, proxy) = with_stand_ins(async |inner| inner.serve(answer).await).await;
    let client = proxy.client().with_token("a");
    assert_eq!(client.get("/version").await.json(), "outer");
    for _ in 0..2 {
        assert_eq!(client.get(NAMESPACES).header("host", "api.example:6443").await.json(), "inner");
    }
    let [first, second] = inner.requests().try_into().unwrap();
    assert_eq!([first.version, second.version], [Version::HTTP_11, Version::HTTP_2]);
    assert_eq!(second.uri.authority().unwrap(), "api.example:6443");
    assert_eq!(second.headers["x-forwarded-for"], "127.0.0.1");
}
