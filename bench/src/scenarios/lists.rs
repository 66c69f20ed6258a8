//! How long a person's first list of their clusters takes.

use std::time::Instant;

use futures_util::{StreamExt, stream};
use lab::{ApiServer, Http, Provider, authentication_config};
use serde_json::json;

use super::Bench;
use crate::report::{Figure, Row, Target, Unit};

const RBAC: &str = "/apis/rbac.authorization.k8s.io/v1";
const ROLE: &str = "vcluster-viewer";

/// `host` has a vcluster in each of the namespaces `team-0` and on.
pub async fn run(bench: &Bench, host: &ApiServer, count: usize) -> Vec<Row> {
    let admin = host.admin.with_http(Http::V2).pinned().await;
    let rule = json!({"apiGroups": ["vestibule"], "resources": ["clusters"], "verbs": ["view"]});
    admin.create(&format!("{RBAC}/clusterroles"), &json!({"metadata": {"name": ROLE}, "rules": [rule]})).await;
    host.bind(ROLE, "auditor").await;
    let bind = async |index| {
        let subjects = [format!("member-{index}"), "on-call".into()].map(|name| json!({"kind": "User", "name": name}));
        let role = json!({"kind": "ClusterRole", "name": ROLE});
        let binding = json!({"metadata": {"name": "team"}, "roleRef": role, "subjects": subjects});
        admin.create(&format!("{RBAC}/namespaces/team-{index}/rolebindings"), &binding).await;
    };
    stream::iter(0..count).for_each_concurrent(8, bind).await;

    let provider = Provider::start().await;
    let mappings = json!({"username": {"claim": "sub", "prefix": ""}});
    let file = authentication_config(json!([{"issuer": provider.issuer("kubernetes"), "claimMappings": mappings}]));
    let flag = format!("--authentication-config={}", file.display());
    let vestibule = bench.launcher.start_gateway(host, count, &[&flag, "--host-authorization"]).await;

    let mut rows = Vec::new();
    for (user, expected, who) in [
        ("member-7", 1, "bound in one namespace"),
        ("auditor", count, "bound for the whole host"),
        ("on-call", count, "bound in each namespace"),
    ] {
        let client = vestibule.client().with_token(provider.token(json!({"sub": user})));
        let label = format!("The first list among 1,000 vclusters, of a person who is {who}");
        let (mut figure, started) = (Figure::new(&label, Unit::Seconds, Target::Value(2.0)), Instant::now());
        let reply = client.get("/clusters").await.expect(200);
        figure.measured.push(started.elapsed().as_secs_f64());
        assert_eq!(reply.json()["items"].as_array().map(Vec::len), Some(expected));
        rows.push(figure.into());
    }
    rows
}
