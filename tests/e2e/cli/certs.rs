//! `vestibule certs`, and `serve` issuing for itself under vcluster's CA.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;
use std::process::Command;

use lab::{Ca, Client, Kubectl, Pair, Proxy, scratch_dir, scratch_file, virtual_cluster, wait_until};
use rcgen::{BasicConstraints, IsCa};

use super::keys::kubeadm_ca;
use super::{fails, mode, read, succeeds, text, vestibule};
use crate::support::proxy;

#[tokio::test]
async fn kubectl_trusts_the_issued_pair_for_each_name_and_no_other() {
    let directory = scratch_dir("certs").join("new/deeper");
    succeeds(certs(&directory, &["api.example.test.", "*.wild.test,192.0.2.7"])).await;
    assert_eq!(contents(&directory).into_keys().collect::<Vec<_>>(), ["ca.crt", "ca.key", "tls.crt", "tls.key"]);
    assert_eq!(["ca.key", "tls.key", "tls.crt"].map(|name| mode(directory.join(name))), [0o600, 0o600, 0o644]);
    let key = rcgen::KeyPair::from_pem(&read(directory.join("tls.key"))).unwrap();
    assert_eq!(key.algorithm(), &rcgen::PKCS_ECDSA_P256_SHA256);

    let (proxy, client) = serving(&directory, &directory.join("ca.crt")).await;
    assert_eq!(client.with_server_name("api.example.test").kubectl().run(GET).await, GOT);
    for (name, valid) in [("a.wild.test", true), ("192.0.2.7", true), ("localhost", true), ("other.test", false)] {
        assert_eq!(client.with_server_name(name).try_tls().await.is_ok(), valid, "{name}: {}", proxy.log());
    }
}

#[tokio::test]
async fn nothing_is_replaced_unasked_and_the_ca_never() {
    let directory = scratch_dir("certs");
    succeeds(certs(&directory, &["a.test"])).await;
    let first = contents(&directory);
    fails(certs(&directory, &["b.test"]), &["tls.key", "--force"]).await;
    let other = Ca::new("other");
    let under_other = ["b.test", "--force", "--ca-cert-file", text(&other.cert), "--ca-key-file", text(&other.key)];
    fails(certs(&directory, &under_other), &["another CA"]).await;
    assert_eq!(contents(&directory), first);

    succeeds(certs(&directory, &["b.test", "--force"])).await;
    let second = contents(&directory);
    let changed: Vec<_> = second.keys().filter(|name| first[*name] != second[*name]).collect();
    assert_eq!(changed, ["tls.crt", "tls.key"]);
    let (_proxy, client) = serving(&directory, &directory.join("ca.crt")).await;
    client.with_server_name("b.test").try_tls().await.unwrap();

    fs::remove_file(directory.join("ca.key")).unwrap();
    fails(certs(&directory, &["c.test", "--force"]), &["only one of ca.crt and ca.key"]).await;
    assert_eq!(read(directory.join("ca.crt")), first["ca.crt"]);
}

#[tokio::test]
async fn an_existing_ca_is_used_and_its_key_is_not_copied() {
    let root = Ca::new("root");
    let intermediate = root.client_with("intermediate", &[], |params| {
        params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        params.extended_key_usages.clear();
    });
    let kubeadm = kubeadm_ca();
    for (Pair { cert, key }, trusted) in [(&kubeadm, &kubeadm.cert), (&intermediate, &root.cert)] {
        let (directory, both) = (scratch_dir("certs"), scratch_file("both.pem", read(key) + &read(cert)));
        succeeds(certs(&directory, &["a.test", "--ca-cert-file", text(&both), "--ca-key-file", text(&both)])).await;
        assert_eq!(contents(&directory).into_keys().collect::<Vec<_>>(), ["ca.crt", "tls.crt", "tls.key"]);
        assert_eq!(read(directory.join("ca.crt")), read(cert));
        let (_proxy, client) = serving(&directory, trusted).await;
        assert_eq!(client.with_server_name("a.test").kubectl().run(GET).await, GOT);
    }
}

