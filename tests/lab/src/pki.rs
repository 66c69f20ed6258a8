//! Certificate authorities and the pairs they issue, as PEM files.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use rcgen::{
    BasicConstraints, Certificate, CertificateParams, DistinguishedName, DnType, ExtendedKeyUsagePurpose, IsCa, Issuer,
    KeyPair, KeyUsagePurpose,
};
use rustls::RootCertStore;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};

use crate::scratch_dir;

/// A self-signed P-256 authority.
#[derive(Clone)]
pub struct Ca {
    pub cert: PathBuf,
    pub key: PathBuf,
    issuer: Arc<Issuer<'static, KeyPair>>,
}

impl Ca {
    pub fn new(name: &str) -> Self {
        let mut params = subject(name);
        params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        params.key_usages = vec![KeyUsagePurpose::KeyCertSign, KeyUsagePurpose::DigitalSignature];
        let key = new_key();
        let files = Pair::write(&params.self_signed(&key).expect("sign a CA"), &key);
        Self { cert: files.cert, key: files.key, issuer: Arc::new(Issuer::new(params, key)) }
    }

    /// A server's pair for DNS names and IP addresses.
    pub fn serving(&self, names: &[&str]) -> Pair {
        let names: Vec<_> = names.iter().map(|name| name.to_string()).collect();
        let mut params = subject("server");
        params.subject_alt_names = CertificateParams::new(names).expect("valid names").subject_alt_names;
        params.extended_key_usages = vec![ExtendedKeyUsagePurpose::ServerAuth];
        self.issue(params)
    }

    /// A client's pair, with at most two groups.
    pub fn client(&self, user: &str, groups: &[&str]) -> Pair {
        self.client_with(user, groups, |_| {})
    }

    /// A client's pair whose parameters `edit` has changed, for example to have expired.
    pub fn client_with(&self, user: &str, groups: &[&str], edit: impl FnOnce(&mut CertificateParams)) -> Pair {
        // rcgen keeps one value for each attribute type, and has two spellings of "organization".
        let organizations = [DnType::OrganizationName, DnType::CustomDnType(vec![2, 5, 4, 10])];
        assert!(groups.len() <= organizations.len(), "a lab certificate holds at most two groups");
        let mut params = subject(user);
        for (attribute, group) in organizations.into_iter().zip(groups) {
            params.distinguished_name.push(attribute, *group);
        }
        params.extended_key_usages = vec![ExtendedKeyUsagePurpose::ClientAuth];
        edit(&mut params);
        self.issue(params)
    }

    pub fn issue(&self, mut params: CertificateParams) -> Pair {
        params.use_authority_key_identifier_extension = true;
        let key = new_key();
        Pair::write(&params.signed_by(&key, &self.issuer).expect("sign a certificate"), &key)
    }
}

/// The files of a certificate and its key.
#[derive(Clone, Debug)]
pub struct Pair {
    pub cert: PathBuf,
    pub key: PathBuf,
}

impl Pair {
    pub fn chain(&self) -> Vec<CertificateDer<'static>> {
        certificates(&self.cert)
    }

    pub fn private_key(&self) -> PrivateKeyDer<'static> {
        PrivateKeyDer::from_pem_file(&self.key).expect("read a private key")
    }

    fn write(cert: &Certificate, key: &KeyPair) -> Self {
        let dir = scratch_dir("pair");
        let pair = Self { cert: dir.join("tls.crt"), key: dir.join("tls.key") };
        fs::write(&pair.cert, cert.pem()).expect("write a certificate");
        fs::write(&pair.key, key.serialize_pem()).expect("write a key");
        pair
    }
}

pub(crate) fn roots(ca: &Path) -> RootCertStore {
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(certificates(ca));
    roots
}

fn certificates(path: &Path) -> Vec<CertificateDer<'static>> {
    CertificateDer::pem_file_iter(path)
        .and_then(Iterator::collect)
        .unwrap_or_else(|error| panic!("cannot read {}: {error}", path.display()))
}

fn subject(common_name: &str) -> CertificateParams {
    let mut params = CertificateParams::default();
    params.distinguished_name = DistinguishedName::new();
    params.distinguished_name.push(DnType::CommonName, common_name);
    params
}

/// P-256, as vcluster's are. rcgen's default is P-384.
fn new_key() -> KeyPair {
    KeyPair::generate_for(&rcgen::PKCS_ECDSA_P256_SHA256).expect("generate a key")
}
