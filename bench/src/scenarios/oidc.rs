//! Known OpenID Connect tokens against a known service account token, in one process.

use lab::{Http, Provider, authentication_config, soon, wait_until};
use serde_json::json;

use super::Bench;
use super::requests::SMALL_OVER_HTTP2;
use crate::capture::uid;
use crate::load::{Call, Until};
use crate::report::{Figure, Row, Target, Unit};
use crate::workload::SMALL;

const MANY_GROUPS: usize = 200;
/// Enough for whatever vestibule does once for a token that is used often.
const WARM_UP: usize = 1_000;

pub async fn run(bench: &Bench) -> Vec<Row> {
    let provider = Provider::start().await;
    let mappings =
        json!({"username": {"claim": "sub", "prefix": "oidc:"}, "groups": {"claim": "groups", "prefix": "oidc:"}});
    let file = authentication_config(json!([{"issuer": provider.issuer("kubernetes"), "claimMappings": mappings}]));
    let flag = format!("--authentication-config={}", file.display());
    let vestibule = bench.launcher.start_with(&bench.upstream, &[&flag]).await;

    // Entra ID names groups by ids of this length.
    let token = |groups| provider.token(json!({"groups": (0..groups).map(uid).collect::<Vec<_>>()}));
    let (usual, large) = (token(3), token(MANY_GROUPS));
    // Readiness does not wait for a provider's keys.
    let client = vestibule.client().with_token(&usual);
    wait_until("accepted token of the provider", || async { client.get(SMALL).await.status == 200 }).await;

    let mut loads = Vec::new();
    // The large one is given twice, and so sent in full each time: it does not fit in HTTP/2's header table.
    for tokens in [vec![bench.upstream.token.clone()], vec![usual], vec![large.clone(), large]] {
        let call = Call { tokens: tokens.into(), ..bench.small_call() };
        let mut load = bench.load(&vestibule, Http::V2, &call, SMALL_OVER_HTTP2).await;
        soon("end of the warm-up", load.saturate(Until::Sent(WARM_UP))).await;
        loads.push(load);
    }

    let (mut cpu, mut upstream_calls) = ([const { Vec::new() }; 3], [0; 3]);
    let provider_calls = provider.requests();
    bench.replay.take_own_calls();
    for turn in bench.turns(loads.len()) {
        cpu[turn].push(bench.saturate(&vestibule, &mut loads[turn]).await.cpu_each());
        upstream_calls[turn] += bench.replay.take_own_calls().other;
    }

    let [account, usual, large] = cpu;
    let cost = |label: &str, target, measured| {
        let label = format!("{label}: CPU per request");
        let mut figure = Figure::new(&label, Unit::Seconds, target).against("service account token");
        (figure.measured, figure.reference) = (measured, account.clone());
        Row::from(figure)
    };
    let count = |what: &str, count: usize| {
        let mut figure = Figure::new(&format!("Known OpenID Connect tokens: {what}"), Unit::Count, Target::Value(0.0));
        figure.measured.push(count as f64);
        Row::from(figure)
    };
    vec![
        cost("Known OpenID Connect token", Target::Ratio(1.0), usual),
        cost(&format!("Known OpenID Connect token with {MANY_GROUPS} groups"), Target::None, large),
        count("calls to the provider", provider.requests() - provider_calls),
        count("look-ups, lists and reviews upstream", upstream_calls[1..].iter().sum()),
    ]
}
