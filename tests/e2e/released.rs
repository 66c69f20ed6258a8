//! What users stored with the first release still works.
//!
//! The fixtures are that release's formats. If one no longer passes, mend the product and leave the fixture.

mod clusters;
mod stored;
mod values;

use std::path::Path;

use lab::{Client, Kubectl, Proxy, scratch_dir, scratch_file, virtual_cluster};

use crate::cli::{read, succeeds, text, vestibule};
use crate::support::proxy;

const NAME: &str = "api.example.test";

#[tokio::test]
async fn a_cert_dir_keeps_its_ca_and_the_kubeconfigs_that_trust_it() {
    let (api, folder) = (virtual_cluster().await, scratch_dir("state"));
    stored::cert_dir(&folder);
    let before = authority(&folder);
    let self_issuing = proxy(api).without("--tls-cert-file").without("--tls-private-key-file");
    let proxy = self_issuing.file("--cert-dir", &folder).flag(format!("--tls-san={NAME}")).start().await;
    connects(&kubeconfig(&proxy.client().url(), NAME, &folder.join("ca.crt")).await).await;
    assert_eq!(authority(&folder), before);
}

#[tokio::test]
async fn a_folder_of_certs_is_served_and_renewed_under_its_ca() {
    let folder = scratch_dir("certs");
    stored::certs(&folder, NAME);
    let (before, ca) = (authority(&folder), folder.join("ca.crt"));
    let proxy = serving(&folder).await;
    connects(&kubeconfig(&proxy.client().url(), NAME, &ca).await).await;

    succeeds(vestibule(&["certs", "--out-dir", text(&folder), "--san=new.example.test", "--force"])).await;
    assert_eq!(authority(&folder), before);
    Client::new(serving(&folder).await.port(), &ca).with_server_name("new.example.test").try_tls().await.unwrap();
}

#[tokio::test]
async fn a_kubeconfig_names_an_upstream_and_can_be_pointed_at_a_proxy() {
    let api = virtual_cluster().await;
    let stored = kubeconfig(&api.admin.url(), "localhost", &api.cluster.ca.cert).await;
    let file = scratch_file("kubeconfig", &stored.text);
    let proxy = proxy(api).file("--kubeconfig", &file).start().await;
    let server = proxy.client().url();
    let moved = succeeds(vestibule(&["kubeconfig", "--from", text(&file), "--server", &server])).await.stdout;
    assert!(moved.contains(&server) && !moved.contains(&api.admin.url()));
    connects(&Kubeconfig { text: moved, ..stored }).await;
}

struct Kubeconfig {
    text: String,
    namespace: String,
}

/// With an administrator's token, and a namespace of its own that holds one service account.
async fn kubeconfig(server: &str, server_name: &str, ca: &Path) -> Kubeconfig {
    let api = virtual_cluster().await;
    let (namespace, token) = (api.namespace().await, api.token_for_role("cluster-admin").await);
    api.service_account(&namespace, &namespace).await;
    Kubeconfig { text: stored::kubeconfig(server, server_name, ca, &namespace, &token), namespace }
}

async fn connects(Kubeconfig { text, namespace }: &Kubeconfig) {
    let accounts = Kubectl::new(scratch_file("kubeconfig", text)).run(&["get", "serviceaccounts", "-o=name"]).await;
    assert_eq!(accounts, format!("serviceaccount/{namespace}\n"));
}

async fn serving(folder: &Path) -> Proxy {
    let builder = proxy(virtual_cluster().await).file("--tls-cert-file", folder.join("tls.crt"));
    builder.file("--tls-private-key-file", folder.join("tls.key")).start().await
}

fn authority(folder: &Path) -> [String; 2] {
    ["ca.crt", "ca.key"].map(|name| read(folder.join(name)))
}
