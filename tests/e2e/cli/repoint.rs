//! `vestibule kubeconfig --from`

use std::fs;
use std::path::Path;

use lab::{Ca, Kubectl, Output, scratch_dir, scratch_file, virtual_cluster};
use serde_json::{Value, json};

use super::kubeconfig::WHOAMI;
use super::{fails, mode, read, succeeds, text, vestibule};
use crate::support::proxy;

const NEW: &str = "https://proxy.test";
const EXISTING: &str = r#"# Zoë's clusters
apiVersion: v1
kind: Config
current-context: blue
clusters:
- name: green
  cluster: {server: 'https://green.test', certificate-authority: pki/ca.crt}  # on one line
- name: blue
  cluster:
    server: "https://blue.test"   # the old address
    certificate-authority: pki/ca.crt # relative
    extensions: [{name: note, extension: {octal: 0755, answer: no}}]
contexts:
- {name: green, context: {cluster: green, user: plugin}}
- {name: blue, context: {cluster: blue, user: admin, namespace: apps}}
users:
- name: admin
  user:
    client-certificate: pki/admin.crt
    client-key: ./pki/admin.key
- name: plugin
  user: {exec: {apiVersion: client.authentication.k8s.io/v1beta1, command: bin/login}}
- name: on-path
  user: {exec: {apiVersion: client.authentication.k8s.io/v1beta1, command: login}}
- name: file
  user:
    tokenFile: token
"#;

#[tokio::test]
async fn in_place_nothing_but_the_server_changes() {
    for (context, old) in [("blue", r#""https://blue.test""#), ("green", "'https://green.test'")] {
        for existing in [EXISTING.to_owned(), EXISTING.replace('\n', "\r\n"), format!("---\n{EXISTING}---\n")] {
            let file = scratch_file("config", &existing);
            let again = ["kubeconfig", "--server", NEW, "--from", text(&file), "-o", text(&file)];
            fails(vestibule(&again), &["--force"]).await;
            repoint(&file, &["-o", text(&file), "--force", "--context", context]).await;
            assert_eq!(read(&file), existing.replace(old, &format!("{NEW:?}")));
            assert_eq!(mode(&file), 0o600);
        }
    }
}

#[tokio::test]
async fn saved_elsewhere_its_relative_paths_still_work() {
    let api = virtual_cluster().await;
    let (proxy, file) = (proxy(api).start().await, scratch_file("config", EXISTING));
    let (home, cluster) = (file.parent().unwrap(), &api.cluster);
    fs::create_dir(home.join("pki")).unwrap();
    for (from, to) in
        [(&cluster.ca.cert, "ca.crt"), (&cluster.admin.cert, "admin.crt"), (&cluster.admin.key, "admin.key")]
    {
        fs::copy(from, home.join("pki").join(to)).unwrap();
    }
    let moved = scratch_dir("elsewhere").join("config");
    let mut command =
        vestibule(&["kubeconfig", "--server", &proxy.client().url(), "--from=config", "-o", text(&moved)]);
    command.current_dir(home);
    succeeds(command).await;

    assert_eq!(Kubectl::new(&moved).run(WHOAMI).await, "admin");
    let (written, home) = (read(&moved), fs::canonicalize(home).unwrap());
    for kept in ["# Zoë's", "# on one line", "# the old address", "# relative", "octal: 0755", "command: login}"] {
        assert!(written.contains(kept), "no {kept:?} in: {written}");
    }
    for path in ["bin/login", "token"] {
        assert!(written.contains(text(&home.join(path))), "{written}");
    }
    assert_eq!(read(&file), EXISTING);
}

#[tokio::test]
async fn a_new_authority_and_name_are_added_in_every_layout() {
    let ca = Ca::new("new");
    let rest = "current-context: c # kept\ncontexts: [{name: c, context: {cluster: c}}]\n";
    let layouts = [
        format!("{rest}clusters:\n- cluster:\n    insecure-skip-tls-verify: true\n    server: old\n  name: c\n"),
        format!("{rest}clusters:\n- name: c\n  cluster:\n    server: old\n    certificate-authority: a.crt"),
        format!("{rest}clusters: [{{name: c, cluster: {{server: old, certificate-authority-data: b2xk}}}}]\n"),
        read(lab::Client::new(1, "a.crt").kubeconfig()),
    ];
    let flags = ["--certificate-authority", text(&ca.cert), "--tls-server-name=inner.test"];
    for existing in layouts {
        let Output { stdout, stderr, .. } = repoint(&scratch_file("config", &existing), &flags).await;
        assert_eq!((stdout.contains("# kept"), stderr.as_str()), (existing.contains("# kept"), ""), "{stdout}");
        let view = Kubectl::new(scratch_file("config", stdout)).run(&["config", "view", "-o", "json"]).await;
        let expected =
            json!({"server": NEW, "tls-server-name": "inner.test", "certificate-authority-data": "DATA+OMITTED"});
        assert_eq!(serde_json::from_str::<Value>(&view).unwrap()["clusters"][0]["cluster"], expected);
    }
}

#[tokio::test]
async fn the_systems_cas_can_take_the_place_of_the_old_one() {
    let embedded = EXISTING.replace("certificate-authority: pki/ca.crt # relative", "certificate-authority-data: b2xk");
    for existing in [EXISTING, &embedded] {
        let printed = repoint(&scratch_file("config", existing), &["--system-ca"]).await.stdout;
        let view = Kubectl::new(scratch_file("config", printed)).run(&["config", "view", "--minify"]).await;
        assert!(view.contains(NEW) && !view.contains("certificate-authority"), "{view}");
    }
}

#[tokio::test]
async fn a_cluster_that_shares_the_server_by_an_anchor_keeps_it() {
    let existing = "current-context: a\ncontexts: [{name: a, context: {cluster: a}}]\nclusters:\n\
                    - {name: a, cluster: &both {server: old}}\n- {name: b, cluster: *both}\n";
    let printed = repoint(&scratch_file("config", existing), &[]).await;
    let clusters = serde_saphyr::from_str::<Value>(&printed.stdout).unwrap()["clusters"].take();
    assert_eq!([&clusters[0]["cluster"]["server"], &clusters[1]["cluster"]["server"]], [NEW, "old"]);
    assert!(printed.stderr.contains("not its comments"), "{}", printed.stderr);
}

#[tokio::test]
async fn an_unknown_context_gets_the_known_ones() {
    let file = scratch_file("config", EXISTING);
    fails(vestibule(&["kubeconfig", "--server", NEW, "--from", text(&file), "--context=red"]), &["green, blue"]).await;
}

async fn repoint(from: &Path, flags: &[&str]) -> Output {
    succeeds(vestibule(&[&["kubeconfig", "--server", NEW, "--from", text(from)], flags].concat())).await
}
