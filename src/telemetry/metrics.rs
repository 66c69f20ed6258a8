//! Prometheus metrics. Every label value is a constant, a status code or a cluster's name, so none grows with traffic.

use std::collections::BTreeMap;
use std::sync::{LazyLock, Mutex, PoisonError};
use std::time::Duration;

use prometheus_client::encoding::{EncodeLabelSet, text};
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::metrics::histogram::Histogram;
use prometheus_client::metrics::info::Info;
use prometheus_client::registry::{Metric, Registry};

use super::series_cache::SeriesCache;

pub const CONTENT_TYPE: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";
const USUAL_CODES: [u16; 4] = [200, 201, 404, 409];
const LATENCY_BUCKETS: [f64; 11] = [0.001, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 1.0, 2.5, 10.0, 60.0];

type Label = &'static str;
type Labels<const N: usize> = [(Label, Label); N];

static METRICS: LazyLock<Metrics> = LazyLock::new(Metrics::new);

#[derive(Clone, Debug, EncodeLabelSet, Eq, Hash, PartialEq)]
struct RequestLabels {
    cluster: Label,
    verb: Label,
    code: u16,
}

struct Metrics {
    requests: Family<RequestLabels, Counter>,
    latency: Family<Labels<2>, Histogram>,
    authentications: Family<Labels<3>, Counter>,
    cache_lookups: Family<Labels<3>, Counter>,
    reviews: Family<Labels<3>, Counter>,
    watch_up: Family<Labels<2>, Gauge>,
    open_streams: Family<Labels<2>, Gauge>,
    rewrites: Family<Labels<3>, Counter>,
    repairs: Family<Labels<1>, Counter>,
    removed_apis: Family<Labels<2>, Counter>,
    certificate_expiry: Family<Labels<2>, Gauge>,
    failures: Family<Labels<2>, Counter>,
    reloads: Family<Labels<3>, Counter>,
    open_connections: Gauge,
    registry: Registry,
}

impl Metrics {
    fn new() -> Self {
        fn add<M: Metric + Clone + Default>(registry: &mut Registry, name: &str, help: &str) -> M {
            let metric = M::default();
            registry.register(name, help, metric.clone());
            metric
        }
        let mut registry = Registry::with_prefix("vestibule");
        let r = &mut registry;
        r.register("build", "The running release", Info::new([("version", env!("CARGO_PKG_VERSION"))]));
        let latency = Family::<_, _>::new_with_constructor((|| Histogram::new(LATENCY_BUCKETS)) as fn() -> Histogram);
        r.register("request_duration_seconds", "Time until a reply's headers", latency.clone());
        Self {
            latency,
            requests: add(r, "requests", "Requests answered"),
            authentications: add(r, "authentications", "Credentials checked: accepted, or the reason why not"),
            cache_lookups: add(r, "cache_lookups", "Look-ups in the token caches"),
            reviews: add(r, "reviews", "TokenReviews and SubjectAccessReviews sent"),
            watch_up: add(r, "revocation_watch_up", "Whether the index of pods or accounts follows the upstream"),
            open_streams: add(r, "open_streams", "Open watches, logs and tunnels"),
            rewrites: add(r, "rewrites", "Replies to clients that get selfLink"),
            repairs: add(r, "pod_priority_repairs", "Pod creates retried without their priority fields"),
            removed_apis: add(r, "removed_api_requests", "Requests for API versions that Kubernetes has removed"),
            certificate_expiry: add(r, "certificate_expiry_timestamp_seconds", "When a certificate in use expires"),
            failures: add(r, "failures", "Requests and connections that the proxy itself refused or could not serve"),
            reloads: add(r, "reloads", "Changed files that were read again"),
            open_connections: add(r, "open_connections", "Open client connections"),
            registry,
        }
    }
}

pub fn render() -> String {
    let mut page = String::new();
    // Writing to a String does not fail.
    let _ = text::encode(&mut page, &METRICS.registry);
    page
}

pub fn open_connection() -> Counted {
    Counted::new(METRICS.open_connections.clone())
}

/// Counts in a gauge for as long as it lives.
pub struct Counted(Gauge);

impl Counted {
    fn new(gauge: Gauge) -> Self {
        gauge.inc();
        Self(gauge)
    }
}

impl Drop for Counted {
    fn drop(&mut self) {
        self.0.dec();
    }
}

#[derive(Clone, Copy)]
pub enum CertificateRole {
    Serving,
    ClientCa,
    FrontProxy,
    UpstreamClient,
    HostClient,
}

const CERTIFICATE_ROLES: [Label; 5] = ["serving", "client_ca", "front_proxy", "upstream_client", "host_client"];

