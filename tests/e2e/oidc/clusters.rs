//! One provider and many clusters: who may enter which.

use lab::standin::json_response;
use lab::{Client, Provider, StandIn, authentication_config, scratch_file, virtual_cluster, wait_for};
use serde_json::{Value, json};

use super::{authenticator, file_for};
use crate::cli::{text, vestibule};
use crate::clusters::{clusters_file, entry, serve_file};
use crate::support::output;

/// Whether the token gets into each cluster. Waits for those that are still starting.
async fn enters<const N: usize>(client: &Client, token: &str, prefixes: [&str; N]) -> [bool; N] {
    let mut verdicts = [false; N];
    for (verdict, prefix) in verdicts.iter_mut().zip(prefixes) {
        let ask = || async {
            Some(client.with_token(token).get(&format!("{prefix}/api")).await).filter(|it| it.status != 503)
        };
        let status = wait_for(prefix, ask).await.status;
        assert!(matches!(status.as_u16(), 200 | 401 | 403), "{prefix}: {status}");
        *verdict = status == 200;
    }
    verdicts
}

#[tokio::test]
async fn a_cluster_of_the_file_inherits_the_processs_settings_or_has_its_own() {
    let (api, company, partner) = tokio::join!(virtual_cluster(), Provider::start(), Provider::start());
    let cluster = |name: &str, mut more: Value| {
        more["pathPrefix"] = json!(format!("/{name}"));
        entry(name, api, more)
    };
    let both = authentication_config(json!([authenticator(&company), authenticator(&partner)]));
    let clusters = clusters_file(&[
        &cluster("a", json!({})),
        &cluster("b", json!({"oidcAllowExpression": "claims.team == cluster.name && cluster.namespace == ''"})),
        &cluster("c", json!({"authenticationConfig": both})),
        &cluster("d", json!({"oidcAllowGroups": []})),
    ]);
    let proxy = serve_file(&api.cluster, &scratch_file("clusters.yaml", clusters));
    let proxy =
        proxy.file("--authentication-config", file_for(&company)).flag("--oidc-allow-groups=oidc:{name}").start().await;
    let (client, all) = (proxy.client(), ["/a", "/b", "/c", "/d"]);
    let everywhere = json!({"groups": ["a", "b", "c", "d"]});
    assert_eq!(enters(&client, &company.token(everywhere.clone()), all).await, [true, false, true, false]);
    assert_eq!(enters(&client, &company.token(json!({"team": "b"})), all).await, [false, true, false, false]);
    assert_eq!(enters(&client, &partner.token(everywhere), all).await, [false, false, true, false]);
    proxy.log_line("only another cluster's authentication configuration").await;
    assert_eq!(proxy.metric("vestibule_reviews_total", &[]).await, 0.0, "a tenant could replay what it is shown");
    assert_eq!((company.key_requests(), partner.key_requests()), (1, 1));
}

#[tokio::test]
#[cfg(target_os = "linux")] // Where every Service's address is loopback.
async fn a_gateway_admits_by_group_expression_and_audience() {
    let (host, api, people, jobs) =
        tokio::join!(lab::host_cluster(), virtual_cluster(), Provider::start(), Provider::start());
    let namespace = host.namespace().await;
    let [dev, prod] = ["dev", "prod"].map(|name| lab::Vcluster::new(&namespace, name, &api.cluster, api.port()));
    let _relays = (dev.install(&host.admin).await, prod.install(&host.admin).await);
    let mut for_jobs = authenticator(&jobs);
    for_jobs["issuer"]["audiences"] = json!(["vcluster:{namespace}:{name}"]);
    let gateway = lab::Proxy::gateway(crate::support::VESTIBULE, host)
        .flag(format!("--discovery-namespaces={namespace}"))
        .flag("--oidc-allow-groups=oidc:admins,oidc:{namespace}/{name}")
        .flag("--oidc-allow-expression=claims.?owner.orValue('') == cluster.namespace && 'oidc:ci' in user.groups")
        .file("--authentication-config", authentication_config(json!([authenticator(&people), for_jobs])));
    let (gateway, paths) =
        (gateway.start().await, [&dev, &prod].map(|vcluster| format!("/clusters/{}", vcluster.id())));
    let job = |audience: &str, owner: &str| jobs.token(json!({"aud": audience, "owner": owner, "groups": "ci"}));
    for (token, expected) in [
        (people.token(json!({"groups": ["admins"]})), [true, true]),
        (people.token(json!({"groups": [dev.id()]})), [true, false]),
        (people.token(json!({"groups": ["{namespace}/{name}"]})), [false, false]),
        (job(&format!("vcluster:{namespace}:prod"), &namespace), [false, true]),
        (job(&format!("vcluster:{namespace}:prod"), "other"), [false, false]),
        (job("vcluster:{namespace}:{name}", &namespace), [false, false]),
    ] {
        assert_eq!(enters(&gateway.client(), &token, paths.each_ref().map(String::as_str)).await, expected);
    }
    gateway.log_line("cluster_not_allowed").await;
    assert_eq!((people.key_requests(), jobs.key_requests()), (1, 1));
}

#[tokio::test]
async fn no_other_upstream_is_shown_the_token_of_a_cluster_that_can_not_start() {
    let (api, provider) = (virtual_cluster().await, Provider::start().await);
    let upstream = StandIn::builder(&api.cluster.serving).serve(|_| async { json_response(200, &json!({})) }).await;
    let kubeconfig = api.cluster.client(upstream.port()).kubeconfig();
    let clusters = clusters_file(&[
        &json!({"name": "a", "pathPrefix": "/a", "kubeconfig": "/absent", "authenticationConfig": file_for(&provider), "oidcAllowExpression": "true"}),
        &entry("b", api, json!({"pathPrefix": "/b"})),
        &json!({"name": "c", "pathPrefix": "/c", "kubeconfig": kubeconfig, "identity": "passthrough"}),
    ]);
    let (file, token) = (scratch_file("clusters.yaml", clusters), provider.token(json!({})));
    let proxy = serve_file(&api.cluster, &file).start().await;
    assert_eq!(enters(&proxy.client(), &token, ["/b", "/c"]).await, [false, false]);
    assert_eq!(proxy.metric("vestibule_reviews_total", &[]).await, 0.0);
    assert!(upstream.requests().iter().all(|head| !head.headers.contains_key("authorization")));

    let doctor = vestibule(&["doctor", "--token-file=-", "--cluster=b", "--config", text(&file)]);
    let report = output(doctor, token.as_bytes()).await.stdout;
    assert!(report.contains("only another cluster's authentication configuration"), "{report}");
}
