//! Keys in the forms that other tools write.

use std::path::PathBuf;

use aws_lc_rs::encoding::AsDer;
use aws_lc_rs::signature::{ECDSA_P256_SHA256_ASN1_SIGNING, ECDSA_P384_SHA384_ASN1_SIGNING, EcdsaKeyPair};
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use lab::{Pair, scratch_file};
use rcgen::{BasicConstraints, CertificateParams, DistinguishedName, DnType, DnValue, IsCa, KeyPair, KeyUsagePurpose};
use x509_parser::der_parser::parse_der;

/// A CA as kubeadm makes it for vcluster: RSA, a PKCS#1 key, and its name as Go encodes it.
pub fn kubeadm_ca() -> Pair {
    let mut params = CertificateParams::new(["kubernetes".to_owned()]).unwrap();
    params.distinguished_name = DistinguishedName::new();
    params.distinguished_name.push(DnType::CommonName, DnValue::PrintableString("kubernetes".try_into().unwrap()));
    params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    params.key_usages =
        vec![KeyUsagePurpose::DigitalSignature, KeyUsagePurpose::KeyEncipherment, KeyUsagePurpose::KeyCertSign];
    let key = KeyPair::generate_for(&rcgen::PKCS_RSA_SHA256).unwrap();
    Pair { cert: scratch_file("server-ca.crt", params.self_signed(&key).unwrap().pem()), key: pkcs1(&key) }
}

/// `BEGIN RSA PRIVATE KEY`, which is the third field of PKCS#8.
pub fn pkcs1(key: &KeyPair) -> PathBuf {
    let (_, pkcs8) = parse_der(key.serialized_der()).unwrap();
    scratch_file("pkcs1.key", pem("RSA PRIVATE KEY", pkcs8.as_sequence().unwrap()[2].as_slice().unwrap()))
}

/// `BEGIN EC PRIVATE KEY`, after the parameters that `openssl ecparam -genkey` puts first.
pub fn sec1(key: &KeyPair) -> PathBuf {
    let (algorithm, curve): (_, &[u8]) = if key.algorithm() == &rcgen::PKCS_ECDSA_P256_SHA256 {
        (&ECDSA_P256_SHA256_ASN1_SIGNING, b"\x06\x08\x2a\x86\x48\xce\x3d\x03\x01\x07")
    } else {
        (&ECDSA_P384_SHA384_ASN1_SIGNING, b"\x06\x05\x2b\x81\x04\x00\x22")
    };
    let key = EcdsaKeyPair::from_pkcs8(algorithm, key.serialized_der()).unwrap();
    let der = key.private_key().as_der().unwrap();
    scratch_file("sec1.key", pem("EC PARAMETERS", curve) + &pem("EC PRIVATE KEY", der.as_ref()))
}

fn pem(label: &str, der: &[u8]) -> String {
    let lines: String = der.chunks(48).map(|line| STANDARD.encode(line) + "\n").collect();
    format!("-----BEGIN {label}-----\n{lines}-----END {label}-----\n")
}
