//! Finds a series again without the lock and the hashing of its family.

use std::sync::OnceLock;

/// A list that only grows, for a few dozen keys at most. The first to be used are found first.
pub struct SeriesCache<K, V>(OnceLock<Box<Entry<K, V>>>);

struct Entry<K, V> {
    key: K,
    value: V,
    rest: SeriesCache<K, V>,
}

impl<K: Copy + PartialEq, V> SeriesCache<K, V> {
    pub const fn new() -> Self {
        Self(OnceLock::new())
    }

    pub fn get(&self, key: K, make: impl Fn() -> V) -> &V {
        let mut list = self;
        loop {
            let entry = list.0.get_or_init(|| Box::new(Entry { key, value: make(), rest: Self::new() }));
            if entry.key == key {
                return &entry.value;
            }
            list = &entry.rest;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_key_keeps_its_first_value() {
        let cache = SeriesCache::new();
        let found = [("a", 1), ("b", 2), ("a", 3), ("b", 4)].map(|(key, value)| *cache.get(key, || value));
        assert_eq!(found, [1, 2, 1, 2]);
    }
}
