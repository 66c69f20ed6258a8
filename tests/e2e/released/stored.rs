//! Makes files as the first release wrote them, with new keys and without the product's code.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use rcgen::{
    BasicConstraints, CertificateParams, DistinguishedName, DnType, ExtendedKeyUsagePurpose, IsCa, Issuer, KeyPair,
    KeyUsagePurpose,
};
use time::{Duration, OffsetDateTime};

use crate::cli::read;
use crate::support::repository;

pub fn fixture(name: &str) -> PathBuf {
    repository("tests/e2e/released").join(name)
}

/// A fixture with a value in place of each `$NAME`.
pub fn filled(name: &str, values: &[(&str, &str)]) -> String {
    let text = values.iter().fold(read(fixture(name)), |text, (name, value)| text.replace(name, value));
    assert!(!text.contains('$'), "a placeholder is left in {name}");
    text
}

/// What `vestibule kubeconfig` wrote for a token.
pub fn kubeconfig(server: &str, server_name: &str, ca: &Path, namespace: &str, token: &str) -> String {
    let ca = STANDARD.encode(read(ca));
    let values = [
        ("$SERVER_NAME", server_name),
        ("$SERVER", server),
        ("$CA", &ca),
        ("$NAMESPACE", namespace),
        ("$TOKEN", token),
    ];
    filled("kubeconfig.yaml", &values)
}

/// What `vestibule serve` kept in `--cert-dir`: `ca.crt` and `ca.key`.
pub fn cert_dir(folder: &Path) -> Issuer<'static, KeyPair> {
    fs::create_dir_all(folder).unwrap();
    fs::set_permissions(folder, Permissions::from_mode(0o700)).unwrap();
    let (mut params, key) = unsigned("vestibule CA", &[], 3650);
    params.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
    params.key_usages = vec![KeyUsagePurpose::KeyCertSign, KeyUsagePurpose::DigitalSignature];
    write_pair(&folder.join("ca"), &params.self_signed(&key).unwrap().pem(), &key);
    Issuer::new(params, key)
}

/// What `vestibule certs --san NAME` wrote: the same, with `tls.crt` and `tls.key`.
pub fn certs(folder: &Path, name: &str) {
    let ca = cert_dir(folder);
    let (mut params, key) = unsigned("vestibule", &[name, "localhost", "127.0.0.1", "::1"], 365);
    params.is_ca = IsCa::ExplicitNoCa;
    params.key_usages = vec![KeyUsagePurpose::DigitalSignature];
    params.extended_key_usages = vec![ExtendedKeyUsagePurpose::ServerAuth];
    params.use_authority_key_identifier_extension = true;
    write_pair(&folder.join("tls"), &params.signed_by(&key, &ca).unwrap().pem(), &key);
}

fn unsigned(common_name: &str, names: &[&str], days: i64) -> (CertificateParams, KeyPair) {
    let mut params = CertificateParams::new(names.iter().map(|name| name.to_string()).collect::<Vec<_>>()).unwrap();
    params.distinguished_name = DistinguishedName::new();
    params.distinguished_name.push(DnType::CommonName, common_name);
    let now = OffsetDateTime::now_utc();
    (params.not_before, params.not_after) = (now - Duration::HOUR, now + Duration::days(days));
    (params, KeyPair::generate_for(&rcgen::PKCS_ECDSA_P256_SHA256).unwrap())
}

fn write_pair(stem: &Path, certificate: &str, key: &KeyPair) {
    let key = key.serialize_pem();
    // A later rcgen must not change the encoding unnoticed: PKCS #8 of 138 bytes, for P-256.
    assert!(key.contains("BEGIN PRIVATE KEY-----\nMIGHAgEAMBMGByqGSM49AgEGCCqGSM49AwEH"), "not the released encoding");
    for (extension, text, mode) in [("crt", certificate, 0o644), ("key", &key, 0o600)] {
        fs::write(stem.with_extension(extension), text).unwrap();
        fs::set_permissions(stem.with_extension(extension), Permissions::from_mode(mode)).unwrap();
    }
}
