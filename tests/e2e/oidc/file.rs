//! The file: edits to it, the names that it may yield, and what a refusal says.

use std::fs;

use lab::{Provider, authentication_config, scratch_file, virtual_cluster, wait_until};
use serde_json::{Value, json};

use super::{authenticator, file_for, start, username};
use crate::cli::{fails, read, text, vestibule};
use crate::support::{output, proxy};

#[tokio::test]
async fn an_edit_ends_cached_verdicts_and_a_bad_one_keeps_the_last_good_file() {
    let provider = Provider::start().await;
    let (file, token) = (file_for(&provider), provider.token(json!({})));
    let (proxy, first) = (start(&file).await, read(&file));
    assert_eq!(username(&proxy, &token).await.as_deref(), Ok("oidc:7"));

    fs::write(&file, first.replace("\"prefix\"", "\"prefx\"")).unwrap();
    let line = proxy.log_line("prefx").await;
    assert!(line.contains("jwt[0].claimMappings.username") && line.contains("last good one"), "{line}");
    assert_eq!(username(&proxy, &provider.token(json!({"sub": "8"}))).await.as_deref(), Ok("oidc:8"));

    let mut unreachable = authenticator(&provider);
    unreachable["issuer"]["discoveryURL"] = json!(format!("{}/typo", provider.url));
    fs::copy(authentication_config(json!([unreachable])), &file).unwrap();
    proxy.log_line("gives no keys yet").await;
    assert_eq!(username(&proxy, &provider.token(json!({"sub": "9"}))).await.as_deref(), Ok("oidc:9"));

    // The keys outlive the edit.
    provider.set_down(true);
    let utf_16 = format!("\u{feff}{}", first.replace("oidc:", "sso:"));
    fs::write(&file, utf_16.encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>()).unwrap();
    wait_until("the new prefix", || async { username(&proxy, &token).await.as_deref() == Ok("sso:7") }).await;
}

#[tokio::test]
async fn a_reserved_name_must_be_written_in_the_file() {
    let provider = Provider::start().await;
    let as_sent = json!({"claim": "groups", "prefix": ""});
    let admins = json!({"expression": "dyn(claims.groups).map(g, g == 'admins' ? 'system:masters' : g)"});
    let stripped = json!({"expression": "dyn(claims.groups).map(g, g.replace('system:', ''))"});
    let formatted = json!({"expression": "claims.groups + dyn(claims.groups).map(g, 'system:%s'.format([g]))"});
    for (groups, verdicts) in [
        (as_sent, &[("a", true), ("system:authenticated", true), ("system:masters", false), ("host:a", false)][..]),
        (admins, &[("admins", true), ("system:masters", false), ("system:nodes", false), ("outer/a", false)]),
        (formatted, &[("a", true), ("system:a", false)]),
        (stripped, &[("system:masters", true), ("syssystem:tem:masters", false)]),
        (json!({"claim": "groups", "prefix": "system:"}), &[("masters", true)]),
        (json!({"claim": "groups", "prefix": "sys"}), &[("tem:masters", false)]),
    ] {
        let mut item = authenticator(&provider);
        item["claimMappings"] = json!({"username": {"claim": "sub", "prefix": ""}, "groups": groups});
        let proxy = proxy(virtual_cluster().await).flag("--host-prefix=outer/");
        let proxy = proxy.file("--authentication-config", authentication_config(json!([item]))).start().await;
        for (group, is_accepted) in verdicts {
            let verdict = username(&proxy, &provider.token(json!({"groups": [group]}))).await;
            assert_eq!(verdict, if *is_accepted { Ok("7".into()) } else { Err(401) }, "{groups} {group}");
        }
        let account = provider.token(json!({"sub": "system:serviceaccount:kube-system:default", "groups": []}));
        assert_eq!(username(&proxy, &account).await, Err(401));
        proxy.log_line("reserved_name").await;
    }
}

