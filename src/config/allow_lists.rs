//! The allow lists, which are the settings that a cluster takes a change of while it runs, and their own file.

use std::path::Path;

use serde::{Deserialize, Deserializer};

use super::cluster::ClusterConfig;
use super::lists::allow_list;
use super::options::ClusterOptions;
use super::yaml;
use crate::error::SetupError;
use crate::files::reload::Sources;
use crate::files::text::without_closing_separators;

const FLAG: &str = "--allow-lists-file";

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
struct File {
    #[serde(deserialize_with = "allow_list")]
    oidc_allow_groups: Option<Vec<String>>,
    #[serde(deserialize_with = "expression")]
    oidc_allow_expression: Option<String>,
    #[serde(deserialize_with = "allow_list")]
    host_allow_users: Option<Vec<String>>,
    #[serde(deserialize_with = "allow_list")]
    host_allow_groups: Option<Vec<String>>,
}

/// A key with nothing after it must not pass for a missing one, which restricts nothing.
fn expression<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<String>, D::Error> {
    Ok(Some(Option::deserialize(deserializer)?.unwrap_or_default()))
}

impl ClusterOptions {
    /// These flags, and those that the file of `--allow-lists-file` stands for.
    pub fn with_allow_lists(&self, path: Option<&Path>, sources: &mut Sources) -> Result<Self, SetupError> {
        let Some(path) = path else { return Ok(self.clone()) };
        let text = sources.read(FLAG, path)?;
        let merged = parse(without_closing_separators(&text)).and_then(|file| self.merge(file));
        merged.map_err(|error| error.within(format_args!("{FLAG} {}", path.display())))
    }

    fn merge(&self, file: File) -> Result<Self, SetupError> {
        Ok(Self {
            oidc_allow_groups: either("--oidc-allow-groups", &self.oidc_allow_groups, file.oidc_allow_groups)?,
            oidc_allow_expression: either(
                "--oidc-allow-expression",
                &self.oidc_allow_expression,
                file.oidc_allow_expression,
            )?,
            host_allow_users: either("--host-allow-users", &self.host_allow_users, file.host_allow_users)?,
            host_allow_groups: either("--host-allow-groups", &self.host_allow_groups, file.host_allow_groups)?,
            ..self.clone()
        })
    }
}

fn parse(text: &str) -> Result<File, SetupError> {
    // A file is empty for a moment as it is written, and that must lift no restriction.
    let is_blank = |line: &str| matches!(line.trim(), "" | "---") || line.trim_start().starts_with('#');
    if text.lines().all(is_blank) {
        return Err(SetupError::new("is empty", "write the lists, or {} for none"));
    }
    let file: File = serde_saphyr::from_str(text).map_err(|error| yaml::explain(&error, text))?;
    if file.oidc_allow_expression.as_ref().is_some_and(|expression| expression.trim().is_empty()) {
        return Err(SetupError::new("oidcAllowExpression is blank", "give it a value, or remove the key"));
    }
    Ok(file)
}

fn either<T: Clone>(flag: &str, given: &Option<T>, in_file: Option<T>) -> Result<Option<T>, SetupError> {
    if given.is_some() && in_file.is_some() {
        return Err(SetupError::new(format!("has a key for {flag}, which is set too"), "keep one of them"));
    }
    Ok(in_file.or_else(|| given.clone()))
}

impl ClusterConfig {
    pub fn is_same_but_for_allow_lists(&self, other: &Self) -> bool {
        if self == other {
            return true;
        }
        let mut same_lists = self.clone();
        same_lists.copy_allow_lists(other);
        same_lists == *other
    }

    pub(super) fn copy_allow_lists(&mut self, from: &Self) {
        let (own, from) = (&mut self.authentication, &from.authentication);
        if let (Some(own), Some(from)) = (&mut own.oidc, &from.oidc) {
            own.allow_groups.clone_from(&from.allow_groups);
            own.allow_expression.clone_from(&from.allow_expression);
        }
        if let (Some(own), Some(from)) = (&mut own.host, &from.host) {
            own.allow_users.clone_from(&from.allow_users);
            own.allow_groups.clone_from(&from.allow_groups);
        }
    }
}
