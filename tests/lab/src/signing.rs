//! Keys of service accounts and providers, and tokens over any claims.

use std::path::PathBuf;

use aws_lc_rs::digest;
use aws_lc_rs::rand::SystemRandom;
use aws_lc_rs::signature::{self, EcdsaKeyPair, RsaKeyPair};
use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use rcgen::{KeyPair, PublicKeyData};
use serde_json::{Value, json};

use crate::scratch_file;

/// The algorithms that Kubernetes signs with.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Algorithm {
    Rs256,
    Es256,
    Es384,
    Es512,
}

impl Algorithm {
    pub const ALL: [Self; 4] = [Self::Rs256, Self::Es256, Self::Es384, Self::Es512];

    /// The value of a token's `alg`.
    pub fn name(self) -> String {
        format!("{self:?}").to_uppercase()
    }
}

#[derive(Clone)]
pub struct SigningKey {
    pub algorithm: Algorithm,
    /// The `kid` that Kubernetes derives for this key.
    pub id: String,
    pub private: PathBuf,
    pub public: PathBuf,
    pkcs8: Vec<u8>,
    /// PKCS #1 for RSA, and an uncompressed point for ECDSA.
    public_bytes: Vec<u8>,
}

impl SigningKey {
    pub fn new(algorithm: Algorithm) -> Self {
        let key = KeyPair::generate_for(match algorithm {
            Algorithm::Rs256 => &rcgen::PKCS_RSA_SHA256,
            Algorithm::Es256 => &rcgen::PKCS_ECDSA_P256_SHA256,
            Algorithm::Es384 => &rcgen::PKCS_ECDSA_P384_SHA384,
            Algorithm::Es512 => &rcgen::PKCS_ECDSA_P521_SHA512,
        })
        .expect("generate a key");
        Self {
            algorithm,
            id: base64url(digest::digest(&digest::SHA256, &key.subject_public_key_info())),
            private: scratch_file("sa.key", key.serialize_pem()),
            public: scratch_file("sa.pub", key.public_key_pem()),
            pkcs8: key.serialize_der(),
            public_bytes: key.der_bytes().to_vec(),
        }
    }

    /// The public key, as a member of a key set.
    pub fn jwk(&self) -> Value {
        let (kid, alg) = (&self.id, self.algorithm.name());
        let curve = match self.algorithm {
            Algorithm::Es256 => "P-256",
            Algorithm::Es384 => "P-384",
            Algorithm::Es512 => "P-521",
            Algorithm::Rs256 => {
                let (modulus, rest) = der_content(der_content(&self.public_bytes).0);
                // DER's leading zero only says that the number is positive.
                let (n, e) = (base64url(&modulus[1..]), base64url(der_content(rest).0));
                return json!({"use": "sig", "kty": "RSA", "kid": kid, "alg": alg, "n": n, "e": e});
            }
        };
        let (x, y) = self.public_bytes[1..].split_at(self.public_bytes.len() / 2);
        json!({"use": "sig", "kty": "EC", "kid": kid, "alg": alg, "crv": curve, "x": base64url(x), "y": base64url(y)})
    }

    /// A token with the header that an apiserver would write.
    pub fn sign(&self, claims: &Value) -> String {
        self.sign_with_header(&json!({"alg": self.algorithm.name(), "kid": self.id}), claims)
    }

    /// The signature uses this key's algorithm, whatever `header` says.
    pub fn sign_with_header(&self, header: &Value, claims: &Value) -> String {
        self.sign_bytes(header.to_string(), claims.to_string())
    }

    /// For parts that a `Value` can't express, such as repeated keys or broken JSON.
    pub fn sign_bytes(&self, header: impl AsRef<[u8]>, claims: impl AsRef<[u8]>) -> String {
        self.sign_as("RS256", header, claims)
    }

    /// An RSA key signs in the way that `algorithm` names, as an OpenID provider's may.
    pub fn sign_as(&self, algorithm: &str, header: impl AsRef<[u8]>, claims: impl AsRef<[u8]>) -> String {
        let message = format!("{}.{}", base64url(header), base64url(claims));
        format!("{message}.{}", base64url(self.signature(algorithm, message.as_bytes())))
    }

    fn signature(&self, algorithm: &str, message: &[u8]) -> Vec<u8> {
        let random = SystemRandom::new();
        let curve = match self.algorithm {
            Algorithm::Es256 => &signature::ECDSA_P256_SHA256_FIXED_SIGNING,
            Algorithm::Es384 => &signature::ECDSA_P384_SHA384_FIXED_SIGNING,
            Algorithm::Es512 => &signature::ECDSA_P521_SHA512_FIXED_SIGNING,
            Algorithm::Rs256 => {
                let key = RsaKeyPair::from_pkcs8(&self.pkcs8).expect("an RSA key");
                let mut signature = vec![0; key.public_modulus_len()];
                let padding = match algorithm {
                    "RS384" => &signature::RSA_PKCS1_SHA384,
                    "RS512" => &signature::RSA_PKCS1_SHA512,
                    "PS256" => &signature::RSA_PSS_SHA256,
                    "PS384" => &signature::RSA_PSS_SHA384,
                    "PS512" => &signature::RSA_PSS_SHA512,
                    _ => &signature::RSA_PKCS1_SHA256,
                };
                key.sign(padding, &random, message, &mut signature).expect("sign");
                return signature;
            }
        };
        let key = EcdsaKeyPair::from_pkcs8(curve, &self.pkcs8).expect("an ECDSA key");
        key.sign(&random, message).expect("sign").as_ref().to_vec()
    }
}

/// The content of the first DER value, and what follows that value.
fn der_content(der: &[u8]) -> (&[u8], &[u8]) {
    match der {
        [_, 0x82, high, low, rest @ ..] => rest.split_at(u16::from_be_bytes([*high, *low]).into()),
        [_, length @ ..0x80, rest @ ..] => rest.split_at((*length).into()),
        _ => panic!("a length that no RSA key of 2,048 bits has"),
    }
}

/// A token's claims, unverified: a starting point for variations on a real token.
pub fn claims_of(token: &str) -> Value {
    let part = token.split('.').nth(1).expect("a token of three parts");
    serde_json::from_slice(&URL_SAFE_NO_PAD.decode(part).expect("base64url")).expect("JSON claims")
}

pub fn base64url(bytes: impl AsRef<[u8]>) -> String {
    URL_SAFE_NO_PAD.encode(bytes)
}
