//! Settings that say which clients get a repair.

use std::str::FromStr;

use clap::ValueEnum;
use serde::Deserialize;

#[derive(Clone, Debug, PartialEq)]
pub struct LinkPolicy {
    pub mode: LinkMode,
    pub always: Vec<ClientRule>,
    pub never: Vec<ClientRule>,
}

#[derive(ValueEnum, Clone, Copy, Debug, Deserialize, PartialEq)]
#[serde(rename_all = "kebab-case")]
pub enum LinkMode {
    Auto,
    Always,
    Never,
}

#[derive(Clone, Debug, PartialEq)]
pub struct RemovedApisPolicy {
    pub mode: RemovedApisMode,
    /// Those that are served whatever the mode.
    pub clients: Vec<ClientRule>,
    pub discards_pod_security_policies: bool,
}

impl RemovedApisPolicy {
    pub fn is_on(&self) -> bool {
        self.mode == RemovedApisMode::Always || !self.clients.is_empty()
    }
}

#[derive(ValueEnum, Clone, Copy, Debug, Deserialize, PartialEq)]
#[serde(rename_all = "kebab-case")]
pub enum RemovedApisMode {
    Never,
    Always,
}

#[derive(Clone, Debug, Deserialize, PartialEq)]
#[serde(try_from = "String")]
pub enum ClientRule {
    Agent(String),
    User(String),
    Group(String),
}

impl FromStr for ClientRule {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        match text.trim().split_once(':').filter(|(_, pattern)| !pattern.is_empty()) {
            Some(("agent", pattern)) => Ok(Self::Agent(pattern.into())),
            Some(("user", pattern)) => Ok(Self::User(pattern.into())),
            Some(("group", pattern)) => Ok(Self::Group(pattern.into())),
            _ => Err("write agent:PATTERN, user:PATTERN or group:PATTERN, such as agent:nfs-client-provisioner/*"),
        }
    }
}

impl TryFrom<String> for ClientRule {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        text.parse()
    }
}
