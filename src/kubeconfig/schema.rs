//! The keys of a kubeconfig that the proxy uses.
//!
//! kubectl takes a missing key, a null and an empty string for the same, and checks only the entries that it uses.
//! kube's types are stricter, so one odd entry would make the whole file unusable.

use std::collections::HashMap;
use std::path::Path;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde::{Deserialize, Deserializer, Serialize};

use crate::error::SetupError;
use crate::files::text;

#[derive(Deserialize, Default)]
#[serde(default, rename_all = "kebab-case")]
pub struct Document {
    pub current_context: Text,
    pub contexts: List<NamedContext>,
    pub clusters: List<NamedCluster>,
    pub users: List<NamedUser>,
}

#[derive(Deserialize, Default)]
#[serde(default)]
pub struct NamedContext {
    pub name: Text,
    pub context: Option<Context>,
}

#[derive(Deserialize, Default)]
#[serde(default)]
pub struct NamedCluster {
    pub name: Text,
    pub cluster: Option<Cluster>,
}

#[derive(Deserialize, Default)]
#[serde(default)]
pub struct NamedUser {
    pub name: Text,
    pub user: Option<User>,
}

#[derive(Deserialize, Default)]
#[serde(default)]
pub struct Context {
    pub cluster: Text,
    pub user: Text,
    pub namespace: Text,
}

#[derive(Deserialize, Default)]
#[serde(default, rename_all = "kebab-case")]
pub struct Cluster {
    pub server: Text,
    pub tls_server_name: Text,
    pub insecure_skip_tls_verify: Option<bool>,
    pub certificate_authority: Text,
    pub certificate_authority_data: Text,
    pub proxy_url: Text,
    pub extensions: List<Extension>,
}

#[derive(Deserialize, Default)]
#[serde(default)]
pub struct Extension {
    pub name: Text,
    pub extension: Option<serde_json::Value>,
}

#[derive(Deserialize, Default)]
#[serde(default, rename_all = "kebab-case")]
pub struct User {
    pub client_certificate: Text,
    pub client_certificate_data: Text,
    pub client_key: Text,
    pub client_key_data: Text,
    pub token: Text,
    #[serde(rename = "tokenFile")]
    pub token_file: Text,
    #[serde(rename = "as")]
    pub impersonate: Text,
    pub as_uid: Text,
    pub as_groups: List<Text>,
    pub as_user_extra: Option<HashMap<String, List<Text>>>,
    pub username: Text,
    pub password: Text,
    pub auth_provider: Option<AuthProvider>,
    pub exec: Option<Exec>,
}

#[derive(Deserialize, Default)]
#[serde(default)]
pub struct AuthProvider {
    pub name: Text,
    pub config: Option<HashMap<String, Text>>,
}

#[derive(Deserialize, Default)]
#[serde(default, rename_all = "camelCase")]
pub struct Exec {
    pub api_version: Text,
    pub command: Text,
    pub args: List<Text>,
    pub env: List<Variable>,
    pub install_hint: Text,
    pub interactive_mode: Text,
    pub provide_cluster_info: Option<bool>,
}

#[derive(Deserialize, Default)]
#[serde(default)]
pub struct Variable {
    pub name: Text,
    pub value: Text,
}

/// A string as Go reads it: null is empty, and empty is not set. It has no `Debug`, since it may be a credential.
#[derive(Default, Serialize)]
pub struct Text(pub String);

/// A list as Go reads it: null is empty, and a null item is an empty one.
#[derive(Default, Serialize)]
pub struct List<T>(pub Vec<T>);

impl Text {
    pub fn get(&self) -> Option<&str> {
        Some(self.0.as_str()).filter(|text| !text.is_empty())
    }

    fn resolve(&mut self, directory: &Path) {
        if let Some(path) = self.get() {
            self.0 = directory.join(path).to_string_lossy().into();
        }
    }
}

impl<'de> Deserialize<'de> for Text {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Ok(Self(Option::deserialize(deserializer)?.unwrap_or_default()))
    }
}

impl<'de, T: Deserialize<'de> + Default> Deserialize<'de> for List<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let items = Option::<Vec<Option<T>>>::deserialize(deserializer)?;
        Ok(Self(items.into_iter().flatten().map(Option::unwrap_or_default).collect()))
    }
}

impl Document {
    /// Makes relative file names count from `directory`.
    pub fn resolve_paths(&mut self, directory: &Path) {
        for cluster in self.clusters.0.iter_mut().filter_map(|named| named.cluster.as_mut()) {
            cluster.certificate_authority.resolve(directory);
        }
        for user in self.users.0.iter_mut().filter_map(|named| named.user.as_mut()) {
            // A bare command is looked for on PATH.
            let command = user.exec.as_mut().map(|exec| &mut exec.command).filter(|command| command.0.contains('/'));
            let files = [&mut user.client_certificate, &mut user.client_key, &mut user.token_file];
            files.into_iter().chain(command).for_each(|file| file.resolve(directory));
        }
    }

    /// What is here already wins, since look-ups take the first entry of a name.
    pub fn append(&mut self, later: Self) {
        if self.current_context.get().is_none() {
            self.current_context = later.current_context;
        }
        self.contexts.0.extend(later.contexts.0);
        self.clusters.0.extend(later.clusters.0);
        self.users.0.extend(later.users.0);
    }
}

/// The PEM text in a key such as `client-key-data`.
pub fn decode(key: &str, data: &str) -> Result<String, SetupError> {
    let bytes = STANDARD.decode(data.split_whitespace().collect::<String>()).ok();
    bytes.and_then(|bytes| text::decode(&bytes)).ok_or_else(|| {
        SetupError::new(format!("{key} is not PEM text in base64"), "encode the PEM file with `base64 -w0`")
    })
}
