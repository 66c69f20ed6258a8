//! `--host-authorization`: whom the host's RBAC lets in, as what, and what the others are told.

use futures_util::future::join_all;
use lab::{
    Kubectl, Proxy, Relay, Release, Vcluster, authentication_config, scratch_file, unique, virtual_cluster, wait_until,
};
use serde_json::json;

use super::fleet::{RBAC, Team};
use crate::cli::{fails, vestibule};
use crate::clusters::clusters_file;

const MAPS: &str = "/api/v1/namespaces/default/configmaps";

async fn reviews(gateway: &Proxy) -> f64 {
    gateway.metric("vestibule_reviews_total", &[("reviewer", "host_authorization")]).await
}

#[tokio::test]
async fn each_verb_gives_its_role_in_one_vcluster() {
    let (team, api) = (Team::new().await, virtual_cluster().await);
    let sibling = Vcluster::new(&team.vcluster.namespace, "sibling", &api.cluster, api.port());
    let _relay = sibling.install(&team.host.admin).await;
    team.grant("oidc:admin", "view").await;
    let roles =
        [("access", [403, 403, 403]), ("view", [200, 403, 403]), ("edit", [200, 201, 403]), ("admin", [200, 201, 200])];
    for (verb, _) in roles {
        team.grant(&format!("oidc:{verb}"), verb).await;
    }
    for identity in ["front-proxy", "impersonate"] {
        let gateway = team.gateway().flag(format!("--identity={identity}")).start().await;
        for (verb, codes) in roles {
            let (person, map) = (team.person(&gateway, verb), json!({"metadata": {"name": unique("map")}}));
            let read = person.get(&team.at(MAPS)).await;
            let write = person.post(&team.at(MAPS), &map).await;
            let administer = person.get(&team.at(&format!("{RBAC}/clusterroles/view"))).await;
            assert_eq!([read, write, administer].map(|reply| reply.status.as_u16()), codes, "{identity} {verb}");
            person.get(&team.at("/api")).await.expect(200);
            person.get(&format!("/clusters/{}/api", sibling.id())).await.expect_status_object(403);

            let with = |headers: [(&str, &str); 2]| {
                let request = person.get(&team.at(&format!("{RBAC}/clusterroles/view")));
                headers.into_iter().fold(request, |request, (name, value)| request.header(name, value))
            };
            let impersonated = with([("impersonate-user", "x"), ("impersonate-group", "system:vestibule:admin")]).await;
            let asserted = with([("x-remote-user", "x"), ("x-remote-group", "system:vestibule:admin")]).await;
            assert_eq!([impersonated.status, asserted.status], [codes[2]; 2], "{identity} {verb}");
        }
    }
}

#[tokio::test]
async fn no_credential_brings_a_roles_group() {
    let (team, api) = (Team::new().await, virtual_cluster().await);
    team.grant("oidc:7", "access").await;
    let mappings =
        json!({"username": {"claim": "sub", "prefix": "oidc:"}, "groups": {"claim": "groups", "prefix": "system:"}});
    let file =
        authentication_config(json!([{"issuer": team.provider.issuer("kubernetes"), "claimMappings": mappings}]));
    let gateway = team.gateway_with(&file).start().await;
    let in_group = |group| gateway.client().with_token(team.provider.token(json!({"groups": [group]})));
    in_group("other").get(&team.at("/api")).await.expect(200);
    let certified = gateway.client().with_certificate(&api.cluster.ca.client("x", &["system:vestibule:admin"]));
    for client in [in_group("vestibule:admin"), certified] {
        assert!(client.get(&team.at("/api")).await.expect_status_object(401).contains("reserved"));
    }
}

#[tokio::test]
async fn a_mapped_system_name_is_not_the_hosts_own() {
    let team = Team::new().await;
    let account = format!("system:serviceaccount:{}:ci", team.vcluster.namespace);
    team.grant(&account, "admin").await;
    team.grant("oidc:ann", "access").await;
    let mappings = json!({
        "username": {"expression": format!("claims.sub == 'job' ? '{account}' : 'oidc:' + claims.sub")},
        "groups": {"expression": "claims.sub == 'job' ? 'jobs' : 'system:masters'"},
    });
    let file =
        authentication_config(json!([{"issuer": team.provider.issuer("kubernetes"), "claimMappings": mappings}]));
    let gateway = team.gateway_with(&file).start().await;
    for name in ["job", "bob"] {
        let person = team.person(&gateway, name);
        person.get(&team.at("/api")).await.expect_status_object(403);
        assert_eq!(person.get("/clusters").await.expect(200).json()["items"], json!([]));
    }
    // Inside, the mapping holds.
    team.person(&gateway, "ann").get(&team.at(MAPS)).await.expect(200);
}

