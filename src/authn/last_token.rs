//! Spares hashing a token that an HTTP/2 client repeats from its connection's header table.

use std::sync::Mutex;

use super::digest::Digest;
use crate::api::credentials::Token;
use crate::sync::lock;

/// The size of that table.
const LONGEST: usize = 4096;

#[derive(Default)]
pub struct LastToken(Mutex<Option<(Token, Digest)>>);

impl LastToken {
    /// It compares addresses, so that its time says nothing about the token of another user of an ingress's connection.
    pub(super) fn digest(&self, token: &Token) -> Digest {
        match &mut *lock(&self.0) {
            Some((last, digest)) if std::ptr::eq(last.expose(), token.expose()) => *digest,
            _ if token.expose().len() > LONGEST => Digest::of(token),
            last => last.insert((token.clone(), Digest::of(token))).1,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_token_gets_its_own_digest() {
        let (last, [a, b]) = (LastToken::default(), [b"a", b"b"].map(|text| Token::new(text).unwrap()));
        for token in [&a, &a.clone(), &b, &a] {
            assert_eq!(last.digest(token), Digest::of(token));
        }
    }
}
