//! Where signing keys, issuers and audiences come from.

use lab::{Algorithm, Cluster, ISSUER, SigningKey, claims_of, host_cluster, virtual_cluster};
use serde_json::json;

use super::{changed, pod_token, refused, reviews};
use crate::support::proxy;

#[tokio::test]
async fn every_algorithm_works_from_the_jwks_and_from_public_or_private_pem_files() {
    let cluster = Cluster::signing_with("algorithms", Algorithm::Es512);
    let mut keys = Algorithm::ALL.map(SigningKey::new).to_vec();
    let api = keys.iter().fold(cluster.apiserver(), |api, key| api.also_accept(key)).start().await;
    keys.push(cluster.signing_key.clone());
    let (_, minted) = pod_token(&api).await;
    let tokens: Vec<_> = keys.iter().map(|key| key.sign(&claims_of(&minted))).chain([minted.clone()]).collect();

    let files = |file: fn(&SigningKey) -> &std::path::Path| {
        let names: Vec<_> = keys.iter().map(|key| file(key).to_str().unwrap()).collect();
        vec![format!("--service-account-key-file={}", names.join(","))]
    };
    for flags in [Vec::new(), files(|key| &key.public), files(|key| &key.private)] {
        let proxy = proxy(&api).flags(flags.clone()).start().await;
        for token in &tokens {
            assert!(api.client().with_token(token).whoami().await.is_ok());
            assert!(proxy.client().with_token(token).whoami().await.is_ok(), "{flags:?}\n{}", proxy.log());
        }
        assert_eq!(reviews(&proxy, "upstream").await, 1.0, "one for the audience");
    }
}

#[tokio::test]
async fn several_issuers_and_audiences_and_the_cluster_domain_are_accepted_as_told() {
    let api = virtual_cluster().await;
    let claims = claims_of(&pod_token(api).await.1);
    let issuers = format!("--service-account-issuer={ISSUER},https://old.example");
    let by_issuers = proxy(api).flag(&issuers).flag("--cluster-domain=k8s.example").start().await;
    let by_list = proxy(api).flag(&issuers).flag("--api-audiences=a,b").start().await;
    for (proxy, issuer, audience, accepted) in [
        (&by_issuers, ISSUER, ISSUER, true),
        (&by_issuers, "https://old.example", ISSUER, true),
        // The upstream does not have this issuer, and so not this audience.
        (&by_issuers, ISSUER, "https://old.example", false),
        (&by_issuers, ISSUER, "https://kubernetes.default.svc.k8s.example", true),
        (&by_issuers, ISSUER, "https://kubernetes.default.svc.other.example", false),
        (&by_issuers, "https://kubernetes.default.svc.k8s.example", ISSUER, false),
        (&by_list, ISSUER, "b", true),
        (&by_list, ISSUER, ISSUER, false),
    ] {
        let token = api.cluster.signing_key.sign(&changed(&claims, json!({"iss": issuer, "aud": [audience]})));
        let status = proxy.client().with_token(token).self_review().send().await.status;
        assert_eq!(status, if accepted { 201 } else { 401 }, "{issuer} {audience}");
    }
}

#[tokio::test]
async fn an_upstream_that_publishes_no_keys_reviews_its_tokens_but_never_sees_the_hosts() {
    // An apiserver serves no discovery unless its issuer is an https URL.
    let cluster = Cluster::new("unpublished");
    let api = cluster.apiserver().only_issuer("plain-issuer").start().await;
    api.admin.get("/openid/v1/jwks").send().await.expect(404);
    let host = host_cluster().await;
    let proxy = proxy(&api).host(host).start().await;
    proxy.log_line("publishes no keys").await;

    let from_host = proxy.client().with_token(pod_token(host).await.1).whoami().await.unwrap();
    assert!(from_host["username"].as_str().unwrap().starts_with("host:"));
    assert_eq!(api.token_reviews().await, 0);

    let (namespace, token) = pod_token(&api).await;
    let user = proxy.client().with_token(&token).whoami().await.unwrap();
    assert_eq!(user["username"], format!("system:serviceaccount:{namespace}:app"));
    assert_eq!(reviews(&proxy, "upstream").await, 1.0);
    let forged = SigningKey::new(Algorithm::Es256).sign(&claims_of(&token));
    refused(&proxy, &proxy.client().with_token(forged), "denied").await;
}