/// Records metrics under one cluster's name.
#[derive(Clone, Copy)]
pub struct Meter(&'static Series);

/// A cluster's name, and those of its series that every request counts in.
struct Series {
    cluster: Label,
    requests: SeriesCache<(u16, Label), (Counter, Histogram)>,
    authentications: SeriesCache<(Label, Label), Counter>,
    cache_lookups: SeriesCache<(Label, Label), Counter>,
    rewrites: SeriesCache<(Label, Label), Counter>,
}

impl Series {
    const fn new(cluster: Label) -> Self {
        Self {
            cluster,
            requests: SeriesCache::new(),
            authentications: SeriesCache::new(),
            cache_lookups: SeriesCache::new(),
            rewrites: SeriesCache::new(),
        }
    }
}

static OF_NO_CLUSTER: Series = Series::new("");

impl Meter {
    /// For what belongs to no cluster.
    pub const PROCESS: Self = Self(&OF_NO_CLUSTER);

    pub fn new(cluster: &str) -> Self {
        // Each name is kept once for good, which makes a meter free to copy into every request.
        static METERS: Mutex<BTreeMap<String, Meter>> = Mutex::new(BTreeMap::new());
        let new = || Self(Box::leak(Box::new(Series::new(String::leak(cluster.into())))));
        *METERS.lock().unwrap_or_else(PoisonError::into_inner).entry(cluster.into()).or_insert_with(new)
    }

    pub fn cluster(self) -> Label {
        self.0.cluster
    }

    pub fn request(self, verb: Label, code: u16, latency: Duration) {
        let look_up = || {
            let requests = METRICS.requests.get_or_create_owned(&RequestLabels { cluster: self.cluster(), verb, code });
            (requests, METRICS.latency.get_or_create_owned(&[self.label(), ("verb", verb)]))
        };
        // A pod behind the `proxy` subresource chooses its own codes, and must not make the cache long.
        let (requests, latencies) =
            if USUAL_CODES.contains(&code) { self.0.requests.get((code, verb), look_up) } else { &look_up() };
        requests.inc();
        latencies.observe(latency.as_secs_f64());
    }

    pub fn authentication(self, method: Label, result: Label) {
        self.count(&self.0.authentications, &METRICS.authentications, ("method", method), result);
    }

    pub fn cache_lookup(self, cache: Label, hit: bool) {
        self.count(&self.0.cache_lookups, &METRICS.cache_lookups, ("cache", cache), if hit { "hit" } else { "miss" });
    }

    pub fn review(self, reviewer: Label, result: Label) {
        METRICS.reviews.get_or_create(&[self.label(), ("reviewer", reviewer), ("result", result)]).inc();
    }

    pub fn watch_up(self, resource: Label, up: bool) {
        METRICS.watch_up.get_or_create(&[self.label(), ("resource", resource)]).set(up.into());
    }

    pub fn open_stream(self, kind: Label) -> Counted {
        Counted::new(METRICS.open_streams.get_or_create(&[self.label(), ("kind", kind)]).clone())
    }

    pub fn rewrite(self, format: Label, result: Label) {
        self.count(&self.0.rewrites, &METRICS.rewrites, ("format", format), result);
    }

    pub fn pod_priority_repair(self) {
        METRICS.repairs.get_or_create(&[self.label()]).inc();
    }

    pub fn removed_api(self, release: Label) {
        METRICS.removed_apis.get_or_create(&[self.label(), ("release", release)]).inc();
    }

    pub fn certificate_expiry(self, role: CertificateRole, unix_seconds: i64) {
        let role = CERTIFICATE_ROLES[role as usize];
        METRICS.certificate_expiry.get_or_create(&[self.label(), ("certificate", role)]).set(unix_seconds);
    }

    pub fn failure(self, reason: Label) {
        METRICS.failures.get_or_create(&[self.label(), ("reason", reason)]).inc();
    }

    pub fn reload(self, what: Label, succeeded: bool) {
        let result = if succeeded { "ok" } else { "failed" };
        METRICS.reloads.get_or_create(&[self.label(), ("what", what), ("result", result)]).inc();
    }

    /// Drops the gauges that would raise alerts about a cluster that is gone.
    pub fn forget(self) {
        for role in CERTIFICATE_ROLES {
            METRICS.certificate_expiry.remove(&[self.label(), ("certificate", role)]);
        }
        for resource in ["pods", "serviceaccounts"] {
            METRICS.watch_up.remove(&[self.label(), ("resource", resource)]);
        }
    }

    fn count(
        self,
        cache: &SeriesCache<(Label, Label), Counter>,
        family: &Family<Labels<3>, Counter>,
        what: (Label, Label),
        result: Label,
    ) {
        cache.get((what.1, result), || family.get_or_create_owned(&[self.label(), what, ("result", result)])).inc();
    }

    fn label(self) -> (Label, Label) {
        ("cluster", self.cluster())
    }
}
