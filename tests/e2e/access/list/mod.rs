//! `GET /clusters` and `GET /kubeconfig` of a gateway.

mod by_host;
mod kubeconfig;

use std::path::PathBuf;

use lab::{
    ApiServer, Client, Provider, Proxy, ProxyBuilder, Relay, Vcluster, authentication_config, host_cluster,
    virtual_cluster, wait_until,
};
use serde_json::{Value, json};

use crate::support::{VESTIBULE, proxy};

const DOMAIN: &str = "k8s.example.test";

/// Two namespaces of the shared host, each with a vcluster `vc` that leads to the shared virtual cluster.
struct Fleet {
    host: &'static ApiServer,
    api: &'static ApiServer,
    provider: Provider,
    teams: [String; 2],
    _relays: Vec<Relay>,
}

impl Fleet {
    async fn new() -> Self {
        let (host, api, provider) = tokio::join!(host_cluster(), virtual_cluster(), Provider::start());
        let (mut teams, mut relays) = ([host.namespace().await, host.namespace().await], Vec::new());
        teams.sort();
        for team in &teams {
            relays.push(Vcluster::new(team, "vc", &api.cluster, api.port()).install(&host.admin).await);
        }
        Self { host, api, provider, teams, _relays: relays }
    }

    /// A vcluster that has no address, and so never runs.
    async fn add_stopped(&self, team: &str, name: &str) {
        let mut vcluster = Vcluster::new(team, name, &self.api.cluster, self.api.port());
        vcluster.service["spec"]["clusterIP"] = json!("None");
        self.host.admin.create(&vcluster.path("services"), &vcluster.service).await;
    }

    fn file(&self, audiences: &[&str]) -> PathBuf {
        let mut issuer = self.provider.issuer("");
        (issuer["audiences"], issuer["audienceMatchPolicy"]) = (json!(audiences), json!("MatchAny"));
        let prefixed = |claim| json!({"claim": claim, "prefix": "sso:"});
        let mappings = json!({"username": prefixed("email"), "groups": prefixed("groups")});
        authentication_config(json!([{"issuer": issuer, "claimMappings": mappings}]))
    }

    fn gateway(&self) -> ProxyBuilder {
        Proxy::gateway(VESTIBULE, self.host)
            .flag(format!("--discovery-domain={DOMAIN}"))
            .flag(format!("--discovery-namespaces={}", self.teams.join(",")))
            .file("--authentication-config", self.file(&["kubernetes", "vc:{namespace}:{name}"]))
    }

    async fn gateway_by_groups(&self) -> Proxy {
        self.gateway().flag("--oidc-allow-groups=sso:{namespace},sso:all").start().await
    }

    /// No other test has a person of this name.
    fn email(&self, name: &str) -> String {
        format!("{name}@{}", self.teams[0])
    }

    fn token(&self, name: &str, groups: &[&str]) -> String {
        self.provider.token(json!({"email": self.email(name), "groups": groups}))
    }

    fn ids(&self) -> [String; 2] {
        self.teams.each_ref().map(|team| format!("{team}/vc"))
    }
}

fn names(items: &Value) -> Vec<String> {
    items.as_array().unwrap().iter().map(|item| item["name"].as_str().unwrap().into()).collect()
}

async fn listed(client: &Client) -> Vec<String> {
    names(&client.get("/clusters").await.expect(200).json()["items"])
}

async fn until_listed(client: &Client, expected: &[String]) {
    wait_until(&format!("a list of {expected:?}"), || async {
        let reply = client.get("/clusters").await;
        reply.status == 200 && names(&reply.json()["items"]) == expected
    })
    .await;
}

#[tokio::test]
async fn the_list_has_the_clusters_that_take_a_request() {
    let fleet = Fleet::new().await;
    let expression = "--oidc-allow-expression=cluster.namespace in claims.?teams.orValue([])";
    let gateway = fleet.gateway().flags(["--oidc-allow-groups=sso:{namespace},sso:all", expression]).start().await;
    let ([a, b], [id_a, id_b]) = (&fleet.teams, &fleet.ids());
    fleet.host.service_account(b, "ci").await;
    let for_b_alone = json!({"email": "job", "groups": ["all"], "aud": format!("vc:{b}:vc")});
    for (token, expected) in [
        (fleet.token("member", &[a]), vec![id_a]),
        (fleet.token("admin", &["all"]), vec![id_a, id_b]),
        (fleet.token("stranger", &[]), vec![]),
        (fleet.provider.token(json!({"email": "guest", "teams": [b]})), vec![id_b]),
        (fleet.provider.token(for_b_alone), vec![id_b]),
        (fleet.host.token(b, "ci").await, vec![id_b]),
    ] {
        let client = gateway.client().with_token(token);
        assert_eq!(Vec::from_iter(&listed(&client).await), expected);
        for id in [id_a, id_b] {
            assert_eq!(client.get(&format!("/clusters/{id}/api")).await.status == 200, expected.contains(&id), "{id}");
        }
    }
}

