//! One person's small GETs with an audit log, against the same without one.

use std::fs::File;

use lab::{Http, Provider, authentication_config, scratch_dir, wait_until};
use serde_json::json;

use super::Bench;
use super::requests::SMALL_OVER_HTTP2;
use crate::load::Call;
use crate::report::{Figure, Row, Target, Unit};
use crate::workload::SMALL;

pub async fn run(bench: &Bench) -> Vec<Row> {
    let provider = Provider::start().await;
    let mappings = json!({"username": {"claim": "sub", "prefix": "oidc:"}});
    let file = authentication_config(json!([{"issuer": provider.issuer("kubernetes"), "claimMappings": mappings}]));
    let log = scratch_dir("audit").join("audit.log");
    let people = format!("--authentication-config={}", file.display());
    let audited = format!("--audit-log-path={}", log.display());
    let contenders = [
        bench.launcher.start_with(&bench.upstream, &[&people, &audited]).await,
        bench.launcher.start_with(&bench.upstream, &[&people]).await,
    ];

    let token = provider.token(json!({}));
    let call = Call { tokens: vec![token.clone()].into(), ..bench.small_call() };
    let mut loads = Vec::new();
    for vestibule in &contenders {
        let client = vestibule.client().with_token(&token);
        wait_until("accepted token of the provider", || async { client.get(SMALL).await.status == 200 }).await;
        loads.push(bench.load(vestibule, Http::V2, &call, SMALL_OVER_HTTP2).await);
    }

    let label = "Small GET with an audit event: CPU per request";
    let mut cpu = Figure::new(label, Unit::Seconds, Target::Ratio(1.15)).against("no audit log");
    let log = File::options().write(true).open(log).expect("open the audit log");
    for turn in bench.turns(2) {
        let usage = bench.saturate(&contenders[turn], &mut loads[turn]).await;
        [&mut cpu.measured, &mut cpu.reference][turn].push(usage.cpu_each());
        if turn == 0 {
            assert!(log.metadata().expect("the audit log's size").len() > 0, "no event was written");
            log.set_len(0).expect("empty the audit log");
        }
    }
    vec![cpu.into()]
}
