//! Finds keys of the clusters file that have no value, as a template leaves them when a variable is not set.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::Value;
use serde_saphyr::Spanned;
use tracing::warn;

use crate::error::SetupError;

type Entry = BTreeMap<String, Spanned<Value>>;

#[derive(Deserialize)]
pub struct Outline {
    clusters: Option<Vec<Option<Entry>>>,
}

impl Outline {
    /// A key that `is_known` refuses is left to be reported as unknown.
    pub fn check(&self, is_known: impl Fn(&str) -> bool) -> Result<(), SetupError> {
        for (index, entry) in self.clusters.iter().flatten().enumerate() {
            let Some(entry) = entry else { continue };
            let name = entry.get("name").and_then(|name| name.value.as_str()).unwrap_or_default();
            let place = place(index, name);
            let is_missing = |key| entry.get(key).is_none();
            for (key, Spanned { value, referenced, .. }) in entry.iter().filter(|(key, _)| is_known(key)) {
                let is_blank = value.is_null() || value.as_str().is_some_and(|text| text.trim().is_empty());
                let is_empty_list = value.as_array().is_some_and(Vec::is_empty);
                let fix = match key.as_str() {
                    "serverNames" if is_blank || is_empty_list && is_missing("pathPrefix") => {
                        "list the cluster's names, or remove the key if it is to answer to every name"
                    }
                    _ if !is_blank => continue,
                    "pathPrefix" => "write the cluster's path, or remove the key if it is to answer at every path",
                    "name" | "kubeconfig" => "give it a value",
                    "identity" | "authenticationConfig" | "oidcAllowExpression" => {
                        "give it a value, or remove the key to get the default"
                    }
                    _ => {
                        warn!("{place}: {key} is blank on line {} of the clusters file", referenced.line());
                        continue;
                    }
                };
                return Err(SetupError::new(format!("{key} is blank on line {}", referenced.line()), fix).within(place));
            }
        }
        Ok(())
    }
}

/// How errors name an entry.
pub fn place(index: usize, name: &str) -> String {
    if name.is_empty() { format!("cluster {}", index + 1) } else { format!("cluster {name:?}") }
}
