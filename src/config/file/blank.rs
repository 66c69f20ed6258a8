//! Finds the keys of the clusters file that have no value, and reads its entries without them.
//!
//! The entries are read from the text a second time, so that an error has its line and a name such as `1.20` stays text.

use std::collections::BTreeMap;
use std::fmt;

use serde::de::value::{MapAccessDeserializer, StringDeserializer};
use serde::de::{DeserializeSeed, Error, IgnoredAny, MapAccess, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer};
use serde_json::Value;
use serde_saphyr::Spanned;

use crate::config::{Blank, ClusterOptions};
use crate::error::SetupError;

type Entry = BTreeMap<String, Spanned<Value>>;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Outline {
    #[serde(rename = "apiVersion")]
    _api_version: Option<String>,
    pub clusters: Option<Vec<Option<Entry>>>,
}

/// The one list whose single value looks like a number, and as a number `1.20` would be `1.2`.
const RELEASES: &str = "emulatedVersion";

pub struct Omissions(Vec<Reading>);

/// How to read one entry.
#[derive(Default)]
struct Reading {
    /// The blank keys that count as missing.
    omitted: Vec<String>,
    has_bare_release: bool,
}

impl Outline {
    /// A key that `is_known` refuses is left to be reported as unknown.
    pub fn omissions(&self, is_known: impl Fn(&str) -> bool) -> Result<Omissions, SetupError> {
        let of_entry = |(index, entry): (usize, &Option<Entry>)| {
            let name = entry.as_ref().and_then(|entry| entry.get("name")?.value.as_str());
            let mut omitted = Vec::new();
            for (key, value) in entry.iter().flatten().filter(|(key, value)| is_known(key) && is_blank(&value.value)) {
                match Blank::of(key) {
                    Blank::Missing => omitted.push(key.clone()),
                    Blank::Nobody => {}
                    Blank::Error => {
                        let problem = format!("{key} is blank on line {}", value.referenced.line());
                        let error =
                            SetupError::new(problem, "give it a value, or remove the key if you mean its default");
                        return Err(error.within(place(index, name.unwrap_or_default())));
                    }
                }
            }
            let releases = entry.as_ref().and_then(|entry| entry.get(RELEASES));
            Ok(Reading { omitted, has_bare_release: releases.is_some_and(|releases| releases.value.is_number()) })
        };
        self.clusters.iter().flatten().enumerate().map(of_entry).collect::<Result<_, _>>().map(Omissions)
    }
}

fn is_blank(value: &Value) -> bool {
    match value {
        Value::Null => true,
        Value::String(text) => text.trim().is_empty(),
        Value::Array(items) => items.iter().all(is_blank),
        _ => false,
    }
}

/// How errors name an entry.
pub fn place(index: usize, name: &str) -> String {
    if name.is_empty() { format!("cluster {}", index + 1) } else { format!("cluster {name:?}") }
}

impl Omissions {
    pub fn entries(&self, text: &str) -> Result<Vec<ClusterOptions>, serde_saphyr::Error> {
        serde_saphyr::with_deserializer_from_str(text, |file| file.deserialize_map(self))
    }
}

/// Visits the file's top level, and then its list.
impl<'de> Visitor<'de> for &Omissions {
    type Value = Vec<ClusterOptions>;

    fn expecting(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("a list of clusters")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut file: A) -> Result<Self::Value, A::Error> {
        let mut entries = Vec::new();
        while let Some(key) = file.next_key::<String>()? {
            match key.as_str() {
                "clusters" => entries = file.next_value_seed(self)?,
                _ => _ = file.next_value::<IgnoredAny>()?,
            }
        }
        Ok(entries)
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut list: A) -> Result<Self::Value, A::Error> {
        let (mut entries, plain) = (Vec::new(), Reading::default());
        while let Some(entry) = list.next_element_seed(self.0.get(entries.len()).unwrap_or(&plain))? {
            entries.push(entry);
        }
        Ok(entries)
    }
}

impl<'de> DeserializeSeed<'de> for &Omissions {
    type Value = Vec<ClusterOptions>;

    fn deserialize<D: Deserializer<'de>>(self, list: D) -> Result<Self::Value, D::Error> {
        list.deserialize_seq(self)
    }
}

impl<'de> DeserializeSeed<'de> for &Reading {
    type Value = ClusterOptions;

    fn deserialize<D: Deserializer<'de>>(self, entry: D) -> Result<Self::Value, D::Error> {
        entry.deserialize_map(self)
    }
}

impl<'de> Visitor<'de> for &Reading {
    type Value = ClusterOptions;

    fn expecting(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("a cluster's keys")
    }

    fn visit_map<A: MapAccess<'de>>(self, entry: A) -> Result<Self::Value, A::Error> {
        ClusterOptions::deserialize(MapAccessDeserializer::new(Skipping {
            entry,
            reading: self,
            is_at_bare_release: false,
        }))
    }
}

struct Skipping<'a, A> {
    entry: A,
    reading: &'a Reading,
    is_at_bare_release: bool,
}

impl<'de, A: MapAccess<'de>> MapAccess<'de> for Skipping<'_, A> {
    type Error = A::Error;

    fn next_key_seed<K: DeserializeSeed<'de>>(&mut self, seed: K) -> Result<Option<K::Value>, A::Error> {
        while let Some(key) = self.entry.next_key::<String>()? {
            if !self.reading.omitted.contains(&key) {
                self.is_at_bare_release = self.reading.has_bare_release && key == RELEASES;
                return seed.deserialize(StringDeserializer::new(key)).map(Some);
            }
            self.entry.next_value::<IgnoredAny>()?;
        }
        Ok(None)
    }

    fn next_value_seed<V: DeserializeSeed<'de>>(&mut self, seed: V) -> Result<V::Value, A::Error> {
        if self.is_at_bare_release {
            return self.entry.next_value_seed(AsText(seed));
        }
        self.entry.next_value_seed(seed)
    }
}

/// Gives a seed a scalar as it is written.
struct AsText<S>(S);

impl<'de, S: DeserializeSeed<'de>> DeserializeSeed<'de> for AsText<S> {
    type Value = S::Value;

    fn deserialize<D: Deserializer<'de>>(self, scalar: D) -> Result<Self::Value, D::Error> {
        scalar.deserialize_string(self)
    }
}

impl<'de, S: DeserializeSeed<'de>> Visitor<'de> for AsText<S> {
    type Value = S::Value;

    fn expecting(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("a single value")
    }

    fn visit_str<E: Error>(self, text: &str) -> Result<Self::Value, E> {
        self.0.deserialize(StringDeserializer::new(text.into()))
    }
}
