//! Cache keys for tokens. They are keyed, so a cache holds nothing that works as a token or confirms a guess.

use std::sync::LazyLock;

use aws_lc_rs::hmac;

use crate::api::credentials::Token;

#[expect(clippy::expect_used, reason = "without randomness there is no TLS either, and no peer can cause it")]
static KEY: LazyLock<hmac::Key> = LazyLock::new(|| {
    hmac::Key::generate(hmac::HMAC_SHA256, &aws_lc_rs::rand::SystemRandom::new())
        .expect("the system gives random bytes")
});

#[derive(Clone, Copy, Eq, Hash, PartialEq)]
pub struct Digest([u8; 32]);

impl Digest {
    pub fn of(token: &Token) -> Self {
        let mut digest = [0; 32];
        digest.copy_from_slice(hmac::sign(&KEY, token.expose()).as_ref());
        Self(digest)
    }
}
