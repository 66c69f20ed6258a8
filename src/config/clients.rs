//! Settings that say which clients get a repair.

use std::fmt;
use std::str::FromStr;

use clap::ValueEnum;
use serde::Deserialize;

use crate::error::SetupError;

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
    pub emulated: Vec<EmulatedVersion>,
    pub discards_pod_security_policies: bool,
}

impl RemovedApisPolicy {
    pub fn is_on(&self) -> bool {
        self.mode == RemovedApisMode::Always || !self.clients.is_empty() || !self.emulated.is_empty()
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

impl fmt::Display for ClientRule {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Agent(pattern) => write!(formatter, "agent:{pattern}"),
            Self::User(pattern) => write!(formatter, "user:{pattern}"),
            Self::Group(pattern) => write!(formatter, "group:{pattern}"),
        }
    }
}

impl TryFrom<String> for ClientRule {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        text.parse()
    }
}

/// Clients are served as this Kubernetes release served them.
#[derive(Clone, Debug, Deserialize, PartialEq)]
#[serde(try_from = "String")]
pub struct EmulatedVersion {
    /// None for all clients that no rule names.
    pub rule: Option<ClientRule>,
    pub minor: u32,
}

impl EmulatedVersion {
    /// The table of types begins here.
    pub const OLDEST_MINOR: u32 = 17;

    /// Refuses a list that gives the same clients two releases, of which one would silently have no effect.
    pub fn check_agreement(versions: &[Self]) -> Result<(), SetupError> {
        for (index, later) in versions.iter().enumerate() {
            let contradicts = |earlier: &&Self| earlier.rule == later.rule && earlier.minor != later.minor;
            let Some(earlier) = versions[..index].iter().find(contradicts) else { continue };
            let (clients, fix) = match &later.rule {
                Some(rule) => (format!("the rule {:?}", rule.to_string()), "keep one of them"),
                None => ("all clients".into(), "keep one of them, or give one a rule, as in agent:okhttp/*=1.17"),
            };
            let problem = format!("--emulated-version gives {clients} both 1.{} and 1.{}", earlier.minor, later.minor);
            return Err(SetupError::new(problem, fix));
        }
        Ok(())
    }
}

impl FromStr for EmulatedVersion {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let (rule, version) = match text.rsplit_once('=') {
            Some((rule, version)) => (Some(rule.trim_end().parse()?), version),
            None => (None, text),
        };
        match minor_of(version.trim()) {
            Some(minor @ Self::OLDEST_MINOR..) => Ok(Self { rule, minor }),
            Some(2..=4) => Err("write 1.17 or a later release; if YAML has dropped a zero, put the release in quotes"),
            Some(_) => Err("no release before 1.17 can be emulated, so write 1.17 or a later one"),
            None => Err("write 1.N or RULE=1.N, such as 1.20 or agent:okhttp/*=1.17"),
        }
    }
}

/// Of `1.20`, `v1.20` or `v1.20.3`.
fn minor_of(version: &str) -> Option<u32> {
    let numbers = version.strip_prefix('v').unwrap_or(version).strip_prefix("1.")?;
    let (minor, patch) = numbers.split_once('.').unwrap_or((numbers, "0"));
    patch.parse::<u32>().and(minor.parse()).ok()
}

impl TryFrom<String> for EmulatedVersion {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        text.parse()
    }
}
