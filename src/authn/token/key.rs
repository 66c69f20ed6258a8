//! Public keys that sign tokens, from PEM files or a JWKS.

use aws_lc_rs::digest::{SHA256, digest};
use aws_lc_rs::signature::{ECDSA_P521_SHA512_FIXED, UnparsedPublicKey};
use base64::Engine;
use jsonwebtoken::jwk::{AlgorithmParameters, EllipticCurve as Curve, Jwk};
use jsonwebtoken::{Algorithm, DecodingKey};
use rustls::pki_types::PrivateKeyDer;
use rustls::pki_types::pem::{PemObject, SectionKind};
use serde::Deserialize;
use x509_parser::prelude::FromDer;
use x509_parser::public_key::PublicKey;
use x509_parser::x509::SubjectPublicKeyInfo;

use super::jwt::{Jwt, RSA_ALGORITHMS, Signed};
use crate::api::credentials::{BASE64_URL, Token};
use crate::apiserver::{ApiError, Apiserver};
use crate::error::SetupError;
use crate::tls::pem::Pem;
use crate::upstream::{OnBehalfOf, Sender};

const JWKS_PATH: &str = "/openid/v1/jwks";
/// A cluster has one key, or a few during a rotation, of about 500 bytes each.
const LARGEST_KEY_SET: usize = 128 << 10;
/// A tenant's keys are tried on the workers that all clusters share.
const MOST_KEYS: usize = 64;
/// Kubernetes makes ids of 43 characters, and allows an external signer 1024.
const LONGEST_KEY_ID: usize = 1024;
/// The sizes that aws-lc verifies with.
const RSA_MODULUS_BYTES: std::ops::RangeInclusive<usize> = 2048 / 8..=8192 / 8;
const LONGEST_RSA_EXPONENT: usize = 5;
/// That of P-521, uncompressed.
const LONGEST_POINT: usize = 133;
const UNCOMPRESSED: u8 = 4;
/// DER of the named curves P-256, P-384 and P-521, as a public key's parameters have them.
const CURVES: [(&[u8], Curve); 3] = [
    (&[0x2a, 0x86, 0x48, 0xce, 0x3d, 0x03, 0x01, 0x07], Curve::P256),
    (&[0x2b, 0x81, 0x04, 0x00, 0x22], Curve::P384),
    (&[0x2b, 0x81, 0x04, 0x00, 0x23], Curve::P521),
];

#[derive(Clone, Debug, PartialEq)]
pub struct Key {
    pub id: String,
    material: Material,
}

#[derive(Clone, Debug, PartialEq)]
enum Material {
    Rsa { modulus: Vec<u8>, exponent: Vec<u8> },
    Ecdsa { curve: Curve, point: Vec<u8> },
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Signature {
    Valid,
    /// The token names one of the keys, but that key did not sign it.
    Forged,
    OtherKey,
}

/// What the keys say, and the position of the one that signed the token.
pub fn check_signature(keys: &[Key], jwt: &Jwt) -> (Signature, Option<usize>) {
    let Some(signed) = &jwt.signed else { return (Signature::OtherKey, None) };
    match candidates(keys, signed).find(|(_, key)| key.has_signed(signed)) {
        Some((position, _)) => (Signature::Valid, Some(position)),
        None if signed.key_id.is_some() && candidates(keys, signed).next().is_some() => (Signature::Forged, None),
        None => (Signature::OtherKey, None),
    }
}

/// With a key id only keys of that id are tried, and without one all are, as in the apiserver.
pub fn candidates<'a>(keys: &'a [Key], signed: &Signed) -> impl Iterator<Item = (usize, &'a Key)> {
    keys.iter().enumerate().filter(|(_, key)| signed.key_id.as_ref().is_none_or(|id| *id == key.id))
}

#[derive(Deserialize)]
pub struct KeySet {
    keys: Vec<Box<serde_json::value::RawValue>>,
}

impl KeySet {
    /// Keys of kinds or sizes that Kubernetes does not take are left out.
    pub fn usable(&self) -> Vec<Key> {
        self.keys.iter().filter_map(|key| Key::from_jwk(key.get())).collect()
    }