#[tokio::test]
async fn the_log_and_doctor_name_the_rule_that_failed() {
    let (api, provider) = (virtual_cluster().await, Provider::start().await);
    let mut item = authenticator(&provider);
    item["claimValidationRules"] =
        json!([{"expression": "true"}, {"expression": "has(claims.team)", "message": "only members of a team"}]);
    let file = authentication_config(json!([item]));
    let proxy = proxy(api).flag("--log-format=json").file("--authentication-config", &file).start().await;
    let (token, cause) = (provider.token(json!({"sub": "a\nb"})), "jwt[0].claimValidationRules[1]: only members");
    let told = proxy.client().with_token(&token).self_review().await.expect_status_object(401);
    assert!(!told.contains("team"), "{told}");
    let line: Value = serde_json::from_str(&proxy.log_line(cause).await).unwrap();
    assert_eq!((&line["unverified_issuer"], &line["unverified_subject"]), (&json!(provider.url), &json!("a\nb")));
    assert!(token.split('.').all(|part| !proxy.log().contains(part)));

    let overage =
        json!({"team": 1, "_claim_names": {"groups": "a"}, "_claim_sources": {"a": {"endpoint": provider.url}}});
    for (token, code, words) in [
        (token, 4, cause),
        (provider.token(overage), 4, "is distributed"),
        (provider.token(json!({"team": 1})), 0, "accepted as \"oidc:7\""),
    ] {
        let mut doctor = vestibule(&["doctor", "--token-file=-", "--authentication-config", text(&file)]);
        doctor.arg("--kubeconfig").arg(api.admin.kubeconfig()).arg("--review-timeout=60s");
        let report = output(doctor, token.as_bytes()).await;
        assert!(report.stdout.contains(words) && report.stdout.contains("1 usable keys"), "{}", report.stdout);
        assert_eq!(report.code, Some(code), "{}", report.stdout);
    }
}

#[tokio::test]
async fn the_anonymous_section_decides_which_paths_need_no_credential() {
    let statuses = async |anonymous: &str| {
        let head = "apiVersion: apiserver.config.k8s.io/v1beta1\nkind: AuthenticationConfiguration";
        let proxy = start(&scratch_file("anonymous.yaml", format!("{head}\nanonymous: {anonymous}"))).await;
        let client = proxy.client();
        [client.get("/livez").await.status, client.get("/version").await.status, client.get("/api").await.status]
    };
    assert_eq!(statuses("{enabled: false}").await, [401, 401, 401]);
    assert_eq!(statuses("{enabled: true, conditions: [{path: /livez}]}").await, [200, 401, 401]);
    assert_eq!(statuses("{enabled: true}").await, [200, 200, 403]);
}

#[tokio::test]
async fn settings_that_can_not_work_stop_the_start() {
    let (api, provider) = (virtual_cluster().await, Provider::start().await);
    let file = format!("--authentication-config={}", text(&file_for(&provider)));
    let lists = |content: &str| format!("--allow-lists-file={}", text(&lab::scratch_file("lists.yaml", content)));
    for (flags, cause) in [
        (&[&file, "--identity=passthrough"][..], "can't work with --identity=passthrough"),
        (&[&file, "--oidc-allow-expression=cluster.ns == 'a'"], "cluster has no field \"ns\""),
        (&[&file, "--oidc-allow-expression="], "--oidc-allow-expression: is not valid CEL"),
        (&[&file, "--oidc-allow-groups={namespace}-{name}"], "put a colon"),
        (&["--oidc-allow-groups=a"], "without --authentication-config"),
        (&[&file, &lists("oidcAllowExpression:")], "oidcAllowExpression is blank"),
        (&[&file, &lists("oidcAllowExpression: a.(")], "--oidc-allow-expression"),
        (&[&file, &lists("oidcAllowGroups: [a]"), "--oidc-allow-groups=b"], "which is set too"),
        (&["--authentication-config=/absent.yaml"], "can't be read"),
    ] {
        let mut serve = vestibule(&["serve", "--listen=127.0.0.1:0", "--admin-listen=127.0.0.1:0"]);
        serve.arg("--kubeconfig").arg(api.admin.kubeconfig()).arg("--cert-dir").arg(lab::scratch_dir("state"));
        serve.args(flags);
        fails(serve, &[cause]).await;
    }
}
