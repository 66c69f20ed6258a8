//! The alert rules, the dashboard and the page about them agree with Prometheus and with the binary.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;

use lab::{Ca, DebianProgram, Proxy, command, host_cluster, scratch_file, virtual_cluster, wait_until};
use serde_json::{Value, json};

use crate::support::{VESTIBULE, output, proxy, repository, root_client};

const ALERTS: &str = "deploy/monitoring/alerts.yaml";
const ALERT_TESTS: &str = "deploy/monitoring/alerts.test.yaml";
const DASHBOARD: &str = "deploy/monitoring/dashboard.json";
const PAGE: &str = "docs/monitoring.md";

#[tokio::test]
async fn every_alert_passes_promtool_and_is_tested_and_documented() {
    promtool(&["check", "rules", repository(ALERTS).to_str().unwrap()]).await;
    promtool(&["test", "rules", repository(ALERT_TESTS).to_str().unwrap()]).await;
    let alerts = words(&read(ALERTS), "Vestibule");
    assert_eq!(words(&read(ALERT_TESTS), "Vestibule"), alerts);
    assert_eq!(words(&read(PAGE), "Vestibule"), alerts);
}

#[tokio::test]
async fn every_query_of_the_dashboard_is_valid() {
    let dashboard: Value = serde_json::from_str(&read(DASHBOARD)).unwrap();
    let targets = dashboard["panels"].as_array().unwrap().iter().flat_map(|panel| panel["targets"].as_array().unwrap());
    let rule = |target: &Value| target["expr"].as_str().unwrap().replace("$__rate_interval", "5m");
    let rules: Value =
        targets.enumerate().map(|(n, target)| json!({"record": format!("q{n}"), "expr": rule(target)})).collect();
    let file = scratch_file("rules.yaml", json!({"groups": [{"name": "dashboard", "rules": rules}]}).to_string());
    promtool(&["check", "rules", file.to_str().unwrap()]).await;
}

#[tokio::test]
async fn the_names_in_use_are_those_that_the_binary_exposes() {
    let exposition = exercised_metrics().await;
    let mut exposed = BTreeMap::<String, BTreeSet<&str>>::new();
    for sample in exposition.lines().filter(|line| !line.starts_with('#')) {
        let (name, rest) = sample.split_once(['{', ' ']).unwrap();
        let labels = rest.split(',').filter_map(|pair| Some(pair.split_once('=')?.0));
        exposed.entry(family(name)).or_default().extend(labels.chain(["namespace", "job"]));
    }
    let names = |file| words(&read(file), "vestibule_").iter().map(|name| family(name)).collect::<BTreeSet<_>>();
    let all: BTreeSet<_> = exposed.keys().cloned().collect();
    assert_eq!(names(DASHBOARD), all);
    assert_eq!(names(PAGE), all);
    assert_eq!(names(ALERTS).difference(&all).count(), 0, "{:?}", names(ALERTS));

    for file in [ALERTS, DASHBOARD] {
        for selector in read(file).split("vestibule_").skip(1).filter_map(|rest| rest.split_once('}')) {
            let Some((name, matchers)) = selector.0.split_once('{').filter(|(name, _)| name.chars().all(is_word))
            else {
                continue;
            };
            for label in matchers.split(',').filter_map(|matcher| matcher.trim().split(['=', '!']).next()) {
                assert!(
                    exposed[&family(&format!("vestibule_{name}"))].contains(label),
                    "{file}: {name} has no {label}"
                );
            }
        }
    }
}

#[tokio::test]
async fn the_access_log_has_its_documented_fields_and_a_clients_text_stays_text() {
    let api = virtual_cluster().await;
    // A line break, a terminal's escape in two spellings, and a field of its own.
    let path = "/apis/apps/v1/namespaces/default/deployments/a%0Ab%1B%C2%9B%22%20user=%22root/scale";
    for format in ["json", "text"] {
        let proxy =
            proxy(api).flags(["--access-log", "--log-level=error", &format!("--log-format={format}")]).start().await;
        let client = proxy.client().with_certificate(&api.cluster.admin).with_user_agent("x\" user=\"root");
        let reply = client.get(&format!("{path}?command=secret")).header("impersonate-user", "bob").await;
        let line = proxy.log_line(reply.header("audit-id").unwrap()).await;
        assert_eq!(proxy.log(), format!("{line}\n"));
        assert!(
            !line.contains(char::is_control) && !line.contains(" user=\"root") && !line.contains("secret"),
            "{line:?}"
        );
        if format == "json" {
            let (line, page) = (serde_json::from_str::<Value>(&line).unwrap(), read(PAGE));
            let told =
                ["user", "impersonated", "verb", "resource", "client"].map(|field| line[field].as_str().unwrap());
            assert_eq!(told, ["admin", "bob", "get", "deployments", "127.0.0.1"]);
            for field in line.as_object().unwrap().keys().skip_while(|field| *field != "cluster") {
                assert!(page.split_once("## Access log").unwrap().1.contains(&format!("`{field}`")), "{field}");
            }
        }
    }
}

/// A metric is exposed from its first sample on, so this causes one of each.
async fn exercised_metrics() -> String {
    let api = virtual_cluster().await;
    let client_ca = scratch_file("ca.crt", fs::read(&api.cluster.ca.cert).unwrap());
    let proxy = proxy(api)
        .flags(["--repair-pod-priority", "--max-streams=1"])
        .file("--client-ca-file", &client_ca)
        .start()
        .await;
    let (client, pods) = (root_client(&proxy, api).await, format!("/api/v1/namespaces/{}/pods", api.namespace().await));
    client.create(&pods, &lab::pod("repaired", json!({"priority": 7}))).await;
    client.get("/apis/extensions/v1beta1/deployments").await.expect(404);
    client.with_token("opaque").get("/api").await.expect(401);
    let _watch = client.get(&format!("{pods}?watch=true")).stream().await;
    assert!(!client.get(&format!("{pods}?watch=true")).stream().await.status.is_success());
    fs::copy(Ca::new("next").cert, client_ca).unwrap();
    wait_until("reload", || async { proxy.metric("vestibule_reloads_total", &[]).await > 0.0 }).await;
    let mut claims = lab::claims_of(client.token.as_ref().unwrap());
    claims["kubernetes.io"]["warnafter"] = json!(1);
    client.with_token(api.cluster.signing_key.sign(&claims)).get("/api").await.expect(200);

    let host = host_cluster().await;
    let searched = format!("--discovery-namespaces={}", host.namespace().await);
    let gateway = Proxy::gateway(VESTIBULE, host).flag(searched).start().await;
    proxy.admin("/metrics").await.expect(200).text() + &gateway.admin("/metrics").await.expect(200).text()
}

/// A histogram's series all count as the histogram.
fn family(series: &str) -> String {
    ["_bucket", "_sum", "_count"].iter().find_map(|suffix| series.strip_suffix(suffix)).unwrap_or(series).into()
}

fn words(text: &str, prefix: &str) -> BTreeSet<String> {
    text.split(|c| !is_word(c)).filter(|word| word.starts_with(prefix) && *word != prefix).map(String::from).collect()
}

fn is_word(c: char) -> bool {
    c.is_ascii_alphanumeric() || c == '_'
}

fn read(file: &str) -> String {
    fs::read_to_string(repository(file)).unwrap()
}

pub async fn promtool(args: &[&str]) {
    let mut promtool = command(DebianProgram::Promtool.path());
    promtool.args(args);
    let checked = output(promtool, b"").await;
    assert_eq!(checked.code, Some(0), "{}{}", checked.stdout, checked.stderr);
}
