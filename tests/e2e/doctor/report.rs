//! Where the settings come from, and how the report looks.

use std::fs;

use lab::{Port, host_cluster, scratch_dir, scratch_file, virtual_cluster};
use serde_json::json;

use super::Doctor;
use crate::cli::vestibule;
use crate::clusters::{clusters_file, entry};
use crate::support::output;

#[tokio::test]
async fn it_reads_serves_variables_writes_no_file_and_colours_only_when_wanted() {
    let (api, home) = (virtual_cluster().await, scratch_dir("home"));
    for coloured in [false, true] {
        let mut doctor = vestibule(&["doctor", "--ignore=removed-apis"]);
        doctor.env("VESTIBULE_KUBECONFIG", api.admin.kubeconfig()).env("VESTIBULE_REVIEW_TIMEOUT", "60s");
        doctor.env("VESTIBULE_CLUSTER_DOMAINS", "a.test").env("HOME", &home).current_dir(&home);
        doctor.envs(coloured.then_some(("CLICOLOR_FORCE", "1")));
        let printed = output(doctor, b"").await;
        assert_eq!((printed.code, printed.stdout.contains('\u{1b}')), (Some(0), coloured), "{}", printed.stdout);
        for words in [&api.admin.url(), "rename it to VESTIBULE_CLUSTER_DOMAIN", "0 failed, 1 warned"] {
            assert!(printed.stdout.contains(words), "no {words:?} in: {}", printed.stdout);
        }
    }
    assert_eq!(fs::read_dir(home).unwrap().count(), 0);
}

#[tokio::test]
async fn what_would_stop_serve_is_a_finding_with_serves_exit_code() {
    let api = virtual_cluster().await;
    let stray = Doctor::of(&api.admin).flag("--host-allow-users=ci").ends_with(2).await;
    stray.has("settings", "failure", "the host fallback is off");
    let unusable = Doctor::of(&api.admin).file("--client-ca-file", scratch_file("ca.crt", "")).ends_with(2).await;
    unusable.has("settings", "failure", "holds no certificate");
    let one_port = Doctor::of(&api.admin).flag("--listen=:9090").ends_with(2).await;
    one_port.has("settings", "failure", "both name port 9090");
    let homeless = Doctor::of(&api.admin).file("--cert-dir", scratch_file("file", "").join("ca")).ends_with(2).await;
    homeless.has("settings", "failure", "can't be kept in");
}

#[tokio::test]
async fn every_cluster_of_a_file_is_checked_but_a_token_goes_to_one() {
    let (blue, green) = tokio::join!(virtual_cluster(), host_cluster());
    let (nowhere, home) = (Port::reserve(), scratch_dir("home"));
    let file = clusters_file(&[
        &entry("down", blue, json!({"pathPrefix": "/down", "upstreamUrl": format!("https://127.0.0.1:{nowhere}")})),
        &entry("blue", blue, json!({"serverNames": ["blue.test"]})),
        &entry("green", green, json!({"pathPrefix": "/green"})),
    ]);
    let file = scratch_file("clusters.yaml", file);
    let doctor =
        || Doctor(vestibule(&["doctor", "--ignore=removed-apis"])).file("--config", &file).file("--cert-dir", &home);

    let report = doctor().ends_with(3).await;
    assert_eq!(report.problems().iter().map(|finding| &finding["cluster"]).collect::<Vec<_>>(), ["down"]);
    let keyed = report.findings().iter().filter(|finding| finding["check"] == "keys");
    assert_eq!(keyed.map(|finding| &finding["cluster"]).collect::<Vec<_>>(), ["blue", "green"]);
    assert_eq!(fs::read_dir(&home).unwrap().count(), 0);

    let token = scratch_file("token", green.token_for_role("cluster-admin").await);
    let with_token = || doctor().file("--token-file", &token);
    with_token().ends_with(2).await.has("settings", "failure", "--cluster to one of: down, blue, green");
    with_token().flag("--cluster=red").ends_with(2).await.has("settings", "failure", "has no cluster");
    with_token().flag("--cluster=green").ends_with(0).await.has("token", "ok", "accepted as");
}