    fn of_apiserver(&self, api: &Apiserver) -> Result<Vec<Key>, ApiError> {
        if self.keys.len() > MOST_KEYS {
            return Err(api.unusable(&format!("get {JWKS_PATH}"), &format!("it publishes more than {MOST_KEYS} keys")));
        }
        Ok(self.usable())
    }
}

/// The keys that an apiserver publishes to the proxy.
pub async fn published(api: &Apiserver) -> Result<Vec<Key>, ApiError> {
    api.get::<KeySet>(JWKS_PATH, "application/jwk-set+json", LARGEST_KEY_SET).await?.of_apiserver(api)
}

/// The keys that an apiserver publishes to every service account, for a proxy that has no credential of its own.
pub struct PublishedKeys(Vec<Key>);

impl PublishedKeys {
    pub async fn read(api: &Apiserver, token: &Token) -> Result<Self, ApiError> {
        let request = http::Request::get(JWKS_PATH).body(Vec::new());
        let answer = api.ask(Sender::Caller(OnBehalfOf::Bearer(token)), request, LARGEST_KEY_SET).await?;
        if !answer.code.is_success() {
            return Err(api.unusable(&format!("get {JWKS_PATH}"), &format!("it answered {answer}")));
        }
        answer.parse::<KeySet>()?.of_apiserver(api).map(Self)
    }

    pub fn have_signed(&self, jwt: &Jwt) -> bool {
        check_signature(&self.0, jwt).0 == Signature::Valid
    }
}

/// A restart shows as a moment of 403s, or of an ingress's 404s. That must not make us forget what was published.
pub fn unless_unpublished<T>(answer: Result<Vec<T>, ApiError>, had_some: bool) -> Result<Vec<T>, ApiError> {
    match answer.as_ref().map_err(ApiError::code) {
        Err(Some(403 | 404)) if !had_some => Ok(Vec::new()),
        _ => answer,
    }
}

impl Key {
    /// Every public key, private key and certificate in the text, as kube-apiserver reads its key files.
    pub fn all_in(pem: &Pem) -> Result<Vec<Self>, SetupError> {
        const FIX: &str =
            "give an RSA key of 2048 to 8192 bits, or an ECDSA key on P-256, P-384 or P-521, such as sa.pub";
        let mut keys = Vec::new();
        for (kind, der) in pem.sections()? {
            let public = match kind {
                SectionKind::PublicKey => Some(der),
                SectionKind::Certificate => {
                    x509_parser::parse_x509_certificate(&der).ok().map(|(_, parsed)| parsed.public_key().raw.to_vec())
                }
                _ => match PrivateKeyDer::from_pem(kind, der) {
                    Some(private) => rustls::crypto::aws_lc_rs::sign::any_supported_type(&private)
                        .ok()
                        .and_then(|key| Some(key.public_key()?.to_vec())),
                    None => continue,
                },
            };
            let key = public.and_then(|der| Self::from_public_key_info(&der));
            keys.push(key.ok_or_else(|| pem.error("holds a key that can't sign service account tokens", FIX))?);
        }
        if keys.is_empty() {
            return Err(pem.error("holds no PUBLIC KEY, PRIVATE KEY or CERTIFICATE block", FIX));
        }
        Ok(keys)
    }

    fn from_public_key_info(der: &[u8]) -> Option<Self> {
        let (_, info) = SubjectPublicKeyInfo::from_der(der).ok()?;
        let material = match info.parsed().ok()? {
            PublicKey::RSA(key) => Material::rsa(key.modulus, key.exponent)?,
            PublicKey::EC(point) => {
                let named = info.algorithm.parameters.as_ref()?.data;
                let (_, curve) = CURVES.into_iter().find(|(oid, _)| *oid == named)?;
                Material::Ecdsa { curve, point: point.data().into() }
            }
            _ => return None,
        };
        Some(Self { id: BASE64_URL.encode(digest(&SHA256, der)), material })
    }

    fn from_jwk(jwk: &str) -> Option<Self> {
        let Jwk { common, algorithm } = serde_json::from_str(jwk).ok()?;
        let number = |text: &str| BASE64_URL.decode(text).ok();
        let material = match algorithm {
            AlgorithmParameters::RSA(key) => Material::rsa(&number(&key.n)?, &number(&key.e)?)?,
            AlgorithmParameters::EllipticCurve(key) => {
                let point = [vec![UNCOMPRESSED], number(&key.x)?, number(&key.y)?].concat();
                (point.len() <= LONGEST_POINT).then_some(Material::Ecdsa { curve: key.curve, point })?
            }
            _ => return None,
        };
        Some(Self { id: common.key_id.unwrap_or_default(), material }).filter(|key| key.id.len() <= LONGEST_KEY_ID)
    }

