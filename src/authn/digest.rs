//! Cache keys of one size for tokens and names. They are keyed, so a cache holds nothing that works as a token or
//! confirms a guess, and nobody can make two collide.

use std::hash::{Hash, Hasher};
use std::sync::LazyLock;

use aws_lc_rs::hmac;

use crate::api::credentials::Token;

#[expect(clippy::expect_used, reason = "without randomness there is no TLS either, and no peer can cause it")]
static KEY: LazyLock<hmac::Key> = LazyLock::new(|| {
    hmac::Key::generate(hmac::HMAC_SHA256, &aws_lc_rs::rand::SystemRandom::new())
        .expect("the system gives random bytes")
});

/// The first half of an HMAC-SHA256.
#[derive(Clone, Copy, Debug, Eq, Hash, PartialEq)]
pub struct Digest([u8; 16]);

impl Digest {
    pub fn of(token: &Token) -> Self {
        Self::from_tag(&hmac::sign(&KEY, token.expose()))
    }

    /// `Hash` delimits strings and lists, so two values of one type give the same bytes only if they are equal.
    pub fn of_value(value: &(impl Hash + ?Sized)) -> Self {
        let mut bytes = Bytes(Vec::new());
        value.hash(&mut bytes);
        Self::from_tag(&hmac::sign(&KEY, &bytes.0))
    }

    fn from_tag(tag: &hmac::Tag) -> Self {
        let mut digest = [0; 16];
        digest.copy_from_slice(&tag.as_ref()[..16]);
        Self(digest)
    }
}

struct Bytes(Vec<u8>);

impl Hasher for Bytes {
    fn write(&mut self, bytes: &[u8]) {
        self.0.extend_from_slice(bytes);
    }

    fn finish(&self) -> u64 {
        0
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_boundary_between_two_names_counts() {
        assert_eq!(Digest::of_value(&("a", "bc")), Digest::of_value(&("a", "bc")));
        assert_ne!(Digest::of_value(&("a", "bc")), Digest::of_value(&("ab", "c")));
    }
}
