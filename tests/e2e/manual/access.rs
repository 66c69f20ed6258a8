//! Host tokens, and the file of allow lists. The gateway's guide grants, lists, revokes and audits.

use lab::{Provider, host_cluster, scratch_file, virtual_cluster};
use serde_json::json;

use super::page::{blocks, examples};
use super::release::{Release, subject_of};
use crate::oidc::file_for;
use crate::support::proxy;

const PAGE: &str = "docs/access.md";

#[tokio::test]
async fn an_account_of_the_host_arrives_under_the_name_that_the_page_binds() {
    let [turn_on, grant] = blocks(PAGE);
    let (host, release) = tokio::join!(host_cluster(), Release::install(&[]));
    let elsewhere = host.namespace().await;
    let account_in = async |namespace: &str| {
        host.service_account(namespace, "ci").await;
        release.client.with_token(host.token(namespace, "ci").await)
    };

    release.run(turn_on).await;
    release.run(grant).await;

    let _running = release.start_pod().await;
    let user = account_in(&release.namespace).await.whoami().await.unwrap();
    assert_eq!(user["username"], subject_of("ci").await);
    assert_eq!(account_in(&elsewhere).await.whoami().await, Err(403));
}

#[tokio::test]
async fn the_example_of_allow_lists_admits_only_whom_it_names() {
    let [lists] = examples(PAGE);
    let (host, api, provider) = tokio::join!(host_cluster(), virtual_cluster(), Provider::start());
    let proxy = proxy(api)
        .file("--authentication-config", file_for(&provider))
        .file("--host-kubeconfig", host.admin.kubeconfig())
        .file("--allow-lists-file", scratch_file("allow-lists.yaml", lists))
        .start()
        .await;
    let whoami = async |token| proxy.client().with_token(token).whoami().await;

    assert_eq!(whoami(provider.token(json!({"on_call": true}))).await.unwrap()["username"], "oidc:7");
    assert_eq!(whoami(provider.token(json!({}))).await, Err(403));
    assert_eq!(whoami(host.token_for_role("cluster-admin").await).await, Err(403));
}
