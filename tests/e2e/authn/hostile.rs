//! An upstream that answers the proxy's own calls with too much, or with "too many requests".

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::Instant;

use bytes::Bytes;
use futures_util::future::join_all;
use http::{Request, Response};
use lab::standin::{Body, chunks, full, json_response, response};
use lab::{Algorithm, Cluster, ISSUER, Proxy, ProxyBuilder, StandIn, wait_until};
use serde_json::{Value, json};

use crate::support::{VESTIBULE, expect_retry_after};

const KEYS: &str = "/openid/v1/jwks";
pub const DISCOVERY: &str = "/.well-known/openid-configuration";
pub const REVIEWS: &str = "/apis/authentication.k8s.io/v1/tokenreviews";
const POD: &str = "/api/v1/namespaces/default/pods/";

/// A stand-in in which every object exists, with its name as its uid, but no list shows any.
pub struct Upstream {
    pub cluster: Cluster,
    pub server: StandIn,
}

impl Upstream {
    /// `fault` answers the paths that start with `path`.
    pub async fn with<F>(path: &'static str, fault: impl Fn() -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output = Response<Body>> + Send + 'static,
    {
        let (cluster, fault) = (Cluster::signing_with("hostile", Algorithm::Es256), Arc::new(fault));
        let answer = move |request: Request<_>| {
            let (uri, fault) = (request.uri().clone(), fault.clone());
            async move {
                match uri.path() {
                    _ if uri.query().is_some_and(|query| query.contains("watch=true")) => {
                        let silence = http_body_util::StreamBody::new(futures_util::stream::pending());
                        response(200, "application/json", Body::new(silence))
                    }
                    asked if asked.starts_with(path) => fault().await,
                    KEYS => json_response(200, &json!({"keys": []})),
                    DISCOVERY => json_response(200, &json!({"issuer": ISSUER})),
                    other => {
                        let metadata = json!({"resourceVersion": "1", "uid": other.rsplit('/').next()});
                        json_response(200, &json!({"metadata": metadata, "items": []}))
                    }
                }
            }
        };
        Self { server: StandIn::builder(&cluster.serving).serve(answer).await, cluster }
    }

    pub fn proxy(&self) -> ProxyBuilder {
        Proxy::builder_at(VESTIBULE, &self.cluster, self.server.port()).flag("--review-timeout=60s")
    }

    fn proxy_with_keys(&self) -> ProxyBuilder {
        let proxy = self.proxy().file("--service-account-key-file", &self.cluster.signing_key.public);
        proxy.flag(format!("--api-audiences={ISSUER}"))
    }

    pub fn token(&self, pod: &str) -> String {
        let object = |name| json!({"name": name, "uid": name});
        let bound = json!({"namespace": "default", "serviceaccount": object("app"), "pod": object(pod)});
        self.cluster.signing_key.sign(&json!({"iss": ISSUER, "aud": [ISSUER], "kubernetes.io": bound}))
    }
}

fn endless(code: u16) -> Response<Body> {
    response(code, "application/json", chunks(std::iter::repeat(Bytes::from(vec![b' '; 16 << 10]))))
}

fn with_header(mut response: Response<Body>, name: &'static str, value: &str) -> Response<Body> {
    response.headers_mut().insert(name, value.parse().unwrap());
    response
}

#[tokio::test]
async fn keys_and_discovery_past_their_limits_are_refused_by_name() {
    type Fault = fn() -> Response<Body>;
    let faults: [(&str, Fault, &str); 6] = [
        (KEYS, || endless(200), "larger than 128 KiB"),
        (KEYS, || endless(500), "an error of over 16 KiB"),
        (KEYS, || json_response(200, &json!({"keys": vec![json!({}); 65]})), "more than 64 keys"),
        (KEYS, || with_header(endless(200), "content-encoding", "gzip"), "is compressed"),
        (DISCOVERY, || endless(200), "larger than 16 KiB"),
        (DISCOVERY, || json_response(200, &json!({"issuer": "x".repeat(2049)})), "longer than 2048 bytes"),
    ];
    for (path, fault, logged) in faults {
        let upstream = Upstream::with(path, move || async move { fault() }).await;
        let proxy = upstream.proxy().spawn();
        proxy.log_line(logged).await;
        assert!(!proxy.is_ready().await, "{logged}");
    }
}

#[tokio::test]
async fn a_review_past_its_limits_lets_nobody_in() {
    fn member_of(groups: usize) -> Response<Body> {
        let user = json!({"username": "ann", "groups": vec!["g"; groups]});
        json_response(201, &json!({"status": {"authenticated": true, "user": user}}))
    }
    type Fault = fn() -> Response<Body>;
    let faults: [(Fault, u16, &str); 2] =
        [(|| endless(201), 503, "larger than 512 KiB"), (|| member_of(40_000), 401, "more than 4096 groups")];
    for (fault, code, logged) in faults {
        let upstream = Upstream::with(REVIEWS, move || async move { fault() }).await;
        let proxy = upstream.proxy().start().await;
        proxy.client().with_token("opaque").get("/api").await.expect_status_object(code);
        proxy.log_line(logged).await;
    }
}

#[tokio::test]
async fn a_page_of_large_annotations_is_indexed_without_being_held() {
    let page = || async {
        let metadata =
            json!({"namespace": "default", "name": "web", "uid": "web", "annotations": {"x": "x".repeat(255_000)}});
        let items = std::iter::repeat_n(Bytes::from(format!("{},", json!({"metadata": metadata}))), 270);
        let [start, end] = [r#"{"metadata":{"resourceVersion":"1"},"items":["#, "{}]}"].map(Bytes::from);
        response(200, "application/json", chunks([start].into_iter().chain(items).chain([end])))
    };
    let upstream = Upstream::with("/api/v1/pods", page).await;
    let proxy = upstream.proxy_with_keys().start().await;
    let is_indexed = async || proxy.metric("vestibule_revocation_watch_up", &[("resource", "pods")]).await == 1.0;
    wait_until("the index", is_indexed).await;
    proxy.client().with_token(upstream.token("web")).get("/api").await.expect(200);
    assert!(upstream.server.requests_to(&format!("{POD}web")).is_empty());
    assert!(proxy.process.peak_rss() < 64 << 20, "{} bytes", proxy.process.peak_rss());
}

#[tokio::test]
async fn a_list_that_is_unusable_or_never_ends_leaves_the_cluster_to_look_ups() {
    fn list(metadata: Value) -> Response<Body> {
        json_response(200, &json!({"metadata": {"resourceVersion": "1"}, "items": [{"metadata": metadata}]}))
    }
    let faults: [fn() -> Response<Body>; 2] = [|| list(json!({"name": "x".repeat(5000)})), || endless(200)];
    for fault in faults {
        let upstream = Upstream::with("/api/v1/pods", move || async move { fault() }).await;
        let proxy = upstream.proxy_with_keys().start().await;
        proxy.client().with_token(upstream.token("web")).get("/api").await.expect(200);
        assert_eq!(upstream.server.requests_to(&format!("{POD}web")).len(), 1);
    }
}

#[tokio::test]
async fn a_429_pauses_the_look_ups_of_every_token() {
    let refuse = || async { with_header(response(429, "text/plain", full("slow down")), "retry-after", "60") };
    let upstream = Upstream::with(POD, refuse).await;
    let (proxy, started) = (upstream.proxy_with_keys().start().await, Instant::now());
    for pod in 0..20 {
        expect_retry_after(&proxy.client().with_token(upstream.token(&format!("pod-{pod}"))).get("/api").await, 503);
    }
    let look_ups = upstream.server.requests().iter().filter(|head| head.uri.path().starts_with(POD)).count();
    assert!(look_ups as u64 <= 1 + started.elapsed().as_secs() / 60, "{look_ups} look-ups");
    proxy.log_line("Retry-After").await;
}

#[tokio::test]
async fn look_ups_are_merged_and_a_namespace_has_half_of_the_slots() {
    let (gate, arrived) = (tokio::sync::watch::Sender::new(false), Arc::new(AtomicUsize::new(0)));
    let (opened, count) = (gate.subscribe(), arrived.clone());
    let hold = move || {
        count.fetch_add(1, Relaxed);
        let mut opened = opened.clone();
        async move {
            opened.wait_for(|open| *open).await.unwrap();
            json_response(200, &json!({"metadata": {"uid": "another"}}))
        }
    };
    let upstream = Upstream::with(POD, hold).await;
    let proxy = upstream.proxy_with_keys().flag("--max-reviews-in-flight=4").start().await;
    let tokens = (0..20).map(|number| upstream.token(&format!("pod-{}", number % 5)));
    let requests = join_all(tokens.map(|token| proxy.client().with_token(token).get("/api").send()));
    let release = async {
        let seen = async || proxy.metric("vestibule_cache_lookups_total", &[]).await;
        wait_until("all requests", async || seen().await == 20.0 && arrived.load(Relaxed) >= 2).await;
        assert_eq!(arrived.load(Relaxed), 2);
        gate.send_replace(true);
    };
    assert!(tokio::join!(requests, release).0.iter().all(|reply| reply.status == 401));
    assert_eq!(arrived.load(Relaxed), 5);
}
