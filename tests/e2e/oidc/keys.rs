//! A provider's keys: when they are fetched, and what happens without them.

use std::io::Write;

use flate2::write::GzEncoder;
use lab::standin::{full, json_response, response};
use lab::{Algorithm, Identity, Provider, SigningKey, StandIn, authentication_config, claims_of};
use lab::{virtual_cluster, wait_until};
use serde_json::json;

use super::{authenticator, file_for, many_groups, now, spawn, start, username};
use crate::support::proxy;

#[tokio::test]
async fn a_known_token_causes_no_call_and_no_token_is_reviewed() {
    let provider = Provider::start().await;
    let proxy = start(&file_for(&provider)).await;
    let token = provider.token(json!({}));
    for _ in 0..20 {
        assert_eq!(username(&proxy, &token).await.as_deref(), Ok("oidc:7"));
    }
    assert_eq!(provider.key_requests(), 1);
    assert_eq!(proxy.metric("vestibule_cache_lookups_total", &[("cache", "oidc"), ("result", "miss")]).await, 1.0);

    let (unsigned, _) = token.rsplit_once('.').unwrap();
    let as_account = provider.token(json!({"aud": "other", "kubernetes.io": {"namespace": "default"}}));
    let by_upstream = virtual_cluster().await.cluster.signing_key.sign(&claims_of(&token));
    for refused in [unsigned, &format!("{token}.x"), &format!("\"{token}\""), &as_account, &by_upstream] {
        assert_eq!(username(&proxy, refused).await, Err(401));
    }
    assert_eq!(proxy.metric("vestibule_reviews_total", &[]).await, 0.0);
}

#[tokio::test]
async fn a_new_key_counts_at_once_and_a_withdrawn_one_ends_its_cached_tokens() {
    let (provider, new_key) = (Provider::start().await, SigningKey::new(Algorithm::Es256));
    let (proxy, old) = (start(&file_for(&provider)).await, provider.token(json!({})));
    assert!(username(&proxy, &old).await.is_ok());
    provider.publish(&[&new_key]);
    assert!(username(&proxy, &new_key.sign(&claims_of(&old))).await.is_ok());
    assert_eq!(username(&proxy, &old).await, Err(401));
}

#[tokio::test]
async fn unknown_keys_cause_refreshes_at_a_bounded_rate() {
    let (provider, stranger) = (Provider::start().await, SigningKey::new(Algorithm::Es256));
    let (began, proxy) = (std::time::Instant::now(), start(&file_for(&provider)).await);
    for id in 0..100 {
        let header = json!({"alg": "ES256", "kid": id.to_string()});
        let token = stranger.sign_with_header(&header, &claims_of(&provider.token(json!({}))));
        assert_eq!(username(&proxy, &token).await, Err(401));
    }
    assert!(provider.key_requests() as u64 <= 4 + began.elapsed().as_secs() / 4, "{}", provider.key_requests());
}

#[tokio::test]
async fn a_provider_that_is_down_matters_only_where_no_known_key_fits() {
    let (api, provider) = (virtual_cluster().await, Provider::start().await);
    provider.set_down(true);
    let (proxy, token) = (start(&file_for(&provider)).await, provider.token(json!({})));
    assert_eq!(username(&proxy, &token).await, Err(503));
    assert_eq!(username(&proxy, &provider.token(json!({"aud": "other"}))).await, Err(401));
    assert!(username(&proxy, &api.token_for_role("cluster-admin").await).await.is_ok());
    proxy.log_line("it answers 503").await;
    assert_eq!(proxy.metric("vestibule_oidc_providers_down", &[]).await, 1.0);
    provider.set_down(false);
    wait_until("recovery", || async { username(&proxy, &token).await.is_ok() }).await;

    provider.set_down(true);
    let (stranger, claims) = (SigningKey::new(Algorithm::Rs256), claims_of(&token));
    wait_until("a 503", || async { username(&proxy, &stranger.sign(&claims)).await == Err(503) }).await;
    let forged = stranger.sign_with_header(&json!({"alg": "RS256", "kid": provider.key.id}), &claims);
    assert_eq!(username(&proxy, &forged).await, Err(401));
    assert!(username(&proxy, &provider.token(json!({"sub": "never seen"}))).await.is_ok());
}

#[tokio::test]
async fn a_set_of_many_keys_lets_new_ones_in_and_ends_withdrawn_ones() {
    let (provider, keys) = (Provider::start().await, [(); 120].map(|()| SigningKey::new(Algorithm::Es256)));
    let (proxy, old) = (start(&file_for(&provider)).await, provider.token(json!({})));
    assert!(username(&proxy, &old).await.is_ok());
    provider.publish(&keys.each_ref());
    assert!(username(&proxy, &keys[119].sign(&claims_of(&old))).await.is_ok());
    assert_eq!(username(&proxy, &old).await, Err(401));
}

fn gzipped(text: &str) -> http::Response<lab::standin::Body> {
    let mut encoder = GzEncoder::new(Vec::new(), Default::default());
    encoder.write_all(text.as_bytes()).unwrap();
    let mut packed = response(200, "application/json", full(encoder.finish().unwrap()));
    packed.headers_mut().insert("content-encoding", "gzip".parse().unwrap());
    packed
}

