//! The PrometheusRule: the project's alerts, each for one release alone.

use std::path::PathBuf;

use lab::scratch_file;
use serde_json::{Value, json};

use super::rig::{CHART, GATEWAY, assert_refused, of_kind, read, render};
use crate::monitoring::promtool;
use crate::node::{items, text};
use crate::support::repository;

const ENABLED: &str = "--set=prometheusRule.enabled=true,serviceMonitor.enabled=true";
const PROMETHEUS: &str = "--set=networkPolicy.metricsFrom[0].ipBlock.cidr=10.0.0.0/8";

async fn spec(flags: &[&str]) -> Value {
    of_kind(&render(&[&[ENABLED], flags].concat()).await, "PrometheusRule")["spec"].clone()
}

fn rules(spec: &Value) -> Vec<&Value> {
    items(&spec["groups"]).flat_map(|group| items(&group["rules"])).collect()
}

fn rule_file(spec: &Value) -> PathBuf {
    scratch_file("rules.yaml", spec.to_string())
}

#[tokio::test]
async fn the_rules_are_those_of_the_rule_file_with_every_metric_narrowed_to_the_release() {
    let file = repository("deploy/monitoring/alerts.yaml").canonicalize().unwrap();
    assert_eq!(file, repository(CHART).join("files/alerts.yaml").canonicalize().unwrap(), "one file has the alerts");
    let original: Value = serde_saphyr::from_str(&read(&file)).unwrap();
    let routed = "--set-string=prometheusRule.additionalRuleLabels.team=007";
    let gateway = spec(&["--set", GATEWAY, PROMETHEUS, "--namespace=edge", routed]).await;
    promtool(&["check", "rules", rule_file(&gateway).to_str().unwrap()]).await;

    let scope = r#"namespace="edge", service="vestibule-metrics""#;
    assert_eq!(rules(&gateway).len(), rules(&original).len());
    for (rendered, original) in rules(&gateway).into_iter().zip(rules(&original)) {
        let (query, plain) = (text(&rendered["expr"]), text(&original["expr"]));
        let metrics = plain.matches("vestibule_").count() + plain.matches("(up{").count();
        assert_eq!(query.matches(scope).count(), metrics, "{query}");
        assert_eq!(query.replace(&format!("{{{scope}}}"), "").replace(&format!("{scope}, "), ""), plain);

        let mut expected = original.clone();
        expected["expr"] = json!(query);
        expected["labels"]["release"] = json!("vestibule");
        expected["labels"]["team"] = json!("007");
        assert_eq!(*rendered, expected);
    }
    assert_eq!(items(&spec(&[]).await["groups"]).map(|group| &group["name"]).collect::<Vec<_>>(), ["vestibule"]);
}

#[tokio::test]
async fn of_several_releases_only_the_one_in_trouble_alerts() {
    let files = [rule_file(&spec(&["--namespace=a"]).await), rule_file(&spec(&["--namespace=b"]).await)];
    let series = |namespace: &str, service: &str, value: u8| {
        let series = format!(r#"up{{namespace="{namespace}", job="vestibule", service="{service}"}}"#);
        json!({"series": series, "values": format!("{value}+0x10")})
    };
    let firing = |labels: &str| {
        let expr = r#"count by (alertname, namespace) (ALERTS{alertstate="firing"})"#;
        json!([{"expr": expr, "eval_time": "5m", "exp_samples": [{"labels": labels, "value": 1}]}])
    };
    // A healthy neighbour in the namespace must not hide a fault, and another release's fault is its own to report.
    let input = [
        series("a", "vestibule-metrics", 0),
        series("a", "shard-vestibule-metrics", 1),
        series("b", "vestibule-metrics", 1),
        series("c", "vestibule-metrics", 0),
    ];
    let test = json!({
        "interval": "1m",
        "input_series": input,
        "promql_expr_test": firing(r#"{alertname="VestibuleDown", namespace="a"}"#),
    });
    let tests = scratch_file("tests.yaml", json!({"rule_files": files, "tests": [test]}).to_string());
    promtool(&["test", "rules", tests.to_str().unwrap()]).await;
}

#[tokio::test]
async fn rules_that_could_never_fire_are_refused() {
    assert_refused(&["--set=prometheusRule.enabled=true"], "Fix: add --set serviceMonitor.enabled=true").await;
    assert_refused(&[ENABLED, "--set=prometheusRule.additionalRuleLabels.a-b=c"], "a-b").await;
}