#[tokio::test]
async fn a_binding_counts_while_it_exists_and_a_known_person_costs_no_review() {
    let team = Team::new().await;
    let gateway = team.gateway().start().await;
    let (person, roles) = (team.person(&gateway, "ann"), format!("{RBAC}/clusterroles/view"));
    person.get(&team.at("/api")).await.expect(403);
    let admin = team.grant("oidc:ann", "admin").await;
    let view = team.grant("oidc:ann", "view").await;
    team.until_status(&person, &roles, 200).await;

    let before = reviews(&gateway).await;
    for id in 0..100 {
        let token = team.provider.token(json!({"sub": "ann", "jti": id.to_string()}));
        gateway.client().with_token(token).get(&team.at("/api")).await.expect(200);
    }
    assert!(reviews(&gateway).await - before < 20.0);

    team.host.admin.delete(&admin).await.expect(200);
    team.until_status(&person, &roles, 403).await;
    person.get(&team.at(MAPS)).await.expect(200);
    team.host.admin.delete(&view).await.expect(200);
    team.until_status(&person, "/api", 403).await;
}

#[tokio::test]
async fn host_users_need_a_binding_under_their_own_name_and_allow_lists_must_agree() {
    let team = Team::new().await;
    let (own, other) = (&team.vcluster.namespace, &team.host.namespace().await);
    let mut tokens = Vec::new();
    for namespace in [own, other] {
        team.host.service_account(namespace, "ci").await;
        tokens.push(team.host.token(namespace, "ci").await);
    }
    tokens.extend(
        [json!({"groups": ["a"]}), json!({}), json!({"sub": "8", "groups": ["a"]})].map(|it| team.provider.token(it)),
    );
    team.grant(&format!("system:serviceaccount:{other}:ci"), "view").await;
    team.grant("oidc:7", "view").await;
    for (flags, codes) in [
        (&[][..], [403, 200, 200, 200, 403]),
        (
            &["--host-allow-groups=system:serviceaccounts:{namespace}", "--oidc-allow-groups=oidc:a"],
            [403, 403, 200, 403, 403],
        ),
    ] {
        let gateway = team.gateway().flags(flags.iter().copied()).start().await;
        for (token, code) in tokens.iter().zip(codes) {
            gateway.client().with_token(token).get(&team.at(MAPS)).await.expect(code);
        }
    }
}

#[tokio::test]
async fn the_last_answer_stands_while_the_host_is_down() {
    let team = Team::new().await;
    team.grant("oidc:known", "view").await;
    team.grant("oidc:new", "view").await;
    let host = Relay::to(team.host.port()).await;
    let gateway = team.gateway().file("--discovery-kubeconfig", team.host.admin.with_port(host.port()).kubeconfig());
    let gateway = gateway.start().await;
    let [known, new] = ["known", "new"].map(|name| team.person(&gateway, name));
    known.get(&team.at(MAPS)).await.expect(200);

    host.refuse();
    // Three checks take longer than an answer is used for otherwise.
    let failed = [("reviewer", "host_authorization"), ("result", "failed")];
    wait_until("three failed checks", || async {
        known.get(&team.at(MAPS)).await.expect(200);
        gateway.metric("vestibule_reviews_total", &failed).await >= 3.0
    })
    .await;
    new.get(&team.at(MAPS)).await.expect_status_object(503);
    host.resume();
    team.until_status(&new, MAPS, 200).await;
}