#[tokio::test]
async fn redirects_are_followed_within_https_and_documents_are_bounded_after_inflating() {
    let provider = Provider::start().await;
    let (discovery, serving) = (provider.discovery_url(), provider.ca.serving(&["127.0.0.1"]));
    let document = json!({"issuer": provider.url, "jwks_uri": format!("{}/keys", provider.url)}).to_string();
    let front = StandIn::builder(&serving).serve(move |request| {
        let location = match request.uri().path() {
            "/relative" => "/folder/start".to_owned(),
            "/folder/start" => "moved".to_owned(),
            "/folder/moved" => discovery.clone(),
            "/plain" => discovery.replace("https", "http"),
            "/password" => discovery.replace("//", "//ann:secret@"),
            "/loop" => "/loop".to_owned(),
            "/gzip" => return std::future::ready(gzipped(&document)),
            "/bomb" => return std::future::ready(gzipped(&(" ".repeat(2 << 20) + &document))),
            _ => return std::future::ready(response(200, "application/json", full(vec![b' '; 2 << 20]))),
        };
        let mut moved = json_response(302, &json!({}));
        moved.headers_mut().insert("location", location.parse().unwrap());
        std::future::ready(moved)
    });
    let front = front.await;
    for (path, status, logged) in [
        ("relative", 201, "validating the provider's tokens"),
        ("plain", 503, "no https URL"),
        ("password", 503, "user name or password"),
        ("gzip", 201, "validating the provider's tokens"),
        ("bomb", 503, "larger than 1024 KiB"),
        ("loop", 503, "redirects more than"),
        ("large", 503, "larger than 1024 KiB"),
    ] {
        let mut item = authenticator(&provider);
        item["issuer"]["discoveryURL"] = json!(format!("https://127.0.0.1:{}/{path}", front.port()));
        let proxy = spawn(&authentication_config(json!([item]))).await;
        proxy.log_line(logged).await;
        proxy.client().with_token(provider.token(json!({}))).self_review().await.expect(status);
    }
}

#[tokio::test]
async fn expiry_refuses_new_requests_and_leaves_a_watch_open() {
    let (api, provider) = (virtual_cluster().await, Provider::start().await);
    let (proxy, namespace) = (start(&file_for(&provider)).await, api.namespace().await);
    api.bind("cluster-admin", &format!("oidc:{namespace}")).await;
    let path = format!("/api/v1/namespaces/{namespace}/configmaps");
    let (client, mut watch) = lab::wait_for("a watch before the expiry", || async {
        let client = proxy.client().with_token(provider.token(json!({"sub": namespace, "exp": now() + 3})));
        let watch = client.get(&format!("{path}?watch=true")).stream().await;
        (watch.status == 200).then_some((client, watch))
    })
    .await;
    wait_until("expiry", || async { client.whoami().await == Err(401) }).await;
    api.admin.create(&path, &json!({"metadata": {"name": "later"}})).await;
    assert_eq!(watch.event().await["object"]["metadata"]["name"], "later");
}

#[tokio::test]
async fn two_hundred_groups_arrive_in_both_identity_modes() {
    let (api, provider) = (virtual_cluster().await, Provider::start().await);
    for identity in [Identity::FrontProxy, Identity::Impersonate] {
        let proxy = proxy(api).identity(identity).file("--authentication-config", file_for(&provider)).start().await;
        for http in lab::Http::ALL {
            let client = proxy.client().with_http(http).with_token(provider.token(json!({"groups": many_groups()})));
            assert_eq!(client.whoami().await.unwrap()["groups"].as_array().unwrap().len(), 201);
        }
    }
}

#[tokio::test]
async fn an_issuer_with_the_upstreams_own_name_locks_out_no_service_account() {
    let (api, provider) = (virtual_cluster().await, Provider::start().await);
    provider.set_issuer(lab::ISSUER);
    let mut item = authenticator(&provider);
    (item["issuer"]["url"], item["issuer"]["discoveryURL"]) = (json!(lab::ISSUER), json!(provider.discovery_url()));
    let proxy = start(&authentication_config(json!([item]))).await;
    proxy.log_line("validating the provider's tokens").await;
    let of_provider = provider.token(json!({"iss": lab::ISSUER, "kubernetes.io": {"namespace": "ci"}}));
    assert_eq!(username(&proxy, &of_provider).await.as_deref(), Ok("oidc:7"));
    let own = username(&proxy, &api.token_for_role("cluster-admin").await).await.unwrap();
    assert!(own.starts_with("system:serviceaccount:"), "{own}");
}

#[tokio::test]
async fn the_other_spellings_of_a_token_share_one_evaluation() {
    let provider = Provider::start().await;
    let (proxy, token) = (start(&file_for(&provider)).await, provider.token(json!({})));
    // The last character of a 256-byte signature has four bits to spare.
    let (start, last) = (&token[..token.len() - 1], token.as_bytes()[token.len() - 1]);
    for spare in 1..4 {
        assert!(username(&proxy, &format!("{start}{}", char::from(last + spare))).await.is_ok());
    }
    assert_eq!(proxy.metric("vestibule_cache_lookups_total", &[("cache", "oidc"), ("result", "hit")]).await, 2.0);
}
