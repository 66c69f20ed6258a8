//! The kubeconfigs that a gateway hands out, as real kubectl uses them.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use lab::{Ca, Kubectl, Release, Reply, Tool, scratch_dir, scratch_file};
use serde_json::{Value, json};

use super::{DOMAIN, Fleet, names};
use crate::cli::{fails, read, succeeds, text, vestibule};
use crate::oidc::login::plugin;

/// A developer's kubectl, whose login yields `token`.
fn kubectl(kubeconfig: &str, token: &str) -> Kubectl {
    let (plugin, kubectl) = (plugin("kubectl-oidc_login", token), Tool::Kubectl(Release::Current).path());
    let path = format!("{}:{}", text(plugin.parent().unwrap()), text(kubectl.parent().unwrap()));
    Kubectl::new(scratch_file("kubeconfig", kubeconfig)).env("PATH", &path)
}

fn parse(kubeconfig: &str) -> Value {
    serde_saphyr::from_str(kubeconfig).unwrap()
}

fn first_cluster(reply: Reply) -> Value {
    parse(&reply.expect(200).text())["clusters"][0]["cluster"].take()
}

fn authority(cluster: &Value) -> Option<String> {
    let data = cluster["certificate-authority-data"].as_str()?;
    Some(String::from_utf8(STANDARD.decode(data).unwrap()).unwrap())
}

#[tokio::test]
async fn a_developer_gets_from_the_login_kubeconfig_to_each_cluster() {
    let fleet = Fleet::new().await;
    let gateway = fleet.gateway().flag("--oidc-allow-expression=true").without("--tls-cert-file");
    let gateway = gateway.without("--tls-private-key-file");
    let authority = &fleet.host.cluster.ca;
    let gateway = gateway.file("--tls-ca-cert-file", &authority.cert).file("--tls-ca-key-file", &authority.key);
    let (gateway, token) = (gateway.start().await, fleet.token("developer", &[]));

    let login = gateway.client().get("/kubeconfig").await.expect(200);
    assert_eq!(login.header("cache-control"), Some("no-store"));
    let login = login.text();
    assert!(fleet.teams.iter().all(|team| !login.contains(team)), "{login}");
    let issuer = format!("--oidc-issuer-url={}", fleet.provider.url);
    let expected = [&issuer, "--oidc-client-id=kubernetes", "--oidc-extra-scope=email", "--oidc-extra-scope=groups"];
    assert_eq!(parse(&login)["users"][0]["user"]["exec"]["args"].as_array().unwrap()[2..6], expected);

    let asking = kubectl(&login, &token);
    assert_eq!(names(&parse(&asking.run(&["get", "--raw", "/clusters"]).await)["items"]), fleet.ids());
    let all = asking.run(&["get", "--raw", "/kubeconfig"]).await;
    assert!(!all.contains(&token) && !all.contains(DOMAIN), "{all}");
    assert_eq!((names(&parse(&all)["contexts"]), &parse(&all)["current-context"]), (fleet.ids().into(), &json!("")));
    let working = kubectl(&all, &token);
    for id in fleet.ids() {
        assert!(working.run(&["--context", &id, "auth", "whoami"]).await.contains(&fleet.email("developer")));
    }
}

#[tokio::test]
async fn kubectl_says_why_a_kubeconfig_is_empty() {
    let fleet = Fleet::new().await;
    let gateway = fleet.gateway_by_groups().await;
    let login = gateway.client().get("/kubeconfig").await.expect(200).text();
    let ask = ["--certificate-authority", text(&fleet.host.cluster.ca.cert), "get", "--raw", "/kubeconfig"];
    for (groups, is_empty) in [(&[][..], true), (&["all"], false)] {
        let printed = kubectl(&login, &fleet.token("newcomer", groups)).output(&ask, b"").await;
        assert_eq!(printed.code, Some(0), "{printed:?}");
        assert_eq!(names(&parse(&printed.stdout)["contexts"]).is_empty(), is_empty);
        assert_eq!(printed.stderr.contains("Warning: this kubeconfig is empty"), is_empty, "{printed:?}");
    }
}

#[tokio::test]
async fn the_login_asks_for_the_claims_of_a_changed_allow_expression() {
    let (fleet, lists) = (Fleet::new().await, scratch_file("lists.yaml", "oidcAllowGroups: [sso:all]"));
    let gateway = fleet.gateway().file("--allow-lists-file", &lists).start().await;
    let asks_for_profile =
        || async { gateway.client().get("/kubeconfig").await.expect(200).text().contains("scope=profile") };
    assert!(!asks_for_profile().await);
    crate::access::revoke::replace(&lists, "oidcAllowExpression: claims.nickname == 'ann'");
    lab::wait_until("the new scope", asks_for_profile).await;
}

#[tokio::test]
async fn a_token_for_one_vcluster_gets_that_client_id() {
    let fleet = Fleet::new().await;
    let (gateway, audience) = (fleet.gateway_by_groups().await, format!("vc:{}:vc", fleet.teams[1]));
    let token = fleet.provider.token(json!({"email": "job", "groups": ["all"], "aud": audience}));
    let kubeconfig = gateway.client().with_token(token).get("/kubeconfig").await.expect(200).text();
    assert_eq!(parse(&kubeconfig)["current-context"], fleet.ids()[1]);
    assert!(kubeconfig.contains(&format!("--oidc-client-id={audience}")), "{kubeconfig}");
}