#[tokio::test]
async fn an_answer_does_not_pass_to_a_new_vcluster_of_the_same_name() {
    let team = Team::new().await;
    team.grant("oidc:ann", "admin").await;
    // The host stops answering reviews, so that the last answer would stand.
    let (account, reviewing) = (unique("gateway"), unique("reviewing"));
    let user = format!("system:serviceaccount:default:{account}");
    team.host.service_account("default", &account).await;
    team.host.grant(&user, json!([{"apiGroups": [""], "resources": ["services", "secrets"], "verbs": ["*"]}])).await;
    let rules =
        json!([{"apiGroups": ["authorization.k8s.io"], "resources": ["subjectaccessreviews"], "verbs": ["create"]}]);
    team.host
        .admin
        .create(&format!("{RBAC}/clusterroles"), &json!({"metadata": {"name": reviewing}, "rules": rules}))
        .await;
    team.host.bind(&reviewing, &user).await;
    let kubeconfig = team.host.client().with_token(team.host.token("default", &account).await).kubeconfig();
    let gateway = team.gateway().file("--discovery-kubeconfig", &kubeconfig).start().await;
    let person = team.person(&gateway, "ann");
    person.get(&team.at(MAPS)).await.expect(200);

    team.host.admin.delete(&format!("{RBAC}/clusterroles/{reviewing}")).await.expect(200);
    team.until_status(&team.person(&gateway, "stranger"), MAPS, 503).await;
    person.get(&team.at(MAPS)).await.expect(200);
    team.host.admin.delete(&team.vcluster.path("services/vc")).await.expect(200);
    team.until_status(&person, MAPS, 404).await;
    for secret in ["secrets/vc-vc", "secrets/vc-certs"] {
        team.host.admin.delete(&team.vcluster.path(secret)).await.expect(200);
    }
    let Team { host, vcluster, relay, .. } = team;
    drop(relay);
    let (_relay, path) = (vcluster.install(&host.admin).await, format!("/clusters/{}{MAPS}", vcluster.id()));
    let admin = gateway.client().with_certificate(&virtual_cluster().await.cluster.admin);
    wait_until("the new vcluster", || async { admin.get(&path).await.status == 200 }).await;
    person.get(&path).await.expect_status_object(503);

    let mut doctor = vestibule(&["doctor", "--discover-vclusters", "--host-authorization", "-o", "host-rbac"]);
    doctor.arg("--discovery-kubeconfig").arg(&kubeconfig).arg(format!("--discovery-namespaces={}", vcluster.namespace));
    doctor.arg("--cert-dir").arg(lab::scratch_dir("state"));
    let doctor = crate::support::output(doctor, b"").await;
    assert!(doctor.stderr.contains("the host forbids the proxy to create subjectaccessreviews"), "{}", doctor.stderr);
    assert!(doctor.stdout.contains("subjectaccessreviews"), "{}", doctor.stdout);
}

#[tokio::test]
async fn strangers_are_throttled_and_hold_up_nobody_who_is_at_work() {
    let team = Team::new().await;
    team.grant("oidc:ann", "admin").await;
    let gateway = team.gateway().flag("--max-review-rate=1").start().await;
    let person = team.person(&gateway, "ann");
    person.get(&team.at(MAPS)).await.expect(200);
    let confirmed = [("reviewer", "host_authorization"), ("result", "accepted")];
    wait_until("two more checks of the known person", || async {
        let strangers = (0..20).map(|_| team.person(&gateway, &unique("stranger")).get(&team.at(MAPS)).send());
        let replies = join_all(strangers).await;
        assert!(replies.iter().all(|reply| matches!(reply.status.as_u16(), 403 | 429)), "{replies:?}");
        assert!(replies.iter().any(|reply| reply.status == 429));
        person.get(&team.at(MAPS)).await.expect(200);
        gateway.metric("vestibule_reviews_total", &confirmed).await >= 3.0
    })
    .await;
}

#[tokio::test]
async fn kubectl_prints_why_somebody_may_not_enter() {
    let team = Team::new().await;
    let gateway = team.gateway().flag("--oidc-allow-expression=user.username != 'oidc:barred'").start().await;
    let manifest = scratch_file(
        "map.json",
        json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "a"}}).to_string(),
    );
    for (name, reason) in [("ann", "but the host grants you no access"), ("barred", "not allowed into this cluster")] {
        let person = team.person(&gateway, name);
        let server = format!("--server={}{}", person.url(), team.at(""));
        for release in [Release::Current, Release::V1_23] {
            for command in [&["get", "pods"][..], &["apply", "-f", manifest.to_str().unwrap()], &["api-resources"]] {
                let kubectl = Kubectl::new(person.kubeconfig()).release(release);
                let told = kubectl.output(&[&[server.as_str()], command].concat(), b"").await.stderr;
                println!("{release:?} {command:?}\n{told}");
                assert!(told.contains(reason) && !told.contains("must be logged in"), "{command:?}: {told}");
            }
        }
    }
}

#[tokio::test]
async fn the_flag_is_no_rule_where_it_does_not_apply() {
    fails(vestibule(&["serve", "--host-authorization"]), &["add --discover-vclusters"]).await;
    let team = Team::new().await;
    let listed = clusters_file(&[&json!({"name": "a", "kubeconfig": "a", "pathPrefix": "/a"})]);
    let elsewhere = virtual_cluster().await.admin.kubeconfig();
    for (flag, words) in [
        (format!("--host-kubeconfig={}", elsewhere.display()), "the users of another API server"),
        (format!("--config={}", scratch_file("clusters.yaml", listed).display()), "no rule says who may enter"),
        ("--identity=passthrough".into(), "--host-authorization can't work with"),
    ] {
        let gateway = team.gateway().flag(flag).spawn();
        assert_eq!(gateway.process.wait().await.code(), Some(2));
        assert!(gateway.log().contains(words), "{}", gateway.log());
    }
}
