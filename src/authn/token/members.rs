//! Picks members out of a JSON object without building the rest, which as a tree would take 30 times its size.

use std::fmt;

use serde::Deserializer;
use serde::de::{MapAccess, Visitor};
use serde_json::value::RawValue;

/// The values of `names`, of whatever type, and the last where a name comes twice. None unless `json` is an object.
pub fn members<'a, const N: usize>(json: &'a [u8], names: [&str; N]) -> Option<[Option<&'a RawValue>; N]> {
    let mut deserializer = serde_json::Deserializer::from_slice(json);
    let values = deserializer.deserialize_map(Names(names)).ok()?;
    deserializer.end().ok().map(|()| values)
}

struct Names<'a, const N: usize>([&'a str; N]);

impl<'de, const N: usize> Visitor<'de> for Names<'_, N> {
    type Value = [Option<&'de RawValue>; N];

    fn expecting(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("an object")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut entries: A) -> Result<Self::Value, A::Error> {
        let mut values = [None; N];
        while let Some((key, value)) = entries.next_entry::<String, &RawValue>()? {
            if let Some((_, slot)) = self.0.iter().zip(&mut values).find(|(name, _)| **name == key) {
                *slot = Some(value);
            }
        }
        Ok(values)
    }
}
