//! Files as editors, Windows and other tools save them work like clean ones.

use std::fs;

use lab::{Identity, Kubectl, scratch_dir, virtual_cluster};
use rcgen::KeyPair;

use super::keys::{pkcs1, sec1};
use super::kubeconfig::WHOAMI;
use super::{read, succeeds, text, vestibule};
use crate::clusters::serve_file;
use crate::support::proxy;

type Saving = fn(&str) -> Vec<u8>;

const SAVINGS: [(&str, Saving); 6] = [
    ("CRLF", |text| text.replace('\n', "\r\n").into()),
    ("a byte order mark", |text| format!("\u{feff}{text}").into()),
    ("no final newline", |text| text.trim_end().into()),
    ("blank lines and spaces", |text| format!("\n{}\n\n", text.replace('\n', "  \n")).into()),
    ("comments", |text| format!("# from the wiki\n{text}# the end\n").into()),
    ("UTF-16", |text| {
        format!("\u{feff}{}", text.replace('\n', "\r\n")).encode_utf16().flat_map(u16::to_le_bytes).collect()
    }),
];

#[tokio::test]
async fn every_kind_of_file_works_however_it_was_saved() {
    let api = virtual_cluster().await;
    let (cluster, token) = (&api.cluster, api.token_for_role("cluster-admin").await);
    let clusters = "apiVersion: vestibule/v1\nclusters:\n- name: a\n  kubeconfig: kubeconfig\n  clientCaFile: ca.crt\n  \
                    proxyClientCertFile: proxy.crt\n  proxyClientKeyFile: proxy.key\n  serviceAccountKeyFile: [sa.pub]\n";
    let kubeconfig = format!(
        "current-context: a\ncontexts:\n- name: a\n  context: {{cluster: a, user: a}}\nusers:\n- name: a\n  user:\n    \
         tokenFile: token\nclusters:\n- name: a\n  cluster:\n    certificate-authority: ca.crt\n    server: {}\n",
        api.admin.url()
    );
    let files = [
        ("clusters.yaml", clusters.to_owned()),
        ("kubeconfig", kubeconfig),
        ("token", format!("{token}\n")),
        ("ca.crt", read(&cluster.ca.cert)),
        ("sa.pub", read(&cluster.signing_key.public)),
        ("tls.crt", read(&cluster.serving.cert)),
        ("tls.key", read(&cluster.serving.key)),
        ("proxy.crt", read(&cluster.front_proxy.cert)),
        ("proxy.key", read(&cluster.front_proxy.key)),
    ];
    for (saving, save) in SAVINGS {
        let directory = scratch_dir("saved");
        let at = |name| directory.join(name);
        files.iter().for_each(|(name, clean)| fs::write(at(*name), save(clean)).unwrap());
        let proxy = serve_file(cluster, &at("clusters.yaml")).file("--tls-cert-file", at("tls.crt"));
        let proxy = proxy.file("--tls-private-key-file", at("tls.key")).start().await;
        assert_eq!(proxy.client().with_certificate(&cluster.admin).whoami().await.unwrap()["username"], "admin");

        let mut write = vestibule(&["kubeconfig", "--server", &proxy.client().url(), "-o", text(&at("new"))]);
        write.args(["--token-file", text(&at("token")), "--certificate-authority", text(&at("ca.crt"))]);
        succeeds(write).await;
        assert!(Kubectl::new(at("new")).run(WHOAMI).await.starts_with("system:serviceaccount:"), "{saving}");

        let repointed =
            succeeds(vestibule(&["kubeconfig", "--server=https://a.test", "--from", text(&at("kubeconfig"))]));
        let repointed = repointed.await;
        assert!(repointed.stdout.contains("server: \"https://a.test\"") && repointed.stderr.is_empty(), "{saving}");
    }
}

#[tokio::test]
async fn keys_work_as_pkcs1_and_sec1_as_they_do_as_pkcs8() {
    let api = virtual_cluster().await;
    let cluster = &api.cluster;
    let parsed = |path| KeyPair::from_pem(&read(path)).unwrap();
    let mut admin = cluster.admin.clone();
    admin.key = sec1(&parsed(&cluster.admin.key));
    let token = api.token_for_role("cluster-admin").await;
    for identity in [Identity::FrontProxy, Identity::Impersonate] {
        let mut proxy = proxy(api)
            .identity(identity)
            .file("--tls-private-key-file", sec1(&parsed(&cluster.serving.key)))
            .file("--service-account-key-file", pkcs1(&parsed(&cluster.signing_key.private)))
            .file("--kubeconfig", api.client().with_certificate(&admin).kubeconfig());
        if identity == Identity::FrontProxy {
            proxy = proxy.file("--proxy-client-key-file", sec1(&parsed(&cluster.front_proxy.key)));
        }
        proxy.start().await.client().with_token(&token).get("/api/v1/namespaces/default").await.expect(200);
    }
}
