//! Whose events wait in the queue, so that one caller or one tenant can't use up the room of all.

use std::collections::{HashMap, VecDeque};
use std::hash::{BuildHasher, RandomState};

/// In bytes that wait.
const MOST_FOR_USER: u64 = 2 << 20;
const MOST_FOR_CLUSTER: u64 = 4 * MOST_FOR_USER;

/// Whose request an event is about. A tenant can make up any number of users, so its cluster has a share too.
#[derive(Clone, Copy, Hash)]
pub struct Author<'a> {
    pub cluster: Option<&'a str>,
    pub user: &'a [u8],
}

impl Author<'_> {
    /// All callers whom nobody has confirmed have one share together.
    pub const STRANGERS: Self = Self { cluster: None, user: &[] };
}

#[derive(Default)]
pub struct Shares {
    /// By the hash of an author or of a cluster.
    held: HashMap<u64, u64>,
    /// The oldest first.
    holds: VecDeque<Hold>,
    hasher: RandomState,
}

struct Hold {
    key: u64,
    bytes: u64,
    /// The position after the line.
    until: u64,
}

impl Shares {
    pub fn has_room(&self, author: Author) -> bool {
        if self.held.is_empty() {
            return true;
        }
        let (user, cluster) = self.keys(author);
        self.held_by(user) < MOST_FOR_USER && self.held_by(cluster) < MOST_FOR_CLUSTER
    }

    pub fn hold(&mut self, author: Author, bytes: u64, until: u64) {
        let (user, cluster) = self.keys(author);
        // Requests that were under way take a user beyond the share, which must not cost the cluster's other users.
        let cluster = (self.held_by(user) < MOST_FOR_USER).then_some(cluster);
        for key in cluster.into_iter().chain([user]) {
            *self.held.entry(key).or_default() += bytes;
            self.holds.push_back(Hold { key, bytes, until });
        }
    }

    /// Gives back what the lines before `written` held.
    pub fn release(&mut self, written: u64) {
        while let Some(&Hold { key, bytes, .. }) = self.holds.front().filter(|hold| hold.until <= written) {
            self.holds.pop_front();
            match self.held_by(key) - bytes {
                0 => self.held.remove(&key),
                left => self.held.insert(key, left),
            };
        }
    }

    fn keys(&self, author: Author) -> (u64, u64) {
        (self.hasher.hash_one(author), self.hasher.hash_one(author.cluster))
    }

    fn held_by(&self, key: u64) -> u64 {
        self.held.get(&key).copied().unwrap_or_default()
    }
}