#[tokio::test]
async fn a_vcluster_that_does_not_run_is_listed_with_its_state() {
    let fleet = Fleet::new().await;
    let team = &fleet.teams[0];
    fleet.add_stopped(team, "stopped").await;
    let gateway = fleet.gateway_by_groups().await;
    let reply = gateway.client().with_token(fleet.token("member", &[team])).get("/clusters").await.expect(200);
    assert_eq!(reply.header("cache-control"), Some("no-store"));
    let items = &reply.json()["items"];
    assert_eq!(items[0]["server"], format!("{}/clusters/{team}/stopped", gateway.client().url()));
    assert!(items[0]["state"] != "Ready" && items[1]["state"] == "Ready", "{items}");
}

#[tokio::test]
async fn a_bad_token_gets_no_page() {
    let fleet = Fleet::new().await;
    let gateway = fleet.gateway_by_groups().await;
    let (good, changed) = (fleet.token("admin", &["all"]), |changes| fleet.provider.token(changes));
    let other_key = lab::SigningKey::new(lab::Algorithm::Rs256).sign(&lab::claims_of(&good));
    for token in [
        "junk".into(),
        good[..good.len() - 4].into(),
        other_key,
        changed(json!({"email": "a", "exp": 1})),
        changed(json!({"email": "a", "aud": "another"})),
        changed(json!({"email": "a", "email_verified": false})),
        fleet.api.token_for_role("cluster-admin").await,
    ] {
        for path in ["/clusters", "/kubeconfig"] {
            gateway.client().with_token(&token).get(path).await.expect_status_object(401);
        }
    }
    gateway.client().get("/clusters").await.expect_status_object(401);
    let admin = gateway.client().with_token(good);
    admin.delete("/clusters").await.expect_status_object(405);
    admin.get("/clusters").header("impersonate-user", "another").await.expect_status_object(400);
}

#[tokio::test]
async fn a_kind_of_credential_that_is_switched_off_lists_nothing() {
    let fleet = Fleet::new().await;
    let team = &fleet.teams[0];
    fleet.host.service_account(team, "ci").await;
    let tokens = [fleet.token("member", &[team]), fleet.host.token(team, "ci").await];
    for (kinds, codes) in [("oidc,service-account", [200, 401]), ("host", [401, 200])] {
        let flags = ["--oidc-allow-expression=true".into(), format!("--authenticators={kinds}")];
        let gateway = fleet.gateway().flags(flags).start().await;
        for (token, code) in tokens.iter().zip(codes) {
            gateway.client().with_token(token).get("/clusters").await.expect(code);
        }
    }
}

#[tokio::test]
async fn a_cluster_keeps_these_paths() {
    let fleet = Fleet::new().await;
    let (gateway, single) = (fleet.gateway_by_groups().await, proxy(fleet.api).start().await);
    let by_name =
        fleet.api.admin.with_port(gateway.port()).with_server_name(&format!("vc.{}.{DOMAIN}", fleet.teams[0]));
    for client in [by_name, fleet.api.admin.with_port(single.port())] {
        for path in ["/clusters", "/kubeconfig"] {
            assert_eq!(client.get(path).await.expect(404).text(), fleet.api.admin.get(path).await.text());
        }
    }
}

#[tokio::test]
async fn a_list_is_audited_under_its_caller() {
    let (fleet, log) = (Fleet::new().await, lab::scratch_dir("audit").join("log"));
    let gateway = fleet.gateway().flag("--oidc-allow-expression=true").file("--audit-log-path", &log).start().await;
    listed(&gateway.client().with_token(fleet.token("member", &[]))).await;
    let is_event = |line: &str| line.contains(r#""requestURI":"/clusters""#) && line.contains(&fleet.email("member"));
    wait_until("the list's event", || async { crate::cli::read(&log).lines().any(is_event) }).await;
}