#[tokio::test]
async fn bad_input_writes_nothing() {
    let (directory, ca) = (scratch_dir("certs").join("new"), Ca::new("ca"));
    let leaf = ca.serving(&["a.test"]);
    fails(certs(&directory, &["https://a.test:443"]), &["--san", "without scheme or port"]).await;
    fails(certs(&directory, &["a.test", "--ca-cert-file", text(&ca.cert)]), &["--ca-key-file"]).await;
    let repeating =
        ca.client_with("ca", &["a", "b"], |params| params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained));
    for (cert, key, problem) in [
        (&leaf.cert, &leaf.key, "is not a CA"),
        (&ca.cert, &leaf.key, "does not match"),
        (&repeating.cert, &repeating.key, "repeats an attribute"),
    ] {
        fails(certs(&directory, &["a.test", "--ca-cert-file", text(cert), "--ca-key-file", text(key)]), &[problem])
            .await;
    }
    assert!(!directory.exists());
}

#[test]
fn all_files_are_written_though_nobody_reads_the_messages() {
    let (directory, (reader, writer)) = (scratch_dir("certs"), std::io::pipe().unwrap());
    drop(reader);
    assert!(certs(&directory, &["a.test"]).stderr(writer).status().unwrap().success());
    assert_eq!(contents(&directory).len(), 4);
}

#[tokio::test]
async fn under_vclusters_ca_a_kubeconfig_needs_only_a_new_server_and_a_new_ca_is_followed() {
    let api = virtual_cluster().await;
    let (old, new, mounted) = (kubeadm_ca(), kubeadm_ca(), scratch_dir("mount").join("data"));
    let mount = |ca: &Pair| {
        let version = scratch_dir("version");
        fs::copy(&ca.cert, version.join("server-ca.crt")).unwrap();
        fs::copy(&ca.key, version.join("server-ca.key")).unwrap();
        std::os::unix::fs::symlink(version, mounted.with_extension("next")).unwrap();
        fs::rename(mounted.with_extension("next"), &mounted).unwrap();
    };
    mount(&old);
    let proxy = proxy(api).without("--tls-cert-file").without("--tls-private-key-file").flag("--tls-san=vc.test.");
    let proxy = proxy.file("--tls-ca-cert-file", mounted.join("server-ca.crt"));
    let proxy = proxy.file("--tls-ca-key-file", mounted.join("server-ca.key")).start().await;

    let client = |ca: &Pair, port| Client::new(port, &ca.cert).with_certificate(&api.cluster.admin);
    let existing = read(client(&old, api.port()).kubeconfig());
    let edited = existing.replace(&api.admin.url(), &proxy.client().url());
    let kubectl = Kubectl::new(scratch_file("kubeconfig", edited));
    assert_eq!(kubectl.run(GET).await, GOT);
    assert_eq!(client(&old, proxy.port()).with_server_name("vc.test").kubectl().run(GET).await, GOT);

    mount(&new);
    let renewed = client(&new, proxy.port()).with_server_name("vc.test");
    wait_until("certificate of the new CA", || async { renewed.try_tls().await.is_ok() }).await;
    assert_eq!(renewed.kubectl().run(GET).await, GOT);
    assert!(kubectl.output(GET, b"").await.stderr.contains("unknown authority"));
}

const GET: &[&str] = &["get", "--raw", "/livez/ping"];
const GOT: &str = "ok";

fn certs(directory: &Path, names_and_flags: &[&str]) -> Command {
    vestibule(&[&["certs", "--out-dir", text(directory), "--san"], names_and_flags].concat())
}

/// A proxy that serves the directory's pair, and an administrator who trusts `ca`.
async fn serving(directory: &Path, ca: &Path) -> (Proxy, Client) {
    let api = virtual_cluster().await;
    let proxy = proxy(api).file("--tls-cert-file", directory.join("tls.crt"));
    let proxy = proxy.file("--tls-private-key-file", directory.join("tls.key")).start().await;
    let client = Client::new(proxy.port(), ca).with_certificate(&api.cluster.admin);
    (proxy, client)
}

fn contents(directory: &Path) -> BTreeMap<String, String> {
    let entries = fs::read_dir(directory).unwrap().map(Result::unwrap);
    entries.map(|entry| (entry.file_name().into_string().unwrap(), read(entry.path()))).collect()
}
