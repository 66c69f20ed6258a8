//! Values that all clusters with the same setting share, for as long as one of them lives.

use std::sync::{Arc, Mutex, Weak};

use crate::sync::lock;

pub struct Registry<K, V>(Mutex<Vec<(K, Weak<V>)>>);

impl<K: PartialEq, V> Registry<K, V> {
    pub const fn new() -> Self {
        Self(Mutex::new(Vec::new()))
    }

    pub fn get_or_try_insert<E>(&self, key: K, make: impl FnOnce(&K) -> Result<V, E>) -> Result<Arc<V>, E> {
        let mut entries = lock(&self.0);
        entries.retain(|(_, value)| value.strong_count() > 0);
        if let Some(value) = entries.iter().filter(|(known, _)| *known == key).find_map(|(_, value)| value.upgrade()) {
            return Ok(value);
        }
        let value = Arc::new(make(&key)?);
        entries.push((key, Arc::downgrade(&value)));
        Ok(value)
    }

    pub fn values(&self) -> Vec<Arc<V>> {
        lock(&self.0).iter().filter_map(|(_, value)| value.upgrade()).collect()
    }
}
