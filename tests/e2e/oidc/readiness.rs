//! Whether a replica without its provider's keys may replace one that has them.

use std::fs;

use futures_util::future::join_all;
use lab::standin::{full, response};
use lab::{Ca, Port, Provider, Proxy, StandIn, authentication_config, virtual_cluster, wait_until};
use serde_json::json;

use super::{authenticator, file_for, spawn, start, username};
use crate::cli::read;

async fn expect_unready(proxy: &Proxy, cause: &str) {
    let line = proxy.log_line("a new replica stays unready").await;
    assert!(line.contains(cause), "{line}");
    let told = proxy.admin("/readyz").await.expect(503).text();
    assert!(told.contains("give no keys") && told.contains(cause), "{told}");
}

#[tokio::test]
async fn wrong_settings_keep_a_replica_unready_until_they_are_corrected() {
    let (provider, other_ca) = (Provider::start().await, read(Ca::new("other").cert));
    let page = |_| std::future::ready(response(200, "text/html", full("<p>Log in")));
    let website = StandIn::builder(&provider.ca.serving(&["127.0.0.1"])).serve(page).await;
    let misnamed = StandIn::builder(&provider.ca.serving(&["other.test"])).serve(page).await;
    let faults = [
        ("certificateAuthority", other_ca, "not signed by a trusted CA"),
        ("url", format!("{}/", provider.url), "write exactly that as issuer.url"),
        ("url", format!("https://127.0.0.1:{}", misnamed.port()), "use one of those names"),
        ("url", format!("https://127.0.0.1:{}", website.port()), "not the expected JSON"),
        ("discoveryURL", format!("{}/typo", provider.url), "404"),
    ];
    let correct = file_for(&provider);
    join_all(faults.map(async |(key, value, cause)| {
        let mut item = authenticator(&provider);
        item["issuer"][key] = json!(value);
        let file = authentication_config(json!([item]));
        let proxy = spawn(&file).await;
        expect_unready(&proxy, cause).await;
        assert_eq!(username(&proxy, &provider.token(json!({"iss": item["issuer"]["url"]}))).await, Err(503));

        fs::copy(&correct, &file).unwrap();
        proxy.ready().await;
        assert_eq!(username(&proxy, &provider.token(json!({}))).await.as_deref(), Ok("oidc:7"));
    }))
    .await;
}

#[tokio::test]
async fn an_outage_only_delays_a_replica_and_does_not_excuse_wrong_settings() {
    let (provider, closed) = (Provider::start().await, Port::reserve());
    let with_discovery = |url: String| {
        let mut item = authenticator(&provider);
        item["issuer"]["discoveryURL"] = json!(url);
        authentication_config(json!([item]))
    };
    let wrong = spawn(&with_discovery(format!("{}/typo", provider.url))).await;
    expect_unready(&wrong, "404").await;
    provider.set_down(true);
    wrong.log_line("it answers 503").await;

    let token = virtual_cluster().await.token_for_role("cluster-admin").await;
    let files = [file_for(&provider), with_discovery(format!("https://127.0.0.1:{closed}/discovery"))];
    for proxy in join_all(files.iter().map(|file| start(file))).await {
        assert!(username(&proxy, &token).await.is_ok());
    }
    // This one has been waiting for longer than those two.
    expect_unready(&wrong, "404").await;
}

#[tokio::test]
async fn a_replica_with_keys_stays_ready_when_its_provider_names_another_issuer() {
    let provider = Provider::start().await;
    let proxy = start(&file_for(&provider)).await;
    provider.set_issuer("https://other.test");
    provider.set_down(true);
    let stranger = lab::SigningKey::new(lab::Algorithm::Es256).sign(&lab::claims_of(&provider.token(json!({}))));
    assert_eq!(username(&proxy, &stranger).await, Err(503));
    provider.set_down(false);
    wait_until("a look at the discovery document", || async { proxy.log().contains("names the issuer") }).await;
    assert!(proxy.is_ready().await && !proxy.log().contains("stays unready"));
}