#[tokio::test]
async fn the_address_and_the_ca_are_those_that_the_client_sees() {
    let fleet = Fleet::new().await;
    let (own, ingress) = (&fleet.host.cluster, Ca::new("ingress"));
    // As in a TLS Secret, and with a CA beside it that did not issue the certificate.
    let secret = scratch_dir("secret");
    std::fs::write(secret.join("tls.crt"), read(&own.serving.cert)).unwrap();
    std::fs::write(secret.join("ca.crt"), read(&ingress.cert) + &read(&own.ca.cert) + &read(&own.ca.key)).unwrap();
    let builder =
        || fleet.gateway().flag("--oidc-allow-expression=true").file("--tls-cert-file", secret.join("tls.crt"));
    let direct = builder().start().await;
    let ask = |host: &str| direct.client().with_http(lab::Http::V1).get("/kubeconfig").header("host", host);

    for host in ["gateway.test", "gateway.test:8443", "[::1]:8443"] {
        let cluster = first_cluster(ask(host).header("x-forwarded-host", "untrusted.test").await);
        assert_eq!((&cluster["server"], authority(&cluster)), (&json!(format!("https://{host}")), None));
    }
    assert_eq!(authority(&first_cluster(ask("gateway.test").await)), Some(read(&own.ca.cert)));
    for host in ["a'b", "*.test", "a.test:x", "a.test:99999", "$(a)", "a.test/b"] {
        ask(host).await.expect_status_object(400);
    }

    let behind = builder().flag("--trusted-proxies=127.0.0.1").file("--root-ca-file", &ingress.cert).start().await;
    let cluster = first_cluster(behind.client().get("/kubeconfig").header("x-forwarded-host", "outer.test").await);
    assert_eq!((&cluster["server"], authority(&cluster)), (&json!("https://outer.test"), Some(read(&ingress.cert))));
}

#[tokio::test]
async fn a_listed_cluster_under_its_tenants_ca_is_reached_under_the_gateways() {
    let fleet = Fleet::new().await;
    let ca = &fleet.api.cluster.ca;
    let cluster = json!({
        "name": "listed",
        "serverNames": ["localhost"],
        "kubeconfig": fleet.api.admin.kubeconfig(),
        "tlsCaCertFile": ca.cert,
        "tlsCaKeyFile": ca.key,
    });
    let file = scratch_file("clusters.yaml", json!({"apiVersion": "vestibule/v1", "clusters": [cluster]}).to_string());
    let gateway = fleet.gateway().flag("--oidc-allow-groups=sso:all").file("--config", file).start().await;
    let token = fleet.token("admin", &["all"]);
    let all = gateway.client().with_token(&token).get("/kubeconfig").await.expect(200).text();
    assert_eq!(names(&parse(&all)["contexts"])[0], "listed");
    assert_ne!(authority(&parse(&all)["clusters"][0]["cluster"]), Some(read(&ca.cert)));
    let trusted = ["--certificate-authority", text(&fleet.host.cluster.ca.cert), "--context=listed", "auth", "whoami"];
    assert!(kubectl(&all, &token).run(&trusted).await.contains(&fleet.email("admin")));
}

#[tokio::test]
async fn the_command_names_the_context_and_keeps_a_login_from_a_tenants_name() {
    let command = |flags: &[&str]| {
        let mut command =
            vestibule(&["kubeconfig", "--oidc", "--oidc-issuer-url=https://a.test", "--oidc-client-id=a"]);
        command.args(flags).env("VESTIBULE_DISCOVERY_DOMAIN", DOMAIN).env("KUBECONFIG", "/absent");
        command
    };
    let by_path = format!("https://{DOMAIN}/clusters/team/dev");
    for (flags, name) in [
        (&["--cluster=team/dev"][..], "team/dev"),
        (&["--server", &by_path], "team/dev"),
        (&["--cluster=team/dev", "--name=mine"], "mine"),
    ] {
        let written = parse(&succeeds(command(flags)).await.stdout);
        assert_eq!(written["current-context"], name);
        assert_eq!(written["clusters"][0]["cluster"], json!({"server": by_path}));
    }
    let (own_name, own_url) = (format!("dev.team.{DOMAIN}"), format!("https://dev.team.{DOMAIN}"));
    for flags in [
        &["--server", &own_url][..],
        &["--cluster=team/dev", "--server", &own_url],
        &["--cluster=team/dev", "--tls-server-name", &own_name],
    ] {
        fails(command(flags), &["its tenant's CA", "--cluster team/dev"]).await;
    }
    let under_another = format!("{own_url}/clusters/other/prod");
    fails(command(&["--server", &under_another]), &["own name of team/dev", "--cluster other/prod"]).await;

    let (tenants, gateways) = (Ca::new("kubernetes"), Ca::new("company"));
    let without_domain = |server: &str, ca: &Ca, flags: &[&str]| {
        let mut command = command(&["--server", server, "--certificate-authority", text(&ca.cert)]);
        command.args(flags).env_remove("VESTIBULE_DISCOVERY_DOMAIN");
        command
    };
    for server in [&own_url, &under_another] {
        fails(without_domain(server, &tenants, &[]), &["a tenant's CA"]).await;
    }
    succeeds(without_domain("https://k8s.eu.example.test/clusters/team/dev", &gateways, &[])).await;
    succeeds(without_domain("https://k8s.eu.example.test", &tenants, &["--cluster=mine"])).await;
    succeeds(without_domain("https://k8s.example.test", &tenants, &[])).await;
}
