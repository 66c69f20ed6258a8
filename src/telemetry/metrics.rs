//! The page of Prometheus metrics, and those of the whole process.
//!
//! Every label value is a constant, a status code or a cluster's name, so none grows with traffic.

use std::sync::LazyLock;
use std::sync::atomic::Ordering::Relaxed;

use prometheus_client::encoding::text;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::metrics::info::Info;
use prometheus_client::registry::{Metric, Registry};

use super::collector::Meters;
use super::meter::{Counted, Label, Meter};

pub const CONTENT_TYPE: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";
const PREFIX: &str = "vestibule";

static METRICS: LazyLock<Metrics> = LazyLock::new(Metrics::new);

struct Metrics {
    audit_log_down: Gauge,
    dropped_audit_events: Counter,
    discovery_up: Family<[(Label, Label); 1], Gauge>,
    budget_used: Family<[(Label, Label); 1], Gauge>,
    budget_limit: Family<[(Label, Label); 1], Gauge>,
    dropped_log_lines: Counter,
    heap: Gauge,
    open_connections: Gauge,
    providers_down: Gauge,
    registry: Registry,
}

impl Metrics {
    fn new() -> Self {
        fn add<M: Metric + Clone + Default>(registry: &mut Registry, name: &str, help: &str) -> M {
            let metric = M::default();
            registry.register(name, help, metric.clone());
            metric
        }
        let mut registry = Registry::with_prefix(PREFIX);
        let r = &mut registry;
        r.register("build", "The running release", Info::new([("version", env!("CARGO_PKG_VERSION"))]));
        Self {
            audit_log_down: add(r, "audit_log_down", "Whether the audit log can't be written"),
            dropped_audit_events: add(r, "dropped_audit_events", "Requests that were refused without an audit event"),
            discovery_up: add(r, "discovery_up", "Whether the watches for vclusters follow the host"),
            budget_used: add(r, "budget_used", "How much of a resource is in use"),
            budget_limit: add(r, "budget_limit", "How much of a resource may be used"),
            dropped_log_lines: add(r, "dropped_log_lines", "Lines that were dropped because the log was not read"),
            heap: add(r, "heap_bytes", "Memory that the allocator has handed out"),
            open_connections: add(r, "open_connections", "Open client connections"),
            providers_down: add(r, "oidc_providers_down", "OpenID providers whose keys can't be read"),
            registry,
        }
    }
}

/// The page shows only the `clusters` that it is given, so a removed cluster needs no cleaning up.
pub fn render(clusters: impl IntoIterator<Item = Meter>, dropped_log_lines: usize) -> String {
    METRICS.dropped_log_lines.inner().store(dropped_log_lines as u64, Relaxed);
    let mut of_clusters = Registry::with_prefix(PREFIX);
    of_clusters.register_collector(Box::new(Meters(clusters.into_iter().chain([Meter::PROCESS]).collect())));
    let mut page = String::new();
    // Writing to a String does not fail.
    let _ = text::encode_registry(&mut page, &METRICS.registry);
    let _ = text::encode(&mut page, &of_clusters);
    page
}

pub fn open_connection() -> Counted {
    Counted::new(&METRICS.open_connections)
}

pub fn provider_down() -> Counted {
    Counted::new(&METRICS.providers_down)
}

/// `scope` is a namespace, or empty for all.
pub fn discovery_up(scope: Label, up: bool) {
    METRICS.discovery_up.get_or_create(&[("scope", scope)]).set(up.into());
}

pub fn budget(resource: Label, used: usize, limit: usize) {
    METRICS.budget_used.get_or_create(&[("resource", resource)]).set(used as i64);
    METRICS.budget_limit.get_or_create(&[("resource", resource)]).set(limit as i64);
}

pub fn audit_log_down(is_down: bool) {
    METRICS.audit_log_down.set(is_down.into());
}

pub fn audit_event_dropped() {
    METRICS.dropped_audit_events.inc();
}

pub fn heap(bytes: usize) {
    METRICS.heap.set(bytes as i64);
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    #[test]
    fn a_request_counts_under_its_code_and_in_its_buckets() {
        let meter = Meter::new("blue");
        for (code, millis) in [(200, 1), (200, 2), (418, 61_000)] {
            meter.request("get", code, Duration::from_millis(millis));
        }
        meter.cache_lookup("review", true);
        let page = render([meter], 0);
        for sample in [
            r#"requests_total{cluster="blue",verb="get",code="200"} 2"#,
            r#"requests_total{cluster="blue",verb="get",code="418"} 1"#,
            r#"request_duration_seconds_bucket{le="0.001",cluster="blue",verb="get"} 1"#,
            r#"request_duration_seconds_bucket{le="60.0",cluster="blue",verb="get"} 2"#,
            r#"request_duration_seconds_bucket{le="+Inf",cluster="blue",verb="get"} 3"#,
            r#"request_duration_seconds_count{cluster="blue",verb="get"} 3"#,
            r#"cache_lookups_total{cluster="blue",cache="review",result="hit"} 1"#,
        ] {
            assert!(page.contains(&format!("\nvestibule_{sample}\n")), "{sample} is not in {page}");
        }
    }
}
