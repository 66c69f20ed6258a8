//! Client certificates.

use std::path::Path;

use base64::prelude::*;
use lab::{Ca, Cluster, Http, Identity, Pair, scratch_file, virtual_cluster};
use rcgen::{
    BasicConstraints, CertificateParams, DnType, DnValue, ExtendedKeyUsagePurpose, IsCa, Issuer, KeyPair, SigningKey,
    date_time_ymd,
};

use super::{pod_token, refused};
use crate::support::proxy;

#[tokio::test]
async fn a_certificate_gives_the_apiservers_own_identity_and_wins_over_a_token() {
    let api = virtual_cluster().await;
    let proxy = proxy(api).identity(Identity::Impersonate).start().await;
    let pair = api.cluster.ca.client_with("Zoë", &["dev", "ops"], |params| {
        params.distinguished_name.push(DnType::CustomDnType(vec![1, 3, 6, 1, 4, 1, 57683, 2]), "uid-7");
    });
    let expected = api.client().with_certificate(&pair).whoami().await.unwrap();
    assert_eq!(expected["uid"], "uid-7");
    for http in Http::ALL {
        let client = proxy.client().with_http(http).with_certificate(&pair);
        assert_eq!(client.whoami().await.as_ref(), Ok(&expected));
        assert_eq!(client.with_token("junk").whoami().await.as_ref(), Ok(&expected));
    }
}

#[tokio::test]
async fn an_invalid_certificate_is_refused_but_leaves_room_for_a_token() {
    let api = virtual_cluster().await;
    let proxy = proxy(api).flag("--anonymous-auth").start().await;
    let (ca, token) = (&api.cluster.ca, pod_token(api).await.1);
    let masters = ["system:masters"];
    for pair in [
        Ca::new("stranger").client("ann", &masters),
        api.cluster.front_proxy_ca.client("somebody", &masters),
        ca.client_with("ann", &masters, |params| {
            (params.not_before, params.not_after) = (date_time_ymd(2020, 1, 1), date_time_ymd(2021, 1, 1))
        }),
        ca.client_with("ann", &masters, |params| {
            params.extended_key_usages = vec![ExtendedKeyUsagePurpose::ServerAuth]
        }),
        ca.client_with("ann", &masters, |params| assert!(params.distinguished_name.remove(DnType::CommonName))),
    ] {
        let client = proxy.client().with_certificate(&pair);
        refused(&proxy, &client, "certificate").await;
        let user = client.with_token(&token).whoami().await.unwrap();
        assert!(user["username"].as_str().unwrap().starts_with("system:serviceaccount:"));
    }
}

#[tokio::test]
async fn the_log_names_what_rustls_refuses_and_kubectl_would_not() {
    let api = virtual_cluster().await;
    let proxy = proxy(api).start().await;
    let ca_as_leaf =
        api.cluster.ca.client_with("ann", &[], |params| params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained));
    refused(&proxy, &proxy.client().with_certificate(&ca_as_leaf), "certificate").await;
    proxy.log_line("a CA used as a leaf").await;
}

#[tokio::test]
async fn a_version_1_certificate_counts_exactly_where_it_does_at_the_apiserver() {
    let api = virtual_cluster().await;
    let (proxy, ca) = (proxy(api).start().await, &api.cluster.ca);
    let issuer = |edit: fn(&mut CertificateParams)| {
        ca.client_with("issuer", &[], |params| {
            params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
            edit(params);
        })
    };
    let (root, namesake) = (Pair { cert: ca.cert.clone(), key: ca.key.clone() }, issuer(|_| {}));
    let stranger = Ca::new("stranger");
    let (future, past) = ("490101000000Z", "210101000000Z");
    for (case, issuer, until, is_accepted) in [
        ("the CA", root.clone(), future, true),
        ("an intermediate", issuer(|_| {}), future, true),
        ("expired", root, past, false),
        ("another CA", Pair { cert: stranger.cert.clone(), key: stranger.key.clone() }, future, false),
        ("another key", Pair { key: namesake.key, ..issuer(|_| {}) }, future, false),
        ("a leaf", issuer(|params| params.is_ca = IsCa::NoCa), future, false),
        ("an expired intermediate", issuer(|params| params.not_after = date_time_ymd(2021, 1, 1)), future, false),
        (
            "an intermediate for servers",
            issuer(|params| params.extended_key_usages = vec![ExtendedKeyUsagePurpose::ServerAuth]),
            future,
            false,
        ),
    ] {
        let old = as_version_1(&ca.client("ann", &["dev"]), &issuer, until);
        for (who, client) in [("the apiserver", api.client()), ("the proxy", proxy.client())] {
            let said = client.with_certificate(&old).kubectl().output(&["auth", "whoami"], b"").await;
            assert_eq!(said.stdout.contains("ann"), is_accepted, "{who}, on {case}: {}", said.stderr);
        }
    }
}

