//! The files in `deploy/oidc`, with tokens shaped like their providers', at the proxy and at a real apiserver.

use lab::{Cluster, Provider, authentication_config, wait_until};
use serde_json::{Value, json};

use super::now;
use crate::cli::read;
use crate::support::{proxy, repository};

/// Each file with a token's claims, the user and groups that they yield, and changes that must be refused.
const EXAMPLES: &str = r#"
keycloak:
  claims: {aud: [kubernetes, account], sub: 5f2b1c0e-7a34-4c1d-9f1e-0a8b7c6d5e4f, typ: ID, azp: kubernetes, jti: 0d1f,
    acr: "1", email_verified: false, preferred_username: ann, groups: [/platform/admins]}
  user: ["oidc:ann", "oidc:/platform/admins"]
  refused: [{aud: account}, {preferred_username: null}]
dex:
  claims: {aud: kubernetes, sub: CgNhbm4SBGxkYXA, at_hash: x1, nonce: n1, email: ann@example.com, email_verified: true,
    groups: ["example:admins"], name: Ann}
  user: ["oidc:ann@example.com", "oidc:example:admins"]
  refused: [{email_verified: false}, {email: null}]
entra-id:
  claims: {aud: 22222222-2222-2222-2222-222222222222, sub: AAAA, oid: 33333333-3333-3333-3333-333333333333, ver: "2.0",
    tid: 11111111-1111-1111-1111-111111111111, preferred_username: ann@example.com, uti: u,
    groups: [44444444-4444-4444-4444-444444444444]}
  user: ["entra:33333333-3333-3333-3333-333333333333", "entra:44444444-4444-4444-4444-444444444444"]
  refused:
    - {groups: null, _claim_names: {groups: src1}, _claim_sources: {src1: {endpoint: "https://127.0.0.1:1/groups"}}}
google:
  claims: {iss: accounts.google.com, aud: 123456789012-example.apps.googleusercontent.com, sub: "110169484474386276334",
    azp: 123456789012-example.apps.googleusercontent.com, hd: example.com, email: ann@example.com, email_verified: true}
  user: ["google:ann@example.com", "google:example.com"]
  refused: [{hd: null}, {hd: example.org}]
github-actions:
  claims: {aud: kubernetes, sub: "repo:example/shop:environment:prod", jti: 7c1e, environment: prod, event_name: push,
    repository: example/shop, repository_owner: example, repository_owner_id: "123456", ref: refs/heads/main,
    job_workflow_ref: example/shop/.github/workflows/deploy.yaml@refs/heads/main}
  user: ["github:repo:example/shop:environment:prod", "github:example/shop", "github:example/shop:prod"]
  refused: [{repository_owner_id: "654321"}, {event_name: pull_request}]
"#;

#[tokio::test]
async fn each_example_yields_the_user_that_the_apiserver_sees() {
    let examples: serde_json::Map<String, Value> = serde_saphyr::from_str(EXAMPLES).unwrap();
    let files = std::fs::read_dir(repository("deploy/oidc")).unwrap().map(|file| file.unwrap().path());
    assert_eq!(examples.len(), files.filter(|file| file.extension().unwrap() == "yaml").count());
    let (mut providers, mut jwt) = (Vec::new(), Vec::new());
    for name in examples.keys() {
        let file: Value = serde_saphyr::from_str(&read(repository(&format!("deploy/oidc/{name}.yaml")))).unwrap();
        let (provider, mut item) = (Provider::start().await, file["jwt"][0].clone());
        provider.set_issuer(item["issuer"]["url"].as_str().unwrap());
        item["issuer"]["discoveryURL"] = json!(provider.discovery_url());
        item["issuer"]["certificateAuthority"] = json!(read(&provider.ca.cert));
        providers.push(provider);
        jwt.push(item);
    }
    let file = authentication_config(json!(jwt));
    let api =
        Cluster::new("examples").apiserver().flag(format!("--authentication-config={}", file.display())).start().await;
    let proxy = proxy(&api).identity(lab::Identity::Impersonate).file("--authentication-config", &file).start().await;

    for (((name, example), provider), item) in examples.iter().zip(&providers).zip(&jwt) {
        let token = |changes: &Value| {
            let mut claims = json!({"iss": item["issuer"]["url"], "iat": now(), "nbf": now()});
            for part in [&example["claims"], changes] {
                claims.as_object_mut().unwrap().extend(part.as_object().unwrap().clone());
            }
            provider.token(claims)
        };
        let [direct, proxied] = [api.client(), proxy.client()].map(|client| client.with_token(token(&json!({}))));
        wait_until(name, || async { direct.whoami().await.is_ok() }).await;
        let user = proxied.whoami().await.unwrap();
        assert_eq!(Ok(&user), direct.whoami().await.as_ref(), "{name}");
        let names = [&[user["username"].clone()][..], user["groups"].as_array().unwrap()].concat();
        assert_eq!(json!(names[..names.len() - 1]), example["user"]);
        for changes in example["refused"].as_array().unwrap() {
            for client in [&direct, &proxied] {
                assert_eq!(client.with_token(token(changes)).whoami().await, Err(401), "{name} {changes}");
            }
        }
    }
}