    /// Whether both are the same key, whatever their ids.
    pub fn is_same_as(&self, other: &Self) -> bool {
        match (&self.material, &other.material) {
            (Material::Rsa { modulus, .. }, Material::Rsa { modulus: others, .. }) => modulus == others,
            (ours, others) => ours == others,
        }
    }

    pub fn size(&self) -> usize {
        let (Material::Rsa { modulus: bytes, .. } | Material::Ecdsa { point: bytes, .. }) = &self.material;
        size_of::<Self>() + self.id.capacity() + bytes.capacity()
    }

    /// For a service account token, the key decides the algorithm, and the token only has to agree.
    pub fn has_signed(&self, token: &Signed) -> bool {
        (token.algorithm == "RS256" || token.algorithm.starts_with("ES")) && self.has_signed_id_token(token)
    }

    /// A provider's RSA key may sign with any digest and either padding.
    pub fn has_signed_id_token(&self, token: &Signed) -> bool {
        let message = token.message.as_bytes();
        let (algorithm, key) = match (&self.material, token.algorithm.as_str()) {
            (Material::Rsa { modulus, exponent }, name) if RSA_ALGORITHMS.contains(&name) => {
                let Ok(algorithm) = name.parse() else { return false };
                (algorithm, DecodingKey::from_rsa_raw_components(modulus, exponent))
            }
            (Material::Ecdsa { curve: Curve::P256, point }, "ES256") => {
                (Algorithm::ES256, DecodingKey::from_ec_der(point))
            }
            (Material::Ecdsa { curve: Curve::P384, point }, "ES384") => {
                (Algorithm::ES384, DecodingKey::from_ec_der(point))
            }
            // jsonwebtoken has no ES512.
            (Material::Ecdsa { curve: Curve::P521, point }, "ES512") => {
                return UnparsedPublicKey::new(&ECDSA_P521_SHA512_FIXED, point)
                    .verify(message, &token.signature)
                    .is_ok();
            }
            _ => return false,
        };
        jsonwebtoken::crypto::verify(&BASE64_URL.encode(&token.signature), message, &key, algorithm).unwrap_or(false)
    }
}

impl Material {
    fn rsa(modulus: &[u8], exponent: &[u8]) -> Option<Self> {
        let unpadded = |number: &[u8]| number.iter().copied().skip_while(|&byte| byte == 0).collect::<Vec<_>>();
        let (modulus, exponent) = (unpadded(modulus), unpadded(exponent));
        let is_usable = RSA_MODULUS_BYTES.contains(&modulus.len()) && exponent.len() <= LONGEST_RSA_EXPONENT;
        is_usable.then_some(Self::Rsa { modulus, exponent })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn rsa(id: &str, modulus: &[u8], exponent: &[u8]) -> Option<Key> {
        let [n, e] = [modulus, exponent].map(|number| BASE64_URL.encode(number));
        Key::from_jwk(&serde_json::json!({"kty": "RSA", "kid": id, "n": n, "e": e}).to_string())
    }

    #[test]
    fn a_key_of_a_size_that_no_cluster_has_is_left_out() {
        assert_eq!(
            [255, 256, 1024, 1025].map(|size| rsa("k", &vec![1; size], &[3]).is_some()),
            [false, true, true, false]
        );
        assert!(rsa("k", &[1; 256], &[1; 6]).is_none());
        assert!(rsa(&"k".repeat(1025), &[1; 256], &[3]).is_none());
    }

    #[test]
    fn a_key_is_known_under_another_id_and_with_padding() {
        let key = rsa("host", &[1; 256], &[3]).unwrap();
        assert!(key.is_same_as(&rsa("tenant", &[&[0, 0][..], &[1; 256]].concat(), &[0, 3]).unwrap()));
        assert!(!key.is_same_as(&rsa("host", &[2; 256], &[3]).unwrap()));
    }
}
