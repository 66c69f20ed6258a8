//! An authentication file alone, as a pipeline checks it.

use std::path::Path;

use lab::{Provider, authentication_config, scratch_file};
use serde_json::json;

use super::Doctor;
use crate::cli::vestibule;
use crate::oidc::file_for;

fn doctor(file: &Path) -> Doctor {
    Doctor(vestibule(&["doctor"])).file("--authentication-config", file)
}

#[tokio::test]
async fn a_good_file_passes_with_no_kubeconfig_and_needs_no_network_if_providers_are_ignored() {
    let provider = Provider::start().await;
    let file = file_for(&provider);
    doctor(&file).flag("--ignore=provider").ends_with(0).await.has("settings", "ok", &provider.url);
    assert_eq!(provider.requests(), 0);

    let report = doctor(&file).ends_with(0).await;
    report.has("provider", "ok", "1 usable keys").has("upstream", "skipped", "there is no kubeconfig");
    provider.set_down(true);
    doctor(&file).ends_with(1).await.has("provider", "failure", &provider.url);
}

#[tokio::test]
async fn a_faulty_file_or_rule_fails_also_if_providers_are_ignored() {
    let provider = Provider::start().await;
    let mappings = json!({"username": {"expression": "claims.sub +"}});
    let faulty = authentication_config(json!([{"issuer": provider.issuer("kubernetes"), "claimMappings": mappings}]));
    for (file, words) in [
        (faulty, "jwt[0].claimMappings.username"),
        (scratch_file("empty.yaml", ""), "empty.yaml"),
        ("absent.yaml".into(), "can't be read"),
    ] {
        doctor(&file).flag("--ignore=provider").ends_with(2).await.has("settings", "failure", words);
    }
    let bad_rule = doctor(&file_for(&provider)).flag("--oidc-allow-expression=user.").ends_with(2).await;
    bad_rule.has("settings", "failure", "--oidc-allow-expression");
    doctor(&authentication_config(json!([]))).ends_with(0).await.has("settings", "warning", "lists no issuer");
}

#[tokio::test]
async fn a_kubeconfig_at_hand_counts_unless_no_cluster_is_set() {
    let provider = Provider::start().await;
    let with_kubeconfig = || {
        let mut doctor = doctor(&file_for(&provider));
        doctor.0.env("KUBECONFIG", "absent.kubeconfig");
        doctor
    };
    with_kubeconfig().ends_with(2).await.has("settings", "failure", "absent.kubeconfig");
    with_kubeconfig().flag("--no-cluster").ends_with(0).await.has("provider", "ok", &provider.url);
    let no_file = Doctor(vestibule(&["doctor", "--no-cluster"])).ends_with(2).await;
    no_file.has("settings", "failure", "add --authentication-config");
}

#[tokio::test]
async fn no_other_setting_passes_unchecked_for_lack_of_a_kubeconfig() {
    let file = file_for(&Provider::start().await);
    let doctor = |flag| doctor(&file).flag("--ignore=provider").flag(flag);
    doctor("--oidc-allow-groups=staff").ends_with(0).await;
    doctor("--client-ca-file=absent.crt").ends_with(2).await;
    doctor("--listen=127.0.0.1:9090").ends_with(2).await.has("settings", "failure", "both name port");

    let lists = scratch_file("lists.yaml", "oidcAllowExpression: user.");
    let bad_rule = doctor("--no-cluster").file("--allow-lists-file", lists).ends_with(2).await;
    bad_rule.has("settings", "failure", "--oidc-allow-expression");
}