#[tokio::test]
async fn a_subject_in_an_old_kind_of_string_gives_the_apiservers_own_identity() {
    let api = virtual_cluster().await;
    let proxy = proxy(api).identity(Identity::Impersonate).start().await;
    let pair = api.cluster.ca.client_with("", &[], |params| {
        params.distinguished_name.push(DnType::CommonName, DnValue::BmpString("Zoë Ł".try_into().unwrap()));
        params.distinguished_name.push(DnType::OrganizationName, DnValue::TeletexString("dev_ops".try_into().unwrap()));
    });
    let expected = api.client().with_certificate(&pair).whoami().await.unwrap();
    assert_eq!((&expected["username"], &expected["groups"][0]), (&"Zoë Ł".into(), &"dev_ops".into()));
    assert_eq!(proxy.client().with_certificate(&pair).whoami().await, Ok(expected));
}

#[tokio::test]
async fn a_certificate_without_a_client_ca_is_no_credential_and_the_log_says_why() {
    let api = virtual_cluster().await;
    let proxy = proxy(api).without("--client-ca-file").start().await;
    let line = refused(&proxy, &proxy.client().with_certificate(&api.cluster.admin), "no_credential").await;
    assert!(line.contains("--client-ca-file"), "{line}");
}

#[tokio::test]
async fn a_leaf_in_the_client_ca_file_can_not_vouch_for_others() {
    let api = virtual_cluster().await;
    let leaf = api.cluster.ca.client("ann", &[]);
    let bundle = [&leaf.cert, &api.cluster.ca.cert].map(|file| std::fs::read_to_string(file).unwrap()).concat();
    let proxy = proxy(api).file("--client-ca-file", scratch_file("bundle.crt", bundle)).start().await;
    let (issuer, key) =
        (Issuer::from_ca_cert_der(&leaf.chain()[0], key_in(&leaf.key)).unwrap(), KeyPair::generate().unwrap());
    let cert = CertificateParams::default().signed_by(&key, &issuer).unwrap();
    let minted =
        Pair { cert: scratch_file("minted.crt", cert.pem()), key: scratch_file("minted.key", key.serialize_pem()) };
    assert_eq!(proxy.client().with_certificate(&minted).whoami().await, Err(401));
    assert!(proxy.client().with_certificate(&leaf).whoami().await.is_ok());
}

