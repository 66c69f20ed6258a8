//! Public keys that sign service account tokens, from PEM files or a JWKS.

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

use super::jwt::{Jwt, Signed};
use crate::api::credentials::BASE64_URL;
use crate::authn::apiserver::{ApiError, Apiserver};
use crate::error::SetupError;
use crate::tls::pem::Pem;

const JWKS_PATH: &str = "/openid/v1/jwks";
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

/// With a key id only keys of that id are tried, and without one all are, as in the apiserver.
pub fn check_signature(keys: &[Key], jwt: &Jwt) -> Signature {
    let Some(signed) = &jwt.signed else { return Signature::OtherKey };
    let mut named = keys.iter().filter(|key| signed.key_id.as_ref().is_none_or(|id| *id == key.id)).peekable();
    let names_ours = signed.key_id.is_some() && named.peek().is_some();
    match named.any(|key| key.has_signed(signed)) {
        true => Signature::Valid,
        false if names_ours => Signature::Forged,
        false => Signature::OtherKey,
    }
}

/// The keys that an apiserver publishes. Keys of kinds that Kubernetes does not sign with are left out.
pub async fn published(api: &Apiserver) -> Result<Vec<Key>, ApiError> {
    #[derive(Deserialize)]
    struct KeySet {
        keys: Vec<serde_json::Value>,
    }
    let set: KeySet = api.get(JWKS_PATH, "application/jwk-set+json").await?;
    Ok(set.keys.iter().filter_map(Key::from_jwk).collect())
}

impl Key {
    /// Every public key, private key and certificate in the text, as kube-apiserver reads its key files.
    pub fn all_in(pem: &Pem) -> Result<Vec<Self>, SetupError> {
        const FIX: &str =
            "give an RSA key of 2048 bits or more, or an ECDSA key on P-256, P-384 or P-521, such as sa.pub";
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

    fn from_jwk(jwk: &serde_json::Value) -> Option<Self> {
        const UNCOMPRESSED: u8 = 4;
        let Jwk { common, algorithm } = Jwk::deserialize(jwk).ok()?;
        let number = |text: &str| BASE64_URL.decode(text).ok();
        let material = match algorithm {
            AlgorithmParameters::RSA(key) => Material::rsa(&number(&key.n)?, &number(&key.e)?)?,
            AlgorithmParameters::EllipticCurve(key) => {
                let point = [vec![UNCOMPRESSED], number(&key.x)?, number(&key.y)?].concat();
                Material::Ecdsa { curve: key.curve, point }
            }
            _ => return None,
        };
        Some(Self { id: common.key_id.unwrap_or_default(), material })
    }

    /// The key decides the algorithm, and the token only has to agree.
    fn has_signed(&self, token: &Signed) -> bool {
        let message = token.message.as_bytes();
        let (algorithm, key) = match (&self.material, token.algorithm.as_str()) {
            (Material::Rsa { modulus, exponent }, "RS256") => {
                (Algorithm::RS256, DecodingKey::from_rsa_raw_components(modulus, exponent))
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
        let modulus = Some(unpadded(modulus)).filter(|modulus| modulus.len() >= 2048 / 8)?;
        Some(Self::Rsa { modulus, exponent: unpadded(exponent) })
    }
}
