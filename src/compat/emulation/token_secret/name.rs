//! Names as an apiserver makes them for `generateName`.

use std::hash::{BuildHasher, RandomState};

const ALPHABET: &[u8] = b"bcdfghjklmnpqrstvwxz2456789";
const RANDOM_LENGTH: usize = 5;
const LONGEST_PREFIX: usize = 63 - RANDOM_LENGTH;

/// A name has to be unlikely to collide, and is no secret.
pub fn generate(prefix: &str) -> String {
    let random = RandomState::new();
    let letter = |place| char::from(ALPHABET[random.hash_one(place) as usize % ALPHABET.len()]);
    prefix.chars().take(LONGEST_PREFIX).chain((0..RANDOM_LENGTH).map(letter)).collect()
}

pub fn for_token_of(account: &str) -> String {
    generate(&token_prefix(account))
}

pub fn is_for_token_of(account: &str, secret: &str) -> bool {
    let is_random = |rest: &str| rest.len() == RANDOM_LENGTH && rest.bytes().all(|letter| ALPHABET.contains(&letter));
    secret.strip_prefix(&token_prefix(account)).is_some_and(is_random)
}

fn token_prefix(account: &str) -> String {
    account.chars().chain("-token-".chars()).take(LONGEST_PREFIX).collect()
}