#[tokio::test]
async fn a_roots_own_usage_and_path_length_count_as_they_do_at_the_apiserver() {
    use BasicConstraints::{Constrained, Unconstrained};
    use ExtendedKeyUsagePurpose::{Any, ClientAuth, ServerAuth};
    let text = |file: &Path| std::fs::read_to_string(file).unwrap();
    // Its file holds the whole chain, with the root, which a path does not need.
    let issued_by = |ca: &Pair, name: &str, is_ca| {
        let (mut params, key) = (CertificateParams::default(), KeyPair::generate().unwrap());
        params.distinguished_name.push(DnType::CommonName, name);
        params.is_ca = is_ca;
        let issuer = Issuer::from_ca_cert_der(&ca.chain()[0], key_in(&ca.key)).unwrap();
        let chain = params.signed_by(&key, &issuer).unwrap().pem() + &text(&ca.cert);
        Pair { cert: scratch_file("chain.crt", chain), key: scratch_file("chain.key", key.serialize_pem()) }
    };
    let (cluster, outer) = (Cluster::new("limited-roots"), Ca::new("outer"));
    let (mut bundle, mut cases) = (text(&cluster.ca.cert), Vec::new());
    for (case, usages, limit, intermediates, is_accepted) in [
        ("for servers", vec![ServerAuth], Unconstrained, 0, false),
        ("for both", vec![ServerAuth, ClientAuth], Unconstrained, 0, true),
        ("for anything", vec![Any], Unconstrained, 1, true),
        ("none of none", vec![], Constrained(0), 0, true),
        ("one of none", vec![], Constrained(0), 1, false),
        ("one of one", vec![], Constrained(1), 1, true),
        ("two of one", vec![], Constrained(1), 2, false),
    ] {
        let root = outer
            .client_with(case, &[], |params| (params.is_ca, params.extended_key_usages) = (IsCa::Ca(limit), usages));
        bundle += &text(&root.cert);
        let issuer = (0..intermediates)
            .fold(root, |ca, depth| issued_by(&ca, &format!("{case} {depth}"), IsCa::Ca(Unconstrained)));
        cases.push((case, issued_by(&issuer, "ann", IsCa::ExplicitNoCa), is_accepted));
    }
    let bundle = scratch_file("roots.crt", bundle);
    let api = cluster.apiserver().flag(format!("--client-ca-file={}", bundle.display())).start().await;
    let proxy = proxy(&api).file("--client-ca-file", &bundle).start().await;
    for (case, pair, is_accepted) in cases {
        for (who, client) in [("the apiserver", api.client()), ("the proxy", proxy.client())] {
            assert_eq!(client.with_certificate(&pair).whoami().await.is_ok(), is_accepted, "{who}, on {case}");
        }
    }
}

fn key_in(file: &Path) -> KeyPair {
    KeyPair::from_pem(&std::fs::read_to_string(file).unwrap()).unwrap()
}

/// The same certificate without version and extensions, as `openssl x509 -req` long made them, and its issuer.
fn as_version_1(pair: &Pair, ca: &Pair, until: &str) -> Pair {
    fn der(tag: u8, parts: &[&[u8]]) -> Vec<u8> {
        let content = parts.concat();
        let length = match u16::try_from(content.len()).unwrap().to_be_bytes() {
            [0, short @ ..0x80] => vec![short],
            [0, low] => vec![0x81, low],
            [high, low] => vec![0x82, high, low],
        };
        [vec![tag], length, content].concat()
    }
    let (sequence, time, bits, serial) = (0x30, 0x17, 0x03, [2, 1, 1]);
    let ecdsa_with_sha256 = der(sequence, &[&[6, 8, 0x2a, 0x86, 0x48, 0xce, 0x3d, 4, 3, 2]]);
    let validity = der(sequence, &[&der(time, &[b"200101000000Z"]), &der(time, &[until.as_bytes()])]);
    let chain = pair.chain();
    let (_, new) = x509_parser::parse_x509_certificate(&chain[0]).unwrap();
    let issuers = ca.chain();
    let (_, issuer) = x509_parser::parse_x509_certificate(&issuers[0]).unwrap();
    let (issuer, subject) = (issuer.subject().as_raw(), new.subject().as_raw());
    let body = der(sequence, &[&serial, &ecdsa_with_sha256, issuer, &validity, subject, new.public_key().raw]);
    let signature = der(bits, &[&[0], &key_in(&ca.key).sign(&body).unwrap()]);
    let text = BASE64_STANDARD.encode(der(sequence, &[&body, &ecdsa_with_sha256, &signature]));
    let pem = format!("-----BEGIN CERTIFICATE-----\n{text}\n-----END CERTIFICATE-----\n");
    Pair { cert: scratch_file("v1.crt", pem + &std::fs::read_to_string(&ca.cert).unwrap()), key: pair.key.clone() }
}
