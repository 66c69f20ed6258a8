//! What one check found.

use std::fmt;

use clap::ValueEnum;
use serde::Serialize;

use crate::authn::diagnosis::Step;
use crate::error::SetupError;

/// How the rest of the program adds a cure to a message.
const FIX_MARK: &str = ". Fix: ";

#[derive(ValueEnum, Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Check {
    Settings,
    ServingCertificate,
    ClientCa,
    Upstream,
    UpstreamTls,
    ReadUpstream,
    Credential,
    Rbac,
    Identity,
    Keys,
    Audience,
    Provider,
    Host,
    HostTls,
    HostCredential,
    HostRbac,
    PriorityClass,
    RemovedApis,
    Token,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Outcome {
    Ok,
    Skipped,
    Warning,
    Failure,
}

#[derive(Serialize)]
pub struct Finding {
    pub check: Check,
    /// Only a token's check has steps.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub step: Option<Step>,
    pub outcome: Outcome,
    pub message: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub fix: Option<String>,
    /// YAML for `kubectl apply`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub manifest: Option<String>,
}

#[derive(Default)]
pub struct Findings(pub Vec<Finding>);

impl Check {
    pub fn ok(self, message: impl Into<String>) -> Finding {
        Finding { check: self, step: None, outcome: Outcome::Ok, message: message.into(), fix: None, manifest: None }
    }

    pub fn skipped(self, why: impl Into<String>) -> Finding {
        Finding { outcome: Outcome::Skipped, ..self.ok(why) }
    }

    pub fn warning(self, problem: impl Into<String>, fix: impl Into<String>) -> Finding {
        Finding { outcome: Outcome::Warning, ..self.failure(problem, fix) }
    }

    /// A fix that `problem` brings along is more specific than `fix`, and wins.
    pub fn failure(self, problem: impl Into<String>, fix: impl Into<String>) -> Finding {
        let (problem, fix) = (problem.into(), fix.into());
        let (problem, fix) = problem.split_once(FIX_MARK).unwrap_or((&problem, &fix));
        Finding { outcome: Outcome::Failure, fix: Some(fix.into()), ..self.ok(problem) }
    }

    /// A call that the check needs was not answered.
    pub fn unanswered(self, cause: impl fmt::Display) -> Finding {
        self.failure(cause.to_string(), "check the API server's health, and run this again")
    }
}

impl fmt::Display for Check {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.pad(self.to_possible_value().as_ref().map_or("", |value| value.get_name()))
    }
}

impl Finding {
    /// What would stop `serve` from starting.
    pub fn unusable(error: SetupError) -> Self {
        Check::Settings.failure(error.problem, error.fix)
    }

    pub fn is_problem(&self) -> bool {
        matches!(self.outcome, Outcome::Warning | Outcome::Failure)
    }

    pub fn at_step(self, step: Step) -> Self {
        Self { step: Some(step), ..self }
    }
}

impl Findings {
    pub fn add(&mut self, finding: Finding) {
        self.0.push(finding);
    }

    pub fn extend(&mut self, findings: impl IntoIterator<Item = Finding>) {
        self.0.extend(findings);
    }
}
