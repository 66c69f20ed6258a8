//! `--authenticators`: each kind of credential gets in only if it is listed.

use lab::{Cluster, Provider, host_cluster, scratch_file, virtual_cluster};
use serde_json::json;

use super::fleet::Team;
use crate::cli::{fails, vestibule};
use crate::clusters::{clusters_file, entry, serve_file};
use crate::oidc::file_for;
use crate::support::proxy;

const KINDS: [&str; 5] = ["certificate", "service-account", "oidc", "review", "host"];

#[tokio::test]
async fn each_kind_gets_in_only_if_listed_and_the_others_cost_the_upstream_nothing() {
    let tokens = scratch_file("tokens.csv", "static-token,static,1\n");
    let api = Cluster::new("kinds").apiserver().flag(format!("--token-auth-file={}", tokens.display())).start();
    let (api, host, provider) = tokio::join!(api, host_cluster(), Provider::start());
    let (own, hosts) = tokio::join!(api.token_for_role("system:discovery"), host.token_for_role("system:discovery"));
    for listed in KINDS {
        let before = api.token_reviews().await;
        let proxy = proxy(&api).host(host).file("--authentication-config", file_for(&provider));
        let proxy = proxy.flag(format!("--authenticators={listed}")).start().await;
        let with = |token: &str| proxy.client().with_token(token);
        let certified = proxy.client().with_certificate(&api.cluster.admin);
        let clients = [certified, with(&own), with(&provider.token(json!({}))), with("static-token"), with(&hosts)];
        for (kind, client) in KINDS.into_iter().zip(clients) {
            let expected = if kind == listed { Ok(()) } else { Err(401) };
            assert_eq!(client.whoami().await.map(drop), expected, "{kind} with {listed}");
        }
        let has_seen_a_token = api.token_reviews().await > before;
        assert_eq!(has_seen_a_token, matches!(listed, "review" | "service-account"), "{listed}");
        let has_read_keys = proxy.log().contains("validating service account tokens locally");
        assert_eq!(has_read_keys, listed == "service-account", "{listed}");
        let has_watches = proxy.admin("/metrics").await.text().contains("watch_up{");
        assert_eq!(has_watches, listed == "service-account", "{listed}");
    }
}

#[tokio::test]
async fn a_gateway_for_people_refuses_the_vclusters_own_credentials() {
    let (team, api) = (Team::new().await, virtual_cluster().await);
    team.grant("oidc:ann", "access").await;
    let gateway = team.gateway().flag("--authenticators=oidc").start().await;
    team.person(&gateway, "ann").get(&team.at("/api")).await.expect(200);
    let minted = gateway.client().with_token(api.token_for_role("cluster-admin").await);
    for client in [minted, gateway.client().with_certificate(&api.cluster.admin)] {
        let told = client.get(&team.at("/api")).await.expect_status_object(401);
        assert_eq!(told, "Unauthorized: this kind of credential is not accepted here");
    }
}

#[tokio::test]
async fn a_cluster_of_the_file_has_its_own_list_or_the_flags() {
    let api = virtual_cluster().await;
    let own = entry("own", api, json!({"pathPrefix": "/own", "authenticators": ["service-account"]}));
    let file = clusters_file(&[&own, &entry("heir", api, json!({"pathPrefix": "/heir"}))]);
    let proxy = serve_file(&api.cluster, &scratch_file("clusters.yaml", file)).flag("--authenticators=review");
    let proxy = proxy.start().await;
    let client = proxy.client().with_token(api.token_for_role("system:discovery").await);
    client.get("/own/api").await.expect(200);
    client.get("/heir/api").await.expect(401);
}

#[tokio::test]
async fn a_list_that_is_blank_or_names_what_is_not_configured_is_refused() {
    let in_file = |list| {
        let file = clusters_file(&[&json!({"name": "a", "kubeconfig": "a", "authenticators": list})]);
        format!("--config={}", scratch_file("clusters.yaml", file).display())
    };
    let (empty, unconfigured) = (in_file(json!([])), in_file(json!("oidc")));
    for (flags, words) in [
        (&["--authenticators="][..], "a value is required"),
        (&["--authenticators=webhook"], "invalid value 'webhook'"),
        (&["--authenticators=oidc"], "add --authentication-config"),
        (&["--authenticators=review,certificate"], "add --client-ca-file"),
        (&["--authenticators=host"], "add --host-kubeconfig"),
        (&["--authenticators=review", "--identity=passthrough"], "can't work with --identity=passthrough"),
        (&["--authenticators=host", "--discover-vclusters", "--discovery-host-fallback=false"], "names host"),
        (&[&empty], "authenticators is blank"),
        (&[&unconfigured], "add authenticationConfig"),
    ] {
        let mut serve = vestibule(&["serve"]);
        serve.args(flags).arg("--cert-dir").arg(lab::scratch_dir("state"));
        fails(serve, &[words]).await;
    }
    let mut serve = vestibule(&["serve"]);
    serve.env("VESTIBULE_AUTHENTICATORS", "");
    fails(serve, &["--authenticators"]).await;
}
