//! Picks members out of a JSON object without building the rest, which as a tree would take 30 times its size.

use std::fmt;

use serde::Deserializer;
use serde::de::{MapAccess, Visitor};
use serde_json::value::RawValue;

/// The values of `names`, of whatever type, and the last where a name comes twice. None unless `json` is an object.
pub fn members<'a, const N: usize>(json: &'a [u8], names: [&str; N]) -> Option<[Option<&'a RawValue>; N]> {
    let mut values = [None; N];
    each_member(json, |key, value| {
        if let Some((_, slot)) = names.iter().zip(&mut values).find(|(name, _)| **name == key) {
            *slot = Some(value);
        }
    })?;
    Some(values)
}

/// None unless `json` is an object.
pub fn each_member<'a>(json: &'a [u8], visit: impl FnMut(String, &'a RawValue)) -> Option<()> {
    let mut deserializer = serde_json::Deserializer::from_slice(json);
    deserializer.deserialize_map(Members(visit)).and_then(|()| deserializer.end()).ok()
}

struct Members<F>(F);

impl<'de, F: FnMut(String, &'de RawValue)> Visitor<'de> for Members<F> {
    type Value = ();

    fn expecting(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("an object")
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut entries: A) -> Result<(), A::Error> {
        while let Some((key, value)) = entries.next_entry()? {
            self.0(key, value);
        }
        Ok(())
    }
}
