//! The container's default memory, and the memory budget that the chart derives from its limit.

use lab::scratch_file;
use serde_json::json;

use super::rig::{GATEWAY, Install, assert_refused, default_of, pod_spec, variable};

const BUDGET: &str = "VESTIBULE_MEMORY_BUDGET";
const MIB: u64 = 1 << 20;

/// From a values file, in which a bare number reaches the template as a float.
async fn budget_for(limit: &str) -> Option<u64> {
    let values = scratch_file("values.yaml", format!("resources: {{limits: {{memory: {limit}}}}}"));
    variable(&["--values", values.to_str().unwrap()], BUDGET).await.map(|bytes| bytes.parse().unwrap())
}

#[tokio::test]
async fn it_is_three_quarters_of_a_quantity_in_any_form() {
    for (limits, budget) in [
        (&["512Mi", "524288Ki", "0.5Gi", ".5Gi", "'+512Mi'", "512.Mi", "536870912", "'536870912'"][..], 384 * MIB),
        (&["1G", "1000M", "1000000k", "0.001T", "1e9", "'1e9'", "'1E9'", "'1e+9'", "'10000000000e-1'"], 750_000_000),
        (&["100000000000m", "100000000000000u", "100000000000000000n"], 75_000_000),
        (&["1Ti"], 3 << 38),
        (&["1Pi"], 3 << 48),
        (&["1Ei"], 3 << 58),
        (&["1E", "1000P"], 750_000_000_000_000_000),
        (&["100000001"], 75_000_000),
        (&["20Mi"], 16 * MIB),
    ] {
        for limit in limits {
            assert_eq!(budget_for(limit).await, Some(budget), "{limit}");
        }
    }
    assert_eq!(variable(&["--set=resources.limits.memory=536870912"], BUDGET).await.unwrap(), "402653184");
}

#[tokio::test]
async fn there_is_none_without_a_limit() {
    for values in
        ["resources=null", "resources.limits=null", "resources.limits.memory=null", "resources.limits.memory=0"]
    {
        assert_eq!(variable(&["--set", values], BUDGET).await, None, "{values}");
    }
}

#[tokio::test]
async fn a_budget_in_env_wins() {
    assert_eq!(variable(&[&format!("--set=env.{BUDGET}=100Mi")], BUDGET).await.unwrap(), "100Mi");
}

#[tokio::test]
async fn a_limit_that_cannot_be_meant_is_refused_with_the_fix() {
    for (limit, cause) in [("512MB", "not a quantity"), ("-1Gi", "not a quantity"), ("512m", "as in 512Mi")] {
        assert_refused(&[&format!("--set=resources.limits.memory={limit}")], cause).await;
    }
}

#[tokio::test]
async fn the_proxy_starts_with_the_smallest_and_the_largest() {
    for limit in ["20Mi", "1Ti"] {
        let install = Install::beside_vcluster("server-ca", "client-ca").await;
        let values = format!("resources.requests.memory=1Mi,resources.limits.memory={limit}");
        install.run(&[&values]).await.client.get("/version").await.expect(200);
    }
}

#[tokio::test]
async fn a_gateways_default_size_follows_its_most_clusters() {
    let as_the_binary = format!("discovery.maxClusters={}", default_of("--discovery-max-clusters").await);
    for (values, request, limit) in [
        (&["replicas=2"][..], "64Mi", json!("512Mi")),
        (&[GATEWAY], "320Mi", json!("1024Mi")),
        (&[GATEWAY, &as_the_binary], "320Mi", json!("1024Mi")),
        (&[GATEWAY, "discovery.maxClusters=100"], "76Mi", json!("536Mi")),
        (&[GATEWAY, "discovery.maxClusters=100,env.VESTIBULE_DISCOVERY_MAX_CLUSTERS=4000"], "576Mi", json!("1536Mi")),
        (&[GATEWAY, "resources.limits.memory=256Mi"], "256Mi", json!("256Mi")),
        (&[GATEWAY, "resources.limits.memory=null"], "320Mi", json!(null)),
        (&[GATEWAY, "resources.requests.memory=100Mi"], "100Mi", json!("1024Mi")),
    ] {
        let pod = pod_spec(&["--set", &values.join(",")]).await;
        let resources = &pod["containers"][0]["resources"];
        assert_eq!(resources["requests"], json!({"cpu": "100m", "memory": request}), "{values:?}");
        assert_eq!(resources["limits"]["memory"], limit, "{values:?}");
    }
    assert_eq!(variable(&["--set", GATEWAY], BUDGET).await.unwrap(), (768 * MIB).to_string());
}
